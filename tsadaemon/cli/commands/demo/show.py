"""The demo's scenes: each verdict beside what then happened, and a warning before the fault."""

import contextlib
from collections.abc import Sequence

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tsadaemon.assess.bundle import SHIPPED
from tsadaemon.assess.message import EventMessage, time_ns
from tsadaemon.assess.monitor import warm_up
from tsadaemon.cli.commands.demo.faults import DemoFault, stable_and_unstable
from tsadaemon.cli.commands.demo.processes import Processes
from tsadaemon.cli.commands.demo.ramp import MACHINE, RAMPED_MW, Ramp
from tsadaemon.cli.context import require_bundle
from tsadaemon.cli.progress import busy
from tsadaemon.grading.truth import Truth
from tsadaemon.service.config import Config
from tsadaemon.stability.margins.report import in_words

_WIDEST = 104
_STYLES = {"critical": "bold red", "warning": "bold yellow", None: "bold"}


def show_scenes(processes: Processes, config: Config) -> None:
    with busy("Starting a broker and the daemon"):
        warm_up(None)  # on a first start, this compiles what the daemon will need after it has its bundle
        bundle = require_bundle(config).as_trained
        faults = stable_and_unstable(bundle.case)
        ramp = Ramp(processes, bundle) if bundle.folder == SHIPPED else None
        processes.wait_until_ready()
    watching = f"{len(bundle.placement.buses)} PMUs at {bundle.rate_fps:g} frames a second"
    print(f"The daemon is watching {processes.broker_url}, with {bundle.label}: {watching}.\n", flush=True)
    with ramp.streaming() if ramp else contextlib.nullcontext():  # so that the margins are ready in time
        _show_faults(processes, faults)
        if ramp:
            _show_ramp(processes, ramp)
    print("Next: `tsadaemon run` beside your own broker, then `tsa-replay stream` or `tsa-replay drill`.")


def _show_faults(processes: Processes, faults: Sequence[DemoFault]) -> None:
    for fault in faults:
        with busy(f"tsa-replay stream {' '.join(fault.options)}"):
            *answers, last = processes.replay(fault.options)
        messages = [msgspec.convert(answer, EventMessage) for answer in answers]
        title = f"A bolted fault on line {fault.line}, cleared after {fault.duration_s * 1e3:.0f} ms"
        _show_beside(title, messages, msgspec.convert(last["truth"], Truth))


def _show_ramp(processes: Processes, ramp: Ramp) -> None:
    console = Console(highlight=False, width=min(Console().width, _WIDEST))
    console.print(
        f"Before any fault: machine {MACHINE} is ramped from {ramp.from_mw} to {RAMPED_MW} MW", style="bold"
    )
    for after_s, margins in ramp.play():
        worst = margins.worst
        assert worst
        state = (f"{margins.state.upper():8}", _STYLES["warning" if margins.state == "insecure" else None])
        limit = f"a fault on {worst.name} must clear within {(worst.cct_s or 0) * 1e3:.0f} ms"
        console.print(
            Text.assemble(f"{after_s:4.0f} s  ", state, f"  {limit}: margin {worst.margin_ms:+} ms")
        )
    console.print(Text(f"\n{margins.reason}\n"))
    if not (worst and worst.back_off):
        return
    fault = f"That fault, cleared after {worst.clearing_s * 1e3:.0f} ms"
    titles = f"{fault}, with nothing done", f"{fault}, after backing off machine {in_words(worst.back_off)}"
    for follow_advice, title in enumerate(titles):
        with busy(title):
            path, truth = ramp.fault(worst, bool(follow_advice))
            answers = processes.replay([str(path), "--speed", "inf"])
        _show_beside(title, [msgspec.convert(answer, EventMessage) for answer in answers], truth)


def _show_beside(title: str, messages: Sequence[EventMessage], truth: Truth) -> None:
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
