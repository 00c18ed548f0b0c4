"""What a study leaves in its folder: results.json, tables.md and figures."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from matplotlib.figure import Figure

from tsadaemon.files import write_atomically
from tsadaemon.grading.table import markdown_table
from tsadaemon.studies.common.scores import Cell, Row

FORMAT = 1
_Size = TypeVar("_Size")


class Report:
    def __init__(self, study: str, out: Path, quick: bool, say: Callable[[str], None]) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self.study, self.out, self.quick, self._say = study, out, quick, say
        self.headline: Row = {}
        self.tables: dict[str, dict[str, Row]] = {}
        self._start_s, self._start_cpu_s = time.monotonic(), time.process_time()

    def size(self, full: _Size, quick: _Size) -> _Size:
        return quick if self.quick else full

    def say(self, doing: str) -> None:
        self._say(f"[{time.process_time() - self._start_cpu_s:4.0f} s CPU] {doing}")

    def table(self, title: str, rows: dict[str, Row]) -> None:
        self.tables[title] = rows
        self.say(_markdown(title, rows))

    @contextmanager
    def figure(
        self, name: str, panels: int = 1, rows: int = 1, height_in: float = 3.0, width_in: float | None = None
    ) -> Iterator[Any]:
        """Yields the panels' axes, in reading order."""
        figure = Figure((width_in or min(5.0 * panels / rows, 10.0), height_in), dpi=90, layout="constrained")
        yield figure.subplots(rows, panels // rows, squeeze=False).ravel()
        figure.savefig(self.out / f"{name}.png")

    def finish(self, result: Row, paper_accuracy: float, test_samples: int) -> None:
        """`result` is the score of the model that was named as the study's own before any was tested."""
        self.headline = {
            "accuracy": result["accuracy"],
            "interval": result["interval"],
            "paper_accuracy": paper_accuracy,
            "test_samples": test_samples,
            "seconds": round(time.monotonic() - self._start_s, 1),
            "cpu_seconds": round(time.process_time() - self._start_cpu_s, 1),
        }
        about = {"format": FORMAT, "study": self.study, "quick": self.quick}
        results = json.dumps({**about, **self.headline, "tables": self.tables}, indent=1, allow_nan=False)
        for name, text in (("results.json", results + "\n"), ("tables.md", self.markdown())):
            with write_atomically(self.out / name) as file:
                file.write(text.encode())

    def markdown(self) -> str:
        title = "Result of a quick run, which measures nothing" if self.quick else "Result"
        tables = {title: {self.study: self.headline}} | self.tables
        return "\n".join(_markdown(title, rows) for title, rows in tables.items())


def _markdown(title: str, rows: dict[str, Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    headings = ["", *(column.replace("_", " ") for column in columns)]
    cells = [[name, *(_text(row.get(column)) for column in columns)] for name, row in rows.items()]
    return f"## {title}\n\n{markdown_table(headings, cells)}\n"


def _text(cell: Cell) -> str:
    if isinstance(cell, tuple):
        return "{:.2f} to {:.2f}".format(*cell)
    return "" if cell is None else cell if isinstance(cell, str) else f"{cell:,}"
