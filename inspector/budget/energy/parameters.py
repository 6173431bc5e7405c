"""The profile's [energy] table: the parameters of the energy model and their sources."""

# ruff: noqa: RUF009  (the `_define_*` functions return a dataclass `field`)

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from inspector.budget.timing import TimingSamples
from inspector.core.errors import InspectorError
from inspector.core.settings import Fraction
from inspector.core.tables import create_unknown_name_error, read_table

ParameterSource = Literal["datasheet", "estimate", "measured"]
RadioLink = Literal["lora", "lte", "wifi"]
Downlink = Literal["same", "uhf", "s-band"]
LINK_TITLES = {"lora": "LoRa", "lte": "LTE-M", "wifi": "Wi-Fi", "uhf": "UHF", "s-band": "S band"}

NonNegativeAmount = Annotated[float, Meta(ge=0, le=1e9)]
PositiveAmount = Annotated[float, Meta(ge=1e-3, le=1e9)]
Percentage = Annotated[float, Meta(ge=0, le=100)]
PositivePercentage = Annotated[float, Meta(ge=1e-3, le=100)]
Hours = Annotated[float, Meta(ge=0, le=24)]
PayloadBytes = Annotated[int, Meta(ge=1, le=255)]
ByteCount = Annotated[int, Meta(ge=0, le=1 << 40)]


def _define_estimate(value: float, title: str, unit: str = "") -> Any:
    return field(default=value, metadata={"title": title, "unit": unit, "source": "estimate"})


def _define_datasheet_value(value: float, title: str, unit: str) -> Any:
    """Define a field whose default is a typical STM32N6 value from ST's DS14791 Rev 11."""
    return field(default=value, metadata={"title": title, "unit": unit, "source": "datasheet"})


@dataclass(frozen=True)
class EnergyParameters:
    """The [energy] table. Field names are profile keys.

    The first fields select the scenario. `measured` and `datasheet` list the parameters that the
    profile sets from those sources.
    """

    link: RadioLink = "lora"
    events: NonNegativeAmount = 50.0
    cells: Annotated[int, Meta(ge=1, le=1000)] = 1
    temperature: Annotated[float, Meta(ge=-60, le=125)] = 20.0
    sleep: Literal["standby", "stop"] = "standby"
    downlink: Downlink = "same"
    send_below: Fraction = 0.6
    measured: tuple[str, ...] = ()
    datasheet: tuple[str, ...] = ()

    run_ma: NonNegativeAmount = _define_datasheet_value(99.93, "Core in run, 800 MHz", "mA")
    sleep_ma: NonNegativeAmount = _define_datasheet_value(80.9, "Core in sleep", "mA")
    stop_ma: NonNegativeAmount = _define_datasheet_value(4.2361, "Core in stop", "mA")
    standby_ua: NonNegativeAmount = _define_datasheet_value(90.4, "Core in standby", "µA")
    standby_hot_ua: NonNegativeAmount = _define_datasheet_value(
        149.0, "Core in standby at 85 °C", "µA"
    )
    npu_ma: NonNegativeAmount = _define_estimate(200.0, "NPU", "mA")
    memory_ma: NonNegativeAmount = _define_estimate(20.0, "External memory", "mA")
    sensor_mw: NonNegativeAmount = _define_estimate(150.0, "Image sensor", "mW")
    rail_v: PositiveAmount = _define_estimate(1.8, "Supply rail of the above", "V")
    efficiency_percent: PositivePercentage = _define_estimate(85.0, "Converter efficiency", "%")
    motion_ua: NonNegativeAmount = _define_estimate(15.0, "Motion sensor", "µA")
    rest_ua: NonNegativeAmount = _define_estimate(12.0, "Other sleep current", "µA")

    boot_s: NonNegativeAmount = _define_estimate(0.3, "Boot", "s")
    exposure_s: NonNegativeAmount = _define_estimate(1.0, "Exposure", "s")
    npu_s: NonNegativeAmount = _define_estimate(0.1, "Inference", "s")
    postprocess_s: NonNegativeAmount = _define_estimate(0.05, "Post-processing", "s")

    lora_tx_ma: NonNegativeAmount = _define_estimate(45.0, "LoRa transmit", "mA")
    lora_rx_ma: NonNegativeAmount = _define_estimate(12.0, "LoRa receive", "mA")
    lora_rx_s: NonNegativeAmount = _define_estimate(0.2, "LoRa receive window", "s")
    spreading_factor: Annotated[int, Meta(ge=7, le=12)] = _define_estimate(
        9, "LoRa spreading factor"
    )
    duty_percent: PositivePercentage = _define_estimate(1.0, "LoRa duty cycle allowed", "%")
    event_bytes: PayloadBytes = _define_estimate(25, "Event payload", "B")
    heartbeat_bytes: PayloadBytes = _define_estimate(17, "Heartbeat payload", "B")
    heartbeats: NonNegativeAmount = _define_estimate(24.0, "Heartbeats", "a day")
    lte_ma: NonNegativeAmount = _define_estimate(120.0, "LTE-M", "mA")
    lte_s: NonNegativeAmount = _define_estimate(6.0, "LTE-M connection", "s")
    wifi_ma: NonNegativeAmount = _define_estimate(180.0, "Wi-Fi", "mA")
    wifi_s: NonNegativeAmount = _define_estimate(2.5, "Wi-Fi connection", "s")

    cell_mah: PositiveAmount = _define_estimate(3000.0, "Cell capacity", "mAh")
    cell_v: PositiveAmount = _define_estimate(3.6, "Cell voltage", "V")
    self_discharge_percent: Percentage = _define_estimate(2.0, "Self-discharge in 30 days", "%")
    usable_warm_percent: PositivePercentage = _define_estimate(90.0, "Usable at +20 °C", "%")
    usable_cold_percent: PositivePercentage = _define_estimate(60.0, "Usable at −20 °C", "%")
    panel_w: NonNegativeAmount = _define_estimate(2.0, "Solar panel", "W")
    panel_percent: Percentage = _define_estimate(70.0, "Solar charging efficiency", "%")
    december_sun_h: Hours = _define_estimate(0.5, "Sun in December", "h")
    june_sun_h: Hours = _define_estimate(5.0, "Sun in June", "h")

    update_bytes: ByteCount = _define_estimate(3_228_400, "Model update size", "B")
    piece_bytes: PayloadBytes = _define_estimate(48, "LoRa fragment payload", "B")
    overhead_bytes: Annotated[int, Meta(ge=0, le=254)] = _define_estimate(
        15, "LoRa fragment overhead", "B"
    )
    frame_bytes: ByteCount = _define_estimate(0, "Frame size (0: file size)", "B")
    lte_kbps: PositiveAmount = _define_estimate(300.0, "LTE-M rate", "kbit/s")
    wifi_kbps: PositiveAmount = _define_estimate(2000.0, "Wi-Fi rate", "kbit/s")
    uhf_kbps: PositiveAmount = _define_estimate(9.6, "UHF rate", "kbit/s")
    uhf_ma: NonNegativeAmount = _define_estimate(800.0, "UHF transmit", "mA")
    s_band_kbps: PositiveAmount = _define_estimate(256.0, "S-band rate", "kbit/s")
    s_band_ma: NonNegativeAmount = _define_estimate(1500.0, "S-band transmit", "mA")
    pass_minutes: PositiveAmount = _define_estimate(10.0, "Satellite pass", "min")

    def __post_init__(self) -> None:
        for key in (*self.measured, *self.datasheet):
            if key not in PARAMETERS:
                raise create_unknown_name_error("[energy] parameter", key, PARAMETERS)
        if self.piece_bytes + self.overhead_bytes > 255:
            raise InspectorError(
                f"energy.piece_bytes={self.piece_bytes} plus overhead_bytes={self.overhead_bytes} "
                "exceeds the 255 bytes of a LoRa frame; lower energy.piece_bytes."
            )


