"""The load models and DC lines that a case's files give, as devices."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.devices import Catalogue, Devices, wire_in
from tsadaemon.grid.models import MODELS

_MOST_Q_PER_P = 1.0  # that a load with motors takes: reactive power beyond it stays an impedance


def start_filed_loads(case: Case, voltage: Phasors, power: Phasors) -> tuple[Devices | None, Phasors]:
    """The devices in their steady state, if there are any, and the power that has no model.

    `voltage` and the whole `power` that is drawn are [scenario, bus].
    """
    if not (case.load_models or case.dc_lines):
        return None, power
    plain, levels = power.copy(), _dc_levels(case, power)
    for line, level in zip(case.dc_lines, levels.T, strict=True):
        plain[:, line.ends] -= np.outer(level, line.powers)

    # Where a bus draws more or less than in the files, its loads share the difference by their sizes.
    buses = np.array([load.bus for load in case.load_models], np.int64)
    filed = np.array([load.power for load in case.load_models], complex)
    sizes = abs(case.plain_load) + np.bincount(buses, abs(filed), len(case.load))
    drawn = filed + (plain - (case.load - case.dc_load))[:, buses] * (abs(filed) / sizes[buses])
    np.subtract.at(plain.T, buses, drawn.T)

    is_static = np.array([load.device.model == "IEEL" for load in case.load_models], bool)
    ratings = np.where(is_static, abs(drawn), np.maximum(drawn.real, 0))
    q_per_p = np.clip(drawn.imag / np.maximum(drawn.real, 1e-9), -_MOST_Q_PER_P, _MOST_Q_PER_P)
    catalogue = filed_catalogue(case)
    own_power = np.zeros((len(power), len(catalogue.buses)), complex)  # a DC line works out its own
    own_power[:, : len(buses)] = np.where(is_static, np.exp(1j * np.angle(drawn)), 1 + 1j * q_per_p)
    ratings = np.hstack([ratings, levels * [line.rating for line in case.dc_lines]])[:, catalogue.owners]
    at = voltage[:, catalogue.buses]
    return catalogue.start(catalogue.inputs_for(len(at)), at, -(own_power / at).conj(), ratings), plain


@lru_cache(maxsize=8)
def filed_catalogue(case: Case) -> Catalogue:
    """The load models, and then the DC lines."""
    placed = [(load.bus, load.device) for load in case.load_models]
    placed += [(line.ends[0], line.device) for line in case.dc_lines]

    def named() -> Iterator[tuple[str, Device]]:
        """One at a time: a composite load's graph is large, and a grid may have thousands."""
        for bus, filed in placed:
            device = Device(int(case.bus_numbers[bus]), case.nominal_hz)
            wire_in(device, MODELS[filed.model], filed.values, {})
            yield f"the models at bus {device.bus_number} ({filed.model})", device

    return Catalogue(case, named(), draws_power=True)


def _dc_levels(case: Case, power: Phasors) -> Floats:
    """[scenario, line]: each one's power over its schedule. Only an end with no other load can tell."""
    levels = np.ones((len(power), len(case.dc_lines)))
    for k, line in enumerate(case.dc_lines):
        for bus, own in zip(line.ends, line.powers, strict=True):
            scheduled = case.dc_load[bus].real
            if abs(case.load[bus].real - scheduled) < 0.01 * abs(own.real) <= 0.01 * abs(scheduled):
                levels[:, k] = np.maximum(power[:, bus].real / case.load[bus].real, 0)
    return levels
