"""One measurement, and the table that shows them."""

import os
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass

# The peers live in an environment of their own: `make bench` builds it.
PEER_PYTHON = os.environ.get("PEER_PYTHON", ".venv-peers/bin/python")


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    unit: str  # of a cost: less is better
    peer: str = ""
    theirs: float | None = None
    target: str = ""


def cpu_s(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time that one call took, with the garbage collector on, as it is in use."""
    return min(timeit.repeat(work, "gc.enable()", time.process_time, repeats, number=1))


def show(rows: list[Row]) -> None:
    print("| Work | Measured | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for row in rows:
        peer = f"{row.peer}: {_figure(row.theirs)} {row.unit}" if row.theirs else ""
        ratio = f"{_figure(row.theirs / row.ours)}×" if row.theirs else ""
        print(f"| {row.work} | {_figure(row.ours)} {row.unit} | {peer} | {ratio} | {row.target} |")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
