"""FRQTPAT: trips a plant when a bus's frequency stays out of a band, which is given in hertz."""

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import maximum
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.frequency import bus_frequency
from tsadaemon.grid.models.plant_relay import PARAMETERS, trip


def equations(p: Parameters, plant: Device) -> None:
    nominal = plant.nominal_hz
    if not p.in_file["low"] < nominal < (p.in_file["high"] or 2 * nominal):
        raise InputError(f"its band leaves out the grid's own {nominal:g} Hz")
    hz = nominal * (1.0 + bus_frequency(plant.terminal_at(int(p.in_file["watched_bus"])), nominal))
    trip(p, plant, maximum(p.low - hz, hz - p.high) if p.high else p.low - hz)


MODEL = Model("FRQTPAT", "relay", PARAMETERS, "", equations)
