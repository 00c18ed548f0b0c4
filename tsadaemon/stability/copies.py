"""Simulates perturbed copies of the fitted machines on, to see how near the edge the grid is.

Half the copies form a ladder: the best estimate, with its swing made a little or much larger or smaller.
The other half are drawn from what the fit left uncertain, on the topologies that remain possible.
"""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints
from tsadaemon.cores import side_by_side
from tsadaemon.estimation.explanation import Explanation
from tsadaemon.grid.engine.dynamics import Dynamics
from tsadaemon.grid.engine.integrate import SLIP_RAD
from tsadaemon.grid.engine.vector_code import LANES
from tsadaemon.grid.loads import start_loads
from tsadaemon.grid.network import factorise
from tsadaemon.grid.simulator import Swings, for_stepping, swing
from tsadaemon.grid.switching import SWITCHING
from tsadaemon.stability.fitting import Fit, error_slots
from tsadaemon.stability.playback import Course

# By how much each rung scales the rotors' swing about their centre of inertia.
LADDER = np.array(
    [0, -0.4, -0.16, -0.07, -0.028, -0.008, 0.008, 0.024, 0.05, 0.085, 0.13, 0.2, 0.32, 0.55, 1, 2]
)
DRAWN = LANES  # like the rungs, they fill one block
_WIDENING = 2.0  # the fit's own idea of its error is too hopeful
_LOAD_SIGMA, _MIX_ERROR = 0.005, 0.3


@dataclass(frozen=True)
class Outlook:
    rungs: Flags  # which of `LADDER` slip
    drawn: Flags  # which of the drawn copies slip
    widest_drawn_rad: float
    # The rest is of the best estimate.
    peak_rad: float
    slip_s: float | None
    ahead: Flags
    times_s: Floats
    angles_rad: Floats  # [time, machine]


def look_ahead(
    dynamics: Dynamics,
    explanation: Explanation,
    fit: Fit,
    course: Course,
    kick_step: int,
    end_s: float,
) -> Outlook:
    topologies, load_mix = explanation.topologies, explanation.load_mix
    best, rungs = topologies[0], len(LADDER)
    count, before = rungs + DRAWN, best.before
    normal, load_errors = _draws(*fit.mean.shape, len(before.loads))
    unknowns = np.tile(fit.mean, (count, 1, 1))
    unknowns[rungs:] += np.moveaxis(fit.spread @ normal, -1, 0)
    terminal = np.tile(before.voltage[dynamics.case.machine_buses], (count, 1))
    errors = unknowns[:, *error_slots(dynamics)]
    machines = dynamics.start(terminal, np.tile(before.current, (count, 1)), errors, before.voltage)
    lead = course.play(machines, 0, kick_step)
    machines.nudge(unknowns[..., -2], unknowns[..., -1])
    played = np.concatenate([lead[0, :-1, :, 2], course.play(machines, kick_step)[0, :, :, 2]])

    inertia = dynamics.inertia * best.online
    swung = np.stack([played[-1] - played[0], machines.speed[0]])
    swung -= (swung @ inertia / inertia.sum())[:, None]
    machines.nudge(*(swung[:, None] * np.r_[LADDER, np.zeros(DRAWN)][:, None]))

    # The rungs share one network, and so one reduction.
    chosen = [best, *(topologies[k] for k in _share_out(np.array([each.cost for each in topologies])))]
    loads = np.array([each.before.loads for each in chosen])
    loads[1:] *= load_errors
    mixes = load_mix * np.linspace(1 - _MIX_ERROR, 1 + _MIX_ERROR, len(chosen))[:, None]
    mixes[0] = load_mix
    of_copy = np.arange(1 - rungs, DRAWN + 1).clip(0)
    voltages = np.array([each.before.voltage for each in chosen])
    load_devices, shunts = start_loads(dynamics.case, voltages[of_copy], loads[of_copy], mixes[of_copy])
    devices = machines.joined(load_devices)
    in_service, sources = np.array([each.in_service for each in chosen]), devices.sources_with(best.online)
    no_changes = np.zeros((len(chosen), 0), SWITCHING)
    networks = factorise(
        dynamics.case, in_service, shunts[rungs - 1 :], sources[rungs - 1 :], no_changes, devices.buses
    )
    grid, entries = for_stepping(networks)
    now_s = course.times_s[-1]
    bounds_s = np.tile([now_s, max(end_s, now_s + 1.0)], (LANES, 1))

    def run_on(block: int, network_of: Ints, traced: int) -> Swings:
        ahead = (entries[network_of], networks.connected[network_of], bounds_s, dynamics.step_s)
        return swing(devices.block(block), *ahead, np.zeros(LANES), grid, traced)

    swings, drawn = side_by_side(
        partial(run_on, 0, np.zeros(rungs, np.int64), 1), partial(run_on, 1, 1 + np.arange(DRAWN), 0)
    )
    kept = np.isfinite(swings.times[0])
    return Outlook(
        ~(swings.peak < SLIP_RAD),
        ~(drawn.peak < SLIP_RAD),
        float(drawn.peak.max()),
        float(
            np.maximum(swings.peak[0], np.ptp(played[:, best.online & dynamics.case.has_rotor], axis=1).max())
        ),
        None if np.isnan(swings.slip_s[0]) else float(swings.slip_s[0]),
        swings.ahead[0],
        np.concatenate([course.times_s[:-1], swings.times[0, kept]]),
        np.concatenate([played[:-1], swings.trace[0, kept, : len(inertia), 2]]),
    )


def _share_out(costs: Floats) -> list[int]:
    """A topology for each drawn copy. Odds are flattened, so that an unlikely one is still tried."""
    shares = np.cumsum(np.exp((costs[0] - costs) / 4))
    return list(np.searchsorted(shares, (np.arange(DRAWN) + 0.5) / DRAWN * shares[-1]))


@lru_cache(maxsize=8)
def _draws(machines: int, unknowns: int, buses: int) -> tuple[Floats, Floats]:
    """The same for every event, so that the same data gives the same verdict; and in opposite pairs."""
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((machines, unknowns, DRAWN // 2))
    loads = rng.standard_normal((DRAWN // 2, buses))
    normal, loads = np.concatenate([normal, -normal], -1), np.concatenate([loads, -loads])
    return _WIDENING * normal, 1 + _LOAD_SIGMA * loads
