"""Revisions as lines of JSON, or as a table."""

import sys

import msgspec

from tsadaemon.assess.message import DisturbanceEntry, EventMessage, time_ns
from tsadaemon.cli.playback import Playback
from tsadaemon.words import listed, printable

_HEADING = (
    f"{'START':27} {'FAULT':>7} {'DEPTH':>7} {'REV':>3} {'AFTER':>8} {'VERDICT':12} {'P':>5} {'ALARM':8} "
)
_HEADING += f"{'OUTCOME':7} REASON"
_DOINGS = {
    "branch-open": "{branch} opens",
    "branch-close": "{branch} closes",
    "unit-trip": "the unit at {buses} trips",
    "load-loss": "load drops off at {buses}",
}


def show_json(playback: Playback) -> None:
    file = playback.label.encode(errors="replace").decode()  # a file's name need not be UTF-8, but JSON must
    for revision in playback.revisions():
        fields = msgspec.to_builtins(revision.message) | {"file": file}
        sys.stdout.buffer.write(msgspec.json.encode(fields) + b"\n")
        sys.stdout.buffer.flush()


def show_table(playback: Playback) -> None:
    label, is_quiet = printable(playback.label), True
    start, told = "", ""
    for revision in playback.revisions():
        message = revision.message
        if is_quiet:
            is_quiet = False
            print(f"{label}\n  {_HEADING}")
        if message.revision == 1:
            start, told = message.start_time or "", ""
        print(printable(_row(message, start)), flush=True)
        story = "; ".join(_told(one, start) for one in message.disturbances if one.buses)
        if story and story != told:
            print(printable(f"      {story}"), flush=True)
        told = story
    if is_quiet and playback.could_miss_faults:
        print(f"{label}\n  No fault was found, but one could have been missed: see the warnings.", flush=True)
    elif is_quiet:
        print(f"{label}\n  No fault.", flush=True)


def _told(one: DisturbanceEntry, start: str) -> str:
    """With its time in seconds after the event's start."""
    branch, buses = "-".join(map(str, one.buses)), listed(one.buses)
    if one.kind == "fault":
        what = f"fault on {branch}" if len(one.buses) == 2 else f"fault at {buses}"
    else:
        what = _DOINGS[one.kind].format(
            branch=branch + f":{one.circuit}" * (one.circuit not in (None, "1")), buses=buses
        )
    return f"{_seconds(start, one.time):.3f} s {what}" + (f" ({abs(one.mw):.0f} MW)" if one.mw else "")


def _seconds(start: str, end: str) -> float:
    return max(time_ns(end) - time_ns(start), 0) / 1e9


def _row(message: EventMessage, start: str) -> str:
    lasted = depth = p = "-"
    faults = [one for one in message.disturbances if one.kind == "fault"]
    if faults and faults[-1].clear_time:
        lasted = f"{_seconds(faults[-1].time, faults[-1].clear_time) * 1e3:.0f} ms"
    if message.depth_pu is not None:
        depth = f"{message.depth_pu:.2f} pu"
    if message.p_unstable is not None:
        p = f"{message.p_unstable:.3f}"
    fault = f"{start:27} {lasted:>7} {depth:>7}"
    verdict = f"{message.verdict:12} {p:>5} {message.severity or '-':8} {message.outcome or '-':7}"
    revision = f"{message.revision:3} {_seconds(start, message.as_of or start):6.2f} s"
    return f"  {fault} {revision} {verdict} {message.reason}"
