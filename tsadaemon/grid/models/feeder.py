"""The composite load's distribution equivalent, from the grid's bus to the far end where the load stands.

    bus -- jXXF -- ratio n -- low side, with the capacitor BSS -- RFDR + jXFDR -- far end

The far end draws I = Y V - J, so its voltage needs no iteration. All is per unit on the feeder's base.
"""

from tsadaemon.grid.engine.signals import Value, at_start, maximum, minimum, nearest_integer, sqrt
from tsadaemon.grid.engine.unit import Parameters
from tsadaemon.grid.models.phasor import ONE, Phasor

_LEAST_FAR_END_PU = 0.95


class Feeder:
    """It starts with `current` entering at the voltage `v`. The tap is too slow to move in a run."""

    def __init__(self, p: Parameters, v: Phasor, current: Phasor) -> None:
        x = p.xxf * (p.tfixhs or 1.0) * (p.tfixhs or 1.0)
        inner = v - current * Phasor(0.0, x)
        self._ratio = at_start(_ratio(p, inner.size())) if p.xxf else 1.0
        self._capacitor = Phasor(0.0, p.bss)
        low_side = inner * self._ratio
        self.current_start = (current / self._ratio - low_side * self._capacitor).at_start()

        line = Phasor(p.rfdr, p.xfdr)
        self._line = line * at_start(_length(low_side, line * self.current_start))
        self.v_start = (low_side - self._line * self.current_start).at_start()
        # Thevenin's equivalent, as the far end sees it.
        referred = x * self._ratio * self._ratio
        rise = 1.0 / (1.0 - referred * p.bss)
        self._open_ratio, self._impedance = self._ratio * rise, self._line + Phasor(0.0, referred * rise)

    def solve(self, v: Phasor, admittance: Phasor, source: Phasor) -> tuple[Phasor, Phasor]:
        """The voltage at the far end, and the current that enters from the bus."""
        far = (v * self._open_ratio + self._impedance * source) / (ONE + self._impedance * admittance)
        current = far * admittance - source
        return far, (current + (far + self._line * current) * self._capacitor) * self._ratio


def _ratio(p: Parameters, v: Value) -> Value:
    """With a tap changer, the step that puts the low side nearest the middle of its band."""
    fixed = (p.tfixls or 1.0) / (p.tfixhs or 1.0)
    if not (p.ltc and p.vmax and p.tmax):
        return fixed
    tap = 0.5 * (p.vmin + p.vmax) / (v * fixed)
    if p.step:
        tap = 1.0 + p.step * nearest_integer((tap - 1.0) / p.step)
    return fixed * minimum(maximum(tap, p.tmin), p.tmax)


def _length(v: Phasor, drop: Phasor) -> Value:
    """The share k of the feeder that is kept: it is shortened until |v - k drop| is high enough."""
    spare = maximum(v.dot(v) - _LEAST_FAR_END_PU**2, 0.0)
    along = v.dot(drop)
    room = along * along - drop.dot(drop) * spare
    reach = maximum(along + sqrt(maximum(room, 0.0)), 0.0)
    return (spare + 1e-9) / maximum(reach, spare + 1e-9)
