"""A recording's events, and both explanations of each."""

import logging
from importlib.util import find_spec
from pathlib import Path

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.monitor import Revision
from tsadaemon.cli.playback import Playback
from tsadaemon.errors import InputError
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.service.web.console.masking import Window, explain_by_masking, window_of
from tsadaemon.service.web.console.traces import Json, listed
from tsadaemon.service.web.console.view import Record

MOST_EVENTS = 20
_HOTTEST_CHANNELS = 16


def records_in(file: Path, channel_map: ChannelMap, bundle: Bundle | None) -> list[Record]:
    """In order of time. Of more than `MOST_EVENTS`, alarms are kept first."""
    records, so_far, count = list[Record](), list[Revision](), 0
    for revision in Playback([file], channel_map, bundle).revisions():
        so_far.append(revision)
        if revision.final:
            records.append(record_of(so_far))
            so_far, count = [], count + 1
        if len(records) > MOST_EVENTS:
            del records[min(reversed(range(len(records))), key=lambda k: _alarmed(records[k]))]
    if not records:
        raise InputError(f"{file}: there is no fault to explain")
    if count > len(records):
        log = logging.getLogger(__name__)
        log.warning("%s holds %d events; the report has %d, alarms first", file, count, len(records))
    return records


def record_of(revisions: list[Revision]) -> Record:
    """From all the revisions of one event."""
    forecasts = {one.message.revision: one.forecast for one in revisions if one.forecast}
    return Record([one.message for one in revisions], revisions[-1].recording, forecasts)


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
