"""What excitation systems share: the voltage error, rate feedback, the DC and AC exciters, and the rectifier.

The names are those of IEEE 421.5: VR is the regulator's output, VE an alternator's voltage, and VFE the
signal that is proportional to the exciter's own field current.
"""

import math
from collections.abc import Callable

from tsadaemon.grid.engine.signals import (
    Feedback,
    State,
    Value,
    at_start,
    cos_sin,
    hypot,
    if_positive,
    maximum,
    sqrt,
)
from tsadaemon.grid.engine.unit import Parameters, Unit
from tsadaemon.grid.models.blocks import LEAST_LAG_S, lag, lead_lag, saturation, washout


def voltage_error(unit: Unit, tr: Value, steady: Value, stabilised: bool = True) -> Value:
    """Vref - Vc + Vs, with the reference set so that it starts at `steady`."""
    measured = lag(unit.v_regulated, tr) - (unit.vs if stabilised else 0.0)
    return at_start(measured + steady) - measured


def least_lag(*others: Value) -> Value:
    """The lag of the measurement, where the regulator has no other: PSS/E then acts one step late."""
    return 0.0 if any(others) else LEAST_LAG_S


def rate_feedback(p: Parameters, signal: Value) -> Value:
    """s KF / (1 + sTF)."""
    return washout(signal, p.kf, p.tf) if p.kf else 0.0


def exciter_saturation(p: Parameters, voltage: Value) -> Value:
    """The further field current that the exciter's iron takes: V SE(V). One point twice is no curve."""
    return saturation(voltage, p.e1, p.se1, p.e2, p.se2) if p.in_file["e1"] != p.in_file["e2"] else 0.0


class DcExciter:
    """A saturating DC machine: TE dEfd/dt = VR - (KE + SE) Efd.

    A zero asks for a value to be worked out, as PSS/E does: VRMAX so that the exciter just reaches E2, and KE
    so that the regulator starts at a tenth of VRMAX.
    """

    def __init__(self, p: Parameters, unit: Unit) -> None:
        self._te = p.te or LEAST_LAG_S
        self.vrmax = p.vrmax or (p.se2 + maximum(p.ke, 0.0)) * p.e2
        self.vrmin = p.vrmin if p.vrmax else -self.vrmax
        ke = p.ke or (0.1 * self.vrmax - exciter_saturation(p, unit.efd_start)) / unit.efd_start
        self.efd = State(unit.efd_start)
        self.vfe = ke * self.efd + exciter_saturation(p, self.efd)

    def drive(self, vr: Value) -> None:
        self.efd.rate = (vr - self.vfe) / self._te


def dc_excitation(p: Parameters, unit: Unit, lead_lag_s: tuple[Value, Value], supply: Value) -> None:
    """Types DC1 and DC2: a regulator, whose limits follow its `supply` voltage, drives a DC exciter."""
    exciter = DcExciter(p, unit)
    error = voltage_error(unit, p.tr, exciter.vfe / p.ka) - rate_feedback(p, exciter.efd)
    limits = (exciter.vrmin * supply, exciter.vrmax * supply)
    exciter.drive(lag(p.ka * lead_lag(error, *lead_lag_s), p.ta, limits))
    unit.efd.connect(exciter.efd)


def ac_exciter(p: Parameters, unit: Unit, regulator: Callable[[Value], Value]) -> None:
    """An alternator behind diodes: TE dVE/dt = VR - VFE, with VFE = (KE + SE) VE + KD Ifd.

    `regulator` gives VR from VFE, and must start equal to it.
    """
    load = p.kc * unit.field_current
    ve = State(_before_rectifier(unit.efd_start, load), 0.0)
    vfe = p.ke * ve + exciter_saturation(p, ve) + p.kd * unit.field_current
    ve.rate = (regulator(vfe) - vfe) / (p.te or LEAST_LAG_S)
    unit.efd.connect(rectified(ve, load))


def damped_amplifier(
    p: Parameters, unit: Unit, vfe: Value, start: Value, limits: tuple[Value, Value]
) -> Value:
    """The regulator of types AC1 and AC2: a lead-lag and an amplifier, with rate feedback from VFE."""
    error = voltage_error(unit, p.tr, start / p.ka) - rate_feedback(p, vfe)
    return lag(p.ka * lead_lag(error, p.tc, p.tb), p.ta, limits)


def with_rate_feedback(p: Parameters, error: Value, regulator: Callable[[Value], Value]) -> Value:
    """The output of a regulator with s KF / ((1 + sTF)(1 + sTF2)) around it."""
    if not p.kf:
        return regulator(error)
    feedback = Feedback(0.0)
    output = regulator(error - feedback)
    feedback.connect(lag(rate_feedback(p, output), p.tf2 or LEAST_LAG_S))
    return output


def compound_source(unit: Unit, kp: Value, ki: Value, xl: Value = 0.0, phase_deg: Value = 0.0) -> Value:
    """|KP V + j (KI + KP XL) I|: a supply from the terminal voltage and current. KP has a phase."""
    if not (ki or xl):
        return kp * unit.v
    cos, sin = cos_sin(phase_deg * (math.pi / 180)) if phase_deg else (1.0, 0.0)
    kp_real, kp_imag = kp * cos, kp * sin
    z_real, z_imag = -kp_imag * xl, ki + kp_real * xl
    return hypot(
        kp_real * unit.vd - kp_imag * unit.vq + z_real * unit.id - z_imag * unit.iq,
        kp_real * unit.vq + kp_imag * unit.vd + z_real * unit.iq + z_imag * unit.id,
    )


def rectified(source: Value, load: Value) -> Value:
    """VE FEX(IN): what a bridge gives in its three modes of commutation. `load` is KC Ifd, or IN VE."""
    if not load:
        return source
    second = sqrt(maximum(0.75 * source * source - load * load, 0.0))
    heavy = if_positive(load - 0.75 * source, maximum(1.732 * (source - load), 0.0), second)
    return if_positive(load - 0.433 * source, heavy, source - 0.577 * maximum(load, 0.0))


def _before_rectifier(output: Value, load: Value) -> Value:
    """The inverse of `rectified`."""
    if not load:
        return output
    first, third = output + 0.577 * maximum(load, 0.0), output / 1.732 + load
    heavy = if_positive(load - 0.75 * third, third, sqrt((output * output + load * load) / 0.75))
    return if_positive(load - 0.433 * first, heavy, first)
