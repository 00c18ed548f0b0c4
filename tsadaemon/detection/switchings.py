"""Names and times what an episode switched, from the topologies before and after it."""

from collections.abc import Iterator, Sequence

import numpy as np

from tsadaemon.arrays import Flags, Ints
from tsadaemon.detection import timing
from tsadaemon.detection.disturbance import Disturbance, Kind
from tsadaemon.estimation.breakers import SURE_CURRENT_PU, carries_none
from tsadaemon.estimation.history import EventHistory
from tsadaemon.estimation.topology import Topology
from tsadaemon.grid.case import Case
from tsadaemon.grid.placement import BRANCH_CURRENT, MACHINE_CURRENT, VOLTAGE

LEAST_LOAD_LOSS_PU = 0.2  # less is the loads' everyday coming and going
_BEFORE_CYCLES = 8  # of frames before an episode, for the level that a current had
_AUXILIARY_SHARE = 0.1  # of a unit's output: with less load than this beside it, it is cut off alone


def breaker_times(
    history: EventHistory, onset_ns: int, suspects: Sequence[int]
) -> tuple[dict[int, int], int]:
    """By channel, when a measured current stopped or started in the episode that began at `onset_ns`.

    Also the first frame at which all those that stopped read zero. A swing can take a current through zero,
    so one such frame counts only in the branches that the live estimate `suspects`.
    """
    rows = slice(history.t_ns.searchsorted(onset_ns - _BEFORE_CYCLES * history.cycle_ns), None)
    t_ns, sizes = history.t_ns[rows], abs(history.phasors[rows])
    model, known = history.model, history.topologies[0]
    is_none, came = carries_none(known.before, sizes), ~np.isnan(sizes)
    newest = len(t_ns) - 1 - came[::-1].argmax(axis=0)
    is_open = np.take_along_axis(is_none, newest[None], 0)[0]
    kind, element = model.placement.kind, model.placement.element
    was_closed = np.append(known.in_service, known.online)[
        np.where(kind == VOLTAGE, 0, element + (kind == MACHINE_CURRENT) * len(known.in_service))
    ]
    has_flowed = (~is_none & (sizes > SURE_CURRENT_PU)).any(axis=0)
    has_changed = is_none.any(axis=0) & has_flowed & (is_open == was_closed) & (kind != VOLTAGE)
    may_be_passing = (kind == BRANCH_CURRENT) & ~np.isin(element, suspects) & (is_none.sum(axis=0) < 2)
    has_changed &= ~(is_open & may_be_passing)
    times, stopped_ns = {}, onset_ns
    for channel in np.flatnonzero(has_changed).tolist():
        # The first frame of the run in which it has been as it is now.
        other = np.flatnonzero(came[:, channel] & (is_none[:, channel] != is_open[channel]))[-1]
        since_ns = int(t_ns[other + 1 + came[other + 1 :, channel].argmax()])
        if is_open[channel]:
            stopped_ns = max(stopped_ns, since_ns)
            times[channel] = timing.time_fall(
                t_ns, sizes[:, channel], since_ns, int(t_ns[0]), history.cycle_ns
            )
        else:
            times[channel] = timing.time_rise(t_ns, sizes[:, channel], since_ns, history.cycle_ns)
    return times, stopped_ns


def switchings(
    history: EventHistory, times: dict[int, int], unseen_ns: int, clear_ns: int | None
) -> Iterator[Disturbance]:
    """What the likeliest topology has changed. `unseen_ns` is the time of whatever no current times."""
    model, now = history.model, history.topologies[0]
    case, state, placement = model.case, now.before, model.placement
    was = now.previous
    assert was

    def when(channels: Ints, otherwise_ns: int) -> int:
        t_ns = max((times[k] for k in channels.tolist() if k in times), default=otherwise_ns)
        # Breakers that open together with the faulted line's are given one time.
        return clear_ns if clear_ns and abs(t_ns - clear_ns) < history.cycle_ns / 4 else t_ns

    changed = np.flatnonzero(now.in_service != was.in_service).tolist()
    was_cut_off = _cut_off_alone(case, was)
    cut_off = _cut_off_alone(case, now) & ~was_cut_off if changed else now.online & False
    last_ns = unseen_ns
    for branch in sorted(changed, key=lambda branch: branch != now.faulted_branch):
        ends = state.voltage[case.ends[branch]]
        mw = abs((ends[0] * (case.admittances[branch, 0] @ ends).conj()).real) * case.base_mva
        kind: Kind = "branch-close" if now.in_service[branch] else "branch-open"
        t_ns = last_ns = when(model.branch_channels[branch], unseen_ns)
        if branch == now.faulted_branch and clear_ns and kind == "branch-open":
            t_ns = clear_ns
        carried = round(float(mw), 1) if kind == "branch-open" else None
        yield Disturbance(
            kind, t_ns, case.branch_buses(branch), case.branches[branch].circuit, branch, mw=carried
        )
    for machine in np.flatnonzero(was.online & (~now.online | cut_off) & ~was_cut_off).tolist():
        bus = case.machine_buses[machine]
        mw = (state.voltage[bus] * state.current[machine].conj()).real * case.base_mva
        channels = np.flatnonzero((placement.kind == MACHINE_CURRENT) & (placement.element == machine))
        t_ns = when(channels, last_ns if cut_off[machine] else unseen_ns)
        buses, name = (int(case.bus_numbers[bus]),), case.machines[machine].id
        yield Disturbance("unit-trip", t_ns, buses, name, machine, mw=round(float(mw), 1))
    lost = (was.loads - now.loads).real * abs(state.voltage) ** 2
    if lost.sum() > LEAST_LOAD_LOSS_PU:
        buses = tuple(sorted(case.bus_numbers[lost > LEAST_LOAD_LOSS_PU / 10].tolist()))
        yield Disturbance("load-loss", unseen_ns, buses, mw=round(float(lost.sum() * case.base_mva), 1))


def _cut_off_alone(case: Case, topology: Topology) -> Flags:
    """The machines in a piece of the grid that has no load but their own auxiliaries."""
    state, pieces = topology.before, topology.islands(case)
    own = pieces[case.machine_buses]
    output = np.bincount(own, abs(state.current), pieces.max() + 1)
    drawn = np.bincount(pieces, abs(topology.loads + case.shunt.real))
    return np.asarray((drawn < _AUXILIARY_SHARE * output)[own] & (pieces.max() > 0))


def has_island(case: Case, topology: Topology) -> bool:
    """Whether machines that were joined now run apart, with load of their own."""
    if not topology.islands(case).any():
        return False
    running = topology.online & case.in_spread & ~_cut_off_alone(case, topology)
    return bool(np.ptp(topology.islands(case)[case.machine_buses][running]) > 0) if running.any() else False
