"""The grid as a disturbance leaves it, and the few frames that this is found from."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Ints, Phasors
from tsadaemon.estimation.measurement_model import MeasurementModel
from tsadaemon.estimation.steady import SteadyState
from tsadaemon.grid.case import Case
from tsadaemon.grid.graph import islands

_PLAUSIBLE_COST = 8.0  # above the best topology's: odds of 1 to 50


@dataclass(frozen=True)
class EpisodeFrames:
    """A few frames of one disturbance, as [frame, channel]."""

    during: Phasors  # none where there was no fault
    after: Phasors  # none while it is still on
    idle: Flags  # machines that the live estimate found to give no current
    stepped: tuple[int, ...] = ()  # buses at which it found a lasting current


@dataclass(frozen=True)
class Topology:
    """The grid after a disturbance; or, of a fault that is still on, as clearing it would leave the grid."""

    before: SteadyState
    in_service: Flags
    online: Flags
    loads: Phasors
    cost: float  # -2 log of its probability, but for a constant
    previous: "Topology | None" = None
    faulted_branch: int | None = None  # by this disturbance
    faulted_bus: int | None = None
    during: float = 0.0  # J a frame
    after: float = 0.0

    @classmethod
    def of(cls, state: SteadyState) -> "Topology":
        return cls(state, state.in_service, state.online, state.loads, state.cost)

    def coefficients(self, model: MeasurementModel, impedances: Phasors) -> Phasors:
        return model.coefficients(self.in_service, self.loads, impedances, self.online)

    def is_about_as_likely_as(self, best: "Topology") -> bool:
        return self.cost < best.cost + _PLAUSIBLE_COST

    def islands(self, case: Case) -> Ints:
        """For each bus, the number of the piece of the grid that it is in."""
        return _islands(case, self.in_service.tobytes())

    def disturbed(self) -> tuple[set[int], set[int], set[int]]:
        """The branches, buses and machines that have been faulted or switched since the pre-fault state."""
        if not (previous := self.previous):
            return set(), set(), set()
        branches, buses, machines = previous.disturbed()
        branches.update(np.flatnonzero(self.in_service != previous.in_service).tolist())
        buses.update(np.flatnonzero(self.loads != previous.loads).tolist())
        machines.update(np.flatnonzero(self.online != previous.online).tolist())
        branches.update([] if self.faulted_branch is None else [self.faulted_branch])
        buses.update([] if self.faulted_bus is None else [self.faulted_bus])
        return branches, buses, machines


@lru_cache(maxsize=64)
def _islands(case: Case, in_service: bytes) -> Ints:
    return islands(case, np.frombuffer(in_service, bool))
