"""CDC4T: a two-terminal DC line with line-commutated converters, taken as always in its steady state.

    rectifier    Vd = Vd0 cos(alpha) - Rc Id,  where Vd0 goes with the AC voltage
    inverter     Vd = Vd0 cos(gamma) - Rc Id

The rectifier holds the current order and the inverter the voltage order, each until its angle is at its
least. Where the rectifier cannot, the inverter holds the order less the margin DELTI. Per unit of the line's
scheduled DC voltage and current.
"""

import math

from tsadaemon.grid.engine.device import Device, Terminal
from tsadaemon.grid.engine.signals import (
    STEP_S,
    Held,
    State,
    Value,
    at_start,
    cos_sin,
    if_positive,
    maximum,
    minimum,
    sqrt,
)
from tsadaemon.grid.engine.unit import Model, Parameters
from tsadaemon.grid.models.blocks import lag, level_curve, limit
from tsadaemon.grid.models.logic import below, lasted, ramp
from tsadaemon.grid.models.phasor import Phasor, draw, voltage_of

# What the reader adds to the record's values, from the RAW file. `mode` is 0 for constant current, and
# 1 or 2 for constant power at the rectifier or the inverter. `_r` and `_i` are the converters'.
FROM_RAW = (
    "inverter_bus mode rdc rcomp vcmod delti cos_r commutation_r resistance_r cos_i commutation_i "
    "resistance_i"
)
RECORD = (
    "alfdy gamdy tvdc tidc vblock vunbl tblock vbypas vunby tbypas rsvolt rscur vramp cramp "
    "c0 v1 c1 v2 c2 v3 c3 tcmode"
)

_CURRENT_LAG_S = 0.01  # of the line's inductance and the current control
_HANDOVER_PU = 0.05  # the rectifier's lack of DC voltage over which the margin is given up
_LEAST_PU = 0.05
_NO_LIMIT = 99.0
_SOURCE = Phasor(0.0, 1.0)  # the Norton impedance: any gives the same solution


class _Converter:
    """Its transformer's tap is where the converter starts at its filed angle, whatever the AC voltage."""

    def __init__(self, p: Parameters, end: str, bus: Terminal, vd_start: Value, least_deg: Value) -> None:
        self._bus, self._sign = bus, 1.0 if end == "r" else -1.0
        cos_start: Value = getattr(p, f"cos_{end}")
        self._commutation: Value = getattr(p, f"commutation_{end}")
        self._resistance: Value = getattr(p, f"resistance_{end}")
        self.drop = self._commutation + self._sign * self._resistance  # Rc
        self._no_load = at_start((vd_start + self.drop) / (cos_start * bus.v)) * bus.v  # Vd0
        self._most_cos = maximum(cos_sin(least_deg * (math.pi / 180))[0], cos_start)

    def ceiling(self, current: Value) -> Value:
        """The DC voltage at its least angle."""
        ceiling: Value = self._no_load * self._most_cos - self.drop * current
        return ceiling

    def convert(self, vd: Value, current: Value) -> None:
        no_load = maximum(self._no_load, _LEAST_PU)
        cos = minimum((vd + self._sign * self._resistance * current) / no_load, 1.0)
        sine = mean_sine(cos, self._commutation * current / no_load)
        power = Phasor(self._sign * cos, -sine) * (self._no_load * current)  # its conjugate
        v = maximum(self._bus.v, _LEAST_PU)
        draw(self._bus, voltage_of(self._bus) * power / (v * v), _SOURCE)


def mean_sine(cos: Value, half_width: Value) -> Value:
    """Q / (Vd0 Id): the sine's mean over the cosines that a commutation passes, by Gauss's two points."""
    cosines = [cos + half_width * (side / math.sqrt(3)) for side in (-1, 1)]
    return 0.5 * sum(sqrt(maximum(1.0 - each * each, 0.0)) for each in cosines)


def equations(p: Parameters, line: Device) -> None:
    far = line.terminal_at(int(p.in_file["inverter_bus"]))
    vd_start = 1.0 - p.rcomp
    rectifier = _Converter(p, "r", line, vd_start + p.rdc, p.alfdy)
    inverter = _Converter(p, "i", far, vd_start, p.gamdy)
    blocked, bypassed, current = Held(0.0), Held(0.0), State(1.0)
    stopped = maximum(blocked, bypassed)

    # The DC voltage at the inverter is the lowest of its order and what each converter can hold.
    wanted = _recovery(stopped, p.rsvolt, p.vramp) - p.rcomp * current
    held = maximum(minimum(wanted, inverter.ceiling(current)), 0.0) * (1.0 - stopped)
    available = rectifier.ceiling(current) - p.rdc * current
    vd = maximum(minimum(held, available), 0.0)

    order = _current_order(p, vd, current, stopped) * _recovery(blocked, p.rscur, p.cramp)
    order *= 1.0 - p.delti * ramp(held - available, 0.0, _HANDOVER_PU)
    # The rectifier cannot drive more than its own short-circuit current.
    order = minimum(order, rectifier.ceiling(0.0) / (rectifier.drop + p.rdc + _HANDOVER_PU))
    current.rate = (order * (1.0 - blocked) - current) / _CURRENT_LAG_S
    rectifier.convert(vd + p.rdc * current, current * (1.0 - blocked))
    inverter.convert(vd, current * (1.0 - stopped))

    _switch(blocked, below(line.v, p.vblock), line.v - p.vunbl, p.tblock)
    # A voltage that is low only because it is on its ramp is no failure of commutation.
    _switch(bypassed, minimum(p.vbypas, 0.99 * wanted) - vd - _NO_LIMIT * stopped, far.v - p.vunby, p.tbypas)


def _switch(state: Held, on: Value, off: Value, least_s: Value) -> None:
    """Once on, it stays so for the least time, and until the condition for off holds."""
    state.next = if_positive(on, 1.0, if_positive(minimum(off, lasted(state, least_s)), 0.0, state))


def _recovery(stopped: Value, start: Value, per_s: Value) -> Value:
    """An order's share: 1, but after a stop it rises from `start` at this rate."""
    if not per_s:
        return 1.0
    share = Held(1.0)
    share.next = minimum(if_positive(stopped, start, share + per_s * STEP_S), 1.0)
    return share


def _current_order(p: Parameters, vd: Value, current: Value, stopped: Value) -> Value:
    measured = lag(vd, p.tvdc or _CURRENT_LAG_S)
    order: Value = 1.0
    if p.mode:
        at_end = measured + p.rdc * lag(current, p.tidc) if p.in_file["mode"] == 1 else measured
        # Below VCMOD it holds its current instead of its power.
        holds_current = Held(0.0)
        _switch(holds_current, maximum(below(vd, p.vcmod), stopped), measured - p.vcmod, p.tcmode)
        order = if_positive(holds_current, 1.0, at_start(at_end) / maximum(at_end, _LEAST_PU))

    # The voltage-dependent current order limit, VDCOL.
    points = [(getattr(p, f"v{k}"), getattr(p, f"c{k}")) for k in "123" if getattr(p, f"c{k}")]
    most = level_curve(measured, points) if points else _NO_LIMIT
    return maximum(limit(order, 0.0, most), minimum(p.c0, 1.0))


MODEL = Model("CDC4T", "DC line", f"{RECORD} {FROM_RAW}", "", equations)
