"""Turns a settled episode into disturbances: its fault, and what was switched."""

from dataclasses import replace

from tsadaemon.detection.disturbance import Disturbance
from tsadaemon.detection.episode import Episode
from tsadaemon.detection.switchings import breaker_times, switchings
from tsadaemon.estimation.history import EventHistory
from tsadaemon.estimation.hypotheses import Cause
from tsadaemon.estimation.live import LiveEstimate
from tsadaemon.estimation.topology import EpisodeFrames
from tsadaemon.estimation.topology_search import identify
from tsadaemon.grid.case import Case

_GAP_CYCLES = 4.5  # of silence around an edge, past which its time is a guess
_SAME_EDGE_CYCLES = 1.2  # two timings of one breaker differ by less


def identify_episode(
    episode: Episode, history: EventHistory, live: LiveEstimate, until_ns: int
) -> list[Disturbance]:
    """Bring the history's topologies up to date, and say what changed."""
    times, stopped_ns = breaker_times(history, episode.onset_ns, live.suspects(Cause.BRANCH))
    fault = episode.fault()
    if episode.rings:
        times, stopped_ns = {}, until_ns
    start_ns, clear_ns = fault or (episode.start_ns(), None)
    if clear_ns and episode.peak.branch is not None:
        clear_ns = _last_end_ns(history, episode.peak.branch, times, clear_ns)
    edges_ns = [*history.edges_ns, start_ns, *times.values(), *([clear_ns] if clear_ns else [])]
    after = history.best_frames(max(*edges_ns, stopped_ns - 1), until_ns, 3, edges_ns)
    if not (fault or len(after)):
        return []
    during = history.best_frames(start_ns, clear_ns, 1, edges_ns) if clear_ns else after[:0]
    stepped = live.suspects(Cause.BUS) if episode.is_calm and not fault else ()
    frames = EpisodeFrames(during, after, live.idle, stepped)

    known = history.topologies
    history.topologies = identify(history.model, history.before.impedances, known, frames)
    best, found = history.topologies[0], list(switchings(history, times, clear_ns or start_ns, clear_ns))
    if not (fault or found or (best.previous and (best.loads != best.previous.loads).any())):
        history.topologies = known
        return []
    if clear_ns:
        case, line = history.model.case, best.faulted_branch
        buses = fault_buses(case, line, best.faulted_bus)
        found.insert(0, Disturbance("fault", start_ns, buses, clear_ns=clear_ns, depth_pu=episode.depth_pu))
        if line is not None and not (known[0].in_service[line] or best.in_service[line]):  # closed onto it
            closed = Disturbance("branch-close", start_ns, buses, case.branches[line].circuit, line)
            found = [closed, *found, replace(closed, kind="branch-open", t_ns=clear_ns)]
    edges = {t_ns for one in found for t_ns in (one.t_ns, one.last_ns)} or {start_ns}
    history.edges_ns = sorted({*history.edges_ns, *edges})
    history.episodes.append(frames)

    def in_gap(one: Disturbance) -> bool:
        return max(map(episode.silence_ns, (one.t_ns, one.last_ns))) > _GAP_CYCLES * history.cycle_ns

    return sorted((replace(one, in_gap=in_gap(one)) for one in found), key=lambda one: one.t_ns)


def fault_buses(case: Case, branch: int | None, bus: int | None) -> tuple[int, ...]:
    if branch is not None:
        return case.branch_buses(branch)
    return () if bus is None else (int(case.bus_numbers[bus]),)


def _last_end_ns(history: EventHistory, branch: int, times: dict[int, int], clear_ns: int) -> int:
    """The faulted branch's own currents time its clearing best, where they stopped with the fault."""
    channels = history.model.branch_channels[branch].tolist()
    ends = [times[k] for k in channels if k in times and history.is_whole(k, times[k])]
    if not ends or max(ends) <= clear_ns - _SAME_EDGE_CYCLES * history.cycle_ns:
        return clear_ns
    last = [t_ns for t_ns in ends if t_ns > max(ends) - history.cycle_ns]
    return round(sum(last) // len(last), -3)
