"""IEEET2: the 1968 IEEE type 2 excitation system, whose rate feedback comes from the regulator's output."""

from tsadaemon.grid.engine.signals import Value
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lag
from tsadaemon.grid.models.excitation import DcExciter, voltage_error, with_rate_feedback


def equations(p: Parameters, unit: Unit) -> None:
    exciter = DcExciter(p, unit)

    def regulator(error: Value) -> Value:
        return lag(p.ka * error, p.ta, (exciter.vrmin, exciter.vrmax))

    exciter.drive(with_rate_feedback(p, voltage_error(unit, p.tr, exciter.vfe / p.ka), regulator))
    unit.efd.connect(exciter.efd)


MODEL = Model(
    "IEEET2",
    "exciter",
    "tr ka ta vrmax vrmin ke te kf tf tf2 e1 se1 e2 se2",
    "ka, ta, te, vrmax",
    equations,
    optional_from="e1",
)
