"""PSS2B: PSS2A with limits on its inputs, and a third lead-lag."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lead_lag, limit
from tsadaemon.grid.models.pss2a import SHARED_VALUES, compensated
from tsadaemon.grid.models.stabiliser import two_inputs


def equations(p: Parameters, unit: Unit) -> None:
    first, second = two_inputs(p, unit)
    signal = compensated(p, limit(first, p.vs1min, p.vs1max), limit(second, p.vs2min, p.vs2max))
    unit.vs.connect(limit(lead_lag(signal, p.t10, p.t11), p.vstmin, p.vstmax))


MODEL = Model(
    "PSS2B",
    "stabiliser",
    f"{SHARED_VALUES} t10 t11 vs1max vs1min vs2max vs2min vstmax vstmin",
    "ks1",
    equations,
)
