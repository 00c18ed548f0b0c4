"""The demo's simulated grid: its operating point, and the frames of whatever a visitor does to it."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np

from tsadaemon.arrays import Flags, Floats, Phasors
from tsadaemon.assess.bundle import Bundle
from tsadaemon.cli.commands.demo.faults import DemoFault
from tsadaemon.errors import InputError
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.frames.recording import Recording
from tsadaemon.grading.truth import truth_of
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.pmu import report
from tsadaemon.grid.scenarios import Scenarios, named_fault, operating_points, own_point
from tsadaemon.grid.simulator import HORIZON_S, simulate
from tsadaemon.grid.switching import close_line, open_line, trip_machine

LONGEST_FAULT_MS = 600
_LEAD_IN_S = 1.5
_START_S = 0.5  # of a disturbance, on the simulator's clock
_RECLOSING_S = HORIZON_S - 0.2  # too late to save a machine, but soon enough to join the fault's event
_LAST_SWITCHING_S = 4.5  # with the next lead-in, long enough for the daemon to end the event
_CALMING_S = 3.0
_RESTORING_S = 2.5  # a gap after which the daemon learns the grid anew
_SLIPPING_S = 1.5
_QUIET_S = 4.0
_RAMP_S, _RAMP_POINTS = 4.0, 9
_AFTERWARDS = {
    "fault": ". The line closes again",
    "open": ". The line stays open",
    "trip": ". The others take up the unit's output",
}

_Name = Annotated[str, msgspec.Meta(max_length=40)]
_Count = Annotated[int, msgspec.Meta(ge=0)]


class DemoRequest(msgspec.Struct, forbid_unknown_fields=True):
    """What a visitor asks for. `fault` and `open` take a line, and `trip` and `output` a machine."""

    action: Literal["fault", "open", "trip", "output", "restore"] = "fault"
    line: _Name = ""
    machine: _Name = ""
    duration_ms: Annotated[float, msgspec.Meta(ge=30, le=LONGEST_FAULT_MS)] = 100
    mw: Annotated[float, msgspec.Meta(ge=0, le=1e5)] = 0
    missing_pmus: _Count = 0
    late_pmus: _Count = 0
    off_clock_pmus: _Count = 0
    packet_loss: Annotated[float, msgspec.Meta(ge=0, le=0.5)] = 0.0


@dataclass(frozen=True)
class Episode:
    recording: Recording
    story: str  # what really happens
    point: Scenarios  # where the grid rests afterwards
    quiet: Recording  # its frames there
    begins_in_s: float = 0.0
    pause_s: float = 0.0  # of the stream, before the recording


class DemoGrid:
    """Changes last, except that a faulted line closes again and a grid that has slipped is restored."""

    def __init__(self, bundle: Bundle, rng: np.random.Generator) -> None:
        self._bundle, self._case, self._rng = bundle, bundle.case, rng
        self._point = own_point(bundle.case)
        self.quiet = self._at_rest(self._steady(self._point)[0])

    @property
    def lines(self) -> list[str]:
        """Those that the grid can now lose and stay in one piece."""
        out = frozenset(np.flatnonzero(~self._point.in_service[0]).tolist())
        return [self._case.branch_name(line) for line in losable_lines(self._case, out)]

    @property
    def outputs_mw(self) -> dict[str, int]:
        outputs = self._point.generation[0].real * self._case.base_mva
        return {self._name(k): round(outputs[k]) for k in self._movable()}

    def slipping_in(self, fault: DemoFault) -> str | None:
        """A machine worth moving: one that this fault throws out of step, or else any."""
        ahead = simulate(self._case, named_fault(self._case, fault.line, fault.duration_s)).ahead[0]
        return self._name(max(self._movable(), key=lambda k: bool(ahead[k]))) if self._movable() else None

    def episode(self, asked: DemoRequest) -> Episode:
        if asked.action in ("fault", "open") and asked.line not in self.lines:
            raise InputError(f"the grid has no line {asked.line} that it can lose and stay in one piece")
        if asked.action in ("trip", "output") and asked.machine not in self.outputs_mw:
            raise InputError(f"machine {asked.machine} is not running, or balances the grid: choose another")
        if asked.action == "restore":
            return self._restoration()
        return self._ramp(asked) if asked.action == "output" else self._disturbance(asked)

    def settle(self, episode: Episode) -> None:
        """Call it as the episode begins to play."""
        self._point, self.quiet = episode.point, episode.quiet

    def _restoration(self) -> Episode:
        """No real grid jumps from one state to another, so the daemon is not shown the jump."""
        point = own_point(self._case)
        quiet = self._at_rest(self._steady(point)[0])
        story = "the PMUs pause while every line, unit and output is put back"
        return Episode(quiet, story, point, quiet, pause_s=_RESTORING_S)

    def _disturbance(self, asked: DemoRequest) -> Episode:
        case, placement, rate_fps = self._case, self._bundle.placement, self._bundle.rate_fps
        if max(asked.missing_pmus, asked.late_pmus, asked.off_clock_pmus) > len(placement.buses):
            raise InputError(f"there are only {len(placement.buses)} PMUs")
        scenario, after = self._scenario(asked)
        end_s = max(float(scenario.last_s[0]) + _LAST_SWITCHING_S, _START_S + HORIZON_S + _CALMING_S)
        runs = simulate(
            case, scenario, placement, end_s, record_from_s=_START_S - _LEAD_IN_S, rate_fps=rate_fps
        )
        story = truth_of(case, scenario, runs, 0).story
        if runs.unstable[0]:
            phasors = runs.phasors[0, runs.frames_s[0] <= runs.slip_s[0] + _SLIPPING_S]
            after, quiet = self._point, self.quiet
            story += ". The grid is then put back"
        else:
            steady = self._steady(after)[0]
            phasors, quiet = _calmed(runs.phasors[0], steady, self._easing(_CALMING_S)), self._at_rest(steady)
            story += _AFTERWARDS[asked.action]
        how = Degradation(
            missing_pmus=asked.missing_pmus,
            packet_loss=asked.packet_loss,
            late_pmus=asked.late_pmus,
            off_clock_pmus=asked.off_clock_pmus,
        )
        recording = degrade(self._reported(phasors), how, self._rng, case.nominal_hz)
        return Episode(recording, story, after, quiet, begins_in_s=_LEAD_IN_S)

    def _scenario(self, asked: DemoRequest) -> tuple[Scenarios, Scenarios]:
        """What to simulate, and where the grid comes to rest if the machines hold."""
        case, point, start_s = self._case, self._point, np.array([_START_S])
        if asked.action == "fault":
            one = named_fault(case, asked.line, asked.duration_ms / 1e3)
            clear_s = start_s + asked.duration_ms / 1e3
            faulted = point.faulted(case, one.line, one.position, one.x_fault, start_s, clear_s)
            return faulted.then(close_line(case, start_s + _RECLOSING_S, one.line)), point
        dispatch, in_service, online = (
            point.generation.real.copy(),
            point.in_service.copy(),
            point.online.copy(),
        )
        if asked.action == "open":
            line = case.find_branch(asked.line)
            in_service[:, line], switching = False, open_line(start_s, line)
        else:
            machine = case.find_machine(asked.machine)
            online[:, machine], switching = False, trip_machine(start_s, machine)
            dispatch *= online * dispatch.sum() / (dispatch * online).sum()
        return point.then(switching), self._solved(dispatch, in_service, online)

    def _ramp(self, asked: DemoRequest) -> Episode:
        """The frames are interpolated between the power flows at a few outputs along the way."""
        case, machine = self._case, self._case.find_machine(asked.machine)
        if asked.mw > (rating_mva := case.machines[machine].rating * case.base_mva):
            raise InputError(f"machine {asked.machine} is rated at {rating_mva:.0f} MVA")
        start = self._point[np.zeros(_RAMP_POINTS, int)]
        dispatch = start.generation.real.copy()
        dispatch[:, machine] = np.linspace(dispatch[0, machine], asked.mw / case.base_mva, _RAMP_POINTS)
        points = self._solved(dispatch, start.in_service, start.online)
        steady, along = self._steady(points), self._easing(_RAMP_S)[:, None] * (_RAMP_POINTS - 1)
        weights = np.maximum(1 - abs(along - np.arange(_RAMP_POINTS)), 0).astype(np.float32)
        story = f"machine {asked.machine} moves to {asked.mw:g} MW, and the swing bus balances it"
        return Episode(self._reported(weights @ steady), story, points[-1:], self._at_rest(steady[-1]))

    def _solved(self, dispatch: Floats, in_service: Flags, online: Flags) -> Scenarios:
        start = self._point[np.zeros(len(dispatch), int)]
        points, solved = operating_points(self._case, start.level, start.load, dispatch, in_service, online)
        if not solved.all():
            raise InputError("the grid would have no power flow after that: choose something else")
        return points

    def _easing(self, seconds: float) -> Floats:
        """From 0 to 1, a value a frame, with a gentle start and end."""
        return np.asarray(np.sin(np.linspace(0, np.pi / 2, round(seconds * self._bundle.rate_fps))) ** 2)

    def _movable(self) -> list[int]:
        """The running machines, but for the swing bus's, which balance the rest."""
        is_free = self._point.online[0] & ~self._case.is_swing_bus[self._case.machine_buses]
        return list(np.flatnonzero(is_free).tolist())

    def _name(self, machine: int) -> str:
        """As `find_machine` takes it."""
        case = self._case
        bus = case.filed_buses[machine]
        return f"{bus}:{case.machines[machine].id}" if case.filed_buses.count(bus) > 1 else str(bus)

    def _steady(self, points: Scenarios) -> Phasors:
        return simulate(self._case, points, self._bundle.placement, horizon_s=_START_S).before

    def _at_rest(self, steady: Phasors) -> Recording:
        return self._reported(np.tile(steady, (round(_QUIET_S * self._bundle.rate_fps), 1)))

    def _reported(self, phasors: Phasors) -> Recording:
        # One seed gives every stretch the same frequency.
        return report(
            self._bundle.placement, phasors, np.random.default_rng(1), rate_fps=self._bundle.rate_fps
        )


def _calmed(phasors: Phasors, steady: Phasors, easing: Floats) -> Phasors:
    """The last frames fade into a steady state at the nominal frequency.

    The network is linear, so a blend of two of its states is one too.
    """
    end = phasors[-len(easing) :]
    bearing = np.unwrap(np.angle(end @ steady.conj()))
    slowed = bearing[0] + np.cumsum(np.diff(bearing, prepend=bearing[0]) * (1 - easing))
    blend = ((1 - easing) * np.exp(-1j * bearing))[:, None] * end + easing[:, None] * steady
    return np.concatenate([phasors[: -len(easing)], blend * np.exp(1j * slowed)[:, None]], dtype=np.complex64)
