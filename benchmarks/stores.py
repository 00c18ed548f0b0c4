"""Stores as a daemon fills them: a month of margins, and a day of routine switching."""

import contextlib
import itertools
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from tests.grading import planted
from tests.service.receivers import message
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.assess.message import EventMessage, Forecast, iso_time, time_ns
from tsadaemon.assess.monitor import Revision
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.frames.recording import NS
from tsadaemon.service.outputs.entry import OutboxEntry
from tsadaemon.service.store import changes
from tsadaemon.service.store.database import open_for_writing
from tsadaemon.service.store.margins import Point, add_point, is_worth_keeping

DAY_S = 86_400
_SIMULATED = {"line-switching": 30, "load-step": 6, "line-fault": 4}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


def add_bare_events(state_dir: Path, count: int) -> None:
    """Alarms of one revision, with no recording."""
    with contextlib.closing(open_for_writing(state_dir)) as database, database:
        for number in range(count):
            entry = OutboxEntry(number, message(f"e{number}"), True, None)
            changes.add_revision(database, entry, [], None, True)


def add_day_of_switching(state_dir: Path, count: int) -> None:
    """A few simulated events, as the pipeline revised and recorded them, repeated over the last day."""
    starts_ns = time.time_ns() - np.linspace(DAY_S, 60, count).astype(np.int64) * NS
    with contextlib.closing(open_for_writing(state_dir)) as database:
        for start_ns, revisions in zip(starts_ns.tolist(), itertools.cycle(_routine_events())):
            shift_ns = start_ns // NS * NS - int(revisions[0].recording.t_ns[0])
            with database:
                for one in revisions:
                    entry = OutboxEntry(0, _shifted(one.message, shift_ns), one.alarm, None)
                    forecast = one.forecast and Forecast(
                        one.forecast.t_ns + shift_ns, one.forecast.angles_deg
                    )
                    changes.add_revision(database, entry, [], forecast, one.final)
                recording = replace(one.recording, t_ns=one.recording.t_ns + shift_ns)
                changes.put_recording(database, entry.message, recording, False)


def add_margins(state_dir: Path, days: int) -> int:
    """A result every second, of which the daemon's rule keeps some. Returns how many it kept."""
    kept, last = 0, None
    with contextlib.closing(open_for_writing(state_dir)) as database, database:
        for point in _margins(days):
            if is_worth_keeping(point, last):
                add_point(database, last := point)
                kept += 1
    return kept


def _margins(days: int) -> Iterator[Point]:
    """A busy grid: the critical clearing time follows the daily load, and jitters by a millisecond or so.

    It is insecure at the peak, and the margins are unknown for 5 s after each of 2,000 switchings a day.
    """
    rng, seconds = np.random.default_rng(0), np.arange(-days * DAY_S, 0)
    cct_ms = (115 + 38 * np.sin(2 * np.pi * seconds / DAY_S) + rng.normal(0, 0.7, len(seconds))).round()
    now_s = time.time()
    for second, critical in zip(seconds.tolist(), cct_ms.astype(int).tolist(), strict=True):
        if second % (DAY_S // 2000) < 5:
            yield Point(now_s + second, "unknown", None, None, None)
        else:
            yield Point(now_s + second, "insecure" if critical < 80 else "secure", "28-29", critical, 80)


@cache
def _routine_events() -> list[list[Revision]]:
    bundle = load_bundle()
    recordings = [
        recording
        for seed, (sequence, count) in enumerate(_SIMULATED.items())
        for recording, _ in planted.events(count, seed, sequence=sequence)
    ]
    assessed = (list(assess_recording(bundle, [recording])) for recording in recordings)
    return [[one for one in found if one.message.id == found[0].message.id] for found in assessed if found]


def _shifted(original: EventMessage, shift_ns: int) -> EventMessage:
    text = msgspec.json.encode(original).decode()
    moved = _TIME.sub(lambda found: iso_time(time_ns(found[0]) + shift_ns), text)
    revision = msgspec.json.decode(moved, type=EventMessage)
    start = iso_time(time_ns(original.id) + shift_ns)
    return msgspec.structs.replace(revision, id=re.sub("[-:]", "", start)[:17] + "Z")
