"""Powers whose exponents a record gives. The usual whole ones need no logarithm."""

from tsadaemon.grid.engine.signals import Value, maximum, power
from tsadaemon.grid.engine.unit import Parameters


def raised(base: Value, p: Parameters, exponent: str) -> Value:
    """`base`, which is not negative, to the record's value of that name."""
    whole: dict[float, Value] = {0: 1.0, 1: base, 2: base * base}
    if p.in_file[exponent] in whole:
        return whole[p.in_file[exponent]]
    return power(maximum(base, 1e-6), getattr(p, exponent))
