"""Passwords, certificates and access rules, against Mosquitto with the shipped files."""

import asyncio
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from tests.brokers import Broker, Listener, needs_mosquitto, wait_until
from tests.service import streams
from tests.service.test_daemon import mark
from tsadaemon.assess.message import time_ns
from tsadaemon.errors import InputError
from tsadaemon.service.broker import mqtt
from tsadaemon.service.broker.connection import Connection
from tsadaemon.service.broker.mqtt import connected
from tsadaemon.service.config import BrokerSettings
from tsadaemon.service.status import reporter

pytestmark = needs_mosquitto

DEPLOY = Path(__file__).parents[2] / "deploy"
ACL = (DEPLOY / "mosquitto.acl").read_text()
LOGIN = "[broker]\nusername = 'tsadaemon'\npassword_file = '../password'"


@pytest.fixture
def guarded(tmp_path, cleanup):
    """The shipped configuration, moved to a free port and a folder of its own."""

    def start(acl=ACL):
        (tmp_path / "tsadaemon.acl").write_text(acl)
        users = tmp_path / "tsadaemon.passwd"
        users.write_text("".join(f"{user}:{user}-pw\n" for user in re.findall(r"^user (\w+)", acl, re.M)))
        subprocess.run(["mosquitto_passwd", "-U", users], check=True)
        (tmp_path / "password").write_text("tsadaemon-pw\n")
        settings = (DEPLOY / "mosquitto.conf").read_text().replace("/etc/mosquitto", str(tmp_path))
        settings = re.sub(r"^listener .*", f"persistence_location {tmp_path}/", settings, flags=re.M)
        broker = cleanup.enter_context(Broker(tmp_path / "broker", settings)).start()
        broker.as_user = lambda user, *topics, **options: cleanup.enter_context(
            Listener(broker, *topics, username=user, password=f"{user}-pw", **options)
        )
        return broker

    return start


def test_the_shipped_rules_let_all_work_and_keep_drills_off_live_topics(guarded, run_daemon):
    broker = guarded()
    daemon = run_daemon(broker.url, LOGIN)
    operator = broker.as_user("operator", "tsa/alarms", "tsa/status", "tsa/margins")
    drill = broker.as_user("drill", "tsa/test/+/+")
    drill.publish("tsa/alarms", '{"forged": true}', qos=1)
    streams.publish(drill, streams.fault(), "tsa/frames/pdc")
    streams.publish(drill, streams.fault(), "tsa/test/r/frames/pdc")
    mark(drill, "r")
    assert drill.on("tsa/test/r/alarms") and daemon.json("/api/status")["frames"] == 0

    streams.publish(broker.as_user("pmu"), streams.fault())
    assert operator.wait_for("tsa/alarms")["verdict"] == "unstable"
    status = daemon.wait_for_status(lambda status: status["broker"]["round_trip_s"])
    assert operator.on("tsa/status") and status["broker"]["mqtt"] == "5"
    assert operator.wait_for("tsa/margins")["state"] == "unknown"


def test_rules_that_lack_the_margins_topic_are_named_and_hold_up_nothing_else(guarded, run_daemon):
    broker = guarded(ACL.replace("topic write tsa/margins/#\n", ""))
    daemon, drill = run_daemon(broker.url, LOGIN), broker.as_user("drill", "tsa/test/+/+")
    assert "Cannot publish on tsa/margins" in daemon.problem("margins")
    streams.publish(drill, streams.fault(), "tsa/test/r/frames/pdc")
    assert drill.wait_for("tsa/test/r/alarms")["verdict"] == "unstable"
    daemon.reload(f"{LOGIN}\n[margins]\nenabled = false")
    daemon.wait_for_status(lambda status: "margins" not in status["problems"])


