"""Shows a verdict beside what then happened."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tsadaemon.assess.message import EventMessage, time_ns
from tsadaemon.grading.grade import Truth

_WIDEST = 104
_STYLES = {"critical": "bold red", "warning": "bold yellow", None: "bold"}


def show_beside(title: str, messages: Sequence[EventMessage], truth: Truth) -> None:
    console = Console(highlight=False)
    table = Table(title=title, title_justify="left", title_style="bold", box=box.ROUNDED, show_lines=True)
    table.width = min(console.width, _WIDEST)
    table.add_column("What tsadaemon said", ratio=3)
    table.add_column("What then happened in the simulation", ratio=2)
    happened = Text.assemble(
        ("UNSTABLE", _STYLES["critical"]) if truth.unstable else ("STABLE", _STYLES[None]),
        f"\n{truth.story.capitalize()}.",
    )
    table.add_row(_said(messages, truth) if messages else "Nothing.", happened)
    console.print(table, "")


def _said(messages: Sequence[EventMessage], truth: Truth) -> Text:
    first, last = messages[0], messages[-1]
    alarm = f"{first.severity} alarm" if first.severity else "no alarm"
    odds = "" if first.p_unstable is None else f", p_unstable {first.p_unstable:.3f}"
    text = Text.assemble((first.verdict.upper(), _STYLES[first.severity]), f"  {alarm}{odds}\n{first.reason}")
    if first.window_end and first.latency_ms is not None and truth.clear_ns:
        said_ns = time_ns(first.window_end) + first.latency_ms * 1e6
        timing = f"Said {(said_ns - truth.clear_ns) / 1e6:.0f} ms after clearing"
        if truth.slip_ns and truth.slip_ns > said_ns:
            timing += f", {(truth.slip_ns - said_ns) / 1e6:.0f} ms before the slip"
        text.append(f"\n{timing}.", "dim")
    if last is not first:
        text.append(f"\nLater, from the measurements: {last.reason}", "dim")
    return text
