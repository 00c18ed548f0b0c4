"""Whether the live grid is still one that the bundle was trained for."""

import math
import shlex

import numpy as np

from tsadaemon.arrays import Phasors
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.data_checks.flow_tests import FlowTests, flow_tests_of
from tsadaemon.assess.health import Finding
from tsadaemon.estimation.measurement_model import NO_CURRENT_PU
from tsadaemon.estimation.snapshot import own_snapshot
from tsadaemon.grid.scenarios import Ranges
from tsadaemon.words import listed

_LEAST_SHARE_SEEN = 0.15  # of the load, or else of the generation, to judge the level by
_LEVEL_STEP = 0.05
_CLEARLY_LOADED_PU = 10 * NO_CURRENT_PU


def adaptation_needed(x: Phasors | None, bundle: Bundle) -> tuple[list[Finding], str | None]:
    """Why the bundle should be adapted, and one command that mends it all. `x` is the live grid, if known."""
    if not bundle.networks_fit:
        text = "The networks were not trained on the snapshot's topology, so the look-ahead judges alone."
        return [Finding("range", f"{text} If it lasts, run `tsadaemon adapt --grid` on the snapshot.")], None
    change, options = _outside_range(x, bundle) if x is not None else ("", [])
    reasons = {
        "range": change and f"The grid has left the bundle's range: {change}.",
        "outdated": bundle.outdated and "The bundle was trained on machine equations that are now corrected.",
    }
    command = shlex.join(["tsadaemon", "adapt", "--bundle", str(bundle.folder), "--out", "adapted", *options])
    findings = [Finding(kind, f"{text} Run `{command}`.") for kind, text in reasons.items() if text]
    return findings, command if findings else None


def _outside_range(x: Phasors, bundle: Bundle) -> tuple[str, list[str]]:
    """What has changed, or nothing; and the options that adapt the bundle to it."""
    tests, case = flow_tests_of(bundle.placement), bundle.case
    out = lines_out(x, tests)
    level, error = load_level(x, tests)

    def has_outages(ranges: Ranges) -> bool:
        # Lines that the bundle has out count as back in service only when they are seen to carry current.
        planned = set(map(case.find_branch, ranges.outages))
        columns = bundle.placement.branch_columns[list(planned)]
        back = (abs(x[columns]) > NO_CURRENT_PU) & (columns >= 0)
        return not back.any() and len(out - planned) <= (ranges.lines_out if ranges.outage_share else 0)

    def has_level(ranges: Ranges) -> bool:
        margin = error * ranges.scatter * level + 0.01
        return math.isnan(level) or ranges.load_level[0] - margin <= level <= ranges.load_level[1] + margin

    if any(has_outages(ranges) and has_level(ranges) for ranges in bundle.ranges):
        return "", []
    names = [case.branch_name(branch) for branch in sorted(out)]
    changes, options = [], []
    if names:
        changes.append(f"{listed(names)} {'is' if len(names) == 1 else 'are'} out")
        options += [word for name in names for word in ("--outage", name)]
    if not math.isnan(level) and not has_level(bundle.ranges[0]):
        changes.append(f"the load is at {level:.0%} of the case's")
        middle = round(level / _LEVEL_STEP) * _LEVEL_STEP
        options += ["--load-level", f"{middle - _LEVEL_STEP:.2f}:{middle + _LEVEL_STEP:.2f}"]
    return " and ".join(changes) or "its lines are back in service", options


def lines_out(x: Phasors, tests: FlowTests) -> set[int]:
    """Lines that carry no current at any measured end, though they are loaded in the case."""
    columns = tests.placement.branch_columns
    currents = np.where(columns >= 0, abs(x[columns]), np.nan)
    case = tests.placement.case
    usual = abs(case.admittances @ own_snapshot(case).voltage[case.ends][..., None]).min(axis=(1, 2))
    idle = np.flatnonzero(np.fmax.reduce(currents, axis=1) < NO_CURRENT_PU)
    return {k for k in idle.tolist() if case.branches[k].is_line and usual[k] > _CLEARLY_LOADED_PU}


def load_level(x: Phasors, tests: FlowTests) -> tuple[float, float]:
    """The measured load over the case's, or NaN; and two standard errors, for loads that scatter by 1."""
    placement = tests.placement
    case = placement.case
    dispatch = np.array([machine.power.real for machine in case.machines])
    for measured, stored, whole in (
        (tests.load(x).real, tests.case_load.real, case.load.real.sum()),
        (tests.generation(x).real, dispatch[placement.element[tests.machines]], dispatch.sum()),
    ):
        seen = ~np.isnan(measured) & (stored > 0)
        total = stored[seen].sum()
        if total > _LEAST_SHARE_SEEN * whole:
            return float(measured[seen].sum() / total), 2 * float(np.linalg.norm(stored[seen]) / total)
    return math.nan, 0.0
