"""The end of a sag: the first sign of it, and the instant at which the last breaker opened.

Voltages spring back, currents that fed the fault fall, and the faulted line's currents stop. Any one may be
all there is to see: a slipping machine holds the voltages down, and few PMUs watch the line itself.
"""

import numpy as np

from tsadaemon.arrays import Floats, Ints
from tsadaemon.detection import edges
from tsadaemon.detection.edges import NEVER
from tsadaemon.detection.sag import FEEDING_PU, OPEN_PU, Sag


def least_recovery(sag: Sag) -> float:
    """The share of the sag that must come back at once. Of a shallow one, noise and swings give more."""
    return min(max(0.013 / sag.deepest, 0.1), 0.3)


def find_recovery(sag: Sag, after_ns: int, until_ns: int) -> int:
    """The first frame in the span that shows the sag ending, or NEVER."""
    share = least_recovery(sag)
    found_ns = _surge(sag, sag.voltages, sag.drops, sag.level[sag.voltages], share, after_ns, until_ns)
    wiring, until_ns = sag.onset.wiring, min(found_ns, until_ns)
    scale = wiring.base[sag.currents] if wiring else np.ones(len(sag.currents))
    found_ns = min(found_ns, _surge(sag, sag.currents, -sag.rises, scale, 0.5, after_ns, until_ns))
    if wiring:
        columns = np.flatnonzero(sag.on_time_currents)
        marks, settled_ns = OPEN_PU * wiring.base[columns], sag.start_ns + sag.cycle_ns
        span = (settled_ns, after_ns, until_ns, sag.cycle_ns)
        return min(found_ns, edges.find_stop(*sag.rows, columns, marks, *span))
    # With no grid, a sag also ends when its deepest voltage is half way back, however slowly.
    deepest = np.argmax(sag.drops / sag.level[sag.voltages], keepdims=True)
    marks = (sag.level[sag.voltages] - sag.drops / 2)[deepest]
    since_ns = max(after_ns, sag.start_ns + sag.cycle_ns) + 1
    back = edges.crossings(*sag.rows, sag.voltages[deepest], marks, 1.0, since_ns, until_ns)[2, 0]
    return found_ns if np.isnan(back) else min(found_ns, since_ns + int(back))


def find_deepening(sag: Sag, after_ns: int, until_ns: int) -> int:
    """The first frame that shows a further, sudden drop, or NEVER."""
    return _surge(sag, sag.voltages, -sag.drops, sag.level[sag.voltages], 0.7, after_ns, until_ns)


def time_clearing(sag: Sag, seen_ns: int, now_ns: int) -> tuple[int, float]:
    """When the edge that first showed at `seen_ns` came, and what share of the sag it ended in one step."""
    since_ns = max(seen_ns - 2 * sag.cycle_ns, sag.start_ns)
    middle, change = edges.steepest(*sag.rows, sag.voltages, 1.0, since_ns, now_ns)
    clear_ns, recovered = seen_ns - sag.cycle_ns // 2, 0.0
    if change.any():
        guess_ns = since_ns + int(edges.weighted_median(middle, (change / sag.level[sag.voltages]) ** 2))
        rise_ns, height = sag.time_voltage_step(1.0, guess_ns, sag.start_ns, now_ns)
        recovered = height / sag.size
        clear_ns = rise_ns if recovered > 0.05 else clear_ns
    if recovered < 0.1:
        strongest = sag.currents[np.argsort(sag.rises)[-1:]]
        clear_ns = _latest_fall(sag, strongest, since_ns, now_ns) or clear_ns
    stopped = _stopped(sag, since_ns - sag.cycle_ns, now_ns)
    stop_ns = _latest_fall(sag, stopped, since_ns, now_ns)
    if stop_ns and (len(stopped) > 1 or recovered < 0.1 or stop_ns > clear_ns - sag.cycle_ns):
        clear_ns = stop_ns  # a current that stops has the cleanest edge
    return clear_ns, 1.0 if len(stopped) else recovered


