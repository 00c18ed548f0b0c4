"""The real commands, as processes, through a real broker."""

import json
import resource
import signal
import socket
import subprocess
import sys
from unittest.mock import ANY

from tests.brokers import wait_until
from tests.service import streams
from tests.service.streams import substance
from tsadaemon.formats import msgpack
from tsadaemon.formats.tables.writer import write_csv


def tsadaemon(*arguments):
    command = [sys.executable, "-m", "tsadaemon", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_fault_raises_an_alarm_that_assess_and_the_export_agree_with(start_daemon, listen, tmp_path):
    heard = listen("tsa/alarms", "tsa/events")
    daemon = start_daemon()
    recording = streams.fault(record_s=3.0)
    for frames in msgpack.frames_of(recording):
        for frame in frames:
            heard.publish(f"tsa/frames/{frame.pmu}", msgpack.encode(frame))
        heard.publish("pace", qos=1).wait_for_publish(60)

    alarm = heard.wait_for("tsa/alarms")
    assert (alarm["verdict"], alarm["severity"], alarm["revision"]) == ("unstable", "critical", 1)
    assert (alarm["line"], alarm["machines"], alarm["test"]) == ([28, 29], [38], False)
    assert alarm["latency_ms"] > 0 and alarm["late"] == (alarm["age_ms"] > 2000)
    last = heard.wait_for("tsa/events", lambda message: message["outcome"])
    assert last["outcome"] == "slipped"
    assert len(daemon.json(f"/api/events/{alarm['id']}")["revisions"]) == last["revision"]
    assert daemon.stop() == 0

    (listed,) = tsadaemon("events", "--state-dir", daemon.state_dir, "--json").splitlines()
    assert substance(json.loads(listed)) == substance(last)
    write_csv(tmp_path / "sent.csv", [recording])
    tsadaemon("events", "--state-dir", daemon.state_dir, "--export", alarm["id"], tmp_path / "export.csv")
    assessed = tsadaemon("assess", "--json", tmp_path / "sent.csv", tmp_path / "export.csv").splitlines()
    published = [substance(message) for message in heard.on("tsa/events")]
    assert [substance(json.loads(line)) for line in assessed] == published * 2


def test_its_life_under_systemd(broker, start_daemon, listen, tmp_path, cleanup):
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(str(tmp_path / "n"))
    manager.settimeout(120)

    def told_until(line):
        told = []
        while line not in told:
            told += manager.recv(4096).decode().splitlines()
        return told

    broker.stop()
    env = {"NOTIFY_SOCKET": str(tmp_path / "n"), "WATCHDOG_USEC": "2000000"}
    daemon = start_daemon("--bundle", "none", wait=False, env=env)
    assert "READY=1" not in told_until("WATCHDOG=1") + told_until("WATCHDOG=1")
    assert (daemon.get("/healthz")[0], daemon.get("/readyz")[0]) == (200, 503)
    broker.start()
    told_until("READY=1")
    heard = listen("tsa/status")
    assert heard.wait_for("tsa/status")["state"] == "blind"

    daemon.config_path.write_text("[log]\nformat = 'json'")
    daemon.process.send_signal(signal.SIGHUP)
    assert "RELOADING=1" in told_until("READY=1")
    wait_until(lambda: '"event": "reloaded"' in daemon.log)

    daemon.process.send_signal(signal.SIGTERM)
    told_until("STOPPING=1")
    assert daemon.process.wait(60) == 0
    assert listen("tsa/status").wait_for("tsa/status")["state"] == "stopped"
    assert "Traceback" not in daemon.log


def test_a_stop_that_cannot_write_logs_what_it_held_and_fails(start_daemon, listen):
    heard = listen("tsa/events", "tsa/status")
    daemon = start_daemon("--bundle", "none", config="[log]\nformat = 'json'")
    daemon.wait_until(lambda: "\ntsa_store_waiting 0" in daemon.get("/metrics")[1], "the store to open")
    largest = (daemon.state_dir / "events.db-wal").stat().st_size
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (largest, largest))
    streams.publish(heard, streams.fault())
    first = heard.wait_for("tsa/events")
    assert daemon.stop() == 1
    lines = [json.loads(line) for line in daemon.log.splitlines() if "a revision was not stored" in line]
    assert substance(json.loads(lines[0]["message"])) == substance(first)
    stopped = heard.wait_for("tsa/status", lambda status: status["state"] == "stopped")
    assert "could not store" in stopped["reason"]


def test_an_event_left_open_by_a_kill_is_closed_with_its_alarm_standing(start_daemon, listen):
    heard = listen("tsa/alarms", "tsa/test/r/alarms")
    daemon = start_daemon()
    window = streams.fault()[: streams.closing_row() + 1]
    streams.publish(heard, window)
    streams.publish(heard, window, "tsa/test/r/frames/pdc")
    firsts = {topic: heard.wait_for(topic) for topic in ("tsa/alarms", "tsa/test/r/alarms")}
    wait_until(lambda: len(daemon.json("/api/events")) == 2)
    daemon.kill()

    daemon.start()
    for topic, first in firsts.items():
        last = heard.wait_for(topic, lambda message: message["outcome"])
        assert last["reason"].startswith(first["reason"][:-1]) and "outcome is unknown" in last["reason"]
        assert substance(last) == substance(first) | {"revision": 2, "outcome": "unknown", "reason": ANY}
    stored = daemon.json("/api/events")
    assert [(event["open"], event["outcome"]) for event in stored] == [(False, "unknown")] * 2
    standing = wait_until(lambda: daemon.json("/console/data/live/0")["alarms"])
    assert [(alarm["severity"], alarm["acknowledged"]) for alarm in standing] == [("critical", False)] * 2
