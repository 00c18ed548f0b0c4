"""Has ANDES simulate our scenarios."""

import hashlib
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.report import PEER_PYTHON
from tsadaemon.arrays import Floats
from tsadaemon.grid.case import Case
from tsadaemon.grid.scenarios import Scenarios

_SCRIPT = Path(__file__).parent / "andes_faults.py"
_CACHE = Path(tempfile.gettempdir()) / "tsadaemon-andes"


@dataclass(frozen=True)
class Answer:
    failed: bool
    unstable: bool
    cpu_s: float
    angles_deg: Floats  # [frame, machine], at 60 frames a second until the slip


def shipped_with_andes() -> Path:
    """The folder of the cases that come with it."""
    code = "import importlib.util; print(importlib.util.find_spec('andes').origin)"
    return Path(subprocess.check_output([PEER_PYTHON, "-c", code], text=True).strip()).parent / "cases"


def run_andes(
    case: Case,
    files: tuple[Path, Path],
    faults: Scenarios,
    step_s: float,
    cached: bool = True,
) -> list[Answer]:
    """For faults from `line_fault`. It takes seconds for each, so answers are kept between runs.

    ANDES 2.0 takes IEEEG1's valve rates, and some values of REGCA1 and REECA1, to be on the system base.
    They are converted for it.
    """
    jobs = [json.dumps(_job(case, files, faults, k) | {"step_s": step_s}) for k in range(len(faults))]
    source = b"".join(path.read_bytes() for path in (_SCRIPT, *files))
    paths = [_CACHE / hashlib.sha256(source + job.encode()).hexdigest() for job in jobs]
    missing = {path: job for path, job in zip(paths, jobs, strict=True) if not (cached and path.exists())}
    if missing:
        _CACHE.mkdir(exist_ok=True)
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([PEER_PYTHON, _SCRIPT], **pipes) as peer:
            assert peer.stdin and peer.stdout
            for path, job in missing.items():
                print(job, file=peer.stdin, flush=True)
                path.write_text(json.dumps(json.loads(peer.stdout.readline())))
    # It lists synchronous machines by bus and id.
    order = np.argsort(
        sorted(
            np.flatnonzero(case.has_rotor),
            key=lambda m: (case.bus_numbers[case.machine_buses[m]], case.machines[m].id),
        )
    )
    answers = (json.loads(path.read_text()) for path in paths)
    return [Answer(**answer | {"angles_deg": np.array(answer["angles_deg"])[:, order]}) for answer in answers]


def _job(case: Case, files: tuple[Path, Path], faults: Scenarios, k: int) -> dict[str, Any]:
    line = int(faults.line[k])
    return {
        "raw": str(files[0]),
        "dyr": str(files[1]),
        "buses": case.branch_buses(line),
        "nth": int((case.ends[:line] == case.ends[line]).all(axis=1).sum()),
        "position": float(faults.position[k]),
        "x_fault": float(faults.x_fault[k]),
        "duration_s": float(faults.clear_s[k] - faults.start_s[k]),
        "loads": faults.load_mix[k, :4].tolist(),
    }
