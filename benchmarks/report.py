"""One measurement, and the table that shows them."""

import os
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


def show(rows: list[Row]) -> None:
    print("| Work | Measured | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for row in rows:
        peer = f"{row.peer}: {_figure(row.theirs)} {row.unit}" if row.theirs else ""
        ratio = f"{_figure(row.theirs / row.ours)}×" if row.theirs else ""
        print(f"| {row.work} | {_figure(row.ours)} {row.unit} | {peer} | {ratio} | {row.target} |")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
