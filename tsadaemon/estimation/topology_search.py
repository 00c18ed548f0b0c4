"""Topology identification: where a fault was, and what the grid has lost or gained since.

What the PMUs see is read off: a branch or unit whose current has vanished is open, and a measured load is
what it is. For the rest, each candidate network is fitted to a few frames from during and after the
disturbance, and ranked by 12 ln(J + 4) + a penalty for how unusual it is. Those that fit nearly as well are
kept.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tsadaemon.arrays import Ints, Phasors
from tsadaemon.estimation import tracking
from tsadaemon.estimation.breakers import carries_none, read_breakers
from tsadaemon.estimation.load_model import NO_MIX, regression, unexplained_currents
from tsadaemon.estimation.measurement_model import MeasurementModel
from tsadaemon.estimation.observability import observability
from tsadaemon.estimation.stepwise import EVIDENCE, LARGEST_CURRENT_PU
from tsadaemon.estimation.topology import EpisodeFrames, Topology
from tsadaemon.estimation.tracking import Network
from tsadaemon.grid.graph import losable_lines

# The search's breadth: branches ranked, and of those fitted; topologies kept, and of those built upon;
# further switchings in one episode, and loads lost.
_MOST_SUSPECTS, _MOST_CANDIDATES, _MOST_ALTERNATIVES, _MOST_REFINED, _MOST_FURTHER, _MOST_LOADS = (
    48,
    10,
    6,
    3,
    2,
    5,
)
_CHANCE = 4.0  # of J, with these tight weights
# Penalties: −2 ln of the prior odds.
_NO_TRIP = 4.0  # most faults are on lines
_SPLIT = 6.0  # a split grid would be hard to overlook
_FURTHER, _EACH_LOAD, _LOAD_MIX = 10.0, 3.0, 2.0
_ROUGHLY = 20.0  # times a good fit's J: on a network that fits worse, the loads cannot be read
_WELL_FITTED = 0.6  # of J for each reading: twice what noise leaves
_LEAST_LOAD_PU, _LEAST_LOAD_SHARE, _MOTOR_DIP = 0.05, 0.05, 0.12


def identify(
    model: MeasurementModel, impedances: Phasors, known: list[Topology], seen: EpisodeFrames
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
    found = sorted(distinct.values(), key=_cost_of)[:_MOST_ALTERNATIVES]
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
        self, model: MeasurementModel, impedances: Phasors, known: Topology, seen: EpisodeFrames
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
        in_service, self._watched, online = read_breakers(model, known, seen)
        self._read = Topology(known.before, in_service, online, known.loads, known.cost, known)

    def fits(self, topology: Topology, slack: float = 1.0) -> bool:
        return bool(topology.after < slack * self._noise)

    def first_guesses(self) -> Iterator[Topology]:
        """What was read off, with each place at which the fault may have been."""
        model, read, known, seen = self._model, self._read, self._known, self._seen
        read = self._judged(read, after=self._residual(self._network(read), seen.after))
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
            yield from found[:_MOST_ALTERNATIVES]
            if not found or found[0].cost > best.cost + _FURTHER or self.fits(best := found[0]):
                return

    def _network(self, topology: Topology) -> Network:
        return Network(topology.coefficients(self._model, self._impedances), self._weights)

    def _residual(self, network: Network, frames: Phasors) -> float:
        return float(tracking.squared_residuals(self._model.rows, network, frames, self._emfs).sum()) / max(
            len(frames), 1
        )

    def _judged(self, topology: Topology, penalty: float = 0.0, **squares: float) -> Topology:
        """With new values of `during` or `after`, and the cost that follows."""

        def evidence(during: float, after: float) -> float:
            counts = len(self._seen.during), len(self._seen.after)
            return EVIDENCE * float(
                np.log(_CHANCE + (during * counts[0] + after * counts[1]) / max(sum(counts), 1))
            )

        during, after = squares.get("during", topology.during), squares.get("after", topology.after)
        cost = topology.cost + penalty + evidence(during, after) - evidence(topology.during, topology.after)
        return replace(topology, cost=cost, during=during, after=after)

    def _with_fault(
        self, topology: Topology, branch: int | None, bus: int | None, penalty: float
    ) -> Topology:
        faulted = replace(topology, faulted_branch=branch, faulted_bus=bus)
        since = replace(faulted, previous=replace(self._known, previous=None))
        network = tracking.freed(self._model, self._intact, *since.disturbed())
        return self._judged(faulted, penalty, during=self._residual(network, self._seen.during))

    def _switched(self, topology: Topology, branch: int, penalty: float) -> Topology:
        in_service = topology.in_service.copy()
        in_service[branch] ^= True
        losable = losable_lines(self._model.case, frozenset(np.flatnonzero(~topology.in_service).tolist()))
        penalty += _SPLIT * (topology.in_service[branch] and branch not in losable)
        switched = replace(topology, in_service=in_service)
        return self._judged(
            switched, penalty, after=self._residual(self._network(switched), self._seen.after)
        )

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
            replace(topology, loads=loads), penalty, after=self._residual(network, self._seen.after)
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
        squares = tracking.squared_residuals(
            model.rows, Network(network.coefficients, weights), frames, self._emfs
        )
        strain = np.sqrt(squares[model.bus_rows][model.case.ends]).sum(axis=1)
        strain += np.sqrt(np.append(squares[: model.channels], 0)[model.branch_channels]).sum(axis=1)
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
        # Where a branch's own currents are measured, their residual says more.
        branch_gains += np.append(squares[: model.channels], 0)[model.branch_channels[branches]].sum(axis=1)
        return branches[np.argsort(-branch_gains)], buses[np.argsort(-gains)]
