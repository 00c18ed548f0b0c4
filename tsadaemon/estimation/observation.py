"""An event's measurements, cleaned and explained: what the look-ahead and the networks start from."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.estimation import tracking
from tsadaemon.estimation.explanation import Explanation, explain
from tsadaemon.estimation.fault import Fault
from tsadaemon.estimation.measurement_model import MeasurementModel
from tsadaemon.estimation.pre_fault import PreFaultState
from tsadaemon.estimation.quality import Quality
from tsadaemon.estimation.topology import Snapshots
from tsadaemon.estimation.tracking import Tracker
from tsadaemon.frames.recording import MISSING, Recording
from tsadaemon.grid.placement import VOLTAGE

_NOTABLE_OFFSET_RAD = np.radians(1.0)
_EDGE_CYCLES = 1.1  # how far the filter smears an edge, with a little for not knowing it exactly
_LAST_FRAMES_S = 0.1
_CLEARLY_WORSE, _CHANCE_MISFIT = 1.5, 2.0  # one misfit against another, each with so many σ² added


@dataclass(frozen=True)
class Observation:
    t_s: Floats  # from the end of the lead-in, which is row 0
    phasors: Phasors  # [row, column], repaired; NaN where lost or set aside
    edges_s: Floats  # each fault's start and clearing
    is_smeared: Flags  # rows that the filter mixed from both sides of an edge
    is_last: Flags  # the newest rows after the last clearing, where the network is as it will stay
    explanation: Explanation
    rows: Ints  # those with any reading
    voltages: Phasors  # these two for each of `rows`, as `Tracker.track` gives them
    currents: Phasors
    quality: Quality
    misfit: float  # the explanation's, for each redundant reading


class Observer:
    """For one event. It keeps what further frames leave unchanged, so that each look costs little more."""

    def __init__(self, model: MeasurementModel, before: PreFaultState) -> None:
        self._model, self._before = model, before
        self._explained: tuple[list[bytes], Explanation] | None = None
        self._tracker = Tracker(model)

    def observe(self, recording: Recording, faults: list[Fault]) -> Observation:
        model, before = self._model, self._before
        layout, lead_in = model.placement.layout, before.lead_in
        event = recording[np.searchsorted(recording.t_ns, lead_in.origin_ns, "right") :]
        t_s, raw = lead_in.steadied(event, model.placement)
        t_s, phasors = np.concatenate([[0.0], t_s]), np.vstack([lead_in.phasors, raw]) * before.gains
        spans = [
            (
                lead_in.seconds(each.start_ns),
                np.inf if each.clear_ns is None else lead_in.seconds(each.clear_ns),
            )
            for each in faults
        ]
        edges_s = np.array([edge for span in spans for edge in span if edge < np.inf])
        is_smeared = abs(t_s[:, None] - edges_s).min(axis=1) < _EDGE_CYCLES / model.case.nominal_hz
        is_last = ~is_smeared & (t_s > max(spans[-1][1], t_s[-1] - _LAST_FRAMES_S))

        set_aside = {}
        for pmu in sorted(frozenset().union(*(fault.late_pmus for fault in faults))):
            columns = layout.pmu_of == layout.pmu_index[pmu]
            set_aside[pmu] = _why_late(phasors[:, columns])
            phasors[:, columns] = MISSING
        explanation = self._explain(_snapshots(t_s, is_smeared, phasors, spans))
        for index in explanation.contradicting:
            set_aside[layout.pmus[index]] = "its readings contradict its neighbours'"
            phasors[:, layout.pmu_of == index] = MISSING

        rows = np.flatnonzero(~np.isnan(phasors).all(axis=1))
        terminals = self._tracker.track(explanation.networks, is_last[rows], phasors[rows])
        spare = np.count_nonzero(~np.isnan(phasors[0])) - model.machines
        misfit = explanation.misfit / max(int(spare), 5)
        quality = _quality(model, before, event, set_aside)
        return Observation(
            t_s, phasors, edges_s, is_smeared, is_last, explanation, rows, *terminals, quality, misfit
        )

    def _explain(self, snapshots: list[Snapshots]) -> Explanation:
        frames = [part.tobytes() for each in snapshots for part in (each.during, each.after)]
        if not self._explained or self._explained[0] != frames:
            before = self._before
            self._explained = frames, explain(self._model, before.states, before.impedances, snapshots)
        return self._explained[1]


def looks_faulted(model: MeasurementModel, before: PreFaultState, seen: Observation) -> bool:
    """Whether the last frames fit the network better with the fault still on it than with it cleared."""
    frames = seen.phasors[seen.is_last][-2:]
    emfs = seen.explanation.topologies[0].before.emfs(model, before.impedances)
    faulted, cleared = (
        tracking.misfits_of(model.rows, network, frames, emfs).sum() + _CHANCE_MISFIT * len(frames)
        for network in seen.explanation.networks
    )
    return bool(cleared > _CLEARLY_WORSE * faulted)


def _snapshots(
    t_s: Floats, is_smeared: Flags, phasors: Phasors, spans: list[tuple[float, float]]
) -> list[Snapshots]:
    """For each fault, the best row during it, and the best three before the next one or the end."""
    best_rows = partial(_best_rows, t_s, is_smeared, np.count_nonzero(~np.isnan(phasors), axis=1))
    following = [start for start, _ in spans[1:]] + [np.inf]
    return [
        Snapshots(
            phasors[best_rows(start, clear, 1)],
            phasors[best_rows(max(clear, min(end, t_s[-1]) - _LAST_FRAMES_S), end, 3)],
        )
        for (start, clear), end in zip(spans, following, strict=True)
    ]


def _best_rows(t_s: Floats, is_smeared: Flags, seen: Ints, start_s: float, end_s: float, count: int) -> Ints:
    """The rows between two times with the most channels. A smeared one only if there is no other."""
    inside = np.flatnonzero((t_s > start_s) & (t_s < end_s) & (seen > 0))
    sharp = inside[~is_smeared[inside]]
    if not len(sharp):
        return inside[np.argsort(abs(t_s[inside] - (start_s + min(end_s, t_s[-1] + 1)) / 2))[:1]]
    return sharp[np.argsort(-seen[sharp], kind="stable")[:count]]


def _why_late(phasors: Phasors) -> str:
    sizes = abs(phasors)
    moved = np.fmax.reduce(abs(sizes - sizes[0]) / (sizes[0] + 0.1), axis=None) > 0.01
    return "its values are late" if moved else "its values are frozen: it never saw the fault"


def _quality(
    model: MeasurementModel, before: PreFaultState, event: Recording, set_aside: dict[str, str]
) -> Quality:
    placement, state = model.placement, before.states[0]
    layout = placement.layout
    came = ~np.isnan(event.phasors[:, placement.kind == VOLTAGE])
    reporting = came.any(axis=0)
    for index in np.flatnonzero(reporting & np.isnan(before.lead_in.phasors[placement.kind == VOLTAGE])):
        set_aside[layout.pmus[index]] = "it sent nothing just before the fault"
    repaired = {
        layout.pmus[index]: f"its angles were {np.degrees(state.offsets_rad[index]):+.1f}° off"
        for index in np.flatnonzero(abs(state.offsets_rad) > _NOTABLE_OFFSET_RAD)
    }
    for column in np.flatnonzero(state.bad):
        pmu, channel = layout.channels[column]
        if placement.kind[column] == VOLTAGE:
            set_aside[pmu] = "its voltage does not fit the network"
        else:
            repaired[pmu] = f"{channel} does not fit the network, and was left out"
    return Quality(
        missing=[layout.pmus[index] for index in np.flatnonzero(~reporting)],
        set_aside=set_aside,
        repaired={pmu: what for pmu, what in repaired.items() if pmu not in set_aside},
        frames_lost=int(np.count_nonzero(~came[:, reporting])),
    )
