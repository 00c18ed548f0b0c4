"""Transfer functions. Each starts in its steady state, and one with no time constant passes its input."""

from tsadaemon.grid.engine.signals import State, Value, maximum, minimum, sqrt, widened

# Where a file closes a loop with no lag in it, this one keeps the loop from being algebraic.
LEAST_LAG_S = 0.005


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


def saturation(x: Value, x1: Value, s1: Value, x2: Value, s2: Value) -> Value:
    """x S(x) = B (x - A)^2, where S passes through (x1, s1) and (x2, s2). A zero among them means none."""
    if not (x1 and x2 and s1 and s2):
        return 0.0
    root1, root2 = sqrt(x1 * s1), sqrt(x2 * s2)
    slope = (root2 - root1) / (x2 - x1)
    beyond = maximum(slope * x + (root1 - slope * x1), 0.0)
    return beyond * beyond
