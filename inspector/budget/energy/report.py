"""The energy report: battery life, charge by phase, radio duty cycle and solar balance."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from inspector.budget import amounts
from inspector.budget.amounts import format_duration, format_rounded
from inspector.budget.energy.battery import COLD_CELSIUS, HOT_CELSIUS, SECONDS_PER_DAY, BatteryModel
from inspector.budget.energy.lora import compute_airtime
from inspector.budget.energy.parameters import (
    LINK_TITLES,
    PARAMETERS,
    EnergyParameters,
    ParameterSource,
)
from inspector.budget.limits import BudgetLimits
from inspector.budget.report import (
    BudgetMetric,
    BudgetNote,
    BudgetReport,
    ReportColumn,
    ReportTable,
)
from inspector.budget.timing import TimingSamples
from inspector.core.errors import InspectorError

SPREADING_FACTORS = range(7, 13)

_EXAMPLE_NOTE = (
    "These are example figures for a trail camera, not for your board. Set its parameters in the "
    "profile's [energy] table, or add a recording with timings."
)


def _build_battery_model(energy: EnergyParameters) -> BatteryModel:
    battery = BatteryModel(energy)
    if energy.events > battery.max_events_per_day:
        raise InspectorError(
            f"A day has room for {max(battery.max_events_per_day, 0):,.0f} events, not "
            f"{energy.events:,.0f}; give fewer, or shorten the phases."
        )
    return battery


def check_battery_life(days: float, limits: BudgetLimits) -> list[BudgetNote]:
    """Return a failure note if `days` is below `limits.days`."""
    if limits.days is None or days >= limits.days:
        return []
    return [
        BudgetNote(
            f"The battery lasts {days:,.1f} days, under limits.days={limits.days:,g}.", "bad"
        )
    ]


def build_energy_report(
    energy: EnergyParameters,
    sources: Mapping[str, ParameterSource],
    limits: BudgetLimits,
    samples: TimingSamples | None = None,
) -> BudgetReport:
    battery = _build_battery_model(energy)
    days_by_sleep_mode = {
        mode: BatteryModel(replace(energy, sleep=mode)).estimate_life_days()
        for mode in ("standby", "stop")
    }
    days, failures = (
        battery.estimate_life_days(),
        check_battery_life(battery.estimate_life_days(), limits),
    )
    values = {
        "days": days,
        "days_in_standby": days_by_sleep_mode["standby"],
        "days_in_stop": days_by_sleep_mode["stop"],
        "daily_mah": battery.daily_mah,
        "self_discharge_mah": battery.self_discharge_mah,
        "average_ua": 1000 * battery.daily_mah / 24,
        "asleep_ua": 1000 * battery.sleep_current_ma,
        "event_mas": sum(phase.charge_mas for phase in battery.event_phases),
        "heartbeat_mas": sum(phase.charge_mas for phase in battery.heartbeat_phases),
        "airtime_ms": 1000 * compute_airtime(energy.event_bytes, energy.spreading_factor),
        "duty_cycle": battery.duty_cycle,
        "december_mah": battery.estimate_solar_mah(energy.december_sun_h),
        "june_mah": battery.estimate_solar_mah(energy.june_sun_h),
    }
    summary = (
        f"{format_rounded(battery.daily_mah)} mAh a day and "
        f"{format_rounded(battery.self_discharge_mah)} of self-discharge; "
        f"{format_rounded(values['event_mas'])} mA·s an event, "
        f"{format_rounded(values['asleep_ua'])} µA asleep. "
        f"{format_rounded(days_by_sleep_mode['standby'])} days in Standby, "
        f"{format_rounded(days_by_sleep_mode['stop'])} in Stop."
    )
    notes = [*failures, BudgetNote(summary), _describe_radio(battery), *_describe_climate(battery)]
    if measured_keys := [
        key for key, source in sources.items() if source == "measured" and key.endswith("_s")
    ]:
        spans = (
            f"{PARAMETERS[key]['title']} {format_duration(getattr(energy, key))}"
            for key in measured_keys
        )
        notes.append(BudgetNote(f"Measured: {', '.join(spans)}.", "good"))
    elif samples:
        notes.append(
            BudgetNote(
                f"The phase times are still estimates: {_explain_unused_timings(samples)}.",
                "unsure",
            )
        )
    detail = f"{energy.events:,g} a day, {LINK_TITLES[energy.link]}"
    if replace(energy, update_bytes=0) == EnergyParameters(update_bytes=0):
        detail = "example figures"
        notes.insert(len(failures), BudgetNote(_EXAMPLE_NOTE, "unsure"))
    metric = BudgetMetric("Battery", f"{format_rounded(days)} days", detail, bool(failures))
    return BudgetReport(
        [metric],
        notes,
        [
            _build_phase_table(battery),
            _build_lora_table(battery),
            _build_parameter_table(energy, sources),
        ],
        values,
    )


def _explain_unused_timings(samples: TimingSamples) -> str:
    if samples.unit == "instructions":
        return "the recording counts instructions, which are not time"
    if samples.seconds_per_unit is None:
        return "the recording counts cycles, so give the clock (--clock, limits.clock_mhz)"
    return "the recording times no phase (such as boot or npu) that the profile does not set"


def _describe_radio(battery: BatteryModel) -> BudgetNote:
    energy = battery.parameters
    update = battery.estimate_transfer(energy.update_bytes, energy.link)
    return BudgetNote(
        f"LoRa's duty cycle is {amounts.format_percent(battery.duty_cycle)}, of "
        f"{energy.duty_percent:g} % allowed. "
        f"A model update of {amounts.format_data_volume(energy.update_bytes)} takes "
        f"{format_duration(update.elapsed_s)} by {LINK_TITLES[energy.link]}.",
        "unsure" if 100 * battery.duty_cycle > energy.duty_percent else "plain",
    )


def _describe_climate(battery: BatteryModel) -> Iterator[BudgetNote]:
    energy = battery.parameters
    december_mah, june_mah = map(
        battery.estimate_solar_mah, (energy.december_sun_h, energy.june_sun_h)
    )
    daily_load_mah = battery.daily_mah + battery.self_discharge_mah
    if energy.panel_w:
        balance = (
            f"a balance of {december_mah - daily_load_mah:+,.0f} and "
            f"{june_mah - daily_load_mah:+,.0f}"
        )
        if energy.temperature <= 0:
            balance = "but a frozen Li-ion cell must not be charged, so solar charge is ignored"
        yield BudgetNote(
            f"A {energy.panel_w:g} W panel would add {december_mah:,.0f} mAh a day in December and "
            f"{june_mah:,.0f} in June, {balance}."
        )
    if not COLD_CELSIUS <= energy.temperature <= HOT_CELSIUS:
        yield BudgetNote(
            f"The parameters cover {COLD_CELSIUS} to {HOT_CELSIUS} °C, so life at "
            f"{energy.temperature:g} °C is shorter than this.",
            "unsure",
        )


def _build_phase_table(battery: BatteryModel) -> ReportTable:
    phases = {phase.name: phase for phase in battery.event_phases}
    mah_by_phase = battery.daily_mah_by_phase | {"Self-discharge": battery.self_discharge_mah}
    total_mah = sum(mah_by_phase.values()) or 1
    rows = [
        (
            name,
            *((phase.duration_s, phase.current_ma, phase.charge_mas) if phase else (None,) * 3),
            mah,
            mah / total_mah,
        )
        for name, mah in mah_by_phase.items()
        for phase in [phases.get(name)]
    ]
    columns = (
        ReportColumn("name", "Phase"),
        ReportColumn("seconds", "Time", format_duration),
        ReportColumn("ma", "mA", format_rounded),
        ReportColumn("mas", "mA·s", format_rounded),
        ReportColumn("daily_mah", "mAh a day", format_rounded),
        ReportColumn("share", "Fraction", amounts.format_percent),
    )
    return ReportTable("phases", "Phases", columns, rows)


def _build_lora_table(battery: BatteryModel) -> ReportTable:
    energy = battery.parameters
    rows = [
        (
            factor,
            compute_airtime(energy.event_bytes, factor),
            BatteryModel(replace(energy, spreading_factor=factor)).duty_cycle,
            update.frame_count,
            update.elapsed_s / SECONDS_PER_DAY,
        )
        for factor in SPREADING_FACTORS
        for update in [battery.estimate_lora_transfer(energy.update_bytes, factor)]
    ]
    columns = (
        ReportColumn("spreading_factor", "SF", str),
        ReportColumn("airtime_s", "Event airtime", format_duration),
        ReportColumn("duty_cycle", "Duty cycle", amounts.format_percent),
        ReportColumn("update_frames", "Update frames", amounts.format_integer),
        ReportColumn("update_days", "Update days", "{:,.1f}".format),
    )
    return ReportTable("lora", "LoRa", columns, rows)


def _build_parameter_table(
    energy: EnergyParameters, sources: Mapping[str, ParameterSource]
) -> ReportTable:
    columns = (
        ReportColumn("title", "Parameter"),
        ReportColumn("value", "Value", "{:,.7g}".format),
        ReportColumn("unit", "Unit"),
        ReportColumn("source", "Source"),
        ReportColumn("key", "Key"),
    )
    rows = [
        (metadata["title"], getattr(energy, key), metadata["unit"], sources[key], key)
        for key, metadata in PARAMETERS.items()
    ]
    return ReportTable("parameters", "Parameters", columns, rows)
