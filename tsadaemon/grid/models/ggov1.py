"""GGOV1: a general governor and turbine, mostly used for gas turbines.

The fuel demand, fsr, is the least of three: the speed governor's (fsrn), the load or temperature limiter's
(fsrt) and the acceleration limiter's (fsra). An integrator that is not in control tracks fsr. The load limit
itself never moves here, so its rates Rup and Rdown do not act.
"""

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.signals import Feedback, State, Value, at_start, maximum, minimum, power, widened
from tsadaemon.grid.engine.unit import Model, Parameters, Unit
from tsadaemon.grid.models.blocks import (
    LEAST_LAG_S,
    MEMORY_S,
    dead_band,
    delay,
    lag,
    lead_lag,
    limit,
    washout,
)
from tsadaemon.grid.models.stabiliser import electrical_power

_TRACKING_S = 0.1  # of an integrator with no proportional gain to set it


def equations(p: Parameters, unit: Unit) -> None:
    base = p.trate or 1.0
    fsr = Feedback(at_start(unit.pm_start / base / p.kturb + p.wfnl))
    valve = State(fsr)
    valve.rate = limit((fsr - valve) / (p.tact or MEMORY_S), p.rclose, p.ropen)
    fuel = valve * (1.0 + unit.speed) if p.flag else valve

    demand = _speed_governor(p, unit.speed, electrical_power(unit) / base, valve, fsr)
    if p.kpload or p.kiload:
        demand = minimum(demand, _load_limiter(p, unit.speed, fuel, fsr))
    if p.ka and p.aset:
        # The limiter sets how fast fsr may rise from one step to the next.
        acceleration = washout(unit.speed, 1.0, p.ta or MEMORY_S)
        demand = minimum(demand, lag(fsr, MEMORY_S) + p.ka * MEMORY_S * (p.aset - acceleration))
    fsr.connect(limit(demand, p.vmin, p.vmax))

    turbine = lead_lag(delay(p.kturb * (fuel - p.wfnl), p.teng), p.tc, p.tb)
    unit.pm.connect(base * (turbine - (p.dm * unit.speed if p.in_file["dm"] > 0 else 0.0)))


def _speed_governor(p: Parameters, speed: Value, pe: Value, valve: Value, fsr: Value) -> Value:
    measured = lag(pe, p.tpelec)
    droop_from: dict[float, Value] = {1: measured, 0: 0.0, -1: valve, -2: lag(fsr, LEAST_LAG_S)}
    if (choice := p.in_file["rselect"]) not in droop_from:
        raise InputError(f"RSELECT is {choice:g}, and must be 1, 0, -1 or -2")
    droop = p.r * droop_from[choice]
    reset = State(0.0, -1.1 * p.r, 1.1 * p.r)  # the slow control that brings the power back
    reset.rate = p.kimw * (at_start(measured) - measured)
    error = at_start(droop) - droop - speed + (reset if p.kimw else 0.0)
    error = limit(dead_band(error, p.db), p.minerr, p.maxerr)
    derivative = washout(error, p.kdgov, p.tdgov or MEMORY_S) if p.kdgov else 0.0
    return _tracking_pi(error, p.kpgov, p.kigov, fsr, derivative)


def _load_limiter(p: Parameters, speed: Value, fuel: Value, fsr: Value) -> Value:
    if p.in_file["dm"] < 0:  # a slower compressor gives less air, so the same fuel burns hotter
        fuel *= power(maximum(1.0 + speed, 0.1), p.dm)
    exhaust = lag(lead_lag(fuel, p.tsa, p.tsb), p.tfload)
    room = widened(p.ldref / p.kturb + p.wfnl, exhaust, maximum) - exhaust
    return minimum(_tracking_pi(room, p.kpload, p.kiload, fsr), maximum(at_start(fsr), 1.0))


def _tracking_pi(error: Value, kp: Value, ki: Value, fsr: Value, added: Value = 0.0) -> Value:
    """kp + ki / s while its output is the one selected; otherwise its integral follows `fsr`."""
    integral = State(fsr)
    output = kp * error + integral + added
    integral.rate = ki * error + (fsr - output) * (ki / kp if kp else 1 / _TRACKING_S)
    return output


MODEL = Model(
    "GGOV1",
    "governor",
    "rselect flag r tpelec maxerr minerr kpgov kigov kdgov tdgov vmax vmin tact kturb wfnl tb tc teng tfload "
    "kpload kiload ldref dm ropen rclose kimw aset ka ta trate db tsa tsb rup rdown",
    "tact, tb",
    equations,
    optional_from="trate",
    in_mw="trate",
)
