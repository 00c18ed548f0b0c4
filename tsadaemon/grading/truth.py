"""What really happened in a simulated event, in the terms that a message uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.detection.disturbance import Disturbance
from tsadaemon.frames.recording import NS
from tsadaemon.grid.case import Case
from tsadaemon.grid.pmu import EPOCH_NS
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.simulator import Runs
from tsadaemon.grid.switching import ADD_SHUNT, SET_BRANCH, TRIP_MACHINE

_NS_PER_MS = 1e6


@dataclass(frozen=True, slots=True)
class Truth:
    """What happened, in the recording's time. Of a recorded event, only `unstable` may be known."""

    unstable: bool
    fault_ns: int | None = None
    clear_ns: int | None = None
    line: tuple[int, int] | None = None
    slip_ns: int | None = None
    machines: tuple[int, ...] | None = None  # buses of those ahead when the slip came
    max_spread_deg: float | None = None
    disturbances: tuple[Disturbance, ...] | None = None
    standing: bool = False  # the verdict that stands at the end is graded, and not the first

    def shifted(self, by_ns: int) -> "Truth":
        fault, clear, slip = (t and t + by_ns for t in (self.fault_ns, self.clear_ns, self.slip_ns))
        disturbances = self.disturbances and tuple(
            replace(one, t_ns=one.t_ns + by_ns, clear_ns=one.clear_ns and one.clear_ns + by_ns)
            for one in self.disturbances
        )
        return replace(self, fault_ns=fault, clear_ns=clear, slip_ns=slip, disturbances=disturbances)

    @property
    def story(self) -> str:
        """What happened, in a clause."""
        if not self.unstable:
            peak = f", at most {self.max_spread_deg:.0f}° apart" if self.max_spread_deg else ""
            return f"the machines stayed in step{peak}"
        if not (self.machines and self.slip_ns):
            return "synchronism was lost"
        who = f"machine{'s' * (len(self.machines) > 1)} {', '.join(map(str, self.machines))}"
        if self.clear_ns is None:
            return f"{who} slipped"
        after_ms = (self.slip_ns - self.clear_ns) / _NS_PER_MS
        return f"{who} slipped {abs(after_ms):.0f} ms {'after' if after_ms >= 0 else 'before'} clearing"


def truth_of(case: Case, scenarios: Scenarios, runs: Runs, row: int, start_ns: int = EPOCH_NS) -> Truth:
    """One simulated scenario's truth, for a recording whose simulated time began at `start_ns`."""

    def stamp(t_s: float) -> int | None:
        return start_ns + round(t_s * NS) if np.isfinite(t_s) else None

    unstable, line = bool(runs.unstable[row]), int(scenarios.line[row])
    return Truth(
        unstable,
        stamp(scenarios.start_s[row]),
        stamp(scenarios.clear_s[row]),
        case.branch_buses(line) if line >= 0 else None,
        stamp(runs.slip_s[row]),
        tuple(case.buses_of(runs.ahead[row])) if unstable else None,
        float(runs.max_spread_deg[row]),
        true_disturbances(case, scenarios, row, start_ns),
    )


def true_disturbances(
    case: Case, scenarios: Scenarios, row: int, start_ns: int = EPOCH_NS
) -> tuple[Disturbance, ...]:
    """A scenario's switchings as disturbances. Load that is added is none."""
    found: list[Disturbance] = []
    faults: dict[tuple[int, int], int] = {}  # where a fault is on: its place in `found`
    closed, voltage = scenarios.in_service[row].copy(), scenarios.voltage[row]

    def set_fault(place: tuple[int, int], on: bool, t_ns: int, buses: tuple[int, ...]) -> None:
        if on and place not in faults:
            faults[place] = len(found)
            found.append(Disturbance("fault", t_ns, buses))
        elif not on and place in faults:
            index = faults.pop(place)
            found[index] = replace(found[index], clear_ns=t_ns)

    for time_s, kind, index, y in scenarios.switchings[row][["time_s", "kind", "index", "y"]].tolist():
        t_ns = start_ns + round(time_s * NS)
        if kind == SET_BRANCH:
            buses, healthy = case.branch_buses(index), np.array_equal(y, case.admittances[index].ravel())
            if y.any() != closed[index]:
                closed[index], circuit = y.any(), case.branches[index].circuit
                found.append(
                    Disturbance("branch-close" if y.any() else "branch-open", t_ns, buses, circuit, index)
                )
            set_fault((kind, index), y.any() and not healthy, t_ns, buses)
        elif kind == TRIP_MACHINE:
            machine, mw = case.machines[index], scenarios.generation[row, index].real * case.base_mva
            bus = int(case.bus_numbers[machine.bus])
            found.append(Disturbance("unit-trip", t_ns, (bus,), machine.id, index, mw=float(mw)))
        elif kind == ADD_SHUNT and y[0].real < 0:
            mw = -y[0].real * abs(voltage[index]) ** 2 * case.base_mva
            found.append(Disturbance("load-loss", t_ns, (int(case.bus_numbers[index]),), mw=float(mw)))
        elif kind == ADD_SHUNT and y[0].imag and not y[0].real:
            set_fault((kind, index), y[0].imag < 0, t_ns, (int(case.bus_numbers[index]),))
    return _with_loads_joined(found)


def _with_loads_joined(found: Sequence[Disturbance]) -> tuple[Disturbance, ...]:
    """Loads that drop off together are one disturbance."""
    joined: list[Disturbance] = []
    for one in found:
        last = joined[-1] if joined else None
        if last and one.kind == last.kind == "load-loss" and one.t_ns == last.t_ns:
            buses = tuple(sorted(last.buses + one.buses))
            joined[-1] = replace(last, buses=buses, mw=(last.mw or 0) + (one.mw or 0))
        else:
            joined.append(one)
    return tuple(joined)
