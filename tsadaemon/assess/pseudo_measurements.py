"""The phasors that silent or absent PMUs would report, wherever Ohm's and Kirchhoff's laws fix them."""

import numpy as np

from tsadaemon.arrays import Flags, Ints, Phasors, kernel
from tsadaemon.grid.placement import BRANCH_CURRENT, VOLTAGE, Placement
from tsadaemon.grid.scenarios import own_point

OPEN_PU = 0.01  # a branch that carries less is taken to be open
_ABSURD_PU = 1e6  # taken as missing, like NaN
_ERROR_SHARE = 0.01  # of the currents that meet at a bus: what their errors can add up to


class PseudoMeasurements:
    """Spreads a placement's columns over slots for the whole grid.

    The slots are each bus's voltage, then each branch's two end currents, then each machine's current.
    """

    def __init__(self, placement: Placement) -> None:
        case = placement.case
        buses = len(case.bus_numbers)
        self.first_machine = buses + 2 * len(case.branches)
        self.slot_count = self.first_machine + len(case.machines)
        self._slots = np.select(
            [placement.kind == VOLTAGE, placement.kind == BRANCH_CURRENT],
            [placement.element, buses + 2 * placement.element + placement.end],
            self.first_machine + placement.element,
        )
        bus_of_current = np.r_[case.ends.ravel(), case.machine_buses]
        self._grid = (
            case.ends,
            case.admittances,
            buses + np.argsort(bus_of_current, kind="stable"),
            np.r_[0, np.cumsum(np.bincount(bus_of_current, minlength=buses))],
            case.shunt + case.load.conj() / np.abs(own_point(case).voltage[0]) ** 2,
            case.load != 0,
        )

    def __call__(self, used: Flags, phasors_pu: Phasors) -> Phasors:
        """[event, row, column] to [event, row, slot], for the `used` rows. NaN where nothing follows."""
        slots = np.empty((*used.shape, self.slot_count), np.complex64)
        _deduce(used, phasors_pu, self._slots, *self._grid, slots)
        return slots


@kernel
def _deduce(
    used: Flags,
    phasors: Phasors,
    slot_of: Ints,
    ends: Ints,
    admittances: Phasors,
    currents: Ints,
    first_current: Ints,
    to_ground: Phasors,
    loaded: Flags,
    slots: Phasors,
) -> None:
    cut = np.empty(len(ends), np.bool_)
    for event in range(len(phasors)):
        cut[:] = False
        # Latest first: just after clearing, the PMU's filter still shows current in the tripped line.
        for row in range(phasors.shape[1] - 1, -1, -1):
            known = slots[event, row]
            known[:] = complex(np.nan, np.nan)
            if not used[event, row]:
                continue
            for column, slot in enumerate(slot_of):
                value = phasors[event, row, column]
                if abs(value.real) + abs(value.imag) < _ABSURD_PU:
                    known[slot] = value
            for _ in range(len(known)):
                found = _along_branches(known, len(loaded), ends, admittances, cut)
                found += _at_buses(known, currents, first_current, to_ground, loaded, 2 * len(ends))
                if not found:
                    break


@kernel
def _along_branches(known: Phasors, buses: int, ends: Ints, admittances: Phasors, cut: Flags) -> int:
    """One end's voltage and current give the other end's. Returns how many slots were filled."""
    found = 0
    for branch in range(len(ends)):
        for near in range(2):
            far = 1 - near
            current, far_slot = known[buses + 2 * branch + near], buses + 2 * branch + far
            if np.isnan(current.real):
                continue
            if current.real**2 + current.imag**2 < OPEN_PU**2:
                cut[branch] = True
                if np.isnan(known[far_slot].real):
                    known[far_slot] = 0
                    found += 1
                continue
            voltage, far_bus = known[ends[branch, near]], ends[branch, far]
            if cut[branch] or np.isnan(voltage.real):
                continue
            if np.isnan(known[far_bus].real + known[far_slot].real):
                y = admittances[branch]
                far_voltage = (current - y[near, near] * voltage) / y[near, far]
                if np.isnan(known[far_bus].real):
                    known[far_bus] = far_voltage
                    found += 1
                if np.isnan(known[far_slot].real):
                    known[far_slot] = y[far, near] * voltage + y[far, far] * far_voltage
                    found += 1
    return found


@kernel
def _at_buses(
    known: Phasors, currents: Ints, first_current: Ints, to_ground: Phasors, loaded: Flags, branch_ends: int
) -> int:
    """The last unknown current at a bus is the rest of the sum. Returns how many slots were filled."""
    found = 0
    first_machine = len(loaded) + branch_ends
    for bus in range(len(loaded)):
        unknowns, last = 0, 0
        for k in range(first_current[bus], first_current[bus + 1]):
            if np.isnan(known[currents[k]].real):
                unknowns, last = unknowns + 1, currents[k]
        # A load's size is only known roughly: enough to place a machine's rotor, not to carry on from.
        if unknowns != 1 or np.isnan(known[bus].real) or (loaded[bus] and last < first_machine):
            continue
        leaving, size = to_ground[bus] * known[bus], 0.0
        for k in range(first_current[bus], first_current[bus + 1]):
            slot = currents[k]
            if slot != last:
                leaving += known[slot] if slot < first_machine else -known[slot]
                size += abs(known[slot])
        if last >= first_machine:
            known[last] = leaving
        else:
            known[last] = -leaving if abs(leaving) > _ERROR_SHARE * size else 0
        found += 1
    return found
