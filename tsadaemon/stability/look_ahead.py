"""The look-ahead: time-domain runs from the fitted state onwards, perturbed to show how near the limit it is.

Half the runs form a ladder: the best estimate, with its swing made a little or much larger or smaller. The
other half are a Monte Carlo draw from what the fit left uncertain, on the topologies that remain possible.
"""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.cores import side_by_side
from tsadaemon.estimation.explanation import Explanation
from tsadaemon.estimation.topology import Topology
from tsadaemon.grid.case import Case
from tsadaemon.grid.engine.devices import Devices
from tsadaemon.grid.engine.dynamics import Dynamics, Machines
from tsadaemon.grid.engine.integrate import SLIP_RAD
from tsadaemon.grid.engine.vector_code import LANES
from tsadaemon.grid.loads import MOTOR, start_loads
from tsadaemon.grid.network import factorise
from tsadaemon.grid.simulator import Swings, for_stepping, swing
from tsadaemon.grid.switching import SWITCHING
from tsadaemon.stability.fitting import Fit, control_errors, started
from tsadaemon.stability.motors import Motors
from tsadaemon.stability.response import Response

# By how much each run of the ladder scales the rotors' swing about their centre of inertia.
LADDER = np.array(
    [0, -0.4, -0.16, -0.07, -0.028, -0.008, 0.008, 0.024, 0.05, 0.085, 0.13, 0.2, 0.32, 0.55, 1, 2]
)
DRAWN = LANES  # like the ladder, they fill one block
_RUNS = len(LADDER) + DRAWN
_CHOICE = np.arange(1 - len(LADDER), DRAWN + 1).clip(0)  # by run: the ladder shares one network
_SCALES = np.r_[LADDER, np.zeros(DRAWN)][:, None]
_WIDENING = 2.0  # the fit's own idea of its error is too hopeful
_LOAD_SIGMA, _MIX_ERROR, _MOTOR_SHARE_ERROR = 0.005, 0.3, 0.1
_SETTING_SIGMA = 0.25  # half the step of their search
_SHORTEST_S = 1.0


@dataclass(frozen=True)
class Outlook:
    ladder: Flags  # which of `LADDER` slip
    drawn: Flags  # which of the drawn runs slip
    widest_drawn_rad: float
    # The rest is of the best estimate.
    peak_rad: float
    slip_s: float | None
    ahead: Flags
    times_s: Floats
    angles_rad: Floats  # [time, machine]; NaN for one that is off the grid or has no rotor

    @property
    def is_clear(self) -> bool:
        """Far from the limit: even the largest swing holds, or the best estimate and every drawn run slip."""
        return bool((self.slip_s and self.drawn.all()) or not (self.ladder.any() or self.drawn.any()))


