"""VTGTPAT: trips a plant when a bus's voltage stays out of a band."""

from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import maximum
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.logic import above, below
from tsadaemon.grid.models.plant_relay import PARAMETERS, trip


def equations(p: Parameters, plant: Device) -> None:
    v = plant.terminal_at(int(p.in_file["watched_bus"])).v
    trip(p, plant, maximum(below(v, p.low), above(v, p.high)) if p.high else below(v, p.low))


MODEL = Model("VTGTPAT", "relay", PARAMETERS, "", equations)
