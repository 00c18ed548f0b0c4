"""WTTQA1: a wind turbine's torque control (WECC's WTGTRQ_A), which sets the electrical control's reference.

It holds the speed that a curve gives for the power, or with TFLAG = 1 the plant's power reference. Its
integral stands still in a voltage dip. Powers and torques are on the base TRATE, if that is given.
"""

from tsadaemon.grid.engine.signals import at_start
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.blocks import lag, level_curve, pi_regulator
from tsadaemon.grid.models.inverter import Inverter


def equations(p: Parameters, plant: Inverter) -> None:
    base = p.trate or 1.0
    measured = lag(plant.p, p.tp)
    curve = [(getattr(p, f"p{k}"), getattr(p, f"spd{k}")) for k in "1234" if getattr(p, f"spd{k}")]
    best_speed = level_curve(measured / base, curve or [(0.0, 1.0)])
    plant.speed_start.connect(at_start(best_speed))
    plant.speed_reference.connect(lag(best_speed, p.twref))

    speed = plant.generator_speed
    error = speed - plant.speed_reference
    if p.in_file["tflag"]:
        error = (plant.p_reference - measured) / base / speed
    start, limits = plant.p_start / plant.speed_start / base, (p.least_torque, p.most_torque)
    torque = pi_regulator(error, p.kpp, p.kip * (1.0 - plant.voltage_dip), start, limits)
    plant.p_wanted.connect(torque * base * speed)


MODEL = Model(
    "WTTQA1",
    "torque control",
    "tflag kpp kip tp twref most_torque least_torque p1 spd1 p2 spd2 p3 spd3 p4 spd4 trate",
    "",
    equations,
    optional_from="trate",
    in_mw="trate",
    plant=Inverter,
)
