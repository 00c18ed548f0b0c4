"""Revisions as lines of JSON, or as a table."""

import sys
from typing import Protocol

import msgspec

from tsadaemon.assess.message import EventMessage, time_ns
from tsadaemon.assess.monitor import Revision
from tsadaemon.words import printable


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


def _valid(name: str) -> str:
    """A file's name need not be UTF-8, but JSON must."""
    return name.encode(errors="replace").decode()
