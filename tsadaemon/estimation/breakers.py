"""Reads breakers off the measured currents: a branch or unit whose current has vanished is open."""

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.estimation.measurement_model import NO_CURRENT_PU, MeasurementModel
from tsadaemon.estimation.steady import SteadyState
from tsadaemon.estimation.topology import EpisodeFrames, Topology
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid.placement import MACHINE_CURRENT, VOLTAGE

SURE_CURRENT_PU = 2 * NO_CURRENT_PU  # the noise of an idle branch never reads as this
_SAME_VOLTAGE_PU = 0.025  # at the ends of a line to a dead end, which may be a tap apart
_VOLTAGE_ERROR_PU = 0.005  # of the difference between two PMUs' voltages
_FAINT_PU = 0.05  # a current that a swing can easily take through zero


def carries_none(state: SteadyState, sizes: Floats) -> Flags:
    """By [..., channel]: it reads no more than an open breaker leaves."""
    return np.asarray(sizes < NO_CURRENT_PU + 0.005 * abs(state.expected))


def _is_only_idle(model: MeasurementModel, frames: Phasors, sizes: Floats) -> Flags:
    """The branches whose ends' voltages say that they would carry nothing even if closed.

    Either nothing is left beyond them, or a swing is taking one end's current through zero.
    """
    placement, case = model.placement, model.case
    is_voltage, voltage = placement.kind == VOLTAGE, np.full((len(frames), model.buses), MISSING, complex)
    voltage[:, placement.bus[is_voltage]] = frames[:, is_voltage]
    at_ends = voltage[:, case.ends]
    if_closed = abs(np.einsum("bek,fbk->fbe", case.admittances, at_ends))
    apart = np.fmax.reduce(if_closed.min(axis=2), axis=0) / abs(case.admittances[:, 0, 1])
    flow = np.fmax.reduce(np.append(abs(frames[-1]), np.nan)[model.branch_channels], axis=1)
    is_charged = ~(flow < model.charging * abs(at_ends[-1, :, 0]) / 2 - NO_CURRENT_PU)
    is_dead_end = model.dead_ends(sizes)[case.ends].any(axis=1)
    is_passing = (flow > _FAINT_PU) & (apart < _VOLTAGE_ERROR_PU)
    return np.asarray(is_passing | (is_dead_end & is_charged & (apart < _SAME_VOLTAGE_PU)))


def read_breakers(
    model: MeasurementModel, known: Topology, seen: EpisodeFrames
) -> tuple[Flags, Flags, Flags]:
    """From the currents that vanish: branches in service, branches that a PMU sees, and machines online."""
    placement = model.placement
    size = np.fmax.reduce(abs(seen.after), axis=0, initial=np.nan)
    size[carries_none(known.before, size)] = 0
    at_ends = model.at_ends(size)
    # A current may be passing through zero if it was hardly there before, or has shown so in only one frame.
    was = model.at_ends(abs(known.before.expected))
    may_pass = ~(was > SURE_CURRENT_PU) | ((was < _FAINT_PU) & (model.charging[:, None] < _FAINT_PU))
    may_pass |= len(seen.after) + len(seen.during) < 2
    at_ends[may_pass & known.in_service[:, None] & (at_ends == 0)] = np.nan
    watched = np.isfinite(at_ends).sum(axis=1) > 0
    # With one end open, the other carries the line's charging; more than that means a dead transducer.
    opened = (at_ends == 0).any(axis=1) & ~(at_ends > 1.5 * model.charging[:, None] + 0.05).any(axis=1)
    if np.count_nonzero(opened & known.in_service):
        opened &= ~_is_only_idle(model, seen.after, size)
    online = known.online & ~seen.idle
    online[placement.element[(size == 0) & (placement.kind == MACHINE_CURRENT)]] = False
    return np.where(watched, ~opened, known.in_service), watched, online
