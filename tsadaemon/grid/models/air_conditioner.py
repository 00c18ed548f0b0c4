"""Motor D of the composite load: single-phase air conditioners, as WECC's performance model has them.

    running, above VBRK    P = P0 + KP1 (V - VBRK)^NP1
    running, below VBRK    P = P0 + KP2 (VBRK - V)^NP2, down to where a stalled motor draws the same
    stalled                the impedance RSTALL + jXSTALL

and Q likewise. They stall after TSTALL below VSTALL, and only the share FRST can restart. Contactors, an
under-voltage relay and thermal protection each take a share of them off.
"""

from tsadaemon.grid.engine.signals import Held, Value, at_start, if_positive, maximum, minimum, sqrt
from tsadaemon.grid.engine.unit import Parameters
from tsadaemon.grid.models.blocks import lag
from tsadaemon.grid.models.logic import below, lasted, latch, ramp
from tsadaemon.grid.models.phasor import ZERO, Phasor
from tsadaemon.grid.models.power_law import raised

PARAMETERS = (
    "tstall trst tv tf complf comppf vstall rstall xstall lfadj kp1 np1 kq1 nq1 kp2 np2 kq2 nq2 vbrk frst "
    "vrst cmpkpf cmpkqf vc1off vc2off vc1on vc2on tth th1t th2t fuvr uvtr1 ttr1 uvtr2 ttr2"
)


def air_conditioners(p: Parameters, v: Value, df: Value) -> Phasor:
    """Their admittance, per unit of the active power that they start with."""
    loading = p.complf or 1.0
    adjusted = 1.0 + p.lfadj * (loading - 1.0)
    locked = Phasor(p.rstall, p.xstall).inverse()
    running = _running(p, v, lag(df, p.tf), p.vbrk * adjusted, locked)

    stalls = lasted(below(v, p.vstall * adjusted), p.tstall)
    groups = [(1.0 - p.frst, latch(stalls)), (p.frst, latch(stalls, lasted(v - p.vrst, p.trst)))]
    total = ZERO
    for share, stalled in groups:
        admittance = running + (locked - running) * stalled
        total += admittance * (share * _not_overheated(p, admittance.dot(admittance) * v * v, stalled))
    measured = lag(v, p.tv)
    return total * (_contactors(p, measured) * _left_by_relay(p, measured) / loading)


def reactive_share(power_factor: Value) -> Value:
    """Q over P. A negative power factor leads, and zero stands for 1."""
    return sqrt(maximum(1.0 - power_factor * power_factor, 0.0)) / power_factor if power_factor else 0.0


def _running(p: Parameters, v: Value, df: Value, v_break: Value, locked: Phasor) -> Phasor:
    def curve(u: Value, part: str) -> Value:
        upper: Value = getattr(p, f"k{part}1") * raised(maximum(u - v_break, 0.0), p, f"n{part}1")
        lower: Value = getattr(p, f"k{part}2") * raised(maximum(v_break - u, 0.0), p, f"n{part}2")
        return upper + lower

    loading = p.complf or 1.0
    active = loading + curve(v, "p") - at_start(curve(v, "p"))
    reactive = loading * reactive_share(p.comppf) + curve(v, "q") - curve(1.0, "q")
    y = Phasor(active * (1.0 + p.cmpkpf * df), -reactive * (1.0 + p.cmpkqf * df)) / maximum(v * v, 1e-4)
    too_slow = minimum(y.real - locked.real, v_break - v)
    return Phasor(if_positive(too_slow, locked.real, y.real), if_positive(too_slow, locked.imag, y.imag))


def _not_overheated(p: Parameters, current_squared: Value, stalled: Value) -> Value:
    if not (p.tth and p.th2t):
        return 1.0
    temperature, left = lag(current_squared * p.rstall, p.tth), Held(1.0)
    left.next = minimum(left, 1.0 - stalled * ramp(temperature, p.th1t, p.th2t))
    return left


def _contactors(p: Parameters, v: Value) -> Value:
    """The share that is closed. They open between VC1OFF and VC2OFF, and close between VC2ON and VC1ON."""
    if not p.vc1off:
        return 1.0
    closed = Held(1.0)
    closed.next = minimum(maximum(closed, ramp(v, p.vc2on, p.vc1on)), ramp(v, p.vc2off, p.vc1off))
    return closed


def _left_by_relay(p: Parameters, v: Value) -> Value:
    stages = lasted(below(v, p.uvtr1), p.ttr1), lasted(below(v, p.uvtr2), p.ttr2)
    return 1.0 - p.fuvr * latch(maximum(*stages))
