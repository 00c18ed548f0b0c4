"""Observability: what the channels that report can see without help from the model."""

from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Flags
from tsadaemon.estimation.measurement_model import MeasurementModel
from tsadaemon.grid.placement import MACHINE_CURRENT, VOLTAGE


class Observability(NamedTuple):
    voltages: Flags  # by bus: measured, or one measured current away from one that is
    flows: Flags  # by branch: its current is measured at one end or both
    outputs: Flags  # by machine: its current is measured
    loads: Flags  # by bus: every other current there is measured, so Kirchhoff's law gives the load's


def observability(model: MeasurementModel, reporting: Flags) -> Observability:
    """`reporting` is by channel."""
    case, placement = model.case, model.placement
    measured = np.zeros(model.buses, bool)
    measured[placement.bus[reporting & (placement.kind == VOLTAGE)]] = True
    at_end = np.append(reporting, False)[model.branch_channels]
    outputs = np.zeros(model.machines, bool)
    outputs[placement.element[reporting & (placement.kind == MACHINE_CURRENT)]] = True
    voltages, loads = measured.copy(), np.ones(model.buses, bool)
    voltages[case.ends[:, ::-1][at_end & measured[case.ends]]] = True
    flows = at_end[:, 0] | at_end[:, 1]
    loads[case.ends[~flows]] = loads[case.machine_buses[~outputs]] = False
    return Observability(voltages, flows, outputs, loads & voltages)
