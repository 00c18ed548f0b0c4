"""Rotor angles from measurements: the voltage behind transient reactance, E' = V + j x'd I, turns with it.

A machine is measured by its own PMU or, failing that, by the one across its step-up transformer. Bus
voltages stand in for machines that neither shows. Only changes of angle are used, so a fixed clock error or
a phase shift does not matter.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Floats, Ints, Phasors, kernel
from tsadaemon.frames.recording import NS, Layout
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.placement import BRANCH_CURRENT, MACHINE_CURRENT, VOLTAGE, Placement

IDLE_PU = 0.02  # no current to speak of: of a machine's rating, or of the system base for a branch
UNSEEN_NS = NS // 2  # silence after which a machine counts as unobserved
ADRIFT_NS = 10 * NS  # how long a node that turns by itself is left out
_MOST_BUSES = 48  # that stand in for hidden machines: a spread needs only a few, and each costs time
_LEAST_EMF_PU, _LEAST_VOLTAGE_PU = 0.3, 0.02  # smaller phasors are dead, or their angles are noise
_LOADED, _DRAGGED_PU = 0.5, 0.6  # a machine at this share of its rated current and voltage is pulled on

# Rows of the clocks, each a data time by node: when it last gave a new value, carried current, came back
# from silence, stops being adrift, was seen by its own PMU, and had its angle taken.
SEEN, LOADED, GAP_ENDED, ADRIFT_UNTIL, OWN_PMU, TRACKED = range(6)
# Rows of the phasors by node: its direction against the others, its last EMF, and its present direction.
_BEARING, _EMF, _DIRECTION = range(3)


@dataclass(frozen=True)
class AngleMeasurements:
    """A node is a machine, or after those a bus. Each has up to two sources: its own PMU, then the next."""

    columns: Ints  # [node, source, (voltage, current)], -1 where there is none
    weights: Phasors  # [node, source, (EMF, machine current over rating), (voltage, current)]
    per_unit: Floats  # [column]
    machines: int
    bus: Ints  # [node], an index into the case's buses

    def blank_state(self) -> tuple[Phasors, Floats, Ints]:
        """The phasors, the angles turned and the clocks that the kernels below keep."""
        nodes = len(self.columns)
        return np.zeros((3, nodes), np.complex128), np.zeros(nodes), np.full((6, nodes), -ADRIFT_NS, np.int64)


@lru_cache(maxsize=8)
def angle_measurements(placement: Placement) -> AngleMeasurements:
    case = placement.case
    column = {(kind, element, end): k for k, (kind, _, element, end) in enumerate(placement.sources.tolist())}
    voltages = np.flatnonzero(placement.kind == VOLTAGE)
    buses = voltages[:: -(-len(voltages) // _MOST_BUSES)]
    count = len(case.machines)
    columns = np.full((count + len(buses), 2, 2), -1, np.int64)
    weights = np.zeros((len(columns), 2, 2, 2), np.complex128)
    for m, (machine, xd1) in enumerate(zip(case.machines, dynamics_of(case).values_of("xd1"), strict=True)):
        impedance = (machine.source_impedance if np.isnan(xd1) else 1j * xd1) / machine.rating
        impedance *= machine.has_rotor  # an inverter plant is only watched as a bus is
        from_terminal = np.array([[1, impedance], [0, 1 / machine.rating]])
        if (MACHINE_CURRENT, m, 0) in column:
            columns[m, 0] = column[VOLTAGE, machine.bus, 0], column[MACHINE_CURRENT, m, 0]
            weights[m, 0] = from_terminal
        attached = np.argwhere(case.ends == machine.bus)
        branch, near = attached[0].tolist() if len(attached) == 1 else (-1, 0)
        if (BRANCH_CURRENT, branch, 1 - near) in column and np.sum(case.machine_buses == machine.bus) == 1:
            far, y = 1 - near, case.admittances[branch]
            terminal = np.array([-y[far, far], 1]) / y[far, near]
            columns[m, 1] = column[VOLTAGE, case.ends[branch, far], 0], column[BRANCH_CURRENT, branch, far]
            weights[m, 1] = from_terminal @ [terminal, y[near, near] * terminal + [y[near, far], 0]]
    columns[count:, 0] = buses[:, None]
    weights[count:, 0, :, 0] = 1
    weights /= placement.base[columns][:, :, None, :]
    bus = np.r_[case.machine_buses, placement.bus[buses]]
    return AngleMeasurements(columns, weights, 1 / placement.base, count, bus)


def bus_angle_measurements(layout: Layout) -> AngleMeasurements:
    """With no grid to know, the nodes are the first voltages, in volts."""
    voltages = np.flatnonzero(layout.is_voltage)[:_MOST_BUSES]
    columns = np.full((len(voltages), 2, 2), -1, np.int64)
    weights = np.zeros((len(voltages), 2, 2, 2), np.complex128)
    columns[:, 0], weights[:, 0, :, 0] = voltages[:, None], 1
    return AngleMeasurements(columns, weights, np.ones(len(layout.channels)), 0, np.full(len(voltages), -1))


@kernel
def magnitude(value: complex) -> float:
    """Several times faster than `abs`."""
    return float(np.sqrt(np.float64(value.real) ** 2 + np.float64(value.imag) ** 2))


@kernel
def measure_directions(
    now_ns: int,
    z: Phasors,
    columns: Ints,
    weights: Phasors,
    per_unit: Floats,
    machines: int,
    state: Phasors,
    clocks: Ints,
) -> bool:
    """Set where each node that is seen and connected points. Says whether a machine is being dragged down."""
    dragged = False
    for node in range(len(columns)):
        state[_DIRECTION, node] = 0
        for source in range(2 if now_ns - clocks[OWN_PMU, node] > UNSEEN_NS // 2 else 1):
            if columns[node, source, 0] < 0:
                continue
            v, i = z[columns[node, source, 0]], z[columns[node, source, 1]]
            emf = weights[node, source, 0, 0] * v + weights[node, source, 0, 1] * i
            size = magnitude(emf)
            v_pu = magnitude(v) * per_unit[columns[node, source, 0]]
            if not (size > _LEAST_EMF_PU and v_pu > _LEAST_VOLTAGE_PU):
                continue
            if emf != state[_EMF, node]:  # a frozen PMU sees nothing
                if now_ns - clocks[SEEN, node] > UNSEEN_NS:
                    clocks[GAP_ENDED, node] = now_ns
                clocks[SEEN, node], state[_EMF, node] = now_ns, emf
            if source == 0:
                clocks[OWN_PMU, node] = now_ns
            current = weights[node, source, 1, 0] * v + weights[node, source, 1, 1] * i
            loading = magnitude(current)
            if node >= machines or loading > IDLE_PU:
                clocks[LOADED, node], state[_DIRECTION, node] = now_ns, emf * (1 / size)
            dragged |= node < machines and loading > _LOADED and v_pu < _DRAGGED_PU
            break
    return dragged


@kernel
def add_turns(now_ns: int, kept: float, flip_ns: int, state: Phasors, turned: Floats, clocks: Ints) -> float:
    """Add each node's turn against the others since it was last seen. Gives the spread of those in step.

    Only the share `kept` of earlier turns is kept. A turn of over 120° within `flip_ns` is bad data.
    """
    common = 0j
    for node in range(len(turned)):
        common += state[_DIRECTION, node] * np.conj(state[_BEARING, node])
    back = np.conj(common) * (1 / abs(common)) if abs(common) > 0 else 1 + 0j
    low, high = np.inf, -np.inf
    for node in range(len(turned)):
        turned[node] *= kept
        if state[_DIRECTION, node] != 0:
            bearing = state[_DIRECTION, node] * back
            move = bearing * np.conj(state[_BEARING, node])
            unseen_ns = now_ns - clocks[TRACKED, node]
            if move.real < -0.5 and unseen_ns < flip_ns:
                pass  # an angle that flips over and back would add up to a revolution
            elif unseen_ns > 2 * UNSEEN_NS:
                turned[node] = 0.0
            else:  # a small angle is its own sine, which saves most of the time in quiet data
                turned[node] += move.imag if move.real > 0.9999 else np.arctan2(move.imag, move.real)
            state[_BEARING, node], clocks[TRACKED, node] = bearing, now_ns
        if now_ns < clocks[ADRIFT_UNTIL, node]:
            if abs(turned[node]) > np.pi / 2:
                turned[node], clocks[ADRIFT_UNTIL, node] = 0.0, now_ns + ADRIFT_NS
        elif now_ns - clocks[TRACKED, node] < UNSEEN_NS // 2:
            low, high = min(low, turned[node]), max(high, turned[node])
    return high - low
