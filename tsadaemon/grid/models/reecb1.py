"""REECB1: the electrical control of a solar plant (WECC's REEC_B). It supports the voltage at all times."""

from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.electrical_control import ElectricalControl
from tsadaemon.grid.models.inverter import Inverter


def equations(p: Parameters, plant: Inverter) -> None:
    control = ElectricalControl(p, plant)
    control.command(plant.p_wanted, control.support)


MODEL = Model(
    "REECB1",
    "electrical control",
    "remote_bus pfflag vflag qflag pqflag vdip vup trv dbd1 dbd2 kqv iqh1 iql1 vref0 tp qmax qmin vmax vmin "
    "kqp kqi kvp kvi tiq dpmax dpmin pmax pmin imax tpord",
    "kqv, imax",
    equations,
    plant=Inverter,
)
