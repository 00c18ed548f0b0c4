"""CIM5: an induction motor, given by its equivalent circuit, with an under-voltage relay.

Behind RA + jXA and across jXM, type 1 has the cages R1/s + jX1 and R2/s + jX2 side by side. Type 2 has jX1,
and then R1/s beside R2/s + jX2. The load's torque goes with speed to the power D.
"""

import math

from tsadaemon.errors import InputError
from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import Value, at_start, maximum, sqrt
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.blocks import saturation
from tsadaemon.grid.models.induction_motor import Cage, Motor
from tsadaemon.grid.models.logic import below, open_breaker
from tsadaemon.grid.models.phasor import Phasor, drawn_at_start, voltage_of
from tsadaemon.grid.models.power_law import raised

_USUAL_MVA_PER_MW = 1.25


def equations(p: Parameters, load: Device) -> None:
    def se(e: Value) -> Value:
        return saturation(e, p.e1, p.se1, p.e2, p.se2) / maximum(e, 0.01)

    v, cages = voltage_of(load), _cages(p, math.tau * load.nominal_hz)
    stator = Phasor(p.ra, p.xa + p.xm - sum(cage.reactance for cage in cages))
    mva_per_mw = p.mbase or p.pmult or _USUAL_MVA_PER_MW
    saturates = p.e1 and p.se1 and p.e2 and p.se2
    motor = Motor(load.nominal_hz, stator, cages, v, 1.0 / mva_per_mw, se if saturates else None)
    motor.run(v, p.h, lambda speed: raised(speed, p, "d"))

    impedance = stator / at_start(v.dot(drawn_at_start(load)) * mva_per_mw)
    load.connect_source(motor.emf.real, motor.emf.imag, impedance.real, impedance.imag)
    if p.vi:
        open_breaker(load, below(load.v, p.vi), p.ti / load.nominal_hz, p.tb / load.nominal_hz)


def _cages(p: Parameters, w0: float) -> list[Cage]:
    """The circuit's operational reactance in partial fractions, the slower first."""
    if p.in_file["kind"] not in (1, 2):
        raise InputError(f"the motor's type is {p.in_file['kind']:g}, and must be 1 or 2")
    first = p.xm + p.x1
    if not p.r2:
        return [Cage(p.xm * p.xm / first, first / (w0 * p.r1))]
    # The two rotor loops share `mutual`, and each has a leakage of its own beyond that.
    mutual, leak1, leak2 = (p.xm, p.x1, p.x2) if p.in_file["kind"] == 1 else (first, 0.0, p.x2)
    total = (mutual + leak1) / p.r1 + (mutual + leak2) / p.r2
    product = (mutual * (leak1 + leak2) + leak1 * leak2) / (p.r1 * p.r2)
    slow = 0.5 * (total + sqrt(total * total - 4.0 * product))
    fast = product / slow
    return [
        Cage(p.xm * p.xm * (p.r1 + p.r2 - (leak1 + leak2) / own) / (p.r1 * p.r2 * (own - other)), own / w0)
        for own, other in ((slow, fast), (fast, slow))
    ]


MODEL = Model(
    "CIM5",
    "load",
    "kind ra xa xm r1 x1 r2 x2 e1 se1 e2 se2 mbase pmult h vi ti tb d tnom",
    "",
    equations,
    in_mw="mbase",
)
