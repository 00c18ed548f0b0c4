"""Acknowledgements between two daemons on one broker."""

import pytest

from tests.console.events import raise_alarm, slipped
from tests.console.test_routes import alarms, post
from tests.service import streams
from tsadaemon.service.web.console import pair

WARNING = {"verdict": "uncertain", "severity": "warning"}
TOPIC = "tsa/probe/pair/acknowledgements"


@pytest.fixture
def start(broker, run_daemon, monkeypatch):
    monkeypatch.setattr(pair, "ASK_EVERY_S", 0.2)
    return lambda name: run_daemon(broker.url, f"instance = '{name}'", name, bundle="none")


def acknowledge(daemon, event_id, revision, note):
    url = f"{daemon.http}/api/events/{event_id}/acknowledgements"
    assert post(url, {"revision": revision, "note": note})[0] == 204


def notes(daemon, event_id):
    return [
        (one["revision"], one["note"]) for one in daemon.json(f"/api/events/{event_id}")["acknowledgements"]
    ]


def test_an_acknowledgement_reaches_the_other_daemon_even_if_it_was_down(start, listen):
    east, west = start("east"), start("west")
    for daemon in east, west:
        raise_alarm(daemon, "first", 1, **slipped())
        raise_alarm(daemon, "second", 1, **slipped())
    for nonsense in b"\xff", b"[" * 2000, b'{"type": "acknowledgement", "id": "first"}':
        listen().publish(TOPIC, nonsense, qos=1).wait_for_publish(60)
    acknowledge(east, "first", 1, "Seen in the east")
    west.wait_until(lambda: len(alarms(west)) == 1, "the first to go")

    east.stop()
    acknowledge(west, "second", 1, "Seen in the west")
    east = start("east")
    east.wait_until(lambda: notes(east, "second") and not alarms(east), "the second to go")
    for daemon in east, west:
        assert notes(daemon, "first") + notes(daemon, "second") == [
            (1, "Seen in the east"),
            (1, "Seen in the west"),
        ]


def test_it_covers_only_what_the_operator_saw(start):
    east, west = start("east"), start("west")
    for daemon in east, west:
        raise_alarm(daemon, "differs", 1, **WARNING)
        raise_alarm(daemon, "agrees", 1, **WARNING)
    raise_alarm(east, "differs", 2, **WARNING)
    raise_alarm(west, "differs", 2)
    raise_alarm(east, "agrees", 2, **WARNING)
    raise_alarm(east, "agrees", 3, **slipped())
    raise_alarm(west, "agrees", 2, **slipped(), as_of="2026-01-01T00:00:03.416667Z")
    acknowledge(east, "differs", 2, "Only a warning")
    acknowledge(east, "agrees", 3, "The slip")
    west.wait_until(lambda: len(alarms(west)) == 1, "the slip to go")
    assert [(one["id"], one["acknowledged"]) for one in alarms(west)] == [("differs", False)]
    assert notes(west, "differs") + notes(west, "agrees") == [(1, "Only a warning"), (2, "The slip")]


def test_one_operator_sees_what_the_other_has_acknowledged(start, listen, visit):
    expect = pytest.importorskip("playwright.sync_api").expect
    east, west = (visit(start(name).http, charts=False) for name in ("east", "west"))
    streams.publish(listen(), streams.fault(record_s=3.0))
    for page in east, west:
        expect(page.locator(".headline")).to_have_text("Alarm: synchronism lost")
    east.get_by_role("button", name="Acknowledge").click()
    east.get_by_role("dialog").get_by_role("button", name="Acknowledge").click()
    expect(west.locator(".banner .tag")).to_have_text(["Active", "Acknowledged"])