class PerturbedRuns:
    """Every run's machines, loads and network, brought up to the last frame of the `response`."""

    def __init__(
        self,
        dynamics: Dynamics,
        explanation: Explanation,
        fit: Fit,
        motors: Motors | None,
        response: Response,
    ) -> None:
        case, topologies = dynamics.case, explanation.topologies
        self._step_s, self._times_s = dynamics.step_s, response.course.times_s
        self._swinging = in_main_part(dynamics, topologies[0])
        self._machines, self._played = _at_last_frame(dynamics, topologies[0], fit, response)
        _scale_swings(self._machines, self._played, dynamics.inertia, self._swinging)
        chosen = [topologies[k] for k in (0, *_share_out(np.array([each.cost for each in topologies])))]
        self._loads, shunts = _loads(case, chosen, explanation.load_mix, motors)
        devices, distinct = self._machines.joined(self._loads), slice(len(LADDER) - 1, None)
        sources = devices.sources_with(np.array([each.online for each in chosen])[_CHOICE])
        in_service, no_changes = (
            np.array([each.in_service for each in chosen]),
            np.zeros((len(chosen), 0), SWITCHING),
        )
        networks = factorise(case, in_service, shunts[distinct], sources[distinct], no_changes, devices.buses)
        self._grid, entries = for_stepping(networks)
        self._networks = [
            (entries[own], networks.connected[own] & self._swinging) for own in _CHOICE.reshape(-1, LANES)
        ]

    def look_ahead(self, end_s: float) -> Outlook:
        swinging, played, now_s = self._swinging, self._played, self._times_s[-1]
        devices = self._machines.copy().joined(self._loads)
        bounds_s = np.full((LANES, 2), [now_s, max(end_s, now_s + _SHORTEST_S)])

        def run_on(block: int, traced: int) -> Swings:
            ahead = (*self._networks[block], bounds_s, self._step_s)
            return swing(devices.block(block), *ahead, np.zeros(LANES), self._grid, traced)

        swings, drawn = side_by_side(partial(run_on, 0, 1), partial(run_on, 1, 0))
        kept = np.isfinite(swings.times[0])
        angles = np.concatenate([played[:-1], swings.trace[0, kept, : len(swinging), 2]])
        # A mild event leaves the parameters so open that a draw can be no machine at all. Its run fails.
        # More than a few failures are a sign of collapse, and count as slips.
        failed = np.isnan(drawn.peak)
        drawn_peaks = np.where(failed & (failed.sum() <= DRAWN // 4), swings.peak[0], drawn.peak)
        return Outlook(
            ~(swings.peak < SLIP_RAD),
            ~(drawn_peaks < SLIP_RAD),
            float(drawn_peaks.max()),
            float(np.maximum(swings.peak[0], np.ptp(played[:, swinging], axis=1).max())),
            None if np.isnan(swings.slip_s[0]) else float(swings.slip_s[0]),
            swings.ahead[0],
            np.concatenate([self._times_s[:-1], swings.times[0, kept]]),
            np.where(swinging, angles, np.nan),
        )


def in_main_part(dynamics: Dynamics, topology: Topology) -> Flags:
    """The rotors that are compared: where the grid has split, those of the piece with the most inertia."""
    case, running = dynamics.case, topology.online & dynamics.case.in_spread
    pieces = topology.islands(case)[case.machine_buses]
    return np.asarray(
        running & (pieces == np.bincount(pieces, dynamics.inertia * running + running).argmax())
    )


def _at_last_frame(
    dynamics: Dynamics, best: Topology, fit: Fit, response: Response
) -> tuple[Machines, Floats]:
    """Every run's machines, and the best estimate's angles [time, machine] on the way."""
    before, (count, _, width) = best.before, fit.mean.shape
    controls = np.tile(fit.controls.argmax(axis=1), (_RUNS, 1))
    controls[len(LADDER) :] = (_strata(count)[..., None] > fit.controls.cumsum(axis=1)[:, :-1]).sum(axis=-1)
    # A machine that needed a prior of its own has a wide enough one.
    widening = np.where(fit.sigmas > np.median(fit.sigmas), 1.0, _WIDENING)
    unknowns = fit.mean[np.arange(count), controls]
    unknowns[len(LADDER) :] += widening[:, None] * np.moveaxis(fit.spread @ _normal(count, width), -1, 0)
    owners, slots = dynamics.error_slots
    errors = (
        unknowns[:, owners, slots] + control_errors(dynamics)[controls[:, owners], np.arange(len(owners))]
    )
    # Ride-through settings that had to be changed are known only roughly.
    errors[len(LADDER) :] += _SETTING_SIGMA * (fit.settings != 0) * _normal(len(owners)).T
    machines = started(dynamics, before, errors + fit.settings)
    lead = response.course.play(machines, 0, response.kick_step, traced=1)
    machines.nudge(unknowns[..., -2], unknowns[..., -1])
    rest = response.course.play(machines, response.kick_step, traced=1)
    return machines, np.concatenate([lead[0, :-1, :, 2], rest[0, :, :, 2]])


def _scale_swings(machines: Machines, played: Floats, inertia: Floats, swinging: Flags) -> None:
    """Give each run of the ladder its share more of the angles and speeds about the centre of inertia."""
    inertia = inertia * swinging
    swung = np.where(swinging, [played[-1] - played[0], machines.speed[0]], 0)
    swung = (swung - (swung @ inertia / inertia.sum())[:, None]) * swinging
    machines.nudge(*(swung[:, None] * _SCALES))


def _loads(
    case: Case, chosen: list[Topology], load_mix: Floats, motors: Motors | None
) -> tuple[Devices | None, Phasors]:
    """Every run's load devices at the last frame, and the admittances that they leave in the network."""
    loads = np.array([each.loads for each in chosen])
    loads[1:] *= 1 + _LOAD_SIGMA * _normal(loads.shape[1]).T
    error = np.r_[0, np.linspace(-1, 1, DRAWN)][_CHOICE, None]
    mixes = (motors.load_mix if motors else load_mix) * (1 + _MIX_ERROR * error)
    voltages = np.array([each.before.voltage for each in chosen])[_CHOICE]
    if not motors:
        return start_loads(case, voltages, loads[_CHOICE], mixes)
    errors = np.tile(motors.errors, (_RUNS, 1))
    errors[len(LADDER) :] += _WIDENING * (motors.spread @ _normal(len(MOTOR))).T
    shares = motors.shares * (1 - _MOTOR_SHARE_ERROR * error)
    devices, shunts = start_loads(case, voltages, loads[_CHOICE], mixes, errors, shares)
    assert devices
    motors.course.at(devices.buses).play(devices, traced=0)
    return devices, shunts


def _share_out(costs: Floats) -> list[int]:
    """A topology for each drawn run. Odds are flattened, so that an unlikely one is still tried."""
    shares = np.cumsum(np.exp((costs[0] - costs) / 4))
    return list(np.searchsorted(shares, (np.arange(DRAWN) + 0.5) / DRAWN * shares[-1]))


@lru_cache(maxsize=16)
def _normal(*shape: int) -> Floats:
    """[..., drawn run], in opposite pairs. They are fixed, so that the same data gives the same verdict."""
    half = np.random.default_rng(shape).standard_normal((*shape, DRAWN // 2))
    return np.concatenate([half, -half], -1)


@lru_cache(maxsize=8)
def _strata(count: int) -> Floats:
    """[drawn run, count]: each column spreads evenly over 0 to 1, in an order of its own."""
    order: Ints = np.random.default_rng(count).random((DRAWN, count)).argsort(axis=0)
    return (order + 0.5) / DRAWN
