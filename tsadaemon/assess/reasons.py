"""The sentences that tell an operator what to expect."""

from collections.abc import Sequence

import numpy as np

from tsadaemon.assess.evidence import POOR_MACHINE_RESIDUAL, Evidence
from tsadaemon.assess.wording import duration
from tsadaemon.detection.disturbance import Disturbance
from tsadaemon.grid.case import Case
from tsadaemon.stability.fitting import Controls
from tsadaemon.stability.look_ahead import LADDER
from tsadaemon.words import MOST_NAMED, name_machines

_CLOSE = 0.06  # of the swing: a limit within this much of the best estimate is too close to call
_WRONG_FILE = 0.04  # σ of the fitted parameters, from which the files count as wrong
_LIKELY = 0.9


def cannot_assess(disturbances: Sequence[Disturbance], why: str) -> str:
    subject = "fault" if any(one.kind == "fault" for one in disturbances) else "disturbance"
    return f"The {subject} cannot be assessed: {why}."


def will_slip(ahead: list[int], behind: list[int], in_s: float, after: str) -> str:
    if len(ahead) > MOST_NAMED >= len(behind):
        who = f"The other machines will slip against {name_machines(behind)}"
    else:
        who = f"{name_machines(ahead).capitalize()} will slip"
    if in_s < 0.005:
        return f"{who} at once, {after}."
    return f"{who} in about {duration(in_s)}, {after}."


def will_hold(peak_deg: float, after: str) -> str:
    return f"The machines will stay in step {after}, with a peak spread of about {peak_deg:.0f}°."


def poor_fit(case: Case, evidence: Evidence) -> str:
    """Names the plants that no change to their parameters or controls can explain."""
    residuals = evidence.fit.residuals
    # A plant's neighbours inherit a little of its error.
    if buses := case.buses_of(residuals > max(POOR_MACHINE_RESIDUAL, residuals.max() / 10)):
        plants = name_machines(buses, "plant")
        return f"{plants} did not behave as {'their models say' if len(buses) > 1 else 'its model says'}"
    return "the grid's model fits these measurements poorly"


def why_undecided(case: Case, evidence: Evidence) -> str:
    """Where nothing is wrong with the data or the fit, what leaves the outcome open."""
    outlook, fit, explanation = evidence.outlook, evidence.fit, evidence.observation.explanation
    best, *alternatives = explanation.topologies
    if len(set(outlook.ladder[abs(LADDER) < _CLOSE])) > 1:
        return "the swing is too close to the limit to call"
    if evidence.motors:
        return "it depends on how the motors in the load recover"
    if buses := case.buses_of(fit.controls[:, Controls.AS_FILED] < _LIKELY):
        return f"the controls of {name_machines(buses)} may be switched off"
    if any(
        each.is_about_as_likely_as(best) and not np.array_equal(each.in_service, best.in_service)
        for each in alternatives
    ):
        return "the PMUs do not show for certain which branches are open"
    if buses := case.buses_of(fit.sigmas > _WRONG_FILE):
        who = "the machines" if len(buses) > MOST_NAMED else name_machines(buses)
        return f"the parameters of {who} seem to differ from the files"
    if (best.loads != best.before.loads).any() or explanation.load_mix.any():
        return "it depends on how the loads follow their voltage"
    return "the swing is too close to the limit to call"
