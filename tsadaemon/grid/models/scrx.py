"""SCRX: a thyristor bridge, fed from the machine's own bus or from a firm supply."""

from tsadaemon.grid.engine.signals import if_positive
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lag, lead_lag
from tsadaemon.grid.models.excitation import least_lag, voltage_error


def equations(p: Parameters, unit: Unit) -> None:
    supply = 1.0 if p.cswitch else unit.v
    error = voltage_error(unit, least_lag(p.te), unit.efd_start / supply / p.k)
    efd = supply * lag(p.k * lead_lag(error, p.ta_tb * p.tb, p.tb), p.te, (p.emin, p.emax))
    if p.rc_rfd:  # the bridge cannot carry a negative current, so a crowbar resistor takes it
        efd = if_positive(unit.field_current, efd, -p.rc_rfd * unit.field_current)
    unit.efd.connect(efd)


MODEL = Model(
    "SCRX",
    "exciter",
    "ta_tb tb k te emin emax cswitch rc_rfd",
    "k, te, emax",
    equations,
    optional_from="rc_rfd",
)
