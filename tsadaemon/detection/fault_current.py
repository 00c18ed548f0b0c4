"""The differential current at the places that the live estimate has freed: what flows in and not out.

    F = Σ ΔI,   σ² = Σ cov(ΔI)

When a branch is merely switched, one end gains what the other loses, so F is only its charging. A fault draws
F, and is on while |F| > 0.25 pu + the charging + 4 σ.
"""

from typing import NamedTuple

import numpy as np

from tsadaemon.arrays import Phasors
from tsadaemon.estimation.hypotheses import Cause
from tsadaemon.estimation.live import LiveEstimate

_LEAST_PU, _SIGMAS = 0.25, 4.0
_TAP_SHARE = 0.1  # of a transformer's flow: its two currents differ by its ratio
_STARTING_CURRENT = 6.0  # times its admittance: the most that a load draws, with every motor stalled
_DEEP_SAG_PU = 0.3  # below this, a voltage's angle says little
# The angles, in degrees, by which a fault's current lags. One that is not measured must be inductive,
# since the loss of a unit looks like a resistive fault from afar.
_LAGS, _HIDDEN_LAGS = (-20.0, 120.0), (35.0, 120.0)


class FaultCurrent(NamedTuple):
    pu: float = 0.0
    least_pu: float = _LEAST_PU  # less is no fault
    sigma_pu: float = 0.0
    is_drawn: bool = False  # it flows as into a fault, and not as out of a source or into a capacitor
    is_measured: bool = False  # every current that makes it up is
    is_dead: bool = False  # the voltage where it flows is deeply sagged
    branch: int | None = None  # that draws the most of it
    bus: int | None = None  # or else this does

    @property
    def is_fault(self) -> bool:
        return self.is_drawn and self.pu > self.least_pu


def fault_currents(live: LiveEstimate) -> tuple[FaultCurrent, FaultCurrent]:
    """In the newest frame: without the buses at which the load itself could draw as much, and with them."""
    model, table, (anomalies, covariance) = live.model, live.table, live.anomalies
    loads, voltage = live.before.states[0].loads, live.voltage
    parts: list[_Part] = []
    first = 0
    for place in live.places:
        element, directions = int(table.element[place]), [first]
        if table.cause[place] == Cause.BRANCH:
            directions, ends = [first, first + 1], model.case.ends[element]
            allowance = 1.2 * model.charging[element]
            if not model.is_line[element]:
                allowance += _TAP_SHARE * min(abs(anomalies[first]), abs(anomalies[first + 1]))
            is_measured = all(
                k >= 0 and live.values[k] == live.values[k] for k in model.branch_channels[element]
            )
            parts.append(
                _Part(
                    directions,
                    _voltage_along(voltage[ends]),
                    allowance,
                    is_measured,
                    False,
                    element,
                )
            )
        elif table.cause[place] == Cause.BUS:
            as_load = abs(anomalies[first]) < _STARTING_CURRENT * abs(loads[element] * voltage[element])
            parts.append(
                _Part(directions, voltage[element], 0.0, live.seen.loads[element], as_load, bus=element)
            )
        first += len(directions)

    def total(parts: list[_Part]) -> FaultCurrent:
        if not parts:
            return FaultCurrent()
        directions = [k for part in parts for k in part.directions]
        current = complex(anomalies[directions].sum())
        sigma = abs(covariance[directions][:, directions].sum()) ** 0.5
        largest = max(parts, key=lambda part: abs(anomalies[part.directions].sum()))
        low, high = _LAGS if largest.is_measured else _HIDDEN_LAGS
        lag = np.angle(largest.voltage * current.conjugate(), deg=True)
        return FaultCurrent(
            abs(current),
            _LEAST_PU + sum(part.allowance_pu for part in parts) + _SIGMAS * sigma,
            sigma,
            bool(abs(largest.voltage) < _DEEP_SAG_PU or low < lag < high),
            bool(largest.is_measured),
            abs(largest.voltage) < _DEEP_SAG_PU,
            largest.branch,
            largest.bus,
        )

    firm = [part for part in parts if not part.as_load]
    without = total(firm)
    return without, without if len(firm) == len(parts) else total(parts)


class _Part(NamedTuple):
    directions: list[int]
    voltage: complex
    allowance_pu: float
    is_measured: bool
    as_load: bool
    branch: int | None = None
    bus: int | None = None


def _voltage_along(ends: Phasors) -> complex:
    """The mean size, at the angle of the end nearer a fault: the ends may be half a turn apart."""
    return complex(abs(ends).mean() * np.exp(1j * np.angle(ends[abs(ends).argmin()])))
