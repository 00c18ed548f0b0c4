"""Summaries as a table, for the terminal, for JSON and for the reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tsadaemon.grading.summary import Marks, Summary


@dataclass(frozen=True)
class Result:
    """One row: a condition of `evaluate`, or a step of a drill."""

    name: str
    description: str
    summary: Summary
    marks: Marks

    @cached_property
    def unmet(self) -> dict[str, str]:
        return self.marks.unmet(self.summary)

    def as_json(self) -> dict[str, Any]:
        return {"condition": self.name, **msgspec.to_builtins(self.summary), "unmet": self.unmet}


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    form: str
    meaning: str

    @property
    def of_details(self) -> bool:
        """Whether it grades what a message says besides its verdict. Pages give those their own table."""
        return self.key in ("clear_ms_p95", "named", "line", "machines", "slip_ms_p50")

    def text(self, summary: Summary) -> str:
        value = getattr(summary, self.key)
        return "–" if value is None else self.form.format(value).replace("100.00", "100")

    def interval(self, summary: Summary) -> str:
        shown = self.form == _SHARE and self.key in summary.intervals
        return "{:.2f}–{:.2f}".format(*summary.intervals[self.key]).replace("100.00", "100") if shown else ""


_SHARE, _COUNT, _TIME = "{:.2f}", "{:,}", "{:.1f}"
COLUMNS = (
    Column("events", "faults", _COUNT, "How many faults were graded."),
    Column("unstable", "unstable", _COUNT, "How many of them were in truth unstable."),
    Column(
        "accuracy", "accuracy %", _SHARE, "p_unstable on the right side of 0.5. No answer counts as wrong."
    ),
    Column("ensemble", "ensemble %", _SHARE, "The same for the networks' score alone."),
    Column("right", "right %", _SHARE, "The verdict is the true one. Uncertain is not right."),
    Column("missed", "missed", _COUNT, "Unstable faults called stable, or not detected."),
    Column("false_alarms", "false alarms", _COUNT, "Stable faults called unstable."),
    Column("undecided", "undecided %", _SHARE, "Faults called uncertain or unassessable, or not detected."),
    Column(
        "needless_alarms", "needless alarms %", _SHARE, "Of stable faults, those with an alarm or warning."
    ),
    Column("spurious", "spurious", _COUNT, "Extra events opened for one fault."),
    Column("clear_ms_p95", "clear ms p95", _TIME, "The 95th percentile of the clearing time's error."),
    Column("named", "named %", _SHARE, "Every disturbance named rightly, and nothing else."),
    Column("line", "line %", _SHARE, "The tripped line named rightly."),
    Column(
        "machines", "machines %", _SHARE, "Of instabilities caught, the separating machines named rightly."
    ),
    Column(
        "slip_ms_p50", "slip ms p50", _TIME, "Of instabilities caught, the median error of the slip time."
    ),
)


def print_results(heading: str, results: Sequence[Result], columns: Sequence[Column] = COLUMNS) -> None:
    """The table on standard output, and under it each mark that was not met."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column(heading)
    for column in columns:
        table.add_column("\n".join(column.heading.split(maxsplit=1)), justify="right")
        if column.key == "accuracy":
            table.add_column("95%\ninterval", justify="right")
    for result in results:
        cells = [Text(result.name)]
        for column in columns:
            text = column.text(result.summary)
            cells.append(Text(f"*{text}", "bold red") if column.key in result.unmet else Text(text))
            if column.key == "accuracy":
                cells.append(Text(column.interval(result.summary)))
        table.add_row(*cells)
    Console(width=1000).print(table)  # never squeezed: a cut figure is worse than a wrapped line
    shortfalls = [f"* {result.name}: {why}" for result in results for why in result.unmet.values()]
    if shortfalls:
        print("", *shortfalls, sep="\n")


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Padded so that it also reads in a terminal."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).ljust(width) for cell, width in zip(line, widths, strict=True)) + " |"
        for line in lines
    )
