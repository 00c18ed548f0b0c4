"""WTARA1: the power that a wind turbine's blades take from a steady wind, by their pitch (WECC's WTGAR_A)."""

from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.inverter import Inverter


def equations(p: Parameters, plant: Inverter) -> None:
    plant.pitch_start.connect(p.pitch_start)
    plant.wind_power.connect(plant.p_start - p.ka * plant.pitch * (plant.pitch - p.pitch_start))


MODEL = Model("WTARA1", "aerodynamics", "ka pitch_start", "", equations, plant=Inverter)
