"""An event's frames so far, with the machines' terminals in each: what the look-ahead starts from."""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.estimation import tracking
from tsadaemon.estimation.explanation import Explanation, explain
from tsadaemon.estimation.history import EDGE_CYCLES, EventHistory
from tsadaemon.estimation.load_model import unexplained_currents
from tsadaemon.estimation.observability import observability
from tsadaemon.estimation.topology import Topology
from tsadaemon.estimation.tracking import Tracker
from tsadaemon.frames.recording import NS

_LAST_FRAMES_S = 0.1
_CLEARLY_WORSE, _CHANCE_RESIDUAL = 1.5, 2.0  # one J against another, each with so much added
_LEAST_SPARE = 5  # readings


@dataclass(frozen=True)
class Observation:
    t_s: Floats  # from the end of the pre-fault frames, whose mean is row 0
    phasors: Phasors  # [row, column], repaired; NaN where lost or set aside
    edges_s: Floats  # each switching, and each fault's start and clearing
    fault_on: bool
    is_smeared: Flags  # rows that the filter mixed from both sides of an edge
    is_last: Flags  # the newest rows after the last switching, where the network is as it will stay
    explanation: Explanation
    rows: Ints  # those with any reading
    voltages: Phasors  # these two for each of `rows`, as `Tracker.track` gives them
    currents: Phasors
    spare: int  # how many more readings there are than machines

    @property
    def topology(self) -> Topology:
        """The likeliest."""
        return self.explanation.topologies[0]

    @property
    def gap_s(self) -> float:
        t_s = self.t_s[self.rows]
        steps_s = np.diff(t_s)
        around_s = steps_s[(t_s.searchsorted(self.edges_s) - 1).clip(0, len(steps_s) - 1)]
        return max(float(around_s[self.edges_s > t_s[1]].max(initial=0) - steps_s.min()), 0.0)

    def is_start_of(self, later: "Observation") -> bool:
        is_same = self.explanation is later.explanation and np.array_equal(self.edges_s, later.edges_s)
        return is_same and self.phasors.tobytes() == later.phasors[: len(self.t_s)].tobytes()


class Observer:
    """For one event. It keeps what further frames leave unchanged, so that each look costs little more."""

    def __init__(self, history: EventHistory) -> None:
        self._history = history
        self._explained: tuple[object, bytes, Explanation] | None = None
        self._tracker = Tracker(
            history.model, history.before.states[0].emfs(history.model, history.before.impedances)
        )

    def observe(self, until_ns: int) -> Observation:
        history = self._history
        count, on_ns = history.t_ns.searchsorted(until_ns, "right"), history.fault_on_ns
        t_s, phasors = history.t_s[:count], history.phasors[:count].copy()
        edges_s = (np.array([*history.edges_ns, *([on_ns] if on_ns else [])]) - history.t_ns[0]) / NS
        is_smeared = abs(t_s[:, None] - edges_s).min(axis=1) < EDGE_CYCLES * history.cycle_ns / NS
        is_last = ~is_smeared & (t_s > max(edges_s[-1], t_s[-1] - _LAST_FRAMES_S)) & (on_ns is None)
        explanation = self._explain(until_ns)
        rows = np.flatnonzero(~np.isnan(phasors).all(axis=1))
        terminals = self._tracker.track(explanation.networks, is_last[rows], phasors[rows])
        spare = max(int(np.count_nonzero(~np.isnan(phasors[0]))) - history.model.machines, _LEAST_SPARE)
        return Observation(
            t_s, phasors, edges_s, bool(on_ns), is_smeared, is_last, explanation, rows, *terminals, spare
        )

    def _explain(self, until_ns: int) -> Explanation:
        history = self._history
        topologies, seen = history.topologies, history.episodes
        if history.fault_on_ns:
            topologies, on = history.if_cleared(until_ns)
            seen = [*seen, on]
        during, after = np.vstack([each.during for each in seen])[-2:], seen[-1].after[-1:]
        if len(after) and until_ns > history.edges_ns[-1] + 2 * _LAST_FRAMES_S * NS:
            newest = history.best_frames(until_ns - round(_LAST_FRAMES_S * NS), until_ns, 1, history.edges_ns)
            after = newest if len(newest) else after
        known = self._explained
        if not known or known[0] is not topologies or known[1] != after.tobytes():
            found = explain(history.model, history.before.impedances, topologies, during, after)
            known = self._explained = topologies, after.tobytes(), found
        return known[2]


def load_currents(history: EventHistory, seen: Observation) -> tuple[Phasors, Phasors, Flags]:
    """As [frame, bus]: the voltage, what the load drew beyond its admittance, and whether that is known."""
    model, best = history.model, seen.topology
    emfs, (branches, buses, _) = best.before.emfs(model, history.before.impedances), best.disturbed()
    is_undisturbed = ~np.isin(np.arange(model.buses), [*buses, *model.case.ends[list(branches)].flat])
    currents, voltages, is_seen = [], [], []
    for row in seen.rows.tolist():
        is_after = bool(seen.t_s[row] > seen.edges_s[-1] and not (seen.is_smeared[row] or seen.fault_on))
        current, voltage = unexplained_currents(
            model, seen.explanation.networks[is_after], seen.phasors[row], emfs
        )
        is_measured = observability(model, ~np.isnan(seen.phasors[row])).loads
        currents.append(current)
        voltages.append(voltage)
        is_seen.append(is_measured & (is_after | is_undisturbed) & ~seen.is_smeared[row])
    return np.array(voltages, np.complex64), np.array(currents), np.array(is_seen)


def looks_faulted(history: EventHistory, seen: Observation) -> bool:
    """Whether the last frames fit the network better with the fault still on it than with it cleared."""
    model, frames, best = history.model, seen.phasors[seen.is_last][-2:], seen.topology
    emfs = best.before.emfs(model, history.before.impedances)
    faulted, cleared = (
        tracking.squared_residuals(model.rows, network, frames, emfs).sum() + _CHANCE_RESIDUAL * len(frames)
        for network in seen.explanation.networks
    )
    return bool(cleared > _CLEARLY_WORSE * faulted) and len(history.episodes[-1].during) > 0
