"""The power flow of a batch of operating points, with the machines' reactive limits.

A bus whose machines would pass their limits stops holding its voltage (PV to PQ), and holds it again once the
voltage is back across the set-point. The swing bus has no limits. Limits are widened to what the file's own
point needs, so that point stays as it was solved.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.grid.case import Case
from tsadaemon.grid.newton import solve_voltages

_MOST_ROUNDS = 12
# After these a bus may stay at its limit a little across its set-point, or two could trade places for ever.
_EXACT_ROUNDS, _ACROSS_PU = 6, 0.005
_NO_LIMIT_PU = 1e6
_BEYOND_PU = 1e-6


@dataclass(frozen=True)
class PowerFlows:
    voltage: Phasors  # [point, bus]
    generation: Phasors  # [point, machine]
    converged: Flags


def solve_power_flows(
    case: Case,
    load: Phasors,
    dispatch: Floats,
    in_service: Flags,
    online: Flags,
    like: PowerFlows | None = None,
) -> PowerFlows:
    """The slack bus's machines, one of which must be online, make up the balance.

    `like` is one solved point that takes the place of the file's: for the start, set-points and limits.
    """
    limits = _reactive_limits(case)
    if like is not None:
        needed = like.generation[0].imag
        limits = np.array([np.minimum(limits[0], needed), np.maximum(limits[1], needed)])
    return _solve(case, load, dispatch, in_service, online, limits, like)


@lru_cache(maxsize=8)
def _reactive_limits(case: Case) -> Floats:
    """[low and high, machine]."""
    none = np.outer([-_NO_LIMIT_PU, _NO_LIMIT_PU], np.ones(len(case.machines)))
    everything = np.ones((1, len(case.branches)), bool), np.ones((1, len(case.machines)), bool)
    own = _solve(case, case.load[None], case.dispatch[None], *everything, none)
    needed = np.where(own.converged, own.generation[0].imag, [m.power.imag for m in case.machines])
    low, high = np.array([machine.reactive_limits for machine in case.machines]).T.clip(*none)
    return np.where(
        case.is_swing_bus[case.machine_buses], none, [np.minimum(low, needed), np.maximum(high, needed)]
    )


def _solve(
    case: Case,
    load: Phasors,
    dispatch: Floats,
    in_service: Flags,
    online: Flags,
    limits: Floats,
    like: PowerFlows | None = None,
) -> PowerFlows:
    def by_bus(by_machine: Floats) -> Floats:
        total = np.zeros(load.shape)
        np.add.at(total.T, case.machine_buses, by_machine.T)
        return total

    start = like.voltage[0] if like else case.voltage
    stored_q = np.imag(like.generation[0] if like else [machine.power for machine in case.machines]) * online
    ratings = np.array([machine.rating for machine in case.machines]) * online
    low, high = limits[:, None] * online
    bus_ratings, bus_q, bus_low, bus_high = map(by_bus, (ratings, stored_q, low, high))
    regulated = case.regulated & (bus_ratings > 0)
    scheduled = by_bus(dispatch * online) + 1j * bus_q - load

    voltage, set_point = np.tile(start.astype(complex), (len(load), 1)), abs(start)
    added = np.zeros(load.shape, complex)  # what the machines give beyond their schedule
    at_limit = np.zeros(load.shape, np.int8)  # 1 at the upper one, -1 at the lower
    converged, todo = np.zeros(len(load), bool), np.arange(len(load))
    for round_number in range(_MOST_ROUNDS):
        side, v = at_limit[todo], voltage[todo]
        to_limit = 1j * (np.where(side > 0, bus_high[todo], bus_low[todo]) - bus_q[todo]) * (side != 0)
        held, surplus = regulated[todo] & (side == 0), scheduled[todo] + to_limit
        if round_number:
            v = np.where(held, v * set_point / abs(v), v)
        solved = solve_voltages(case, in_service[todo], held, v, surplus)
        voltage[todo], added[todo] = v, to_limit - surplus

        q = bus_q[todo] + added[todo].imag
        passed = (q > bus_high[todo] + _BEYOND_PU).astype(np.int8) - (q < bus_low[todo] - _BEYOND_PU)
        returns = side * (abs(v) - set_point) > (_BEYOND_PU if round_number < _EXACT_ROUNDS else _ACROSS_PU)
        at_limit[todo] = np.where(held, passed, side * ~returns)
        settled = (at_limit[todo] == side).all(axis=1)
        converged[todo] = solved & settled
        if not len(todo := todo[solved & ~settled]):
            break

    buses = case.machine_buses
    shared = added[:, buses] * ratings / np.maximum(bus_ratings[:, buses], 1e-12)
    # What one machine's limit keeps it from giving goes to the others at its bus, by the room that each has.
    q = np.clip(stored_q + shared.imag, low, high)
    left = by_bus(stored_q + shared.imag - q)[:, buses]
    room = np.where(left > 0, high - q, q - low)
    q += left * room / np.maximum(by_bus(room)[:, buses], 1e-12)
    return PowerFlows(voltage, dispatch * online + shared.real + 1j * q, converged)
