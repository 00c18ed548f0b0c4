"""A recording's events, and both explanations of each."""

import sys
from importlib.util import find_spec
from pathlib import Path

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.checks.coverage import Coverage
from tsadaemon.assess.monitor import Revision
from tsadaemon.assess.pipeline import Pipeline
from tsadaemon.cli.caveats import blind_spots, why_unwatched
from tsadaemon.errors import InputError
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.service.console.masking import Window, explain_by_masking, window_of
from tsadaemon.service.console.traces import Json, listed
from tsadaemon.service.console.view import Record

MOST_EVENTS = 20
_HOTTEST_CHANNELS = 16


def records_in(file: Path, channel_map: ChannelMap, bundle: Bundle | None) -> list[Record]:
    """In order of time. Of more than `MOST_EVENTS`, alarms are kept first."""
    pipeline, records, so_far, count = Pipeline(bundle), list[Record](), list[Revision](), 0

    def take(revisions: list[Revision]) -> None:
        nonlocal count
        for revision in revisions:
            so_far.append(revision)
            if revision.final:
                forecasts = {one.message.revision: one.forecast for one in so_far if one.forecast}
                records.append(Record([one.message for one in so_far], revision.recording(), forecasts))
                so_far.clear()
                count += 1
            if len(records) > MOST_EVENTS:
                del records[min(reversed(range(len(records))), key=lambda k: _alarmed(records[k]))]

    coverage = Coverage(bundle)
    for chunk in read_recording(file, channel_map):
        coverage.add(chunk)
        take(pipeline.push(chunk))
    take(pipeline.finish())
    if not records:
        health = pipeline.health()
        why = why_unwatched(health, coverage)
        doubts = [] if why else blind_spots(health, coverage)
        raise InputError(" ".join([f"{file}: {why or 'it holds no fault to explain'}.", *doubts]))
    if count > len(records):
        print(
            f"warning: {file} holds {count} events; the report has {len(records)}, alarms first",
            file=sys.stderr,
        )
    return records


def explanation_of(record: Record, bundle: Bundle | None) -> Json:
    try:
        window = window_of(record, bundle)
    except InputError as error:
        return {"refusal": str(error)}
    assert bundle
    return explain_by_masking(bundle, window) | {
        "heat": _heat(bundle, window) if find_spec("torch") else None
    }


def _alarmed(record: Record) -> bool:
    return any(message.severity for message in record.revisions)


def _heat(bundle: Bundle, window: Window) -> Json:
    from tsadaemon.learn.gradcam import explain_window

    heat = explain_window(bundle, window.t_s, window.phasors)
    hottest = heat.ranking[:_HOTTEST_CHANNELS]
    return {
        "unstable": heat.unstable,
        "channel_count": len(heat.channels),
        "instants_ms": listed(heat.instants_s * 1e3, 0),
        "rows": [(str(heat.channels[k]), listed(heat.values[:, k], 2)) for k in hottest],
    }
