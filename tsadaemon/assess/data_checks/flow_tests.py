"""Tests of a snapshot of per-unit phasors [..., column] against Ohm's and Kirchhoff's laws.

    branch:   [I_near, I_far] = Y [V_near, V_far], with Y the two-port admittance of its pi model
    bus:      S_load = V conj(ΣI_in − Y_shunt V) lies between nothing and twice the case's load
    machine:  P = Re(V conj(I)) lies between motoring and an overload

Each residual is divided by its tolerance, so a test fails when it is over 1. A wrong clock rotates all of a
PMU's phasors alike. The branch test estimates that angle and takes it out, so it is reported separately.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.estimation.measurement_model import NO_CURRENT_PU
from tsadaemon.grid.placement import BRANCH_CURRENT, MACHINE_CURRENT, VOLTAGE, Placement

# Room for class 1 instrument transformers, and for line data that is a little off.
_VOLTAGE_TOLERANCE_PU, _DROP_TOLERANCE = 0.02, 0.1
_CURRENT_TOLERANCE_PU, _CURRENT_TOLERANCE = 0.03, 0.04
_LEAST_CURRENT_PU = 0.3  # to read an angle from
_OVERLOAD, _MOTORING = 1.5, 0.05  # of a machine's size


@dataclass(frozen=True)
class BranchFit:
    """For each branch with a PMU at both ends: its far end as measured, against what its near end implies."""

    residual: Floats  # over 1 fails; NaN where a value is missing
    clock_offset: Phasors  # the far PMU's clock against the near one's, as a unit phasor
    drop_ratio: Floats  # the measured voltage drop over the model's; NaN where it is too small to tell
    is_open: Flags


class FlowTests:
    def __init__(self, placement: Placement) -> None:
        case, kind = placement.case, placement.kind
        self.placement = placement
        self.voltages = np.flatnonzero(kind == VOLTAGE)  # a column for each PMU
        self.currents = np.flatnonzero(kind != VOLTAGE)
        self.own_voltage = self.voltages[placement.layout.pmu_of]  # for each column

        on_own_bus = placement.bus == placement.bus[self.own_voltage]  # false across a split busbar
        self.branches = np.flatnonzero(np.append(on_own_bus, False)[placement.branch_columns].all(axis=1))
        self.near, self.far = placement.branch_columns[self.branches].T
        self._y = case.admittances[self.branches]
        self._charging = np.array([abs(case.branches[branch].charging) for branch in self.branches])

        self.machines = np.flatnonzero(kind == MACHINE_CURRENT)
        machines = [case.machines[k] for k in placement.element[self.machines]]
        # Files often leave ratings at a default, and the slack machine stands for whatever balances the grid.
        balancing = 0.1 * case.load.real.sum()
        sizes = [max(one.rating, abs(one.power), balancing * (one.bus == case.slack)) for one in machines]
        self._machine_size = np.array(sizes)
        self._generates = np.array([one.power.real > 0 and one.bus != case.slack for one in machines], bool)
        buses = placement.bus[self.voltages]
        self.case_load, self._shunt = case.load[buses], case.shunt[buses]
        self._inflow = np.select([kind == MACHINE_CURRENT, kind == BRANCH_CURRENT], [1.0, -1.0])
        # A bus is tested only if its PMU measures all its currents, which a new topology may have changed.
        present = np.bincount(np.r_[case.ends.ravel(), case.machine_buses], minlength=len(case.load))[buses]
        measured = np.add.reduceat((kind != VOLTAGE) * np.where(on_own_bus, 1, np.nan), self.voltages)
        self._balances = np.where(measured == present, 1.0, np.nan)

    def branch_fit(self, x: Phasors) -> BranchFit:
        v_near, v_far = x[..., self.own_voltage[self.near]], x[..., self.own_voltage[self.far]]
        i_near, i_far = x[..., self.near], x[..., self.far]
        y = self._y
        v_implied = (i_near - y[:, 0, 0] * v_near) / y[:, 0, 1]
        i_implied = y[:, 1, 0] * v_near + y[:, 1, 1] * v_implied
        drop = v_near - v_implied
        # The currents give the clock offset best, since they hardly depend on the branch's impedance.
        is_loaded = np.minimum(abs(i_far), abs(i_implied)) > np.maximum(_LEAST_CURRENT_PU, self._charging)
        turn = np.exp(1j * np.angle(np.where(is_loaded, i_far * i_implied.conj(), v_far * v_implied.conj())))
        residual = np.maximum(
            abs(v_far - turn * v_implied)
            / (_VOLTAGE_TOLERANCE_PU + _DROP_TOLERANCE * np.minimum(abs(drop), 1)),
            abs(i_far - turn * i_implied)
            / (_CURRENT_TOLERANCE_PU + _CURRENT_TOLERANCE * np.maximum(abs(i_far), self._charging)),
        )
        is_open = np.maximum(abs(i_near), abs(i_far)) < NO_CURRENT_PU
        readable = is_loaded & (abs(drop) > _VOLTAGE_TOLERANCE_PU)
        ratio = np.divide(abs(v_near - v_far * turn.conj()), abs(drop), out=residual * np.nan, where=readable)
        return BranchFit(np.where(is_open, np.nan, residual), turn, ratio, is_open)

    def one_ended_residual(self, x: Phasors) -> Floats:
        """[..., end and branch]: each current against the two voltages. Only this test trusts the clocks."""
        v_near, v_far = x[..., self.own_voltage[self.near]], x[..., self.own_voltage[self.far]]
        y = self._y
        near = (x[..., self.near] - y[:, 0, 0] * v_near) / y[:, 0, 1] - v_far
        far = (x[..., self.far] - y[:, 1, 1] * v_far) / y[:, 1, 0] - v_near
        return abs(np.concatenate([near, far], axis=-1)) / (_VOLTAGE_TOLERANCE_PU / 2)

    def load(self, x: Phasors) -> Phasors:
        """[..., PMU]: the power that Kirchhoff's law leaves for each bus's load."""
        v = x[..., self.voltages]
        drawn: Phasors = np.add.reduceat(x * self._inflow, self.voltages, axis=-1) - self._shunt * v
        return v * drawn.conj() * self._balances

    def bus_residual(self, x: Phasors) -> Floats:
        """A load may be anything from nothing to twice the case's; a bus without one must balance."""
        through = np.add.reduceat(abs(x) * abs(self._inflow), self.voltages, axis=-1)
        excess = np.maximum(abs(self.load(x) - self.case_load) - abs(self.case_load), 0)
        residual: Floats = excess / (_CURRENT_TOLERANCE_PU + _CURRENT_TOLERANCE / 2 * through)
        return residual

    def generation(self, x: Phasors) -> Phasors:
        return x[..., self.own_voltage[self.machines]] * x[..., self.machines].conj()

    def machine_residual(self, x: Phasors) -> Floats:
        """A machine neither motors nor runs far past its rating, unless the case has it do so."""
        share = self.generation(x).real / self._machine_size
        motoring = np.where(self._generates, -share, 0) / _MOTORING
        residual: Floats = np.maximum(motoring, (abs(share) - 1) / (_OVERLOAD - 1)).clip(0)
        return residual

    def failing_pmus(self, x: Phasors) -> Ints:
        """The PMUs that take part in a failed test."""
        pmu_of, failed = self.placement.layout.pmu_of, self.branch_fit(x).residual > 1
        columns = [self.near[failed], self.far[failed], self.machines[self.machine_residual(x) > 1]]
        return np.unique(pmu_of[np.concatenate([*columns, self.voltages[self.bus_residual(x) > 1]])])

    def clock_offsets_deg(self, fit: BranchFit) -> Floats:
        """Each PMU's clock offset from the majority's, over the branches that pass; NaN if it has none."""
        pmu_of = self.placement.layout.pmu_of
        sound = fit.residual <= 1
        links: dict[int, list[tuple[int, float]]] = {}
        ends = (pmu_of[self.near[sound]].tolist(), pmu_of[self.far[sound]].tolist())
        for near, far, turn in zip(*ends, np.angle(fit.clock_offset[sound], deg=True).tolist(), strict=True):
            links.setdefault(near, []).append((far, turn))
            links.setdefault(far, []).append((near, -turn))
        offsets = np.full(len(self.voltages), np.nan)
        while links:
            found = {next(iter(links)): 0.0}
            for pmu in (queue := list(found)):
                for other, turn in links.pop(pmu):
                    if other not in found:
                        # Under 1° is instrument transformer error, which must not add up along a path.
                        step = found[pmu] + turn
                        found[other] = found[pmu] if abs(turn) < 1 else (step + 180) % 360 - 180
                        queue.append(other)
            angles = np.array(list(found.values()))
            agreeing = (abs(angles[:, None] - angles) < 1).sum(axis=1)
            offsets[list(found)] = (angles - angles[agreeing.argmax()] + 180) % 360 - 180
        return offsets


@lru_cache(maxsize=4)
def flow_tests_of(placement: Placement) -> FlowTests:
    return FlowTests(placement)
