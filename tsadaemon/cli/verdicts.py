"""For `assess`: revisions as lines of JSON or as a table, and what is worth saying about the data."""

import sys
from typing import Protocol

import msgspec

from tsadaemon.assess.checks.coverage import Coverage
from tsadaemon.assess.checks.reporting import dropped_frames
from tsadaemon.assess.health import Health
from tsadaemon.assess.message import EventMessage, time_ns
from tsadaemon.assess.monitor import Revision
from tsadaemon.words import listed, printable


class Output(Protocol):
    def add(self, file: str, revisions: list[Revision]) -> None: ...

    def add_quiet(self, file: str, is_sure: bool) -> None: ...


class JsonLines:
    def add(self, file: str, revisions: list[Revision]) -> None:
        for revision in revisions:
            fields = msgspec.to_builtins(revision.message) | {"file": _valid(file)}
            sys.stdout.buffer.write(msgspec.json.encode(fields) + b"\n")
        sys.stdout.buffer.flush()

    def add_quiet(self, file: str, is_sure: bool) -> None:
        """Every line is an event."""


class Table:
    _HEADING = (
        f"  {'FAULT':27} {'LASTED':>7} {'DEPTH':>7} {'REV':>3} {'VERDICT':12} {'P':>5} {'OUTCOME':7} REASON"
    )

    def __init__(self) -> None:
        self._file: str | None = None

    def add(self, file: str, revisions: list[Revision]) -> None:
        if revisions and file != self._file:
            self._file = file
            print(f"{printable(file)}\n{self._HEADING}")
        for revision in revisions:
            print(printable(_row(revision.message)), flush=True)

    def add_quiet(self, file: str, is_sure: bool) -> None:
        found = (
            "No fault."
            if is_sure
            else "No fault was found, but one could have been missed: see the warnings."
        )
        print(f"{printable(file)}\n  {found}", flush=True)


def _row(message: EventMessage) -> str:
    lasted = depth = p = "-"
    if message.fault_time and message.clear_time:
        lasted = f"{(time_ns(message.clear_time) - time_ns(message.fault_time)) / 1e6:.0f} ms"
    if message.depth_pu is not None:
        depth = f"{message.depth_pu:.2f} pu"
    if message.p_unstable is not None:
        p = f"{message.p_unstable:.3f}"
    fault = f"{message.fault_time or '-':27} {lasted:>7} {depth:>7}"
    verdict = f"{message.revision:3} {message.verdict:12} {p:>5} {message.outcome or '-':7}"
    return f"  {fault} {verdict} {message.reason}"


def why_unwatched(health: Health, coverage: Coverage) -> str | None:
    """Why a recording's faults could not have been found at all."""
    if coverage.instants and health.instants:
        return None
    if health.unknown and not health.instants:
        return (
            f"the bundle has none of its PMUs ({listed(health.unknown, 3)}): map them (`tsadaemon check` "
            "proposes how), or use --bundle none to only find the faults"
        )
    if health.dropped["bad_stat"]:
        return "its STAT words, or its status column, mark every voltage as bad"
    return (
        "it has no voltage, which is what faults are found by"
        if health.instants
        else "it holds no usable frame"
    )


def blind_spots(health: Health, coverage: Coverage) -> list[str]:
    """Why a fault could have been missed, or a verdict be wrong."""
    doubts = [finding.text for finding in health.findings if finding.doubt]
    if not doubts and health.state == "blind" and not coverage.is_too_short:
        doubts.append(health.reason)
    return [printable(text) for text in (*doubts, coverage.shortfall(), dropped_frames(health)) if text]


def left_out(health: Health) -> list[str]:
    """Channels that only the data or only the bundle has, as a slip in the channel map leaves them."""
    kinds = ("unknown", "missing_channels")
    return [printable(one.text) for one in health.findings if one.kind in kinds and not one.doubt]


def _valid(name: str) -> str:
    """A file's name need not be UTF-8, but JSON must."""
    return name.encode(errors="replace").decode()
