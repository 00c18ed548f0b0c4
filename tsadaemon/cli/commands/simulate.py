import json
from pathlib import Path
from typing import Annotated

from typer import Option

from tsadaemon.cli import options


def command(
    line: Annotated[str, Option(metavar="A-B", help="The line's buses; A-B:2 picks a circuit.")],
    duration: Annotated[float, Option(metavar="S", help="Seconds until both ends open.")],
    position: Annotated[float, Option(help="Of the way from A to B, 0 to 1.")] = 0.5,
    grid: options.Grid = None,
    simplify: options.Simplify = None,
    loads: options.Loads = None,
    out: Annotated[Path | None, Option(metavar="REC.csv", help="Write what the PMUs would send.")] = None,
    angles: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the rotor angles.")] = None,
    seed: options.Seed = 0,
    config: options.Config = None,
    bundle: options.RequiredBundle = None,
    as_json: options.Json = False,
) -> None:
    """Simulate one bolted line fault, from 0.5 s, and run to 5.5 s."""
    import numpy as np

    from tsadaemon.cli.grids import chosen_grid
    from tsadaemon.formats.tables.writer import write_csv
    from tsadaemon.grid.loads import parse_load_mix
    from tsadaemon.grid.pmu import report
    from tsadaemon.grid.scenarios import named_fault
    from tsadaemon.grid.simulator import HORIZON_S, simulate

    chosen = chosen_grid(grid, simplify, config, bundle)
    case, rate = chosen.case, chosen.rate_fps
    fault = named_fault(case, line, duration, position).with_loads(parse_load_mix(loads))
    run = simulate(case, fault, chosen.placement if out else None, fault.start_s + HORIZON_S, rate_fps=rate)
    if out:
        recording = report(chosen.placement, run.phasors[0], np.random.default_rng(seed), rate_fps=rate)
        write_csv(out, [recording], mapped=chosen.has_channel_map)
    if angles:
        headings = ",".join(["time", *(f"BUS{name.replace(':', '_')}" for name in case.machine_names)])
        table = np.column_stack([run.frames_s[0], run.angles_deg[0]])
        np.savetxt(angles, table, "%.6f", ",", header=headings, comments="")

    spread_deg = round(float(run.max_spread_deg[0]), 2)
    slip_s = round(float(run.slip_s[0]), 4) if run.unstable[0] else None
    ahead = [case.machine_names[machine] for machine in np.flatnonzero(run.ahead[0])]
    if as_json:
        buses = case.buses_of(run.ahead[0]) or None
        result = {"unstable": slip_s is not None, "max_spread_deg": spread_deg, "slip_s": slip_s}
        print(json.dumps(result | {"machines": buses}))
    elif slip_s is None:
        print(f"stable: the rotors swing at most {spread_deg:.1f}° apart")
    else:
        print(f"unstable: the rotors are 360° apart at {slip_s:.3f} s; machines ahead: {', '.join(ahead)}")
