"""What can disturb a grid, and what the monitor needs of anything that detects it."""

from dataclasses import dataclass
from typing import Literal, Protocol

from tsadaemon.arrays import Flags

Kind = Literal["fault", "branch-open", "branch-close", "unit-trip", "load-loss"]


@dataclass(frozen=True, slots=True)
class Disturbance:
    """One change to the grid. A line that clears a fault is a `branch-open` of its own."""

    kind: Kind
    t_ns: int
    buses: tuple[int, ...] = ()  # numbers: a branch's two ends, a unit's bus, the loads'; none if unplaced
    circuit: str | None = None  # the RAW file's id of the branch or unit
    element: int | None = None  # its index among the case's branches or machines
    clear_ns: int | None = None  # of a fault: when the last end opened; None while it is on
    mw: float | None = None  # what the branch, unit or load carried just before
    depth_pu: float | None = None  # of a fault: the lowest voltage so far
    in_gap: bool = False  # an edge fell in a gap in the data, so its time is a guess

    @property
    def is_on(self) -> bool:
        """A fault that has not been cleared."""
        return self.kind == "fault" and self.clear_ns is None

    @property
    def last_ns(self) -> int:
        """Its last switching so far."""
        return self.clear_ns or self.t_ns


@dataclass(frozen=True, slots=True)
class Findings:
    """All the disturbances that began at or after `from_ns`, in order, as they are now understood.

    They replace what was said of that time before, so findings can add, correct and withdraw.
    """

    from_ns: int
    disturbances: tuple[Disturbance, ...]


class Detector(Protocol):
    """Reads a stream's ring in order of time. How the rows were chunked must change nothing."""

    @property
    def now_ns(self) -> int:
        """The frame at which the last findings were made."""

    @property
    def busy(self) -> bool:
        """Something has been seen, and is not yet explained."""

    @property
    def timing_edge(self) -> bool:
        """A switching is under way in the newest frames, so a verdict now would be out of date."""

    @property
    def in_service(self) -> Flags | None:
        """By branch, the topology as it is now understood; None where that is not known."""

    def rearm(self, from_ns: int) -> None:
        """Start afresh with the rows after `from_ns`: after a gap, a slip or an error."""

    def advance(self, until_ns: int, ended: bool = False) -> Findings | None:
        """Read on to `until_ns`, stopping at the first findings. With `ended`, no more rows will come."""
