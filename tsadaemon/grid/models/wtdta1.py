"""WTDTA1: a wind turbine's drive train, as two masses on a shaft (WECC's WTGT_A).

2 Ht dwt/dt = Pm / wt - Ts,   2 Hg dwg/dt = Ts - Pe / wg - DAMP (wg - w0)

The shaft's torque Ts is a spring's, which makes the masses ring at FREQ1 hertz, and a damper's.
"""

import math

from tsadaemon.grid.engine.signals import State, Value
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.inverter import Inverter

_LEAST_SPEED = 0.1


def equations(p: Parameters, plant: Inverter) -> None:
    # The states are the speeds less their start, which single precision resolves far better.
    generator = turbine = State(0.0, _LEAST_SPEED - plant.speed_start)
    driving: Value = plant.wind_power / plant.turbine_speed
    braking: Value = plant.p / plant.generator_speed + p.damp * generator
    if 0 < p.in_file["htfrac"] < 1 and p.freq1:
        turbine, spring = (
            State(0.0, _LEAST_SPEED - plant.speed_start),
            State(plant.p_start / plant.speed_start),
        )
        h_turbine, h_generator = p.h * p.htfrac, p.h * (1.0 - p.htfrac)
        stiffness = 2.0 * h_turbine * h_generator / p.h * (math.tau * p.freq1) * (math.tau * p.freq1)
        spring.rate = stiffness * (turbine - generator)
        shaft = spring + p.dshaft * (turbine - generator)
        turbine.rate = (driving - shaft) / (2.0 * h_turbine)
        generator.rate = (shaft - braking) / (2.0 * h_generator)
    else:
        generator.rate = (driving - braking) / (2.0 * p.h)
    plant.generator_speed.connect(plant.speed_start + generator)
    plant.turbine_speed.connect(plant.speed_start + turbine)


MODEL = Model("WTDTA1", "drive train", "h damp htfrac freq1 dshaft", "", equations, plant=Inverter)
