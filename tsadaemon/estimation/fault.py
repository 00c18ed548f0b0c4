"""What the triggers know of one fault."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Fault:
    start_ns: int
    clear_ns: int | None  # when the last end opened; None while the fault is on
    depth_pu: float  # the lowest voltage so far
    late_pmus: frozenset[str] = frozenset()  # saw the edges later than most, or not at all
    slow_filter: bool = False  # the edges are smeared far beyond two cycles, as by M-class PMUs
    in_gap: bool = False  # an edge fell in a gap in the data, so its time is a guess
