import asyncio
import base64
import ssl
import urllib.request

import pytest

from tests.service import streams
from tsadaemon.errors import InputError
from tsadaemon.service.config import HttpSettings
from tsadaemon.service.guard import Guard

TOKEN = "0123456789abcdef"


def test_events_are_listed_searched_acknowledged_and_counted(broker, run_daemon, listen):
    heard = listen("tsa/alarms")
    daemon = run_daemon(broker.url)
    assert daemon.json("/api/events") == []
    streams.publish(heard, streams.fault())
    alarm = heard.wait_for("tsa/alarms")

    assert [event["id"] for event in daemon.json("/api/events?text=28-29&test=false")] == [alarm["id"]]
    assert daemon.json("/api/events?verdict=stable") == []
    assert [daemon.get(f"/api/events{bad}")[0] for bad in ("?limit=0", "?x=1", "/none")] == [400, 400, 404]
    noted = daemon.daemon.acknowledge(alarm["id"], 1, "seen")
    assert asyncio.run_coroutine_threadsafe(noted, daemon.loop).result(60)
    event = daemon.json(f"/api/events/{alarm['id']}")
    assert event["acknowledgements"][0]["note"] == "seen" and event["revisions"][0]["verdict"] == "unstable"

    text = daemon.get("/metrics")[1]
    assert 'tsa_events_total{test="false",verdict="unstable"} 1.0' in text


def test_other_sites_and_foreign_hosts_are_refused(broker, run_daemon):
    daemon = run_daemon(broker.url, bundle="none")
    for headers, expected in [
        ({"Host": f"localhost:{daemon.port}"}, 200),
        ({"Origin": daemon.http, "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": f"elsewhere.test:{daemon.port}"}, 403),
        ({"Host": "elsewhere.test@localhost"}, 403),
        ({"Origin": "http://elsewhere.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ]:
        assert daemon.get("/api/status", headers)[0] == expected, headers


def test_a_token_guards_every_path(broker, run_daemon, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    daemon = run_daemon(broker.url, "[http]\ntoken_file = '../token'\nhosts = ['TSA.test']", bundle="none")
    for path in ("/", "/healthz", "/metrics", "/api/events", "/api/status"):
        assert daemon.get(path)[0] == 401
    basic = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    for offered, expected in [
        (f"Bearer {TOKEN}", 200),
        (f"Basic {basic}", 200),
        ("Basic é", 401),
        ("Bearer é", 401),
    ]:
        assert daemon.get("/healthz", {"Authorization": offered, "Host": "tsa.test"})[0] == expected


def test_a_short_token_is_refused(tmp_path):
    (tmp_path / "token").write_text("short")
    with pytest.raises(InputError, match="at least 16"):
        Guard(HttpSettings(token_file=tmp_path / "token"))


def test_it_serves_https(broker, run_daemon, certificate):
    cert, key = certificate("web")
    daemon = run_daemon(broker.url, f"[http]\ncert_file = '{cert}'\nkey_file = '{key}'", bundle="none")
    https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=cert))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
    with opener.open(f"https://127.0.0.1:{daemon.port}/healthz") as response:
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