def test_a_killed_broker_keeps_its_alarms_and_not_the_status_of_a_dead_daemon(
    guarded, run_daemon, monkeypatch
):
    monkeypatch.setattr(reporter, "VALID_S", 2)
    monkeypatch.setattr(reporter, "HEARTBEAT_S", 0.5)
    broker = guarded()
    broker.as_user("operator", "tsa/alarms", session="control room").__exit__()
    daemon = run_daemon(broker.url, LOGIN)
    streams.publish(broker.as_user("pmu"), streams.fault())
    daemon.wait_for_status(lambda status: status["outputs"]["mqtt alarms"]["delivered"])
    status = broker.as_user("operator", "tsa/status").wait_for("tsa/status")
    broker.as_user("pmu").publish("tsa/frames/x", qos=1).wait_for_publish(60)  # the save is over by then
    broker.kill()
    killed_s = time.time()
    daemon.stop()

    broker.start()
    assert broker.as_user("operator", session="control room").wait_for("tsa/alarms")["revision"] == 1
    assert time_ns(status["valid_until"]) - time_ns(status["time"]) == 2 * 10**9
    time.sleep(max(0, killed_s + 3 - time.time()))
    late = broker.as_user("operator", "tsa/status", "tsa/frames/x")
    broker.as_user("pmu").publish("tsa/frames/x", "1")
    late.wait_for("tsa/frames/x")
    assert late.on("tsa/status") == []


def test_a_wrong_password_is_said_plainly_and_never_logged(guarded, run_daemon, tmp_path):
    broker = guarded()
    (tmp_path / "password").write_text("hunter2")
    with capture_logs() as logged:
        daemon = run_daemon(broker.url, LOGIN, wait=False, bundle="none")
        status = daemon.wait_for_status(lambda status: "wrong user name or password" in status["reason"])
    assert "wrong user name or password" in str(logged) and "hunter2" not in str([logged, status])
    (tmp_path / "password").write_text("tsadaemon-pw")
    daemon.wait_for_status(lambda status: status["broker"]["connected"])


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_denied_alarm_stays_in_the_outbox(guarded, run_daemon, tmp_path, monkeypatch, protocol):
    if protocol == "3.1.1":
        monkeypatch.setattr(mqtt, "Connection", lambda url, _: Connection(url, version_5=False))
    broker = guarded(
        ACL.replace("topic readwrite tsa/alarms\n", "").replace("readwrite tsa/probe", "write x")
    )
    daemon = run_daemon(broker.url, LOGIN)
    operator = broker.as_user("operator", "tsa/alarms", "tsa/events")
    streams.publish(broker.as_user("pmu"), streams.fault())
    operator.wait_for("tsa/events")
    wait_until(lambda: "access rules" in daemon.problem("mqtt alarms"))
    assert "does not come back" in daemon.problem("probe")
    assert operator.on("tsa/alarms") == []

    (tmp_path / "tsadaemon.acl").write_text(ACL)
    broker.process.send_signal(signal.SIGHUP)
    operator.wait_for("tsa/alarms", lambda alarm: alarm["revision"] == 1)
    daemon.wait_for_status(lambda status: not {"probe", "mqtt alarms"} & status["problems"].keys())


def test_tls_verifies_the_broker_and_presents_a_certificate(tmp_path, cleanup, run_daemon, certificate):
    (server, server_key), (client, client_key) = certificate("server"), certificate("client")
    settings = f"certfile {server}\nkeyfile {server_key}\ncafile {client}\nrequire_certificate true"
    broker = cleanup.enter_context(Broker(tmp_path / "broker", f"{settings}\nallow_anonymous true")).start()
    url = broker.url.replace("mqtt:", "mqtts:")
    identity = {"cert_file": client, "key_file": client_key}

    async def connect(**settings):
        async with connected(BrokerSettings(**settings)):
            pass

    for settings, said in [
        ({"url": url, **identity}, "cannot be trusted"),
        ({"url": url.replace("127.0.0.1", "localhost"), "ca_file": server, **identity}, "cannot be trusted"),
        ({"url": url, "ca_file": server}, "client certificate"),
        ({"url": broker.url}, "TLS"),
        ({"url": url, "ca_file": server_key}, "broker.ca_file: cannot use"),
    ]:
        with pytest.raises(InputError, match=said):
            asyncio.run(connect(**settings))

    config = f"[broker]\nca_file = '{server}'\ncert_file = '{client}'\nkey_file = '{client_key}'"
    daemon = run_daemon(url, config, bundle="none")
    daemon.wait_for_status(lambda status: status["broker"]["round_trip_s"])
