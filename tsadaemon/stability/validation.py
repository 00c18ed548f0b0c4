"""Plant model validation by event playback: does each plant answer a measured voltage as its files say?

The measured terminal voltage drives the plant's own model, so no other plant's error can reach it. The model
is fitted in each state of the controls, and one that lowers the fit's cost J by far is a finding. So are an
inertia far from the filed one, and a plant that no fit within reason explains.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.stability.fitting import Controls
from tsadaemon.stability.response_fit import ResponseFit
from tsadaemon.stability.terminal_records import TerminalRecords

Finding = Literal["regulator", "stabiliser", "inertia", "inverter", "misfit"]

_DECISIVE = 25.0  # a difference in J
_CLEAR_RESPONSE = 5.0  # times the noise
_TELLING_DIP_PU = 0.1
_POOR_FIT, _STRAINED = 0.15, 16.0  # the share of the response that the fit leaves; the parameters' part of J
_WRONG_INERTIA, _INERTIA_KNOWN = 0.2, 0.05  # logarithmic: an error, and how well it must be known
_FLAT_POWER = 0.2  # of the swing in active power that the files predict


@dataclass(frozen=True)
class PlantCheck:
    finding: Finding | None
    tested: list[Finding]  # what this event could have shown
    filed_error: float | None  # the gap in current with the files as they are, over the plant's response
    inertia_ratio: float | None  # fitted over filed, where the event shows it
    most_changed: tuple[str, float] | None  # the other parameters that the fit moved furthest, and that ratio
    angles_deg: Floats  # the rotor's, by row of the record; NaN where the fit does not show it


@np.errstate(invalid="ignore", over="ignore", divide="ignore")  # a model that fits nothing can run wild
def check_plants(records: TerminalRecords) -> list[PlantCheck]:
    """One for each of the records' plants."""
    fit = ResponseFit(records)
    return [_check(records, fit, plant) for plant in range(len(records.machines))]


def _check(records: TerminalRecords, fit: ResponseFit, plant: int) -> PlantCheck:
    response, noise = fit.response[plant], fit.noise[plant]
    state, regulator_shows, stabiliser_shows = _controls(fit.costs[:, plant], fit.readings[plant])
    errors, names = fit.errors[state, plant], fit.variants.names[state, plant]
    strains = (errors / fit.variants.sigmas[state, plant]) ** 2 * (names != "")
    is_strained, furthest = strains.sum() > _STRAINED, strains.argmax()
    is_followed = fit.left[state, plant] < _POOR_FIT * response + 2 * noise
    fits = is_followed and not is_strained
    is_inertia = fit.variants.is_inertia[state, plant]
    inertia_shows = fits and (fit.spreads[state, plant, is_inertia] < _INERTIA_KNOWN).any()
    inertia_error = errors[is_inertia].sum()
    swing, filed_swing = fit.power_swings(plant)
    is_inverter = swing < _FLAT_POWER * filed_swing and not inertia_shows
    is_clear = max(response, fit.filed_gap[plant]) > _CLEAR_RESPONSE * noise
    outcomes: dict[Finding, tuple[object, object]] = {  # whether it was tested, and whether it was found
        "inverter": (is_inertia.any() and (is_inverter or swing > 2 * noise), is_inverter),
        "misfit": (True, not fits),
        "regulator": (fits and regulator_shows, state == Controls.MANUAL),
        "stabiliser": (fits and stabiliser_shows, state == Controls.NO_STABILISER),
        "inertia": (inertia_shows, abs(inertia_error) > _WRONG_INERTIA),
    }
    tested = [name for name, (was_tested, _) in outcomes.items() if was_tested and is_clear]
    if not tested and fits and np.ptp(abs(records.voltages[:, plant])) > _TELLING_DIP_PU:
        tested = ["misfit"]  # it was right to stay still
    is_seen = (is_followed and not is_inverter) & records.case.in_spread[plant] & records.is_usable[:, plant]
    is_seen[0] = is_seen.any()
    return PlantCheck(
        next((name for name in tested if outcomes[name][1]), None),
        tested,
        float(fit.filed_gap[plant] / response) if is_clear and np.isfinite(fit.filed_gap[plant]) else None,
        float(np.exp(inertia_error)) if "inertia" in tested else None,
        (names[furthest], float(np.exp(errors[furthest]))) if is_strained else None,
        np.where(is_seen, np.degrees(fit.angles[state, plant]), np.nan),
    )


def _controls(costs: Floats, readings: int) -> tuple[Controls, bool, bool]:
    """Their state, and whether the event showed that of the regulator, and that of the stabiliser."""
    decisive = _DECISIVE * max(1.0, costs.min() / readings)  # where nothing fits, a difference says less
    by_regulator = costs[Controls.MANUAL] - min(costs[Controls.AS_FILED], costs[Controls.NO_STABILISER])
    by_stabiliser = costs[Controls.NO_STABILISER] - costs[Controls.AS_FILED]
    if by_regulator < -decisive:
        return Controls.MANUAL, True, False
    state = Controls.NO_STABILISER if by_stabiliser < -decisive else Controls.AS_FILED
    return state, by_regulator > decisive, abs(by_stabiliser) > decisive
