"""Disturbances as PMUs report them, and a monitor's answers."""

from dataclasses import replace

import numpy as np

from tests.assess.sites import shipped
from tsadaemon.assess.message import time_ns
from tsadaemon.assess.monitor import Monitor
from tsadaemon.frames.recording import MISSING, NS
from tsadaemon.grid.pmu import EPOCH_NS, report
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.sequences import as_sequence
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.switching import BOLTED_PU, timeline

START_S = 0.607


def scenario(duration_s=0.08, line="28-29", sequence="line-fault", x_fault=BOLTED_PU, position=0.5):
    """On line 28-29 the machines hold at 0.08 s, and machine 38 slips at 0.3 s."""
    case = shipped().case
    fault = line_fault(case, case.find_branch(line), duration_s, position, x_fault, START_S)
    return as_sequence(case, fault, sequence)


def switched(*changes, after=None):
    """The case's own operating point with these switchings, following those of the scenario `after`."""
    earlier = after.switchings.T if after else ()
    return replace(scenario(), switchings=timeline(*earlier, *changes))


def run_of(scenarios, until_s=6.5):
    return simulate(shipped().case, scenarios, shipped().placement, until_s, workers=1)


def recorded(scenarios, until_s=6.5, seed=0):
    return report(shipped().placement, run_of(scenarios, until_s).phasors[0], np.random.default_rng(seed))


def branch(name):
    return shipped().case.find_branch(name)


def machine(bus):
    return shipped().case.machine_buses.tolist().index(shipped().case.bus_index(bus))


def at(recording, *buses, channel=""):
    """The columns of the PMUs at these buses."""
    names = {f"BUS{bus}" for bus in buses}
    channels = enumerate(recording.layout.channels)
    return [column for column, (pmu, name) in channels if pmu in names and name.startswith(channel)]


def silenced(recording, *buses, from_s=0.0):
    result = recording.copy()
    result.phasors[round(from_s * 60) :, at(result, *buses)] = MISSING
    return result


def revisions_of(recording, with_bundle=True):
    monitor = Monitor(shipped() if with_bundle else None)
    return monitor.push(recording) + monitor.finish()


def story(revisions):
    return [(revision.message.verdict, revision.message.outcome) for revision in revisions]


def seconds(stamp):
    return (time_ns(stamp) - EPOCH_NS) / NS


def given_s(revision):
    """When the revision was given, in data time."""
    return (revision.recording.t_ns[-1] - EPOCH_NS) / NS
