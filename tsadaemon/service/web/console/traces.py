"""A recording as the curves that the console plots: voltage, angle and frequency, one of each a PMU."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors
from tsadaemon.frames.recording import Layout, Recording

Json = dict[str, Any]

MOST_CURVES = 40  # of more PMUs, some are drawn; the lowest and highest values are always of them all
DIGITS = {"voltage": 3, "angle": 1, "frequency": 3}
_FIRST_ROWS = 16
_DEAD = 0.02  # of the usual voltage: below it, the angle is noise


@dataclass(frozen=True)
class Traces:
    pmus: list[str]
    t_ns: Ints
    values: dict[str, Floats]  # by quantity, [instant, PMU]

    def thinned(self, step_ns: int) -> "Traces":
        """One instant a step. A voltage keeps its lowest value, so that no fault falls between two."""
        steps = self.t_ns // step_ns
        starts = np.flatnonzero(np.diff(steps, prepend=steps[:1] - 1))
        values = {name: _last_of_each(each, starts) for name, each in self.values.items()}
        values["voltage"] = np.fmin.reduceat(self.values["voltage"], starts)
        return Traces(self.pmus, self.t_ns[starts], values)

    def curves(self, chosen: Ints) -> Json:
        return {
            name: {
                "curves": listed(each[:, chosen].T, DIGITS[name]),
                "lowest": listed(np.fmin.reduce(each, axis=1, initial=np.nan), DIGITS[name]),
                "highest": listed(np.fmax.reduce(each, axis=1, initial=np.nan), DIGITS[name]),
            }
            for name, each in self.values.items()
        } | {"pmus": [self.pmus[index] for index in chosen]}


def voltage_columns(layout: Layout) -> Ints:
    """The first voltage of each PMU that has one."""
    columns = np.flatnonzero(layout.is_voltage)
    return columns[np.unique(layout.pmu_of[columns], return_index=True)[1]]


def usual_volts(recording: Recording, columns: Ints) -> Floats:
    """What stands in for 1 pu where no bundle gives a base: each voltage as the recording begins."""
    highest = np.fmax.reduce(abs(recording.phasors[:_FIRST_ROWS, columns]), axis=0, initial=0.0)
    return np.where(highest > 0, highest, np.nan)


def traces_of(recording: Recording, columns: Ints, base_volts: Floats) -> Traces:
    layout = recording.layout
    with np.errstate(invalid="ignore"):
        voltages = recording.phasors[:, columns] / base_volts
        values = {
            "voltage": abs(voltages),
            "angle": _against_mean_deg(voltages),
            "frequency": recording.freq[:, layout.pmu_of[columns]],
        }
    return Traces([layout.pmus[index] for index in layout.pmu_of[columns]], recording.t_ns, values)


def spread_over(count: int) -> Ints:
    """Up to `MOST_CURVES` of `count` PMUs, evenly."""
    return np.unique(np.linspace(0, count - 1, min(count, MOST_CURVES)).round().astype(int))


def listed(values: Floats, digits: int) -> Any:
    """For JSON, which spells NaN as null."""
    return values.astype(float).round(digits).tolist()


def _last_of_each(values: Floats, starts: Ints) -> Floats:
    """The last value that came, in each run of rows."""
    rows = np.maximum.reduceat(np.where(np.isnan(values), -1, np.arange(len(values))[:, None]), starts)
    return np.where(rows < 0, np.nan, np.take_along_axis(values, rows, axis=0))


def _against_mean_deg(voltages: Phasors) -> Floats:
    """Each voltage's angle from the mean of all, in degrees.

    A plain mean would jump whenever a PMU lost a frame. So each instant is first rotated onto one that has
    the most PMUs, by the angle of sum(u conj(u_ref)) over their unit phasors u.
    """
    seen = abs(voltages) > _DEAD
    units = np.where(seen, voltages / abs(voltages), 0)
    reference = units[seen[:_FIRST_ROWS].sum(axis=1).argmax()]
    rotated = _turned_onto(reference, units, units)
    # In a swing, a lost frame would still pull on the reference, unless the last angle stands in for it.
    last_seen = np.maximum.accumulate(np.where(seen, np.arange(len(seen))[:, None], 0))
    rotated = _turned_onto(reference, np.take_along_axis(rotated, last_seen, axis=0), rotated)
    usual = rotated[:_FIRST_ROWS].sum(axis=0)
    mean = np.exp(1j * np.angle(usual[usual != 0])).sum()
    return np.where(seen, np.angle(rotated * np.exp(-1j * np.angle(mean)), deg=True), np.nan)


def _turned_onto(target: Phasors, guides: Phasors, units: Phasors) -> Phasors:
    """Each row of `units`, turned by the angle that best lays its row of `guides` on `target`."""
    turned: Phasors = units * np.exp(-1j * np.angle((guides * target.conj()).sum(axis=1, keepdims=True)))
    return turned
