"""The validation cases. `python -m tests.grid.validation.cases [NAME...]` has ANDES write their results anew.

Each model has NAME.dyr, with the model in its last record, and NAME.json if ANDES really has the model.
NAME.andes.dyr is the same machine for ANDES, where that reads the record otherwise: it takes the values of
ESST1A in another order, its EXDC2 is not PSS/E's, its ESDC1A fails to start, and it has no EXDC1
and no GENSAL, which is GENROU with X'q = Xq while unsaturated.
"""

import json
import sys
from pathlib import Path

import numpy as np

from tsadaemon.grid.loads import parse_load_mix
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse import read_case, shipped_files
from tsadaemon.grid.scenarios import Scenarios, named_fault

HERE = Path(__file__).parent
RAW = HERE / "two_machines.raw"
KEPT_FRAMES = slice(30, 211, 6)  # from the fault's start, for 3 s

# Line, duration, position, reactance, loads.
ON_39 = [
    ("16-17", 0.15, 0.1, 1e-4, None),
    ("29-28", 0.07, 0.05, 1e-4, None),
    ("4-14", 0.25, 0.5, 1e-4, None),
    ("21-22", 0.2, 0.8, 0.01, None),
    ("26-29", 0.2, 0.9, 1e-4, None),
]
# ANDES's ZIP loads do not turn into impedances at low voltage, so these faults are shallow.
WITH_ZIP = [("4-14", 0.3, 0.5, 0.06, loads) for loads in ("0:1:0,1:0:0", "0:0:1", "3:3:4,5:1:4")]
# ANDES finds no solution once an inverter's voltage is near zero.
WITH_INVERTERS = [("16-17", 0.1, 0.5, 0.02, None), ("4-14", 0.15, 0.5, 0.01, None)]
FILES = {path.stem: (RAW, path) for path in sorted(HERE.glob("*.dyr")) if path.stem in MODELS}
IN_ANDES = sorted(path.stem for path in HERE.glob("*.json") if path.stem in MODELS)
CASES = {model: (FILES[model], [("2-3:1", 0.12, 0.3, 0.01, None)]) for model in IN_ANDES} | {
    "ieee39": (shipped_files(), ON_39),
    "ieee39_classical": (shipped_files(classical=True), ON_39),
    "inverters": ((shipped_files()[0], shipped_files()[1].with_stem("ieee39_inverters")), WITH_INVERTERS),
    "zip": (shipped_files(), WITH_ZIP),
}


def faults_of(name, case):
    faults = CASES[name][1]
    return Scenarios.joined([named_fault(case, *f[:4]).with_loads(parse_load_mix(f[4])) for f in faults])


def expected(name):
    return json.loads((HERE / f"{name}.json").read_text())


def regenerate(name):
    from benchmarks.peers.ask_andes import run_andes

    raw, dyr = CASES[name][0]
    case, theirs = read_case(raw, dyr), HERE / f"{name}.andes.dyr"
    # ANDES overshoots a regulator's limit by an amount that goes with its step.
    step_s = (
        1 / 2400 if name in ("ESDC2A", "EXAC1", "EXDC2", "IEEET1") else 1 / 600 if name in MODELS else 1 / 240
    )
    answers = run_andes(case, (raw, theirs if theirs.exists() else dyr), faults_of(name, case), step_s)
    assert not any(answer.failed for answer in answers)
    kept = [
        None if answer.unstable else np.round(answer.angles_deg[KEPT_FRAMES], 2).tolist()
        for answer in answers
    ]
    (HERE / f"{name}.json").write_text(json.dumps(kept, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        regenerate(name)
