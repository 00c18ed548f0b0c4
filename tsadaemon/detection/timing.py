"""Times a step between frames, in a signal that leaves zero or falls to it."""

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors
from tsadaemon.detection import edges

_ONLY = np.zeros(1, np.int64)
_RINGING_SHARE, _EARLY_CYCLES, _RINGING_CYCLES = 0.01, 1.25, 5.0
_WITNESSES = 7  # channels: enough that one bad PMU is outvoted


def time_rise(t_ns: Ints, sizes: Floats, first_ns: int, cycle_ns: int) -> int:
    """The step from zero that first showed at `first_ns`."""
    near = (t_ns >= first_ns - cycle_ns) & (t_ns <= max(first_ns + 4 * cycle_ns, t_ns[t_ns >= first_ns][0]))
    half = np.fmax.reduce(sizes[near], initial=0.0) / 2
    guess_ns = _crossing(t_ns, sizes, int(np.argmax(near & (sizes >= half))), half)
    until_ns = int(t_ns[min(int(t_ns.searchsorted(guess_ns + 1.2 * cycle_ns)), len(t_ns) - 1)])
    return _refined(t_ns, sizes, 1.0, guess_ns, int(t_ns[0]) - cycle_ns, until_ns, cycle_ns)


def time_fall(t_ns: Ints, sizes: Floats, over_ns: int, floor_ns: int, cycle_ns: int) -> int:
    """The last step down, which was over at `over_ns`. No row before `floor_ns` shows the level before it."""
    # Where it does not fall to zero, the step may have been a few frames before that was plain.
    higher = t_ns[(t_ns < over_ns) & (sizes > 1.25 * sizes[t_ns.searchsorted(over_ns)])]
    latest_ns = over_ns - 1.9 * cycle_ns
    if len(higher) and higher[-1] > over_ns - 6 * cycle_ns:
        latest_ns = min(latest_ns, higher[-1] - 0.9 * cycle_ns)
    since = t_ns[(t_ns <= latest_ns) & (t_ns >= floor_ns) & ~np.isnan(sizes)]
    near = (t_ns >= (since[-1] if len(since) else floor_ns)) & (t_ns <= over_ns)
    half = (np.fmax.reduce(sizes[near], initial=0.0) + np.fmin.reduce(sizes[near], initial=np.inf)) / 2
    above = np.flatnonzero(near & (sizes >= half))
    below = np.flatnonzero((t_ns > t_ns[above[-1]]) & (sizes < half)) if len(above) else above
    if not len(below):
        return over_ns - cycle_ns
    guess_ns = _crossing(t_ns, sizes, int(below[0]), half)
    return _refined(t_ns, sizes, -1.0, guess_ns, floor_ns, int(t_ns[-1]), cycle_ns)


def shows_early(t_ns: Ints, phasors: Phasors, step_ns: int, cycle_ns: int) -> bool:
    """Whether a step in still `phasors` showed well over a cycle early, as through a long filter."""
    cycles = (t_ns - step_ns) / cycle_ns
    is_still = cycles < -_RINGING_CYCLES
    if np.count_nonzero(is_still) < 3:
        return False
    came = ~np.isnan(phasors[is_still])
    moved = abs(phasors - np.where(came, phasors[is_still], 0).sum(axis=0) / came.sum(axis=0).clip(1))
    noise, heights = (np.fmax.reduce(moved[rows], initial=0) for rows in (is_still, cycles > 0))
    noise = np.where(came.any(axis=0), 1.5 * noise + 1e-3, np.inf)
    clearest = np.argsort(-heights / noise)[:_WITNESSES]
    moved, noise, heights = moved[:, clearest], noise[clearest], heights[clearest]
    # Lost frames can make `step_ns` late. The step is no later than a frame that shows over half of it.
    is_past = (moved > heights / 2).sum(axis=1) > (moved <= heights / 2).sum(axis=1)
    is_early = ~is_still & (cycles < cycles[is_past].min(initial=0) - _EARLY_CYCLES)
    ringing = np.fmax.reduce(moved[is_early], initial=0)
    return bool(np.count_nonzero(ringing - noise > _RINGING_SHARE * heights) > len(clearest) / 2)


def silence_ns(t_ns: Ints, at_ns: int) -> int:
    """How far apart the frames on either side of an instant are."""
    after = int(np.clip(t_ns.searchsorted(at_ns), 1, len(t_ns) - 1))
    return int(t_ns[after] - t_ns[after - 1])


def _crossing(t_ns: Ints, sizes: Floats, row: int, mark: float) -> int:
    """When `mark` was passed on the way to `row`, along a straight line."""
    earlier = np.flatnonzero(~np.isnan(sizes[:row]))
    if not len(earlier) or sizes[earlier[-1]] == sizes[row]:
        return int(t_ns[row])
    share = np.clip((sizes[row] - mark) / (sizes[row] - sizes[earlier[-1]]), 0, 1)
    return int(t_ns[row]) - int(share * (t_ns[row] - t_ns[earlier[-1]]))


def _refined(
    t_ns: Ints, sizes: Floats, sign: float, guess_ns: int, floor_ns: int, until_ns: int, cycle_ns: int
) -> int:
    signal = sizes.astype(np.complex64)[:, None]
    step_ns, _ = edges.time_step(
        t_ns, signal, _ONLY, np.ones(1), sign, guess_ns, floor_ns, until_ns, cycle_ns
    )
    return round(int(step_ns), -3)
