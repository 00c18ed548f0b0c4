"""Whether the machines have been seen to hold, which is what withdraws a prediction's alarm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags
from tsadaemon.assess.message import Assessment
from tsadaemon.detection.disturbance import Disturbance
from tsadaemon.detection.out_of_step import OutOfStepDetector
from tsadaemon.frames.recording import NS
from tsadaemon.grid.case import Case
from tsadaemon.words import name_machines

_AT_RISK_DEG = 30.0  # a predicted swing, against the other machines
_JOINS_BY_NS = NS  # a slow PMU is waited for only after the first verdict, so it may join until then


@dataclass(frozen=True)
class Objection:
    """What stands against saying that the machines have held."""

    clause: str
    is_trouble: bool  # something is seen to be wrong, and not merely unseen
    will_pass: bool = False  # or turn into a slip, so it is worth waiting for


class MachinesAtRisk:
    """The machines that one sequence puts at risk."""

    def __init__(self, case: Case, detector: OutOfStepDetector, start_ns: int) -> None:
        self._case, self._detector, self._start_ns = case, detector, start_ns
        self._running = case.in_spread & ~detector.idle_before(start_ns)
        self._at_risk: Flags | None = None  # with no prediction, all are
        self._unread: Assessment | None = None

    def note(self, found: Assessment) -> None:
        """It is read later, since a verdict is waiting to go out."""
        self._read_last()
        self._unread = found

    def _read_last(self) -> None:
        """A machine is at risk if any assessment named it, or predicted a wide swing of it."""
        found, self._unread = self._unread, None
        if not (found and found.forecast):
            return
        swings = found.forecast.angles_deg - found.forecast.angles_deg[0]
        with np.errstate(invalid="ignore"):
            swings = abs(swings - np.median(swings[:, ~np.isnan(swings[0])], axis=1, keepdims=True))
        at_risk = self._at_buses(found.machines or []) | ~(np.fmax.reduce(swings, axis=0) < _AT_RISK_DEG)
        self._at_risk = at_risk if self._at_risk is None else self._at_risk | at_risk

    def objection(self, disturbances: Sequence[Disturbance]) -> Objection | None:
        self._read_last()
        states = self._detector.machine_states(self._start_ns + _JOINS_BY_NS)
        # A unit whose trip is among the disturbances has been accounted for, and no longer counts.
        switched = [
            bus for one in disturbances if one.kind in ("unit-trip", "branch-open") for bus in one.buses
        ]
        tripped = [bus for one in disturbances if one.kind == "unit-trip" for bus in one.buses]
        gone = (self._at_buses(switched) & states.unloaded) | (
            self._at_buses(tripped) & (states.apart | ~states.observed)
        )
        running = self._running & ~gone
        trouble = (
            self._say(running & states.unloaded, "has tripped", "have tripped")
            or self._say(running & states.apart, "is apart from the grid", "are apart from the grid")
            or ("the machines are still swinging widely" if states.swinging_widely else None)
        )
        at_risk = running if self._at_risk is None else running & self._at_risk
        unseen = self._say(at_risk & ~states.observed, "was not observed", "were not observed")
        clause = trouble or unseen or (None if states.observed.any() else "no machine was observed")
        return Objection(clause, trouble is not None, states.swinging_widely) if clause else None

    def _at_buses(self, buses: Sequence[int]) -> Flags:
        return np.isin(self._case.bus_numbers[self._case.machine_buses], buses)

    def _say(self, machines: Flags, one: str, many: str) -> str | None:
        buses = self._case.buses_of(machines)
        return f"{name_machines(buses)} {many if len(buses) > 1 else one}" if buses else None
