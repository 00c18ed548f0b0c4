"""REPCA1: a plant's control of voltage or reactive power, and of frequency (WECC's REPC_A)."""

from tsadaemon.grid.engine.signals import Value, at_start, hypot, if_positive, maximum, minimum
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.blocks import dead_zone, lag, lead_lag, limit, pi_regulator
from tsadaemon.grid.models.inverter import Inverter


def equations(p: Parameters, plant: Inverter) -> None:
    flags = p.in_file
    v = plant.watched(flags["remote_bus"]).v
    active, reactive, measured_at = plant.flow(flags["from_bus"], flags["to_bus"])

    regulated: Value = reactive
    if flags["refflag"] and flags["vcflag"]:  # line drop compensation
        per_volt = 1.0 / maximum(measured_at.v, 0.01)
        in_phase, across = p.line_r * active + p.line_x * reactive, p.line_x * active - p.line_r * reactive
        regulated = hypot(v - in_phase * per_volt, across * per_volt)
    elif flags["refflag"]:
        regulated = v + p.kc * reactive
    measured = lag(regulated, p.tfltr)
    error = limit(dead_zone(at_start(measured) - measured, p.dbd1, p.dbd2), p.emin, p.emax)
    ki = if_positive(p.vfrz - v, 0.0, p.ki)
    wanted = pi_regulator(error, p.kp, ki, plant.q_reference_start, (p.qmin, p.qmax))
    plant.q_reference.connect(lead_lag(wanted, p.tft, p.tfv))

    if flags["fflag"]:
        slow = dead_zone(-plant.speed, p.fdbd1, p.fdbd2)
        droop = p.ddn * minimum(slow, 0.0) + p.dup * maximum(slow, 0.0)
        measured = lag(active, p.tp)
        error = limit(at_start(measured - droop) - measured + droop, p.femin, p.femax)
        wanted = pi_regulator(error, p.kpg, p.kig, plant.p_reference_start, (p.pmin, p.pmax))
        plant.p_reference.connect(lag(wanted, p.tg))


MODEL = Model(
    "REPCA1",
    "plant control",
    "remote_bus from_bus to_bus circuit_id vcflag refflag fflag tfltr kp ki tft tfv vfrz line_r line_x kc "
    "emax emin dbd1 dbd2 qmax qmin kpg kig tp fdbd1 fdbd2 femax femin pmax pmin tg ddn dup",
    "",
    equations,
    plant=Inverter,
)
