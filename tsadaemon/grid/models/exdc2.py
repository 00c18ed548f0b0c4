"""EXDC2: a DC exciter on the machine's own shaft, so that its output follows the speed."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.excitation import dc_exciter


def equations(p: Parameters, unit: Unit) -> None:
    unit.efd.connect(dc_exciter(p, unit, (p.tc, p.tb), supply=1.0) * (1.0 + unit.speed))


MODEL = Model(
    "EXDC2",
    "exciter",
    "tr ka ta tb tc vrmax vrmin ke te kf tf switch e1 se1 e2 se2",
    "ka, ta, te, vrmax",
    equations,
)
