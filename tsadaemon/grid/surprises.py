"""Events that the filed model does not expect: a further switching, lost load, motors, controls that are off.

Each takes scenarios with a line fault, and draws what else happens near that line.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tsadaemon.arrays import Flags, Ints
from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.graph import hops_from, losable_lines
from tsadaemon.grid.scenarios import Ranges, Scenarios
from tsadaemon.grid.switching import add_shunt, open_line, trip_machine

LATE_TRIP_S = (0.15, 0.4)  # after the clearing
UNIT_TRIP_S = 0.05  # to either side of the clearing
LOADS_LOST, LOST_SHARE = (2, 5), (0.3, 0.9)
CONTROLS_OFF, MANUAL_SHARE = (1, 3), 0.7  # machines with no stabiliser; the share with a fixed field too
MOTOR_SHARE = (0.2, 0.6)  # of each load
FAR_DISPATCH = 0.4  # of each machine's share of the load

# Logarithms of factors on filed values: a gain that is gone, and a lag so long that its output stands still.
_NO_GAIN, _ENDLESS_LAG = -30.0, 15.0
_STABILISER_GAINS, _EXCITER_LAGS = {"ks", "ks1", "k1 k2"}, {"ta", "te", "tm"}


def severe(ranges: Ranges) -> Ranges:
    """The upper half of the load levels, where an extra loss is most likely to decide the outcome."""
    low, high = ranges.load_level
    return replace(ranges, load_level=((low + high) / 2, high))


def far_dispatch(ranges: Ranges) -> Ranges:
    return replace(ranges, dispatch_scatter=FAR_DISPATCH)


def heavily_loaded(ranges: Ranges) -> Ranges:
    """So stressed that a line's opening alone can lose a machine."""
    high = ranges.load_level[1]
    return replace(ranges, load_level=(0.95 * high, 1.15 * high), outage_share=0.7, dispatch_scatter=0.25)


def two_lines(case: Case, s: Scenarios, rng: np.random.Generator) -> Scenarios:
    return s.then(open_line(s.clear_s, _neighbours(case, s, rng)))


def late_trip(case: Case, s: Scenarios, rng: np.random.Generator) -> Scenarios:
    return s.then(open_line(s.clear_s + rng.uniform(*LATE_TRIP_S, len(s)), _neighbours(case, s, rng)))


def unit_trip(case: Case, s: Scenarios, rng: np.random.Generator) -> Scenarios:
    if (s.online.sum(axis=1) < 3).any():
        raise InputError(f"{case.name} has too few machines to lose one and still be judged")
    machine = _nearest(_hops(case, s)[:, case.machine_buses], s.online, rng)[:, 0]
    time_s = s.clear_s + rng.uniform(-UNIT_TRIP_S, UNIT_TRIP_S, len(s))
    return s.then(trip_machine(np.maximum(time_s, (s.start_s + s.clear_s) / 2), machine))


def load_loss(case: Case, s: Scenarios, rng: np.random.Generator) -> Scenarios:
    fewest, most = LOADS_LOST
    buses = _nearest(_hops(case, s), s.load.real > 0, rng)[:, :most]
    lost = np.arange(buses.shape[1]) < rng.integers(fewest, most + 1, (len(s), 1))
    admittance = np.take_along_axis(s.load.conj() / abs(s.voltage) ** 2, buses, axis=1)
    dropped = admittance * rng.uniform(*LOST_SHARE, buses.shape) * (lost & (admittance.real > 0))
    time_s = rng.uniform(s.start_s, s.clear_s)
    return s.then(*(add_shunt(time_s, bus, -y) for bus, y in zip(buses.T, dropped.T, strict=True)))


def motors(case: Case, s: Scenarios, rng: np.random.Generator) -> Scenarios:
    mix = s.load_mix.copy()
    mix[:, -1] = rng.uniform(*MOTOR_SHARE, len(s))
    return s.with_loads(mix)


def controls_off(case: Case, s: Scenarios, rng: np.random.Generator) -> Scenarios:
    fewest, most = CONTROLS_OFF
    rank = _nearest(_hops(case, s)[:, case.machine_buses], s.online, rng).argsort(axis=1)
    off = rank < rng.integers(fewest, most + 1, (len(s), 1))
    return with_controls_off(case, s, off, off & (rng.random(off.shape) < MANUAL_SHARE))


def with_controls_off(case: Case, s: Scenarios, no_stabiliser: Flags, manual: Flags) -> Scenarios:
    """The [scenario, machine] flags say whose stabiliser is off, and whose field voltage is fixed."""
    errors = s.errors.copy()
    for column, (machine, names) in enumerate(dynamics_of(case).error_names):
        if names in _STABILISER_GAINS:
            errors[no_stabiliser[:, machine], column] = _NO_GAIN
        elif names in _EXCITER_LAGS:
            errors[manual[:, machine], column] = _ENDLESS_LAG
    return replace(s, errors=errors)


def heavy_line(case: Case, s: Scenarios, rng: np.random.Generator) -> Scenarios:
    """The same operating points with another line, drawn with a strong lean to those that carry most."""
    ends = s.voltage[:, case.ends]
    flow = abs((ends[..., 0] * (case.admittances[:, 0] * ends).sum(axis=-1).conj()).real)
    lines = []
    for in_service, carried in zip(s.in_service, flow, strict=True):
        choices = losable_lines(case, frozenset(np.flatnonzero(~in_service).tolist()))
        weights = carried[choices] ** 4 + 1e-12
        lines.append(rng.choice(choices, p=weights / weights.sum()))
    return s.faulted(case, np.array(lines), s.position, s.x_fault, s.start_s, s.clear_s)


def second_lines(case: Case, s: Scenarios) -> Iterator[Ints]:
    """For each scenario, the lines that the grid can lose as well as the faulted one."""
    for in_service, line in zip(s.in_service, s.line.tolist(), strict=True):
        left = losable_lines(case, frozenset([line, *np.flatnonzero(~in_service).tolist()]))
        if not len(left):
            raise InputError(f"after {case.branch_name(line)}, no second line can go and leave one grid")
        yield left


def _hops(case: Case, s: Scenarios) -> Ints:
    """[scenario, bus]: how many branches away from the faulted line each bus is."""
    return np.array([hops_from(case, tuple(ends)) for ends in case.ends[s.line].tolist()])


def _nearest(hops: Ints, allowed: Flags, rng: np.random.Generator) -> Ints:
    """[scenario, rank]: the nearest first, shuffled among those within a branch or two of each other."""
    return np.where(allowed, hops + rng.uniform(0, 2, hops.shape), np.inf).argsort(axis=1)


def _neighbours(case: Case, s: Scenarios, rng: np.random.Generator) -> Ints:
    """For each scenario, one of the nearest lines that the grid can lose as well."""
    seconds = []
    for left, hops in zip(second_lines(case, s), _hops(case, s), strict=True):
        seconds.append(left[np.argmin(hops[case.ends[left]].min(axis=1) + rng.random(len(left)))])
    return np.array(seconds)
