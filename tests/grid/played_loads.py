"""Plays voltages through the load models and DC lines of a case, and gives the power that they draw."""

from dataclasses import replace

import numpy as np

from tsadaemon.grid.case import Device, LoadModel
from tsadaemon.grid.engine import integrate
from tsadaemon.grid.filed_loads import start_filed_loads
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse import shipped_case
from tsadaemon.stability.playback import NO_SOURCES

STEP_S = 0.002


def alone(model, power=1 + 0.3j, **values):
    """A case whose only load has this model. Values that are not given are zero."""
    names, case = MODELS[model].parameters.split(), shipped_case()
    assert set(values) <= set(names)
    load = LoadModel(0, power, Device(model, tuple(values.get(name, 0) for name in names)))
    return replace(case, load=np.eye(len(case.load))[0] * power, load_models=(load,))


def drawn(case, times, voltages):
    """[time, terminal] powers for [time, terminal] voltages."""
    devices, _ = start_filed_loads(case, case.voltage[None], case.load[None])
    start = case.voltage.copy()
    start[devices.buses] = voltages[0]
    devices, _ = start_filed_loads(case, start[None], case.load[None])
    trace = np.empty((1, *voltages.shape, 3), np.float32)
    course = np.ascontiguousarray(voltages[:, None], np.complex64), np.diff(times)
    integrate.play(devices.table, devices.memory, devices.terminals, *course, trace, NO_SOURCES)
    current = (voltages - trace[0, ..., 0] - 1j * trace[0, ..., 1]) * devices.sources[0]
    return voltages * current.conj()


def played(case, *steps, hz=0.0, until_s=3.0):
    """The power at a time, as each terminal's voltage takes its {time: size} steps from 1 pu."""
    times = np.arange(0, until_s, STEP_S)
    sizes = [np.array([1.0, *each.values()])[np.searchsorted(list(each), times + 1e-9)] for each in steps]
    power = drawn(case, times, np.transpose(sizes) * np.exp(2j * np.pi * hz * times)[:, None])
    return lambda t: power[round(t / STEP_S)].squeeze()[()]
