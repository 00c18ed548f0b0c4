"""The console's routes, without a browser."""

import json
import urllib.error
import urllib.request

import pytest

from tests.service import streams

JSON = {"Content-Type": "application/json"}


def post(url, body, headers=JSON):
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def alarms(daemon):
    return daemon.json("/console/data/live/0")["alarms"]


@pytest.fixture
def alarmed(broker, run_daemon, listen):
    daemon = run_daemon(broker.url)
    streams.publish(listen(), streams.fault(record_s=3.0))
    daemon.wait_until(lambda: [one for one in alarms(daemon) if one["outcome"]], "the slip")
    return daemon, f"/api/events/{alarms(daemon)[0]['id']}"


def test_an_alarm_outlives_a_restart_until_it_is_acknowledged(alarmed, broker, run_daemon):
    daemon, event = alarmed
    daemon.stop()
    daemon = run_daemon(broker.url, bundle="none")
    (alarm,) = daemon.wait_until(lambda: alarms(daemon), "the stored alarm")
    assert (alarm["severity"], alarm["active"], alarm["acknowledged"]) == ("critical", False, False)

    status, why = daemon.get(f"{event}/explanation")
    assert (status, "no longer loaded" in why) == (409, True)
    assert daemon.json(f"/console/data/events/{alarm['id']}")["on_grid"] is False

    assert post(f"{daemon.http}{event}/acknowledgements", {"revision": 1, "note": "seen"})[0] == 204
    assert alarms(daemon) == []
    assert daemon.json(event)["acknowledgements"][0]["note"] == "seen"


def test_what_is_refused(alarmed):
    daemon, event = alarmed
    url, good = f"{daemon.http}{event}/acknowledgements", {"revision": 1}
    assert post(url, good, JSON | {"Origin": "http://elsewhere.example"})[0] == 403
    assert post(url, good, JSON | {"Host": "elsewhere.example"})[0] == 403
    assert post(url, good, {"Content-Type": "text/plain"})[0] == 415
    assert post(url, {"revision": 99})[0] == 404
    for bad in ([], {}, {"revision": 2**70}, good | {"note": "x" * 2001}, good | {"note": "\ud800"}):
        assert post(url, bad)[0] == 400
    assert not alarms(daemon)[0]["acknowledged"]
    assert post(f"{daemon.http}/demo/faults", {"line": "28-29", "duration_ms": 200})[0] == 404
    for path in ("/console/..%2Froutes.py", "/console/data/events/x", "/api/events/x/recording.csv"):
        assert daemon.get(path)[0] == 404


def test_each_piece_of_the_plots_is_sent_once_and_holds_the_fault(alarmed):
    daemon, _ = alarmed
    everything = daemon.json("/console/data/live/0")
    assert min(v_pu for piece in everything["pieces"] for v_pu in piece["voltage"]["lowest"]) < 0.5
    times = [t_ms for piece in everything["pieces"] for t_ms in piece["t_ms"]]
    later = daemon.json(f"/console/data/live/{everything['last_piece']}")
    times += [t_ms for piece in later["pieces"] for t_ms in piece["t_ms"]]
    assert times == sorted(set(times))
