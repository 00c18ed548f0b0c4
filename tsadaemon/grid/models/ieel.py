"""IEEL: the IEEE static load.

P = P0 (a1 v^n1 + a2 v^n2 + a3 v^n3) (1 + a7 df),  with v = V / V0; and Q likewise, from a4 to a6 and a8
"""

from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import Value, at_start, maximum
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.frequency import load_frequency
from tsadaemon.grid.models.power_law import raised
from tsadaemon.grid.models.zip_load import LOWEST_HELD, scale_admittance


def equations(p: Parameters, load: Device) -> None:
    v = maximum(load.v / at_start(load.v), LOWEST_HELD)
    df = load_frequency(load)

    def admittance(terms: str, by_frequency: Value) -> Value:
        """Over its start. The coefficients count as shares, so that they need not add up to 1."""
        if abs(sum(p.in_file[f"a{k}"] for k in terms)) < 1e-6:
            return 1.0
        drawn: Value = sum(getattr(p, f"a{k}") * raised(v, p, f"n{k}") for k in terms)
        return drawn / at_start(drawn) / (v * v) * (1.0 + by_frequency * df)

    scale_admittance(load, admittance("123", p.a7) - 1.0, admittance("456", p.a8) - 1.0)


MODEL = Model("IEEL", "load", "a1 a2 a3 a4 a5 a6 a7 a8 n1 n2 n3 n4 n5 n6", "", equations)
