"""The simulator beside DPsim and ANDES, the commands built on it, and its growth with the grid."""

import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.arithmetic import arithmetic_limit_us
from benchmarks.peers.ask_andes import run_andes
from benchmarks.report import PEER_PYTHON, Row, cpu_s, show
from tsadaemon.grid.case import Case
from tsadaemon.grid.dataset import Recipe, write_dataset
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.grid.loads import parse_load_mix
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import read_case, shipped_case, shipped_files
from tsadaemon.grid.scenarios import FIELD, draw, line_fault
from tsadaemon.grid.screening import screen
from tsadaemon.grid.simulator import simulate

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples" / "grids"
LARGER = [
    ("IEEE145.raw", "IEEE145_classicGen.dyr"),
    ("240busWECC_2018_PSS_fixedshunt.raw", "240busWECC_2018_PSS_mod.dyr"),
    ("ACTIVSg500_rmsmallgen_pslfv23.raw", "tamu_500bus_detail.dyr"),
]


def dpsim_s(case: Case) -> float:
    """Lines stand in for transformers, and each bus's shunt takes up the difference, loads included."""
    point = line_fault(case, 0, 0.1)
    v, current = point.voltage[0], np.zeros(len(case.voltage), complex)
    np.add.at(current, case.machine_buses, (point.generation[0] / v[case.machine_buses]).conj())
    # DPsim needs a resistance above zero.
    series = np.array([complex(max(b.impedance.real, 1e-5), b.impedance.imag) for b in case.branches])
    flow = -np.diff(v[case.ends])[:, 0] / series
    np.add.at(current, case.ends, np.outer(flow, [-1, 1]))
    grid = {
        "voltages": [(z.real, z.imag) for z in v],
        "shunts": [(y.real, y.imag) for y in current / v],
        "branches": [(*ends, z.real, z.imag) for ends, z in zip(case.ends.tolist(), series, strict=True)],
        "machines": [
            {"bus": m.bus, "rating": m.rating, "power": (s.real, s.imag), "values": m.devices[0].values}
            for m, s in zip(case.machines, point.generation[0], strict=True)
        ],
        "fault_bus": case.bus_index(16),
    }
    script = Path(__file__).parent / "peers" / "dpsim_fault.py"
    output = subprocess.check_output(
        [PEER_PYTHON, script], input=json.dumps(grid), text=True, stderr=subprocess.STDOUT
    )
    return float(json.loads(output.splitlines()[-1])["stepping_s"])


def whole_run_us(case: Case, loads: str | None = None) -> float:
    faults = draw(case, 2048, 0).with_loads(parse_load_mix(loads))
    stable = faults[~simulate(case, faults).unstable]  # so that none stops early
    return cpu_s(lambda: simulate(case, stable, workers=1), 5) / len(stable) * 1e6


def beside_peers(case: Case) -> list[Row]:
    faults, raw = draw(case, 5, 0), shipped_files()[0]
    each_us = whole_run_us(case)
    harder = {
        "ZIP loads": whole_run_us(case, "40:30:30"),
        "40% motors": whole_run_us(case, "60:0:0:40"),
        "three inverter plants": whole_run_us(read_case(raw, raw.with_name("ieee39_inverters.dyr"))),
    }

    some = line_fault(case, faults.line[:5], (faults.clear_s - faults.start_s)[:5], faults.position[:5], 1e-4)
    answers = run_andes(case, shipped_files(), some, 1 / 30, cached=False)[1:]  # the first warms it up
    andes_us = float(np.mean([answer.cpu_s for answer in answers if not answer.failed])) * 1e6
    with tempfile.TemporaryDirectory() as folder:
        write = partial(write_dataset, Path(folder) / "faults.npz", Recipe(Placement(case), FIELD, 60, 0))
        dataset_us = cpu_s(lambda: write(8192, None, lambda _: None), 3) / 8192 * 1e6
    dpsim_us = dpsim_s(case) * 1e6
    return [
        Row(
            "One whole 5 s run, 39 buses, in a batch",
            each_us,
            "µs",
            "DPsim, stepping alone",
            dpsim_us,
            "50×",
        ),
        *(Row(f"The same with {name}", us, "µs", "DPsim", dpsim_us, "25×") for name, us in harder.items()),
        Row("`dataset`, a fault", dataset_us, "µs", "ANDES, at 1/30 s", andes_us, "1,000×, 3,000×"),
        Row("The run's arithmetic", each_us, "µs", "at the processor's limit", arithmetic_limit_us(case)),
    ]


def screening(case: Case) -> list[Row]:
    def whole_command() -> float:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "tsadaemon", "screen"], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began

    return [
        Row("`screen`, 39 buses, CPU time once loaded", cpu_s(lambda: screen(case), 3), "s", target="1 s"),
        Row("`screen`, 39 buses, the whole command", min(whole_command() for _ in range(3)), "s"),
    ]


def growth(case: Case) -> list[Row]:
    def work() -> None:
        faults = draw(case, 256, 0)
        simulate(case, faults, Placement(case), faults.clear_s + 0.1, record_from_s=faults.clear_s, workers=1)

    each_us = cpu_s(work, 3) / 256 * 1e6
    tracemalloc.start()
    work()
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    size = f"{len(case.voltage)} buses, {len(case.machines)} machines, 1/{1 / dynamics_of(case).step_s:.0f} s"
    return [
        Row(f"A fault and its window: {size}", each_us, "µs"),
        Row("Memory for 256 of them", peak_mb, "MB"),
    ]


def measure() -> list[Row]:
    case = shipped_case()
    larger = [read_case(SAMPLES / raw, SAMPLES / dyr) for raw, dyr in LARGER if SAMPLES.is_dir()]
    return beside_peers(case) + screening(case) + [row for each in (case, *larger) for row in growth(each)]


if __name__ == "__main__":
    show(measure())
