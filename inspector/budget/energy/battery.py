"""Charge drawn by a wake-on-motion camera.

One event runs through boot, exposure, NPU, post-processing and radio, then returns to standby.
Currents are in mA at the battery. Charges are in mA·s (`_mas`) or mAh (`_mah`).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inspector.budget.energy.lora import compute_airtime
from inspector.budget.energy.parameters import EnergyParameters

SECONDS_PER_DAY, SECONDS_PER_HOUR = 86_400, 3600
COLD_CELSIUS, WARM_CELSIUS, TYPICAL_CELSIUS, HOT_CELSIUS = -20, 20, 25, 85
"""Temperatures at which the usable capacity and the standby current are specified."""


class PowerPhase(NamedTuple):
    name: str
    duration_s: float
    current_ma: float

    @property
    def charge_mas(self) -> float:
        return self.duration_s * self.current_ma


class RadioTransfer(NamedTuple):
    """The cost of one transfer. `elapsed_s` is `airtime_s` plus the duty-cycle waits."""

    frame_count: int
    airtime_s: float
    elapsed_s: float
    charge_mas: float


@dataclass(frozen=True)
class BatteryModel:
    parameters: EnergyParameters

    def _to_battery_current(self, rail_ma: float) -> float:
        parameters = self.parameters
        return (
            rail_ma * parameters.rail_v / (parameters.cell_v * parameters.efficiency_percent / 100)
        )

    @property
    def sleep_current_ma(self) -> float:
        parameters = self.parameters
        standby_ua = float(
            np.interp(
                parameters.temperature,
                (TYPICAL_CELSIUS, HOT_CELSIUS),
                (parameters.standby_ua, parameters.standby_hot_ua),
            )
        )
        core_ma = parameters.stop_ma if parameters.sleep == "stop" else standby_ua / 1000
        return (
            self._to_battery_current(core_ma) + (parameters.motion_ua + parameters.rest_ua) / 1000
        )

    @property
    def event_phases(self) -> list[PowerPhase]:
        parameters, to_battery_current = self.parameters, self._to_battery_current
        radio_phases = {
            "lora": self._build_lora_phase(parameters.event_bytes),
            "lte": PowerPhase(
                "Radio",
                parameters.lte_s,
                parameters.lte_ma + to_battery_current(parameters.sleep_ma),
            ),
            "wifi": PowerPhase(
                "Radio",
                parameters.wifi_s,
                parameters.wifi_ma + to_battery_current(parameters.sleep_ma),
            ),
        }
        return [
            PowerPhase(
                "Boot",
                parameters.boot_s,
                to_battery_current(parameters.run_ma + parameters.memory_ma),
            ),
            PowerPhase(
                "Exposure",
                parameters.exposure_s,
                to_battery_current(parameters.sleep_ma + parameters.sensor_mw / parameters.rail_v),
            ),
            PowerPhase(
                "NPU",
                parameters.npu_s,
                to_battery_current(parameters.run_ma + parameters.npu_ma + parameters.memory_ma),
            ),
            PowerPhase(
                "Post-processing", parameters.postprocess_s, to_battery_current(parameters.run_ma)
            ),
            radio_phases[parameters.link],
        ]

    @property
    def heartbeat_phases(self) -> list[PowerPhase]:
        return [self.event_phases[0], self._build_lora_phase(self.parameters.heartbeat_bytes)]

    def _build_lora_phase(self, payload_bytes: int) -> PowerPhase:
        parameters = self.parameters
        airtime_s = compute_airtime(payload_bytes, parameters.spreading_factor)
        duration_s = airtime_s + parameters.lora_rx_s
        radio_ma = (
            airtime_s * parameters.lora_tx_ma + parameters.lora_rx_s * parameters.lora_rx_ma
        ) / duration_s
        return PowerPhase(
            "Radio", duration_s, radio_ma + self._to_battery_current(parameters.run_ma)
        )

    @property
    def daily_mah_by_phase(self) -> dict[str, float]:
        """Charge per day by phase, in mAh. The sleep current is counted for all 24 hours."""
        parameters = self.parameters
        charges = {phase.name: parameters.events * phase.charge_mas for phase in self.event_phases}
        charges["Heartbeats"] = parameters.heartbeats * sum(
            phase.charge_mas for phase in self.heartbeat_phases
        )
        charges["Asleep"] = self.sleep_current_ma * SECONDS_PER_DAY
        return {name: charge_mas / SECONDS_PER_HOUR for name, charge_mas in charges.items()}

    @property
    def daily_mah(self) -> float:
        return sum(self.daily_mah_by_phase.values())

    @property
    def self_discharge_mah(self) -> float:
        parameters = self.parameters
        return parameters.cells * parameters.cell_mah * parameters.self_discharge_percent / 100 / 30

    @property
    def usable_mah(self) -> float:
        parameters = self.parameters
        usable_percent = np.interp(
            parameters.temperature,
            (COLD_CELSIUS, WARM_CELSIUS),
            (parameters.usable_cold_percent, parameters.usable_warm_percent),
        )
        return parameters.cells * parameters.cell_mah * float(usable_percent) / 100

    def estimate_life_days(self, extra_mah: float = 0.0) -> float:
        """Return the battery life without solar charging. `extra_mah` is an extra daily load."""
        return self.usable_mah / max(self.daily_mah + extra_mah + self.self_discharge_mah, 1e-9)

    @property
    def max_events_per_day(self) -> float:
        """The number of events whose phases, with the heartbeats, fill 24 hours."""
        heartbeat_s = self.parameters.heartbeats * sum(
            phase.duration_s for phase in self.heartbeat_phases
        )
        return (SECONDS_PER_DAY - heartbeat_s) / max(
            sum(phase.duration_s for phase in self.event_phases), 1e-9
        )

    @property
    def duty_cycle(self) -> float:
        """The fraction of the day during which the LoRa radio transmits."""
        parameters = self.parameters
        event_airtime_s = (
            parameters.events
            * compute_airtime(parameters.event_bytes, parameters.spreading_factor)
            * (parameters.link == "lora")
        )
        return (
            event_airtime_s
            + parameters.heartbeats
            * compute_airtime(parameters.heartbeat_bytes, parameters.spreading_factor)
        ) / SECONDS_PER_DAY

    def estimate_solar_mah(self, sun_hours: float) -> float:
        parameters = self.parameters
        return (
            1000
            * parameters.panel_w
            * parameters.panel_percent
            / 100
            * sun_hours
            / parameters.cell_v
        )

    def estimate_lora_transfer(self, byte_count: float, spreading_factor: int) -> RadioTransfer:
        parameters = self.parameters
        frame_count = math.ceil(byte_count / parameters.piece_bytes)
        airtime_s = frame_count * compute_airtime(
            parameters.piece_bytes + parameters.overhead_bytes, spreading_factor
        )
        charge_mas = airtime_s * (
            parameters.lora_tx_ma + self._to_battery_current(parameters.run_ma)
        )
        return RadioTransfer(
            frame_count, airtime_s, airtime_s * 100 / parameters.duty_percent, charge_mas
        )

    def estimate_transfer(self, byte_count: float, link: str) -> RadioTransfer:
        """Estimate the cost of sending `byte_count` bytes over an established `link`."""
        parameters = self.parameters
        if link == "lora":
            return self.estimate_lora_transfer(byte_count, parameters.spreading_factor)
        kbps, radio_ma = {
            "lte": (parameters.lte_kbps, parameters.lte_ma),
            "wifi": (parameters.wifi_kbps, parameters.wifi_ma),
            "uhf": (parameters.uhf_kbps, parameters.uhf_ma),
            "s-band": (parameters.s_band_kbps, parameters.s_band_ma),
        }[link]
        airtime_s = 8 * byte_count / (1000 * kbps)
        return RadioTransfer(
            1,
            airtime_s,
            airtime_s,
            airtime_s * (radio_ma + self._to_battery_current(parameters.sleep_ma)),
        )
