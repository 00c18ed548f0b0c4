"""The network's equations, as tests that a snapshot of per-unit phasors [..., column] passes or fails.

Every test is blind to the angle of a whole PMU, so a wrong clock fails none of them, and shows separately.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.estimation.measurement_model import NO_CURRENT_PU
from tsadaemon.grid.placement import BRANCH_CURRENT, MACHINE_CURRENT, VOLTAGE, Placement

# Room for class 1 instrument transformers, and for line data that is a little off.
_VOLTAGE_SLACK_PU, _DROP_SLACK = 0.02, 0.1
_CURRENT_SLACK_PU, _CURRENT_SLACK = 0.03, 0.04
_TELLING_CURRENT_PU = 0.3  # enough to read an angle from
_OVERLOAD, _MOTORING = 1.5, 0.05  # of a machine's size


@dataclass(frozen=True)
class BranchFit:
    """For each branch with a PMU at both ends: its far end as measured, against what its near end implies."""

    misfit: Floats  # over 1 fails; NaN where a value is missing
    turn: Phasors  # the far PMU's clock against the near one's, as a unit phasor
    drop_ratio: Floats  # the measured voltage drop over the model's; NaN where it is too small to tell
    is_open: Flags


class FlowTests:
    def __init__(self, placement: Placement) -> None:
        case, kind = placement.case, placement.kind
        self.placement = placement
        self.voltages = np.flatnonzero(kind == VOLTAGE)  # a column for each PMU
        self.currents = np.flatnonzero(kind != VOLTAGE)
        self.own_voltage = self.voltages[placement.layout.pmu_of]  # for each column

        at_home = placement.bus == placement.bus[self.own_voltage]  # false across a split busbar
        self.branches = np.flatnonzero(np.append(at_home, False)[placement.branch_columns].all(axis=1))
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
        # Once a snapshot has reconfigured the grid, a PMU may no longer measure just the currents at its bus.
        present = np.bincount(np.r_[case.ends.ravel(), case.machine_buses], minlength=len(case.load))[buses]
        measured = np.add.reduceat((kind != VOLTAGE) * np.where(at_home, 1, np.nan), self.voltages)
        self._balances = np.where(measured == present, 1.0, np.nan)

    def branch_fit(self, x: Phasors) -> BranchFit:
        v_near, v_far = x[..., self.own_voltage[self.near]], x[..., self.own_voltage[self.far]]
        i_near, i_far = x[..., self.near], x[..., self.far]
        y = self._y
        v_implied = (i_near - y[:, 0, 0] * v_near) / y[:, 0, 1]
        i_implied = y[:, 1, 0] * v_near + y[:, 1, 1] * v_implied
        drop = v_near - v_implied
        # The currents tell the clocks apart best, since they hardly depend on the branch's impedance.
        telling = np.minimum(abs(i_far), abs(i_implied)) > np.maximum(_TELLING_CURRENT_PU, self._charging)
        turn = np.exp(1j * np.angle(np.where(telling, i_far * i_implied.conj(), v_far * v_implied.conj())))
        misfit = np.maximum(
            abs(v_far - turn * v_implied) / (_VOLTAGE_SLACK_PU + _DROP_SLACK * np.minimum(abs(drop), 1)),
            abs(i_far - turn * i_implied)
            / (_CURRENT_SLACK_PU + _CURRENT_SLACK * np.maximum(abs(i_far), self._charging)),
        )
        is_open = np.maximum(abs(i_near), abs(i_far)) < NO_CURRENT_PU
        readable = telling & (abs(drop) > _VOLTAGE_SLACK_PU)
        ratio = np.divide(abs(v_near - v_far * turn.conj()), abs(drop), out=misfit * np.nan, where=readable)
        return BranchFit(np.where(is_open, np.nan, misfit), turn, ratio, is_open)

    def one_ended_misfit(self, x: Phasors) -> Floats:
        """[..., end and branch]: each current against the two voltages. Only this test trusts the clocks."""
        v_near, v_far = x[..., self.own_voltage[self.near]], x[..., self.own_voltage[self.far]]
        y = self._y
        near = (x[..., self.near] - y[:, 0, 0] * v_near) / y[:, 0, 1] - v_far
        far = (x[..., self.far] - y[:, 1, 1] * v_far) / y[:, 1, 0] - v_near
        return abs(np.concatenate([near, far], axis=-1)) / (_VOLTAGE_SLACK_PU / 2)

    def load(self, x: Phasors) -> Phasors:
        """[..., PMU]: the power that Kirchhoff's law leaves for each bus's load."""
        v = x[..., self.voltages]
        drawn: Phasors = np.add.reduceat(x * self._inflow, self.voltages, axis=-1) - self._shunt * v
        return v * drawn.conj() * self._balances

    def bus_misfit(self, x: Phasors) -> Floats:
        """A load may be anything from nothing to twice the case's; a bus without one must balance."""
        through = np.add.reduceat(abs(x) * abs(self._inflow), self.voltages, axis=-1)
        excess = np.maximum(abs(self.load(x) - self.case_load) - abs(self.case_load), 0)
        misfit: Floats = excess / (_CURRENT_SLACK_PU + _CURRENT_SLACK / 2 * through)
        return misfit

    def generation(self, x: Phasors) -> Phasors:
        return x[..., self.own_voltage[self.machines]] * x[..., self.machines].conj()

    def machine_misfit(self, x: Phasors) -> Floats:
        """A machine neither motors nor runs far past its rating, unless the case has it do so."""
        share = self.generation(x).real / self._machine_size
        motoring = np.where(self._generates, -share, 0) / _MOTORING
        misfit: Floats = np.maximum(motoring, (abs(share) - 1) / (_OVERLOAD - 1)).clip(0)
        return misfit

    def misfit_pmus(self, x: Phasors) -> Ints:
        """The PMUs that take part in a failed test."""
        pmu_of, failed = self.placement.layout.pmu_of, self.branch_fit(x).misfit > 1
        columns = [self.near[failed], self.far[failed], self.machines[self.machine_misfit(x) > 1]]
        return np.unique(pmu_of[np.concatenate([*columns, self.voltages[self.bus_misfit(x) > 1]])])

    def clock_offsets_deg(self, fit: BranchFit) -> Floats:
        """Each PMU's angle against most of those that sound branches join it to; NaN where none do."""
        pmu_of = self.placement.layout.pmu_of
        sound = fit.misfit <= 1
        links: dict[int, list[tuple[int, float]]] = {}
        ends = (pmu_of[self.near[sound]].tolist(), pmu_of[self.far[sound]].tolist())
        for near, far, turn in zip(*ends, np.angle(fit.turn[sound], deg=True).tolist(), strict=True):
            links.setdefault(near, []).append((far, turn))
            links.setdefault(far, []).append((near, -turn))
        offsets = np.full(len(self.voltages), np.nan)
        while links:
            found = {next(iter(links)): 0.0}
            for pmu in (queue := list(found)):
                for other, turn in links.pop(pmu):
                    if other not in found:
                        # Transformers' small errors would add up along a path, and a clock's cancels.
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
