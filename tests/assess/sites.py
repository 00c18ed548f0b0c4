"""Simulated recordings for the shipped bundle, and the mistakes that sites make with them."""

from dataclasses import replace
from functools import cache

import numpy as np

from tsadaemon.assess.bundle import load_bundle
from tsadaemon.assess.pipeline import Pipeline
from tsadaemon.frames.recording import Layout
from tsadaemon.grid.pmu import report
from tsadaemon.grid.scenarios import FIELD, draw, line_fault
from tsadaemon.grid.simulator import simulate

shipped = cache(load_bundle)


def fault(duration_s=0.08, start_s=0.6, until_s=1.2, line="28-29"):
    """Stable as it is, and unstable at 0.3 s."""
    bundle = shipped()
    scenario = line_fault(bundle.case, bundle.case.find_branch(line), duration_s, start_s=start_s)
    runs = simulate(bundle.case, scenario, bundle.placement, until_s, workers=1)
    return report(bundle.placement, runs.phasors[0], np.random.default_rng(0))


def quiet(seed=0, rows=60, **ranges):
    bundle = shipped()
    scenario = draw(bundle.case, 1, seed, replace(FIELD, **ranges))
    before = simulate(bundle.case, scenario, bundle.placement, 0.05, workers=1).phasors[0, :1]
    return report(bundle.placement, np.repeat(before, rows, axis=0), np.random.default_rng(seed))


def columns(recording, *names):
    """`BUS1.V`; or `V` or `I` for all the voltages or currents."""
    if names in (("V",), ("I",)):
        return np.flatnonzero(recording.layout.is_voltage == (names == ("V",)))
    return [recording.layout.column[tuple(name.split("."))] for name in names]


def scaled(recording, factor, *names):
    result = recording.copy()
    result.phasors[:, columns(result, *names)] *= factor
    return result


def swapped(recording, one, other):
    result = recording.copy()
    result.phasors[:, columns(result, one, other)] = result.phasors[:, columns(result, other, one)]
    return result


def only(recording, buses):
    return recording.in_layout(Layout(tuple(c for c in recording.layout.channels if int(c[0][3:]) in buses)))


def renamed(recording, rename):
    return replace(recording, layout=Layout(tuple(rename(*channel) for channel in recording.layout.channels)))


def health_of(recording, bundle=None):
    pipeline = Pipeline(bundle or shipped())
    pipeline.push(recording)
    pipeline.finish()
    return pipeline.health()
