"""`train` and `adapt` on 39 buses, as whole processes. Arguments, such as `--events 5000`, go to both."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.process import run_command
from benchmarks.report import Row, show
from tsadaemon.assess.bundle import REPORT

_HARDEST_CHANGE = ("--outage", "4-14", "--outage", "10-11")  # of the active-transfer paper's three


def _errors(report: dict[str, Any], verdict_target: str, networks_target: str = "") -> list[Row]:
    clean = report["conditions"][0]
    faults = f"of {clean['events']:,} clean faults"
    return [
        Row(f"Its verdict wrong, {faults}", 100 - clean["accuracy"], "%", target=verdict_target),
        Row(f"Its networks wrong, {faults}", 100 - clean["ensemble"], "%", target=networks_target),
    ]


def measure(*options: str) -> list[Row]:
    run_command("evaluate", "--count", 1)  # so that compiling is not timed
    with tempfile.TemporaryDirectory() as folder:
        adapted, trained = Path(folder, "adapted"), Path(folder, "trained")
        adapting = run_command("adapt", "--out", adapted, *_HARDEST_CHANGE, *options)
        rows = adapting.rows(f"`adapt {' '.join(_HARDEST_CHANGE + options)}`", "120 s")
        report = json.loads((adapted / REPORT).read_text())
        change = report["adaptation"][0]
        rows += [
            Row(f"The networks wrong before, of {change['faults']:,} faults", 100 - change["before"], "%"),
            Row("And after", 100 - change["after"], "%", target="1%"),
            _errors(report, "1%")[0],
        ]
        training = run_command("train", "--out", trained, *options)
        rows += training.rows(f"`{' '.join(('train', *options))}`", "1,200 s")
        return rows + _errors(json.loads((trained / REPORT).read_text()), "0.35%", "1%")


if __name__ == "__main__":
    show(measure(*sys.argv[1:]))
