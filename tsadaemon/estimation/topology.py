"""Topology identification: where a fault was, and what the grid has lost or gained since.

What the PMUs see is read off: a branch or unit whose current has vanished is open, and a measured load is
what it is. For the rest, each candidate network is fitted to a few frames from during and after the
disturbance, and ranked by 12 ln(J + 4) + a penalty for how unusual it is. Those that fit nearly as well are
kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.estimation import tracking
from tsadaemon.estimation.hypotheses import EVIDENCE, LARGEST_CURRENT_PU
from tsadaemon.estimation.load_model import NO_MIX, regression, unexplained_currents
from tsadaemon.estimation.measurement_model import NO_CURRENT_PU, MeasurementModel
from tsadaemon.estimation.observability import observability
from tsadaemon.estimation.steady import SteadyState
from tsadaemon.estimation.tracking import Network
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid.case import Case
from tsadaemon.grid.graph import islands, losable_lines
from tsadaemon.grid.placement import MACHINE_CURRENT, VOLTAGE

# The search's breadth: branches ranked, and of those fitted; topologies kept, and of those built upon;
# further switchings in one episode, and loads lost.
_MOST_SUSPECTS, _MOST_CANDIDATES, _MOST_RIVALS, _MOST_REFINED, _MOST_FURTHER, _MOST_LOADS = 48, 10, 6, 3, 2, 5
_CHANCE = 4.0  # of J, with these tight weights
# Penalties: −2 ln of the prior odds.
_NO_TRIP = 4.0  # most faults are on lines
_SPLIT = 6.0  # a split grid would be hard to overlook
_FURTHER, _EACH_LOAD, _LOAD_MIX = 10.0, 3.0, 2.0
_PLAUSIBLE_COST = 8.0  # above the best topology's: odds of 1 to 50
_ROUGHLY = 20.0  # times a good fit's J: on a network that fits worse, the loads cannot be read
_SAME_VOLTAGE_PU, _VOLTAGE_ERROR_PU, _FAINT_PU = 0.025, 0.005, 0.05
_WELL_FITTED = 0.6  # of J for each reading: twice what noise leaves
_LEAST_LOAD_PU, _LEAST_LOAD_SHARE, _MOTOR_DIP = 0.05, 0.05, 0.12


@dataclass(frozen=True)
class Snapshots:
    """A few frames of one disturbance, as [frame, channel]."""

    during: Phasors  # none where there was no fault
    after: Phasors  # none while it is still on
    idle: Flags  # machines that the live estimate found to give no current
    stepped: tuple[int, ...] = ()  # buses at which it found a lasting current


@dataclass(frozen=True)
class Topology:
    """The grid after a disturbance; or, of a fault that is still on, as clearing it would leave the grid."""

    before: SteadyState
    in_service: Flags
    online: Flags
    loads: Phasors
    cost: float  # -2 log of its probability, but for a constant
    previous: "Topology | None" = None
    faulted_branch: int | None = None  # by this disturbance
    faulted_bus: int | None = None
    during: float = 0.0  # J a frame
    after: float = 0.0

    @classmethod
    def of(cls, state: SteadyState) -> "Topology":
        return cls(state, state.in_service, state.online, state.loads, state.cost)

    def coefficients(self, model: MeasurementModel, impedances: Phasors) -> Phasors:
        return model.coefficients(self.in_service, self.loads, impedances, self.online)

    def is_rival_of(self, best: "Topology") -> bool:
        return self.cost < best.cost + _PLAUSIBLE_COST

    def islands(self, case: Case) -> Ints:
        """For each bus, the number of the piece of the grid that it is in."""
        return _islands(case, self.in_service.tobytes())

    def disturbed(self) -> tuple[set[int], set[int], set[int]]:
        """The branches, buses and machines that have been faulted or switched since the pre-fault state."""
        if not (previous := self.previous):
            return set(), set(), set()
        branches, buses, machines = previous.disturbed()
        branches.update(np.flatnonzero(self.in_service != previous.in_service).tolist())
        buses.update(np.flatnonzero(self.loads != previous.loads).tolist())
        machines.update(np.flatnonzero(self.online != previous.online).tolist())
        branches.update([] if self.faulted_branch is None else [self.faulted_branch])
        buses.update([] if self.faulted_bus is None else [self.faulted_bus])
        return branches, buses, machines


@lru_cache(maxsize=64)
def _islands(case: Case, in_service: bytes) -> Ints:
    return islands(case, np.frombuffer(in_service, bool))


def identify(
    model: MeasurementModel, impedances: Phasors, known: list[Topology], seen: Snapshots
) -> list[Topology]:
    """What may have become of the `known` topologies through one more disturbance, the likeliest first."""
    searches = {id(each): _Search(model, impedances, each, seen) for each in known}
    found = sorted((each for search in searches.values() for each in search.first_guesses()), key=_cost_of)
    if len(seen.after) and not searches[id(found[0].previous)].fits(found[0]):
        # With a change missing, the frames after mislead, so the line that fits the fault best is tried too.
        tried = [*found[:_MOST_REFINED], min(found, key=lambda each: each.during)]
        for each in {id(each): each for each in tried}.values():
            found += searches[id(each.previous)].further_changes(each)
        found.sort(key=_cost_of)
    distinct = {
        (
            id(each.before),
            each.in_service.tobytes(),
            each.loads.tobytes(),
            each.faulted_branch,
            each.faulted_bus,
        ): each
        for each in reversed(found)
    }
    found = sorted(distinct.values(), key=_cost_of)[:_MOST_RIVALS]
    search = searches[id(found[0].previous)]
    if (
        len(seen.after)
        and search.fits(found[0], _ROUGHLY)
        and (change := search.measured_loads(found[0])).any()
    ):
        return [replace(each, loads=each.loads + change) for each in found]
    return found


def _cost_of(topology: Topology) -> float:
    return topology.cost


class _Search:
    """From one known topology."""

    def __init__(
        self, model: MeasurementModel, impedances: Phasors, known: Topology, seen: Snapshots
    ) -> None:
        self._model, self._impedances, self._known, self._seen = model, impedances, known, seen
        self._emfs = known.before.emfs(model, impedances)
        frames = seen.after if len(seen.after) else seen.during
        self._measured = observability(model, np.asarray(~np.isnan(frames).all(axis=0))).loads
        self._weights = tracking.row_weights(model, known.loads, self._measured)
        self._stepped = np.isin(np.arange(model.buses), seen.stepped) & self._measured
        self._weights[model.bus_rows][self._stepped] = tracking.FREE
        self._noise = _CHANCE + _WELL_FITTED * np.count_nonzero(~np.isnan(frames)) / max(len(frames), 1)
        self._intact = Network(known.coefficients(model, impedances), self._weights)
        in_service, self._watched, online = _read_breakers(model, known, seen)
        self._read = Topology(known.before, in_service, online, known.loads, known.cost, known)

    def fits(self, topology: Topology, slack: float = 1.0) -> bool:
        return bool(topology.after < slack * self._noise)

    def first_guesses(self) -> Iterator[Topology]:
        """What was read off, with each place at which the fault may have been."""
        model, read, known, seen = self._model, self._read, self._known, self._seen
        read = self._judged(read, after=self._misfit(self._network(read), seen.after))
        if not len(seen.during):
            yield read
            return
        opened = np.flatnonzero(known.in_service & ~read.in_service)
        if len(opened):
            # Of several branches that opened, the faulted one had the largest differential current.
            ends = np.nan_to_num(np.append(seen.during[0], 0))[model.branch_channels[opened]]
            plain = self._with_fault(read, int(opened[abs(ends.sum(axis=1)).argmax()]), None, 0.0)
            yield plain
            if plain.during < self._noise:
                return
        lines, buses = self._suspects(self._intact, seen.during, is_fault=True)
        lines = lines[model.is_line[lines] & known.in_service[lines]][:_MOST_CANDIDATES]
        yield from (self._with_fault(read, None, bus, _NO_TRIP) for bus in buses[:3].tolist())
        if known.faulted_branch is not None:
            yield self._with_fault(read, known.faulted_branch, None, 0.0)  # a reclose onto the fault
        for line in lines[~self._watched[lines] | (len(seen.after) == 0)].tolist():
            yield self._with_fault(self._switched(read, line, _FURTHER * (len(opened) > 0)), line, None, 0.0)
        for line in lines[: 4 if len(seen.after) else 0].tolist():
            yield self._with_fault(read, line, None, 2 * _NO_TRIP)

    def further_changes(self, start: Topology) -> Iterator[Topology]:
        """Branches switched and loads changed where no PMU sees them, until the last frames fit."""
        best, is_first = start, not len(self._seen.during)
        # The last branch to a live bus, such as a unit's transformer, carries nothing in or out.
        is_none = np.append(carries_none(start.before, np.fmax.reduce(abs(self._seen.after))), False)
        unloaded = np.flatnonzero(is_none[self._model.branch_channels].any(axis=1) & start.in_service)
        for _ in range(_MOST_FURTHER):
            branches, buses = self._suspects(self._network(best), self._seen.after, is_fault=False)
            branches = np.r_[unloaded, branches[~np.isin(branches, unloaded)]]
            branches = branches[
                ~self._watched[branches] & (best.in_service == self._known.in_service)[branches]
            ]
            buses = buses[~self._measured[buses]]
            penalty = _NO_TRIP if is_first and best is start else _FURTHER
            found = [self._switched(best, branch, penalty) for branch in branches[:_MOST_CANDIDATES].tolist()]
            found += self._with_loads_lost(
                best, buses[best.loads[buses].real > 0][: 3 * _MOST_CANDIDATES], penalty
            )
            if is_first:
                found += [self._with_load_step(best, bus, penalty + _EACH_LOAD) for bus in buses[:4].tolist()]
            found.sort(key=_cost_of)
            yield from found[:_MOST_RIVALS]
            if not found or found[0].cost > best.cost + _FURTHER or self.fits(best := found[0]):
                return

    def _network(self, topology: Topology) -> Network:
        return Network(topology.coefficients(self._model, self._impedances), self._weights)

    def _misfit(self, network: Network, frames: Phasors) -> float:
        return float(tracking.misfits_of(self._model.rows, network, frames, self._emfs).sum()) / max(
            len(frames), 1
        )

    def _judged(self, topology: Topology, penalty: float = 0.0, **misfits: float) -> Topology:
        """With new values of `during` or `after`, and the cost that follows."""

        def evidence(during: float, after: float) -> float:
            counts = len(self._seen.during), len(self._seen.after)
            return EVIDENCE * float(
                np.log(_CHANCE + (during * counts[0] + after * counts[1]) / max(sum(counts), 1))
            )

        during, after = misfits.get("during", topology.during), misfits.get("after", topology.after)
        cost = topology.cost + penalty + evidence(during, after) - evidence(topology.during, topology.after)
        return replace(topology, cost=cost, during=during, after=after)

    def _with_fault(
        self, topology: Topology, branch: int | None, bus: int | None, penalty: float
    ) -> Topology:
        faulted = replace(topology, faulted_branch=branch, faulted_bus=bus)
        since = replace(faulted, previous=replace(self._known, previous=None))
        network = tracking.freed(self._model, self._intact, *since.disturbed())
        return self._judged(faulted, penalty, during=self._misfit(network, self._seen.during))

    def _switched(self, topology: Topology, branch: int, penalty: float) -> Topology:
        in_service = topology.in_service.copy()
        in_service[branch] ^= True
        losable = losable_lines(self._model.case, frozenset(np.flatnonzero(~topology.in_service).tolist()))
        penalty += _SPLIT * (topology.in_service[branch] and branch not in losable)
        switched = replace(topology, in_service=in_service)
        return self._judged(switched, penalty, after=self._misfit(self._network(switched), self._seen.after))

    def _with_loads_lost(self, topology: Topology, buses: Ints, penalty: float) -> Iterator[Topology]:
        """Loads that hold their power must not be taken for a switching, so that is tried first."""
        after, network = self._seen.after, self._network(topology)
        problem = regression(
            self._model,
            [(network, frame) for frame in after],
            self._emfs,
            topology.loads,
            topology.before.voltage,
            buses,
        )
        yield self._judged(topology, _LOAD_MIX, after=problem.fit(np.arange(len(NO_MIX)))[1] / len(after))
        chosen: list[int] = []
        for _ in range(min(_MOST_LOADS, len(buses))):
            fits = {
                k: problem.fit(len(NO_MIX) + np.array([*chosen, k]))
                for k in range(len(buses))
                if k not in chosen
            }
            chosen.append(min(fits, key=lambda k: fits[k][1]))
            (shares, left), loads = fits[chosen[-1]], topology.loads.copy()
            loads[buses[chosen]] *= 1 - shares
            lost = replace(topology, loads=loads)
            yield self._judged(lost, penalty + _EACH_LOAD * (len(chosen) - 1), after=left / len(after))
            if left < self._noise * len(after) / 4:
                return

    def _with_load_step(self, topology: Topology, bus: int, penalty: float) -> Topology:
        network = tracking.freed(self._model, self._network(topology), buses=[bus])
        loads = topology.loads.copy()
        current, voltage = unexplained_currents(self._model, network, self._seen.after[0], self._emfs)
        loads[bus] += current[bus] * voltage[bus].conj() / (abs(voltage[bus]) ** 2 + 1e-9)
        return self._judged(
            replace(topology, loads=loads), penalty, after=self._misfit(network, self._seen.after)
        )

    def measured_loads(self, topology: Topology) -> Phasors:
        """By bus, the change in each measured load that has dropped, or has stepped with no fault.

        The others are 0: they only follow their voltage.
        """
        model, loads, power, squares = self._model, self._known.loads, 0j, 1e-9
        network, count = self._network(topology), np.zeros(model.buses)
        for frame in self._seen.after:
            is_read = observability(model, ~np.isnan(frame)).loads & (self._stepped | (loads != 0))
            free = tracking.freed(model, network, buses=np.flatnonzero(is_read & self._stepped).tolist())
            current, voltage = unexplained_currents(model, free, frame, self._emfs)
            power, squares = power + is_read * current * voltage.conj(), squares + is_read * abs(voltage) ** 2
            count += is_read
        change, size = power / squares, np.sqrt(squares / count.clip(1))
        # Constant power draws less admittance at a higher voltage, and so for a moment can a motor.
        moved = size / (abs(self._known.before.voltage) + 1e-9) - 1
        allowed = _LEAST_LOAD_SHARE + np.where(moved > 0, 2 * moved, np.minimum(-2 * moved, _MOTOR_DIP))
        dropped = (change * loads.conj()).real < -allowed * abs(loads) ** 2
        return np.where((self._stepped | dropped) & (abs(change) * size > _LEAST_LOAD_PU), change, 0)

    def _suspects(self, network: Network, frames: Phasors, is_fault: bool) -> tuple[Ints, Ints]:
        """The branches and the buses, from those at which a freed current would explain the most.

        A fault draws any current at each end of its branch. A switching moves one from end to end.
        """
        model, weights = self._model, network.weights.copy()
        weights[model.bus_rows] = 1.0  # all buses alike, and far weaker than any measurement
        misfits = tracking.misfits_of(model.rows, Network(network.coefficients, weights), frames, self._emfs)
        strain = np.sqrt(misfits[model.bus_rows][model.case.ends]).sum(axis=1)
        strain += np.sqrt(np.append(misfits[: model.channels], 0)[model.branch_channels]).sum(axis=1)
        branches = np.argsort(-strain)[:_MOST_SUSPECTS]
        buses, ends = np.unique(model.case.ends[branches], return_inverse=True)
        units = np.zeros((model.buses, len(buses)), complex)
        units[buses, np.arange(len(buses))] = 1
        sides = tracking.residuals(model.rows, network, frames[0], self._emfs, units)[0]
        products = sides.conj().T @ sides
        along, gram, (a, b) = products[1:, 0], products[1:, 1:], ends.reshape(-1, 2).T
        own, mutual = gram.diagonal().real + LARGEST_CURRENT_PU**-2, gram[a, b]
        gains = abs(along) ** 2 / own
        if is_fault:
            rest = abs(along[b] - mutual.conj() * along[a] / own[a]) ** 2 / (
                own[b] - abs(mutual) ** 2 / own[a]
            )
            branch_gains = gains[a] + rest
        else:
            branch_gains = abs(along[a] - along[b]) ** 2 / (own[a] + own[b] - 2 * mutual.real)
        # Where a branch's own currents are measured, their misfit says more.
        branch_gains += np.append(misfits[: model.channels], 0)[model.branch_channels[branches]].sum(axis=1)
        return branches[np.argsort(-branch_gains)], buses[np.argsort(-gains)]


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


def _read_breakers(model: MeasurementModel, known: Topology, seen: Snapshots) -> tuple[Flags, Flags, Flags]:
    """From the currents that vanish: branches in service, branches that a PMU sees, and machines online."""
    placement = model.placement
    size = np.fmax.reduce(abs(seen.after), axis=0, initial=np.nan)
    size[carries_none(known.before, size)] = 0
    at_ends = model.at_ends(size)
    # A current may be passing through zero if it was hardly there before, or has shown so in only one frame.
    was = model.at_ends(abs(known.before.expected))
    may_pass = ~(was > 2 * NO_CURRENT_PU) | ((was < _FAINT_PU) & (model.charging[:, None] < _FAINT_PU))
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
