"""`python -m tsadaemon.learn.regrade DIR [FAULTS]`: refit a bundle's fusion and rewrite its report, in place.

For developers who have changed the look-ahead or the fusion. The networks stay as they are.
"""

import sys

import msgspec

from tsadaemon.assess.bundle import load_bundle
from tsadaemon.learn.budget import no_progress
from tsadaemon.learn.making import fused_and_graded
from tsadaemon.learn.ranges import fit_sampler
from tsadaemon.learn.report import AccuracyChange, Report
from tsadaemon.learn.survey import survey_lines


def regrade(folder: str, count: int | None = None) -> Report:
    """On `count` clean faults, or as many as last time."""
    bundle = load_bundle(folder)
    last = bundle.report
    _, sampler = fit_sampler(bundle.case, survey_lines(bundle.placement), bundle.ranges[0])
    count = count or last["conditions"][0]["events"]
    changes = msgspec.convert(last["adaptation"], list[AccuracyChange])
    return fused_and_graded(bundle, sampler, last["faults_simulated"], count, no_progress, changes)


if __name__ == "__main__":
    print(regrade(sys.argv[1], *map(int, sys.argv[2:3])).text(), end="")
