"""Revisions made to order, which then take a running daemon's own way to the broker, store and console."""

from tests.service import streams
from tests.service.receivers import message
from tsadaemon.assess.message import DisturbanceEntry
from tsadaemon.assess.revisions import Revision


def raise_alarm(daemon, event_id, revision, **changed):
    said = message(event_id, revision, **{"as_of": f"2026-01-01T00:00:{revision:02}.400000Z"} | changed)
    made = Revision(said, True, said.outcome is not None, None, streams.fault())
    daemon.loop.call_soon_threadsafe(daemon.daemon._publish, [(made, None)], None)
    daemon.wait_until(lambda: (daemon.daemon.history.event(event_id) or {}).get("revision") == revision, "it")


def slipped():
    return {"outcome": "slipped", "reason": "Machine 38 has lost synchronism, after the loss of line 28-29."}


def fault_on(reason):
    fault = DisturbanceEntry("fault", "2026-01-01T00:07:00.000000Z", [16, 17])
    unknown = dict.fromkeys(["clear_time", "line", "circuit", "machines", "slip_time", "p_unstable"])
    return unknown | {
        "verdict": "unassessable",
        "severity": "warning",
        "reason": reason,
        "disturbances": [fault],
    }
