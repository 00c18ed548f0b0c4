"""WTPTA1: a wind turbine's pitch control, which turns the blades out of the wind (WECC's WTGPT_A).

One regulator acts on too much speed, and another on too much power. Angles are in degrees.
"""

from tsadaemon.grid.engine.signals import State, at_start, maximum, minimum
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.blocks import LEAST_LAG_S, pi_regulator
from tsadaemon.grid.models.electrical_control import NO_LIMIT
from tsadaemon.grid.models.inverter import Inverter


def equations(p: Parameters, plant: Inverter) -> None:
    limits = p.pitch_min, p.pitch_max
    surplus = plant.p_order - plant.p_reference
    surplus -= at_start(surplus)
    too_fast = plant.turbine_speed - plant.speed_reference + p.kcc * surplus
    wanted = pi_regulator(too_fast, p.kpw, p.kiw, plant.pitch_start, limits)
    wanted += pi_regulator(surplus, p.kpc, p.kic, 0.0, limits)

    pitch = State(plant.pitch_start, *limits)
    rate = (wanted - pitch) / (p.tp or LEAST_LAG_S)
    pitch.rate = minimum(maximum(rate, p.rate_min or -NO_LIMIT), p.rate_max or NO_LIMIT)
    plant.pitch.connect(pitch)


MODEL = Model(
    "WTPTA1",
    "pitch control",
    "kiw kpw kic kpc kcc tp pitch_max pitch_min rate_max rate_min",
    "",
    equations,
    plant=Inverter,
)
