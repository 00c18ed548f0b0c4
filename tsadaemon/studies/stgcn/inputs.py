"""What the STGCN reads: six quantities at every bus, and the network before, during and after the fault."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.grid.case import Case
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.studies.common.signals import Signals

QUANTITIES, STAGES = 6, 3
_LARGEST_PU = 1e4  # a bolted fault at a bus would overflow half precision


def describe(signals: Signals) -> Floats:
    """[event, instant, bus x quantity]: generation and load as P and Q, then the voltage and its angle."""
    generation = np.zeros_like(signals.voltage)
    generation[..., signals.case.machine_buses] = signals.machine_power
    load = signals.load_power
    parts = (
        generation.real,
        generation.imag,
        load.real,
        load.imag,
        abs(signals.voltage),
        signals.voltage_angle,
    )
    return np.stack(parts, -1).reshape(*load.shape[:2], -1)


def graphs(case: Case, scenarios: Scenarios) -> Floats:
    """[event, stage, weight]: the magnitudes in each bus admittance matrix, of branches and then of buses."""
    branches = (case.admittances.reshape(-1, 4) * scenarios.in_service[..., None]).astype(np.complex64)
    stages, events = [], np.arange(len(scenarios))
    for change in scenarios.switchings.T:
        stages.append(weights(case, branches))
        branches[events, change["index"]] = change["y"]
    return np.stack([*stages, weights(case, branches)], 1)


def weights(case: Case, branches: Phasors) -> Floats:
    """From each branch's four admittances, [event, branch, 4]."""
    at_bus = np.eye(len(case.bus_numbers), dtype=np.float32)[case.ends.T]
    own = branches[..., 0] @ at_bus[0] + branches[..., 3] @ at_bus[1]
    magnitudes: Floats = abs(np.concatenate([branches[..., 1], own], -1))
    return magnitudes.clip(max=_LARGEST_PU)


@dataclass(frozen=True)
class Packing:
    """One row an event: its window, then its graphs. The window has one instant from before the fault."""

    case: Case
    during: int
    after: int

    @property
    def instants(self) -> int:
        return 1 + self.during + self.after

    @property
    def window_size(self) -> int:
        return self.instants * len(self.case.bus_numbers) * QUANTITIES

    def packed(self, windows: Floats, graphs: Floats) -> Floats:
        return np.concatenate(
            [part.reshape(len(part), -1) for part in (windows, graphs)], 1, dtype=np.float16
        )

    def windows(self, packed: Floats) -> Floats:
        return packed[:, : self.window_size].reshape(len(packed), self.instants, -1)
