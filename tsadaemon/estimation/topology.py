"""Where each fault was, what it tripped, and which PMUs contradict the rest."""

from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.estimation import tracking
from tsadaemon.estimation.measurement_model import NO_CURRENT_PU, MeasurementModel
from tsadaemon.estimation.steady import SteadyState
from tsadaemon.estimation.tracking import Network
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.placement import MACHINE_CURRENT

_MOST_CANDIDATES, _MOST_RIVALS = 14, 6
_NO_TRIP_COST = 4.0  # most faults are on lines
_SPLIT_COST = 6.0  # and a split grid would be hard to overlook
_CONTRADICTION = 150.0  # a PMU's squared residuals over σ², in one frame
_MOST_CONTRADICTING = 0.25  # beyond this share of the PMUs it is the model that is wrong


@dataclass(frozen=True)
class Snapshots:
    """A few frames of one fault, as [frame, column]. There are none `after` one that is still on."""

    during: Phasors
    after: Phasors

    def without(self, columns: Flags) -> "Snapshots":
        return Snapshots(np.where(columns, MISSING, self.during), np.where(columns, MISSING, self.after))


@dataclass(frozen=True)
class Topology:
    before: SteadyState
    in_service: Flags  # at the end, or as clearing the fault would leave it
    online: Flags
    faulted_branches: tuple[int, ...] = ()
    faulted_buses: tuple[int, ...] = ()
    tripped: int | None = None  # by the latest fault that tripped a branch
    cost: float = 0.0  # -2 log of its probability, but for a constant
    misfits: Floats | float = 0.0  # by row of the equations, in σ² a frame


def find_topology(
    model: MeasurementModel, states: list[SteadyState], impedances: Phasors, faults: list[Snapshots]
) -> tuple[list[Topology], list[int]]:
    """The likeliest topology and its rivals, once the PMUs that are also returned have been set aside."""
    pmu_of = model.placement.layout.pmu_of
    reporting = np.unique(pmu_of[~np.isnan(faults[0].during).all(axis=0)])
    contradicting: list[int] = []
    first = None
    while True:
        found = [Topology(state, state.in_service, state.online, cost=state.cost) for state in states]
        for fault in faults:
            found = [after for known in found for after in _explain(model, known, impedances, fault)]
            found = sorted(found, key=lambda topology: topology.cost)[:_MOST_RIVALS]
        first = first or found
        by_pmu = np.bincount(pmu_of, np.asarray(found[0].misfits)[: model.channels])
        if by_pmu.max() < _CONTRADICTION:
            return found, contradicting
        if len(contradicting) + 1 > _MOST_CONTRADICTING * len(reporting):
            return first, []
        contradicting.append(int(by_pmu.argmax()))
        faults = [fault.without(pmu_of == contradicting[-1]) for fault in faults]


def _explain(
    model: MeasurementModel, known: Topology, impedances: Phasors, fault: Snapshots
) -> list[Topology]:
    """What may have become of `known` through one more fault."""
    state = known.before
    emfs = state.emfs(model, impedances)
    network = tracking.network_of(model, replace(state, in_service=known.in_service), impedances)
    in_service, seen, online = _read_breakers(model, known, fault.after)
    opened = np.flatnonzero(known.in_service & ~in_service).tolist()
    switched = np.flatnonzero(known.in_service != in_service).tolist()
    after = network
    if switched:
        after = Network(model.coefficients(in_service, state.loads, impedances), network.weights)

    def tried(branches: list[int], buses: list[int], trips: int | None, prior: float = 0.0) -> Topology:
        during = tracking.freed(model, network, branches + switched, buses)
        misfits = tracking.misfits_of(model.rows, during, fault.during, emfs)
        left, final = in_service, after
        if trips is not None and in_service[trips]:
            left = in_service & (np.arange(len(in_service)) != trips)
            final = Network(model.without(after.coefficients, trips), after.weights)
        misfits += tracking.misfits_of(model.rows, final, fault.after, emfs)
        misfits /= max(len(fault.during) + len(fault.after), 1)
        return Topology(
            state,
            left,
            online,
            (*known.faulted_branches, *branches, *switched),
            (*known.faulted_buses, *buses),
            known.tripped if trips is None else trips,
            known.cost + prior + _cost(misfits.sum()),
            np.maximum(known.misfits, misfits),
        )

    if opened:
        # Of several branches that opened, the faulted one is the one that drew the most current.
        drawn = np.nan_to_num(np.append(abs(fault.during).sum(axis=0), 0))[model.branch_channels[opened]]
        plain = tried([], [], opened[int(drawn.sum(axis=1).argmax())])
        if len(opened) == 1 and np.sum(plain.misfits) < _CONTRADICTION:
            return [plain]
    lines, buses = _near_the_fault(model, network, fault.during, emfs, known.in_service)
    if opened:
        return [plain, *(tried([], [bus], plain.tripped, _NO_TRIP_COST) for bus in buses)]
    losable = losable_lines(model.case, frozenset(np.flatnonzero(~in_service).tolist()))
    may_trip = ~seen if len(fault.after) else np.ones_like(seen)
    reclosed = [] if known.tripped is None else [tried([known.tripped], [], None)]  # onto the fault
    return [
        *reclosed,
        *(
            tried([line], [], line, _SPLIT_COST * (line not in losable))
            for line in lines[may_trip[lines]].tolist()
        ),
        *(tried([line], [], None, 2 * _NO_TRIP_COST) for line in lines[:4].tolist() if len(fault.after)),
        *(tried([], [bus], None, _NO_TRIP_COST) for bus in buses),
    ]


def _cost(misfit: float) -> float:
    """The model's own errors are of unknown size, so ratios of misfits count, not differences."""
    return 12 * float(np.log(4 + misfit))


def _read_breakers(model: MeasurementModel, known: Topology, after: Phasors) -> tuple[Flags, Flags, Flags]:
    """From the currents that vanish: branches in service, branches that a PMU sees, and machines online."""
    placement = model.placement
    size = np.fmax.reduce(abs(after), axis=0, initial=np.nan)
    size[size < NO_CURRENT_PU + 0.005 * abs(known.before.expected)] = 0
    at_ends = model.at_ends(size)
    seen = np.isfinite(at_ends).sum(axis=1) > 0
    # With one end open, the other carries the line's charging; more than that means a dead transducer.
    charging = 1.5 * abs(model.case.admittances.sum(axis=(1, 2))) + 0.05
    opened = (at_ends == 0).any(axis=1) & ~(at_ends > charging[:, None]).any(axis=1)
    online = known.online.copy()
    online[placement.element[(size == 0) & (placement.kind == MACHINE_CURRENT)]] = False
    return np.where(seen, ~opened, known.in_service), seen, online


def _near_the_fault(
    model: MeasurementModel, network: Network, during: Phasors, emfs: Phasors, in_service: Flags
) -> tuple[Ints, list[int]]:
    """The lines and buses at which the most current goes unexplained."""
    weights = network.weights.copy()
    weights[model.bus_rows] = 1.0  # all buses alike, and far weaker than any measurement
    misfits = tracking.misfits_of(model.rows, Network(network.coefficients, weights), during, emfs)
    unexplained = misfits[model.bus_rows]
    strain = np.sqrt(unexplained[model.case.ends]).sum(axis=1)
    strain += np.sqrt(np.append(misfits[: model.channels], 0)[model.branch_channels]).sum(axis=1)
    lines = np.flatnonzero(model.is_line & in_service)
    return lines[np.argsort(-strain[lines])[:_MOST_CANDIDATES]], np.argsort(-unexplained)[:3].tolist()
