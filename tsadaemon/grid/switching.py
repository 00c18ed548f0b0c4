"""Changes to the network during a run. Each takes one scenario's values, or arrays for many."""

import numpy as np
from numpy.typing import ArrayLike

from tsadaemon.arrays import Array
from tsadaemon.grid.case import Case

SET_BRANCH, ADD_SHUNT, TRIP_MACHINE = 0, 1, 2
SWITCHING = np.dtype([("time_s", "f8"), ("kind", "i8"), ("index", "i8"), ("y", "c16", (4,))])
BOLTED_PU = 1e-5


def _switching(time_s: ArrayLike, kind: int, index: ArrayLike, y: ArrayLike = 0) -> Array:
    shape = np.broadcast_shapes(np.shape(time_s), np.shape(index), np.shape(y)[:-1])
    change = np.zeros(shape, SWITCHING)
    change["time_s"], change["kind"], change["index"], change["y"] = time_s, kind, index, y
    return change


def fault_line(
    case: Case,
    time_s: ArrayLike,
    branch: ArrayLike,
    position: ArrayLike,
    x_fault: ArrayLike = BOLTED_PU,
    open_end: int | None = None,
) -> Array:
    """A fault through `x_fault`, `position` of the way from the line's start, perhaps with one end open.

    Each part of the line is a pi section, and the faulted node between them is eliminated (Kron reduction).
    """
    index = np.asarray(branch)
    impedance, charging, tap, *shunts = np.moveaxis(case.pi_sections[index], -1, 0)
    near = np.clip(np.asarray(position, float), 1e-4, 1 - 1e-4)
    series = [1 / (impedance * share) for share in (near, 1 - near)]
    sides = [y + 0.5j * charging * share for y, share in zip(series, (near, 1 - near), strict=True)]
    middle = sides[0] + sides[1] + 1 / (1j * np.asarray(x_fault))
    y = [-series[a] * series[b] / middle for a in (0, 1) for b in (0, 1)]
    y[0], y[3] = (y[0] + sides[0]) / abs(tap) ** 2 + shunts[0], y[3] + sides[1] + shunts[1]
    y[1], y[2] = y[1] / tap.conj(), y[2] / tap
    if open_end is not None:
        closed = y[3 - 3 * open_end] - y[1] * y[2] / y[3 * open_end]
        y = [closed * (place == 3 - 3 * open_end) for place in range(4)]
    return _switching(time_s, SET_BRANCH, index, np.stack(y, -1))


def open_line(time_s: ArrayLike, branch: ArrayLike) -> Array:
    return _switching(time_s, SET_BRANCH, branch)


def close_line(case: Case, time_s: ArrayLike, branch: ArrayLike) -> Array:
    return _switching(time_s, SET_BRANCH, branch, case.admittances.reshape(-1, 4)[np.asarray(branch)])


def add_shunt(time_s: ArrayLike, bus: ArrayLike, admittance: ArrayLike) -> Array:
    """A load step, or a bus fault with 1 / jx. Adding the opposite undoes it."""
    return _switching(time_s, ADD_SHUNT, bus, np.asarray(admittance)[..., None])


def trip_machine(time_s: ArrayLike, machine: ArrayLike) -> Array:
    return _switching(time_s, TRIP_MACHINE, machine)


def timeline(*changes: Array) -> Array:
    """[scenario, change], in order of time."""
    stacked = np.stack(np.broadcast_arrays(*map(np.atleast_1d, changes)), -1)
    return np.take_along_axis(stacked, np.argsort(stacked["time_s"], kind="stable"), -1)
