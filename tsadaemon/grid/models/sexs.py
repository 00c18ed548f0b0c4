"""SEXS: the simplified excitation system."""

from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import lag, lead_lag
from tsadaemon.grid.models.excitation import least_lag, voltage_error


def equations(p: Parameters, unit: Unit) -> None:
    error = voltage_error(unit, least_lag(p.te), unit.efd_start / p.k)
    unit.efd.connect(lag(p.k * lead_lag(error, p.ta_tb * p.tb, p.tb), p.te, (p.emin, p.emax)))


MODEL = Model("SEXS", "exciter", "ta_tb tb k te emin emax", "k, te, emax", equations)