def last_opening(sag: Sag, clear_ns: int, now_ns: int) -> int:
    """`clear_ns`, or the later instant at which the line's other end opened."""
    later_ns = clear_ns + sag.cycle_ns
    if stop_ns := _latest_fall(sag, _stopped(sag, later_ns, now_ns), later_ns, now_ns):
        return max(clear_ns, stop_ns)
    if len(_stopped(sag, sag.start_ns, now_ns)) > 1:  # both ends are seen to be open
        return clear_ns
    # No PMU watches that end, so look for a second step in the voltages, with rows to show the trend after.
    level, until_ns = sag.level[sag.voltages], now_ns - 2 * sag.cycle_ns
    middle, change = edges.steepest(*sag.rows, sag.voltages, 1.0, later_ns, until_ns)
    best = np.argmax(change / level, keepdims=True)
    if not 0 < middle[best[0]] < now_ns - later_ns - 3 * sag.cycle_ns:
        return clear_ns
    span = (later_ns + int(middle[best[0]]), clear_ns + sag.cycle_ns * 3 // 4, now_ns, sag.cycle_ns)
    step_ns, height = edges.time_step(*sag.rows, sag.voltages[best], level[best], 1.0, *span)
    return max(step_ns, clear_ns) if height > max(0.3 * sag.deepest, 0.03) else clear_ns


def still_feeding(sag: Sag, now_ns: int) -> Ints | None:
    """The current columns of a line's end that feeds the fault alone, and of its other end, now open."""
    if not (wiring := sag.onset.wiring):
        return None
    latest = sag.first_values(now_ns - sag.cycle_ns // 2, now_ns) / wiring.base
    flows = np.where(sag.on_time_currents, latest, np.nan)[wiring.line_ends]
    opened = (flows < OPEN_PU) & (sag.highest > 5 * OPEN_PU * wiring.base)[wiring.line_ends]
    alone = opened[:, ::-1] & (flows > 2 * (FEEDING_PU + wiring.charging_pu[:, None]))
    if not alone.any():
        return None
    line, end = np.argwhere(alone)[0]
    return np.asarray(wiring.line_ends[line, [end, 1 - end]])


def line_leaks(sag: Sag, now_ns: int) -> bool:
    """Whether, since the sag, more current enters some line than leaves it: a fault, however shallow."""
    if not (wiring := sag.onset.wiring):
        return False
    ends, ring, span_ns = wiring.line_ends, sag.onset.ring, 4 * sag.cycle_ns

    def leak_and_flow(until_ns: int) -> tuple[Floats, Floats]:
        currents = ring.between(until_ns - span_ns, until_ns).phasors[:, ends] / wiring.base[ends]
        leak = np.fmin.reduce(abs(currents.sum(axis=2)), axis=0, initial=np.nan)
        return leak, np.fmax.reduce(abs(currents), axis=(0, 2), initial=np.nan)

    leak, flow = leak_and_flow(now_ns)
    usual_leak, usual_flow = leak_and_flow(sag.onset.t_ns - span_ns)
    # Taps, clock errors and dead current transformers leak a steady share of the flow.
    share = 0.1 + np.maximum(usual_leak - wiring.charging_pu, 0) / np.maximum(usual_flow, OPEN_PU)
    is_fault = leak > FEEDING_PU + 2 * wiring.charging_pu + share * flow
    return bool(
        (is_fault & (flow > usual_flow + FEEDING_PU / 5) & sag.on_time_currents[ends].all(axis=1)).any()
    )


def find_last_stop(sag: Sag, ends: Ints, after_ns: int, until_ns: int) -> int:
    """The first frame at which the end that fed the fault alone has opened too, or NEVER.

    If the other end carries current again, it had only read zero for a moment, and that ends the wait too.
    """
    assert sag.onset.wiring
    base, span = sag.onset.wiring.base[ends], (after_ns + 1, until_ns)
    below = edges.crossings(*sag.rows, ends[:1], OPEN_PU * base[:1], -1.0, *span)[2, 0]
    back = edges.crossings(*sag.rows, ends[1:], FEEDING_PU * base[1:], 1.0, *span)[2, 0]
    return NEVER if np.isnan(first := np.fmin(below, back)) else after_ns + 1 + int(first)


def _stopped(sag: Sag, since_ns: int, now_ns: int) -> Ints:
    """The currents that flowed strongly at `since_ns` and have stopped."""
    then = sag.first_values(max(since_ns, sag.start_ns + sag.cycle_ns // 2), now_ns)
    latest = sag.first_values(now_ns - sag.cycle_ns // 2, now_ns)
    stopped = sag.on_time_currents & (latest < 0.02 * then) & (then > 0.2 * sag.highest)
    if wiring := sag.onset.wiring:
        return np.flatnonzero(stopped & (then > FEEDING_PU * wiring.base) & (latest < OPEN_PU * wiring.base))
    return np.compress(stopped[sag.currents], sag.currents)


def _latest_fall(sag: Sag, columns: Ints, since_ns: int, now_ns: int) -> int | None:
    """When the last of these currents fell, of those with a value on the edge to tell by."""
    if not len(columns):
        return None
    found = edges.time_each(*sag.rows, columns, -1.0, since_ns, sag.start_ns, now_ns, sag.cycle_ns)
    together = found > np.fmax.reduce(found) - 1.2 * sag.cycle_ns  # of these, the strongest is timed best
    return since_ns + int(found[np.argmax(together * sag.highest[columns])]) if together.any() else None


def _surge(
    sag: Sag, columns: Ints, steps: Floats, scale: Floats, share: float, after_ns: int, until_ns: int
) -> int:
    span = (sag.start_ns, after_ns, until_ns, sag.cycle_ns)
    return edges.find_surge(*sag.rows, columns, steps, scale, share, *span)
