"""Revisions as lines of JSON, or as a table."""

import sys

import msgspec

from tsadaemon.assess.message import EventMessage, time_ns
from tsadaemon.cli.playback import Playback
from tsadaemon.words import printable

_HEADING = f"{'FAULT':27} {'LASTED':>7} {'DEPTH':>7} {'REV':>3} {'VERDICT':12} {'P':>5} {'OUTCOME':7} REASON"


def show_json(playback: Playback) -> None:
    file = playback.label.encode(errors="replace").decode()  # a file's name need not be UTF-8, but JSON must
    for revision in playback.revisions():
        fields = msgspec.to_builtins(revision.message) | {"file": file}
        sys.stdout.buffer.write(msgspec.json.encode(fields) + b"\n")
        sys.stdout.buffer.flush()


def show_table(playback: Playback) -> None:
    label, is_quiet = printable(playback.label), True
    for revision in playback.revisions():
        if is_quiet:
            is_quiet = False
            print(f"{label}\n  {_HEADING}")
        print(printable(_row(revision.message)), flush=True)
    if is_quiet and playback.could_miss_faults:
        print(f"{label}\n  No fault was found, but one could have been missed: see the warnings.", flush=True)
    elif is_quiet:
        print(f"{label}\n  No fault.", flush=True)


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
