"""Events on a grid that differs from the shipped bundle's files in a chosen way."""

from dataclasses import replace

import numpy as np

from tsadaemon.grid import pmu
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import read_case, shipped_case, shipped_files
from tsadaemon.grid.scenarios import Ranges, draw
from tsadaemon.grid.sequences import as_sequence
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.surprises import with_controls_off

HOUR_NS = 3600 * 10**9


def with_inverters():
    """At 34, 36 and 37."""
    raw, dyr = shipped_files(False)
    return read_case(raw, dyr.with_name("ieee39_inverters.dyr"))


def events(count, seed=0, *, case=None, manual=(), no_stabiliser=(), factors=None, sequence="line-fault"):
    """Recordings an hour apart, each with its first and last switching's times. Machines go by their buses.

    `factors` are by bus and parameter. Every parameter is out by about 3% besides, as in good files.
    """
    case, rng = case or shipped_case(), np.random.default_rng(seed)
    drawn = draw(case, count, seed, Ranges(duration_s=(0.05, 0.1), parameter_error=0.03), pre_fault_s=1.0)
    buses = np.tile(case.bus_numbers[case.machine_buses], (count, 1))
    drawn = with_controls_off(case, drawn, np.isin(buses, [*manual, *no_stabiliser]), np.isin(buses, manual))
    names = [(buses[0, machine], names.split()[0]) for machine, names in dynamics_of(case).error_names]
    drawn = replace(drawn, errors=drawn.errors + np.log([(factors or {}).get(name, 1) for name in names]))
    placement = Placement(case)
    drawn = as_sequence(case, drawn, sequence)
    runs = simulate(case, drawn, placement, 6.6, workers=1)
    origins_ns = pmu.EPOCH_NS + HOUR_NS * (100 * seed + np.arange(count))
    spans_ns = origins_ns[:, None] + (drawn.switchings["time_s"][:, [0, -1]] * 1e9).astype(np.int64)
    return [
        (pmu.report(placement, phasors, rng, origin_ns), span_ns)
        for phasors, origin_ns, span_ns in zip(
            runs.phasors, origins_ns.tolist(), spans_ns.tolist(), strict=True
        )
    ]
