"""Runs the cases of trajectories.toml.

`python -m tests.grid.validation.trajectories SAMPLES [NAME...]` prints the errors.
"""

import gzip
import sys
import tomllib
from copy import copy
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from tsadaemon.grid.engine.signals import State, at_start, if_positive
from tsadaemon.grid.loads import parse_load_mix
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.scenarios import own_point
from tsadaemon.grid.scripted import with_switchings
from tsadaemon.grid.signals_table import signals_of
from tsadaemon.grid.switching import add_shunt

HERE = Path(__file__).parent
TRAJECTORIES = tomllib.loads((HERE / "trajectories.toml").read_text())
FAULT_S, STEP_S = (2.0, 2.15), 1.0  # of OpenIPSL's fault, and of PSS/E's switchings and steps
AROUND_SWITCHING_S = 0.04
NEGLIGIBLE_PU = 0.0002


def recorded(name, samples):
    """The times, and the other simulator's signals by their place and by their heading."""
    path = samples / TRAJECTORIES[name]["results"]
    if path.suffix == ".csv":
        table = np.loadtxt(path, delimiter=",").T
        return table[0], dict(enumerate(table))
    headings, *rows = gzip.decompress(path.read_bytes()).decode().splitlines()
    table = np.loadtxt(rows, delimiter=",").T
    return table[0], dict(zip(headings.replace('"', "").split(","), table, strict=False))


def simulated(name, samples, until_s):
    how = TRAJECTORIES[name]
    case = read_case(
        *((HERE if how[kind].startswith("./") else samples) / how[kind] for kind in ("raw", "dyr"))
    )
    case = replace(case, nominal_hz=how.get("hz", case.nominal_hz))
    with patch.dict(MODELS, {"SEXS": _stepped(how["reference"])} if "reference" in how else {}):
        scenario = own_point(case).with_loads(parse_load_mix(how.get("loads")))
        if "open" in how:
            scenario = with_switchings(case, scenario, [how["open"]], None)
        elif "fault_bus" in how:
            bus = case.bus_index(how["fault_bus"])
            scenario = scenario.then(add_shunt([FAULT_S[0]], bus, -1e5j), add_shunt([FAULT_S[1]], bus, 1e5j))
        else:
            scenario = scenario.then(add_shunt([STEP_S], 0, 0))  # the run starts at the first switching
        signals = signals_of(case, scenario, until_s)
    for heading, values in list(signals.items()):
        plant, _, kind = heading.partition(".")
        signals |= {f"{plant}.slip": values - 1} if kind == "speed" else {}
        signals |= {f"{plant}.radians": np.radians(values)} if kind == "angle" else {}
    return signals


def errors(name, samples):
    """For each signal, the largest error in per unit or degrees, and as a share of the signal's range."""
    times, theirs = recorded(name, samples)
    ours = simulated(name, samples, times[-1] + 0.01)
    switchings = FAULT_S if "fault_bus" in TRAJECTORIES[name] else (STEP_S,)
    kept = abs(times[:, None] - switchings).min(axis=1) > AROUND_SWITCHING_S
    found = {}
    for signal, column in TRAJECTORIES[name]["columns"].items():
        error = abs(np.interp(times, ours["time"], ours[signal]) - theirs[column])[kept].max()
        found[signal] = error, error / np.ptp(theirs[column])
    return found


def _stepped(reference):
    """SEXS, with its voltage reference at this value from the start of the run."""
    sexs = MODELS["SEXS"]

    def equations(p, unit):
        step = reference - at_start(unit.v + unit.efd_start / p.k)
        started = State(0.0)
        started.rate = 1.0
        stepped = copy(unit)
        stepped.vs = unit.vs + if_positive(started, step, 0.0)
        sexs.equations(p, stepped)

    return replace(sexs, equations=equations)


if __name__ == "__main__":
    for name in sys.argv[2:] or TRAJECTORIES:
        found = errors(name, Path(sys.argv[1]))
        print(
            name,
            *(f"{signal} {share:.2%} ({error:.1e})" for signal, (error, share) in found.items()),
            sep="  ",
        )
