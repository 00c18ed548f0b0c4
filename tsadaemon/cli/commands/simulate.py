import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tsadaemon.cli import options
from tsadaemon.errors import InputError

if TYPE_CHECKING:
    from tsadaemon.arrays import Floats


def command(
    line: Annotated[
        str | None, Option(metavar="A-B", help="A bolted fault at 0.5 s on this line; A-B:2 picks a circuit.")
    ] = None,
    duration: Annotated[float | None, Option(metavar="S", help="Seconds until both ends open.")] = None,
    position: Annotated[float, Option(help="Of the way from A to B, 0 to 1.")] = 0.5,
    opens: options.Open = None,
    trips: options.Trip = None,
    until: Annotated[float, Option(metavar="S", help="The end of the run.")] = 5.5,
    grid: options.Grid = None,
    simplify: options.Simplify = None,
    loads: options.Loads = None,
    out: Annotated[Path | None, Option(metavar="REC.csv", help="Write what the PMUs would send.")] = None,
    angles: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the rotor angles.")] = None,
    signals: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write every bus's and plant's signals, unfiltered.")
    ] = None,
    seed: options.Seed = 0,
    config: options.Config = None,
    bundle: options.RequiredBundle = None,
    as_json: options.Json = False,
) -> None:
    """Simulate a line fault, branches that open and plants that trip."""
    import numpy as np

    from tsadaemon.cli.grids import chosen_grid
    from tsadaemon.formats.tables.writer import write_csv
    from tsadaemon.grid.loads import parse_load_mix
    from tsadaemon.grid.pmu import report
    from tsadaemon.grid.scenarios import named_fault, own_point
    from tsadaemon.grid.scripted import LONGEST_RUN_S, with_switchings
    from tsadaemon.grid.signals_table import signals_of
    from tsadaemon.grid.simulator import simulate

    if (line is None) != (duration is None):
        raise InputError("a fault needs both --line and --duration")
    if not 0 < until <= LONGEST_RUN_S:
        raise InputError(f"--until is in seconds, above 0 and up to {LONGEST_RUN_S:.0f}, not {until}")
    chosen = chosen_grid(grid, simplify, config, bundle)
    case, rate = chosen.case, chosen.rate_fps
    scenario = own_point(case) if line is None else named_fault(case, line, duration or 0.0, position)
    scenario = with_switchings(case, scenario, opens, trips).with_loads(parse_load_mix(loads))
    times_s = scenario.switchings["time_s"][0].tolist() or [0.0]
    if times_s[-1] > until:
        raise InputError(
            f"the run ends at {until:g} s, before the switching at {times_s[-1]:g} s: raise --until"
        )
    placement = chosen.placement if out else None
    run = simulate(case, scenario, placement, until, rate_fps=rate, horizon_s=until - times_s[0])
    if out:
        recording = report(chosen.placement, run.phasors[0], np.random.default_rng(seed), rate_fps=rate)
        write_csv(out, [recording], mapped=chosen.has_channel_map)
    if angles:
        rotors = np.flatnonzero(case.has_rotor)
        columns = {f"BUS{case.machine_names[m].replace(':', '_')}": run.angles_deg[0, :, m] for m in rotors}
        _write_table(angles, {"time": run.frames_s[0]} | columns, "%.6f")
    if signals:
        _write_table(signals, signals_of(case, scenario, until), "%.9g")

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


def _write_table(path: Path, columns: "dict[str, Floats]", number_format: str) -> None:
    import numpy as np

    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, number_format, ",", header=",".join(columns), comments="")
