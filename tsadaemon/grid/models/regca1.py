"""REGCA1: the converter of a wind, solar or battery plant (WECC's REGC_A)."""

from tsadaemon.grid.engine.signals import State, at_start, if_positive, maximum, minimum
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.blocks import LEAST_LAG_S, lag, limit
from tsadaemon.grid.models.inverter import Inverter
from tsadaemon.grid.models.logic import ramp

_NO_LIMIT = 999.0


def equations(p: Parameters, plant: Inverter) -> None:
    v, tg = plant.v, p.tg or LEAST_LAG_S
    # Low voltage takes active current away, and high voltage reactive current.
    active_share = ramp(v, p.lvpnt0, p.lvpnt1)
    absorbed = p.khv * maximum(v - p.volim, 0.0) if p.volim else 0.0
    plant.ip_start.connect(at_start(plant.p_start / (v * maximum(active_share, 0.01))))
    plant.iq_start.connect(at_start(plant.q_start / v + absorbed))

    low_voltage_limit = None
    if p.in_file["lvplsw"]:
        measured = lag(v, p.tfltr)
        low_voltage_limit = if_positive(
            measured - p.brkpt, _NO_LIMIT, p.lvpl1 * ramp(measured, p.zerox, p.brkpt)
        )
    ip = State(plant.ip_start, None, low_voltage_limit)
    ip.rate = minimum((plant.ip_command - ip) / tg, p.rrpwr or _NO_LIMIT)

    # Only the recovery is slowed: upwards if the plant gave reactive power, and downwards if it took it.
    iq = State(plant.iq_start)
    fastest = if_positive(plant.q_start, p.iqrmax or _NO_LIMIT, _NO_LIMIT)
    slowest = if_positive(-plant.q_start, p.iqrmin or -_NO_LIMIT, -_NO_LIMIT)
    iq.rate = minimum(maximum((plant.iq_command - iq) / tg, slowest), fastest)
    plant.drive(ip * active_share, limit(iq - absorbed, p.iolim or -_NO_LIMIT, _NO_LIMIT))


MODEL = Model(
    "REGCA1",
    "generator",
    "lvplsw tg rrpwr brkpt zerox lvpl1 volim lvpnt1 lvpnt0 iolim tfltr khv iqrmax iqrmin accel",
    "tg, rrpwr, lvpl1",
    equations,
    optional_from="khv",
    plant=Inverter,
)