PARAMETERS = {
    parameter.name: parameter.metadata
    for parameter in fields(EnergyParameters)
    if parameter.metadata
}
"""Each parameter's `title`, `unit` and default `source`, by key."""


def resolve_parameters(
    user_values: Mapping[str, Any],
    samples: TimingSamples | None = None,
    model_bytes: int | None = None,
) -> tuple[EnergyParameters, dict[str, ParameterSource]]:
    """Return the parameters and the source of each.

    `user_values` override measured values, and count as estimates unless they are listed in
    `measured` or `datasheet`.
    """
    energy = read_table(EnergyParameters, "energy", user_values)
    measured_values: dict[str, Any] = (
        _compute_phase_durations(samples) if samples and samples.is_measured else {}
    )
    measured_values |= {"update_bytes": model_bytes} if model_bytes else {}
    measured_values = {
        key: value for key, value in measured_values.items() if key not in user_values
    }
    sources: dict[str, ParameterSource] = {
        key: "estimate" if key in user_values else metadata["source"]
        for key, metadata in PARAMETERS.items()
    }
    sources |= dict.fromkeys(user_values.keys() & energy.datasheet, "datasheet")
    sources |= dict.fromkeys(
        (*(user_values.keys() & energy.measured), *measured_values), "measured"
    )
    return replace(energy, **measured_values), sources


def _compute_phase_durations(samples: TimingSamples) -> dict[str, float]:
    """Return each phase's mean duration in seconds; the mean, because charge is additive.

    If only the whole frame was timed, it is used as the inference time.
    """
    assert samples.seconds_per_unit
    means = {name: float(values.mean()) for name, values in samples.spans.items()}
    phases: dict[str, float] = {
        name: means[name]
        for name in ("boot", "exposure", "postprocess", "lte", "wifi")
        if name in means
    }
    layer_total = sum(float(values.mean()) for values in samples.layers.values())
    remainder = float(samples.frames.mean()) - means.get("postprocess", 0)
    inference = means.get("npu") or means.get("inference") or layer_total
    if inference := inference or (remainder if means.keys() <= {"postprocess"} else 0):
        phases["npu"] = inference
    return {f"{name}_s": value * samples.seconds_per_unit for name, value in phases.items()}
