"""Transfer functions. Each starts in its steady state, and one with no time constant passes its input."""

from collections.abc import Sequence
from itertools import pairwise

from tsadaemon.grid.engine.signals import (
    Feedback,
    State,
    Value,
    at_start,
    if_positive,
    log,
    maximum,
    minimum,
    power,
    sqrt,
    widened,
)

# Where a file closes a loop with no lag in it, this one keeps the loop from being algebraic.
LEAST_LAG_S = 0.005
# Stands in for "the value one step ago", where a diagram has memory with no time constant.
MEMORY_S = 0.02


def limit(u: Value, low: Value, high: Value) -> Value:
    """The limits widen to hold the start value, so that an undisturbed run stays flat."""
    return minimum(maximum(u, widened(low, u, minimum)), widened(high, u, maximum))


def lag(u: Value, t: Value, limits: tuple[Value, Value] | None = None) -> Value:
    """1 / (1 + sT), with limits that do not wind up."""
    if not t:
        return limit(u, *limits) if limits else u
    y = State(u, *(limits or ()))
    y.rate = (u - y) / t
    return y


def lead_lag(u: Value, lead: Value, t: Value) -> Value:
    """(1 + s lead) / (1 + sT)."""
    if not t:
        return u
    y = lag(u, t)
    return y + (u - y) * (lead / t)


def limited_lead_lag(u: Value, lead: Value, t: Value, limits: tuple[Value, Value]) -> Value:
    """(1 + s lead) / (1 + sT), with limits that do not wind up: its state follows the limited output."""
    if not (lead and t):
        return lag(u, t, limits)
    output = Feedback(u)
    followed = lag(output, lead)
    output.connect(limit(followed + (u - followed) * (lead / t), *limits))
    return output


def lead_two_lags(u: Value, lead: Value, t1: Value, t2: Value) -> Value:
    """(1 + s lead) / ((1 + sT1)(1 + sT2)). Either lag can carry the lead."""
    return lead_lag(lag(u, t1), lead, t2) if t2 else lead_lag(u, lead, t1)


def washout(u: Value, gain: Value, t: Value) -> Value:
    """s gain / (1 + sT)."""
    return (u - lag(u, t)) * (gain / t)


def second_order(u: Value, b1: Value, b2: Value, a1: Value, a2: Value) -> Value:
    """(1 + s b1 + s^2 b2) / (1 + s a1 + s^2 a2)."""
    if not a2:
        return lead_lag(u, b1, a1)
    y, slope = State(u), State(0.0)
    y.rate = slope
    slope.rate = (u - y - a1 * slope) / a2
    return y + b1 * slope + b2 * slope.rate


def delay(u: Value, t: Value) -> Value:
    """A transport delay, by Pade's approximation of the second order."""
    return second_order(u, t * -0.5, t * t / 12.0, t * 0.5, t * t / 12.0)


def pi_regulator(error: Value, kp: Value, ki: Value, start: Value, limits: tuple[Value, Value]) -> Value:
    """kp + ki / s, for an error that starts at zero. The integral stops while it pushes against a limit."""
    integral = State(start)
    unlimited = kp * error + (integral if ki else at_start(start))
    output = limit(unlimited, *limits)
    integral.rate = held_at_limit(ki * error, unlimited - output)
    return output


def held_at_limit(rate: Value, excess: Value) -> Value:
    """An integrator's `rate`, or zero where it would add to the `excess` over a limit."""
    return if_positive(excess * rate, 0.0, rate)


def dead_zone(u: Value, low: Value, high: Value) -> Value:
    """What `u` has beyond the zone. Files give `low` with either sign."""
    return u - minimum(maximum(u, minimum(low, -low)), high) if low or high else u


def dead_band(u: Value, half_width: Value) -> Value:
    return dead_zone(u, half_width, half_width)


def backlash(u: Value, half_width: Value) -> Value:
    """Follows `u` only once that has taken up the play."""
    if not half_width:
        return u
    last = State(u)
    moved = dead_band(u - last, half_width)
    last.rate = moved / MEMORY_S
    return last + moved


def piecewise_linear(x: Value, points: Sequence[tuple[Value, Value]]) -> Value:
    """Straight lines through two or more points in rising order of x, carried on beyond both ends."""
    y, slope = points[0][1], 0.0 * x
    for k, ((x0, y0), (x1, y1)) in enumerate(pairwise(points)):
        before, slope = slope, (y1 - y0) / (x1 - x0)
        y += (slope - before) * (maximum(x - x0, 0.0) if k else x - x0)
    return y


def level_curve(x: Value, points: Sequence[tuple[Value, Value]]) -> Value:
    """Straight lines through one or more points, and level beyond. Two at the same x make a step."""
    rising = [points[0]]
    for at, y in points[1:]:
        rising.append((maximum(at, rising[-1][0] + 1e-3), y))
    if len(rising) == 1:
        return rising[0][1]
    return piecewise_linear(minimum(maximum(x, rising[0][0]), rising[-1][0]), rising)


def saturation(x: Value, x1: Value, s1: Value, x2: Value, s2: Value) -> Value:
    """x S(x) = B (x - A)^2, where S passes through (x1, s1) and (x2, s2). A zero among them means none."""
    if not (x1 and x2 and s1 and s2):
        return 0.0
    root1, root2 = sqrt(x1 * s1), sqrt(x2 * s2)
    slope = (root2 - root1) / (x2 - x1)
    beyond = maximum(slope * x + (root1 - slope * x1), 0.0)
    return beyond * beyond


def exponential_saturation(x: Value, s10: Value, s12: Value) -> Value:
    """S(x) = S(1.0) x^n, with n such that it passes through S(1.2). A zero among them means none."""
    return s10 * power(x, log(s12 / s10) / log(1.2)) if s10 and s12 else 0.0
