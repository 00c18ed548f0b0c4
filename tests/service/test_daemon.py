import json
import shutil
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.brokers import Broker, Listener, needs_mosquitto, wait_until
from tests.service import streams
from tests.service.receivers import Receiver
from tsadaemon.assess.bundle import SHIPPED
from tsadaemon.assess.pipeline import Pipeline
from tsadaemon.service.intake import intake, processor, runs
from tsadaemon.service.status import problems


def mark(heard, run, n=1, end=True):
    heard.publish(f"tsa/test/{run}/mark", json.dumps({"n": n, "end": end}))
    return heard.wait_for(f"tsa/test/{run}/marked", lambda answer: answer["n"] == n)


def test_the_status_follows_the_data(broker, run_daemon, listen):
    heard = listen("tsa/status")
    daemon = run_daemon(broker.url)
    first = heard.wait_for("tsa/status")
    assert (first["state"], first["pmus_reporting"], len(first["pmus_missing"])) == ("blind", 0, 39)
    assert daemon.get("/readyz")[0] == 503

    with streams.LiveStream(heard):
        running = heard.wait_for("tsa/status", lambda status: status["state"] == "running")
        assert (running["pmus_reporting"], running["bundle"]) == (39, daemon.daemon.bundle.label)
        wait_until(lambda: daemon.get("/readyz")[0] == 200)
        daemon.wait_for_status(lambda status: status["pmus"]["BUS16"]["rate_fps"] == 60)
        wait_until(lambda: 'tsa_pmu_clock_locked{pmu="BUS16"} 1.0' in daemon.get("/metrics")[1])
    wait_until(lambda: heard.on("tsa/status")[-1]["state"] == "blind")


def test_the_status_is_never_running_with_no_pmu_reporting(broker, run_daemon, listen, monkeypatch):
    monkeypatch.setattr(problems, "RAISE_AFTER_S", 600)
    heard = listen("tsa/status")
    daemon = run_daemon(broker.url, bundle="none")
    with streams.LiveStream(heard):
        heard.wait_for("tsa/status", lambda status: status["state"] == "running")
    assert daemon.wait_for_status(lambda status: not status["pmus_reporting"])["state"] == "blind"


def test_old_data_is_assessed_and_said_to_be_old(broker, run_daemon, listen):
    heard = listen("tsa/alarms")
    daemon = run_daemon(broker.url)
    streams.publish(heard, streams.dated(streams.fault(), time.time_ns() - 60 * 10**9))
    alarm = heard.wait_for("tsa/alarms")
    assert alarm["late"] and 58_000 < alarm["age_ms"] < 200_000
    assert "old" in daemon.problem("data-age")


def test_a_stable_fault_is_an_event_and_no_alarm(broker, run_daemon, listen):
    heard = listen("east/tsa/#")
    run_daemon(broker.url, "prefix = 'east/tsa'")
    streams.publish(heard, streams.fault(streams.STABLE_S, 6.2), "east/tsa/frames/pdc")
    last = heard.wait_for("east/tsa/events", lambda message: message["outcome"])
    assert (last["verdict"], last["outcome"], heard.on("east/tsa/alarms")) == ("stable", "held", [])


def test_a_test_run_stays_apart_from_everything_live(broker, run_daemon, listen, cleanup):
    heard, hook = listen("tsa/alarms", "tsa/events", "tsa/test/+/+"), cleanup.enter_context(Receiver())
    daemon = run_daemon(broker.url, f"[[webhooks]]\nurl = '{hook.url}'")
    assert mark(heard, "r1", 0, end=False)["bundle"] == daemon.daemon.bundle.label
    streams.publish(heard, streams.fault(), "tsa/test/r1/frames/pdc")
    mark(heard, "r1")
    first, *_, last = heard.on("tsa/test/r1/alarms")
    assert (first["verdict"], first["test"], first["age_ms"], first["late"]) == (
        "unstable",
        True,
        None,
        False,
    )
    assert "r1" in first["id"] and last["outcome"]
    assert heard.on("tsa/alarms") == heard.on("tsa/events") == hook.headers == []
    assert (daemon.json("/api/status")["frames"], len(daemon.daemon.intake.runs)) == (0, 0)


def test_a_run_that_falls_silent_is_finished(broker, run_daemon, listen, monkeypatch):
    monkeypatch.setattr(runs, "IDLE_S", 0.5)
    heard = listen("tsa/test/+/events")
    daemon = run_daemon(broker.url)
    heard.publish("tsa/test/r/frames/pdc", streams.one_payload(streams.fault()[:70]))
    assert heard.wait_for("tsa/test/r/events")["clear_time"] is None
    wait_until(lambda: not daemon.daemon.intake.runs)


def test_limits_are_enforced_and_reported(broker, run_daemon, listen, monkeypatch):
    monkeypatch.setattr(runs, "IDLE_S", 600)
    monkeypatch.setattr(runs, "IDLE_WHEN_FULL_S", 600)
    heard = listen("tsa/test/+/marked")
    daemon = run_daemon(broker.url, "[limits]\npayload_kb = 20\ntest_runs = 2\npmus = 5", bundle="none")
    instant = streams.payloads(streams.quiet())[0]
    for run in "abc":
        heard.publish(f"tsa/test/{run}/frames/pdc", instant)
    assert "dropped" not in mark(heard, "b", end=False)
    assert "limits.test_runs" in mark(heard, "c")["reason"]
    heard.publish("tsa/frames/big", bytes(21 << 10))
    heard.publish("tsa/frames/deep", b"\x91" * 20_000)
    streams.publish(heard, streams.quiet())
    status = daemon.wait_for_status(lambda status: status["pmus"] and status["dropped"]["malformed messages"])
    assert len(status["pmus"]) == 5
    assert [status["dropped"][f"{why} messages"] for why in ("oversized", "malformed", "shed")] == [1, 1, 1]


def test_overload_sheds_test_runs_and_says_so(broker, run_daemon, listen, monkeypatch):
    monkeypatch.setattr(intake, "BEHIND_AFTER_S", 0.1)
    push = Pipeline.push
    monkeypatch.setattr(Pipeline, "push", lambda *arguments: time.sleep(0.01) or push(*arguments))
    heard = listen("tsa/test/+/marked")
    daemon = run_daemon(broker.url, bundle="none")
    instants = streams.payloads(streams.quiet(6.0))
    for payload in instants:
        heard.publish("tsa/frames/pdc", payload)
    wait_until(lambda: daemon.daemon.intake.runs.shedding)
    heard.publish("tsa/test/r/frames/pdc", instants[0])
    assert "overloaded" in mark(heard, "r")["reason"]
    assert "backlogged" in daemon.problem("backlog")
    daemon.wait_for_status(lambda status: status["frames"] == 39 * len(instants))


def test_a_retained_fault_triggers_nothing(broker, run_daemon, listen):
    heard = listen("tsa/events", "tsa/test/+/+")
    for topic in ("tsa/frames/pdc", "tsa/test/r/frames/pdc"):
        heard.publish(topic, streams.one_payload(streams.fault()), 1, retain=True).wait_for_publish(60)
    daemon = run_daemon(broker.url)
    mark(heard, "r")
    status = daemon.wait_for_status(lambda status: status["dropped"]["retained messages"] == 2)
    assert status["frames"] == 0 and heard.on("tsa/events") == heard.on("tsa/test/r/events") == []


def test_a_reload_loses_no_frame_and_a_bad_one_changes_nothing(broker, run_daemon, listen, tmp_path):
    other = shutil.copytree(SHIPPED, tmp_path / "other")
    manifest = json.loads((other / "bundle.json").read_text())
    (other / "bundle.json").write_text(json.dumps(manifest | {"name": "other"}))
    heard = listen("tsa/alarms")
    daemon = run_daemon(broker.url)
    first = daemon.daemon.bundle.label

    with streams.LiveStream(heard) as stream:
        for bad, said in [("prefx = 1", "prefx"), ("bundle = 'nil'", "nil"), ("snapshot = 'x'", "snapshot")]:
            daemon.reload(bad)
            status = daemon.wait_for_status(lambda status, said=said: said in status["reason"])
            assert status["bundle"] == first
        daemon.reload(f"bundle = '{other}'\nsnapshot = '{other}/grid.raw'\ninstance = 'new'")
        daemon.wait_for_status(lambda status: "restart is needed to change instance" in status["reason"])
        assert daemon.daemon.bundle.snapshot is not None
    daemon.wait_for_status(lambda status: status["frames"] == 39 * stream.instants)
    streams.publish(heard, streams.dated(streams.fault(), time.time_ns()))
    assert heard.wait_for("tsa/alarms")["bundle"].startswith("other@")


def test_a_reload_takes_up_a_new_channel_map_and_its_topics(broker, run_daemon, listen):
    heard = listen("tsa/test/+/marked")
    daemon = run_daemon(broker.url, bundle="none")
    daemon.reload(
        "[[channel_map.topics]]\ntopic = '#'\nformat = 'msgpack'\n[channel_map.pmus.BUS1]\nname = 'North'"
    )
    with streams.LiveStream(heard, "site/pdc"):
        daemon.wait_for_status(lambda status: "North" in status["pmus"])
        streams.publish(heard, streams.ending_now(streams.quiet()), "tsa/test/r/frames/pdc")
        mark(heard, "r")
        seen = daemon.json("/api/status")["frames"]
        status = daemon.wait_for_status(lambda status: status["frames"] > seen)
    assert "BUS1" not in status["pmus"] and status["dropped"]["malformed messages"] == 0


@needs_mosquitto
@pytest.mark.parametrize("topics", ["site/+", "tsa/frames/#"])
def test_frames_arrive_once_through_a_shared_subscription(broker, run_daemon, listen, topics):
    config = f"[[channel_map.topics]]\ntopic = '$share/group/{topics}'\nformat = 'villas'\ncolumns = ['V']"
    daemon = run_daemon(broker.url, config, bundle="none")
    sample = [{"ts": {"origin": [1_800_000_000, 0]}, "sequence": 1, "data": [{"real": 1e5, "imag": 0}]}]
    listen().publish(topics[:-1] + "north", json.dumps(sample))
    status = daemon.wait_for_status(
        lambda status: status["frames"] or status["dropped"]["malformed messages"]
    )
    assert (status["messages"], status["frames"], status["dropped"]["malformed messages"]) == (1, 1, 0)


def test_any_name_stays_text(broker, run_daemon, listen):
    heard = listen("tsa/status")
    daemon = run_daemon(broker.url, bundle="none")
    for row in range(40):
        for name in ("\ud800", 'a"\n} 1', "<b>é</b>"):
            frame = {"pmu": name, "t": 10**18 + row * 10**8 // 6, "phasors": {"V": [1, 0], name: [1, 0]}}
            heard.publish("tsa/frames/pdc", json.dumps(frame))
        heard.publish("tsa/frames/pdc", json.dumps({"pmu": "x", "t": "\ud800", "phasors": {"\ud800": 1}}))
    daemon.wait_for_status(lambda status: "<b>é</b>" in status["pmus"])
    status = daemon.wait_for_status(lambda status: "cannot be read" in status["reason"])
    assert status["dropped"]["error messages"] == 0
    families = text_string_to_metric_families(daemon.get("/metrics")[1])
    assert "<b>é</b>" in {sample.labels.get("pmu") for family in families for sample in family.samples}


def test_an_alarm_waits_out_a_broker_outage(tmp_path, run_daemon, cleanup):
    broker = cleanup.enter_context(Broker(tmp_path / "broker")).start()
    daemon = run_daemon(broker.url)
    heard = cleanup.enter_context(Listener(broker, "tsa/alarms"))
    streams.publish(heard, streams.fault()[:70])
    daemon.wait_for_status(lambda status: status["frames"] == 39 * 70)
    broker.stop()
    assert broker.url in daemon.problem("broker")
    daemon.wait_for_status(lambda status: status["outputs"]["mqtt alarms"]["waiting"])
    daemon.stop()

    broker.start()
    assert heard.subscribed.wait(60)
    run_daemon(broker.url)
    assert heard.wait_for("tsa/alarms")["late"]


def test_a_pair_masks_neither_status_nor_verdict(broker, run_daemon, start_daemon, listen):
    heard = listen("tsa/status/#", "tsa/events")
    north = run_daemon(broker.url, "instance = 'north'", name="north")
    south = start_daemon("--instance", "south", "--bundle", "none")
    streams.publish(heard, streams.fault())
    said = [heard.wait_for("tsa/events", lambda m, n=n: m["instance"] == n) for n in ("north", "south")]
    assert [message["bundle"] is None for message in said] == [False, True]
    assert [message["outcome"] for message in said] == [None, "slipped"]  # one predicts, the other measures
    assert said[0]["id"] == said[1]["id"]
    south.kill()
    heard.wait_for("tsa/status/south", lambda status: status["state"] == "lost")
    assert heard.on("tsa/status/north")[-1]["state"] != "lost" and heard.on("tsa/status") == []
    assert north.daemon.intake.live_link.connections == 1


def test_two_daemons_of_one_name_are_noticed_and_the_survivor_restores_the_status(broker, run_daemon, listen):
    one, other = (run_daemon(broker.url, name=name, bundle="none") for name in ("one", "other"))
    assert "same instance name" in one.problem("probe")
    heard = listen("tsa/status")
    other.stop()
    heard.wait_for("tsa/status", lambda status: status["state"] == "stopped")
    wait_until(lambda: heard.on("tsa/status")[-1]["state"] == "blind", timeout_s=20)
    assert one.daemon.intake.live_link.connections == 1


def test_a_failing_pipeline_shows_in_the_health_check(broker, run_daemon, listen, monkeypatch):
    monkeypatch.setattr(processor, "FAILING_AFTER_S", 0.2)
    daemon = run_daemon(broker.url, bundle="none")
    assert daemon.get("/healthz")[0] == 200
    monkeypatch.setattr(Pipeline, "push", lambda *arguments: 1 / 0)
    with streams.LiveStream(listen()):
        wait_until(lambda: daemon.get("/healthz")[0] == 503)
    assert "ZeroDivisionError" in daemon.problem("error")


def test_it_works_with_a_broker_that_lacks_mqtt_5(tmp_path, run_daemon, cleanup):
    broker = cleanup.enter_context(Broker(tmp_path / "broker", embedded=True)).start()
    heard = cleanup.enter_context(Listener(broker, "tsa/alarms"))
    daemon = run_daemon(broker.url)
    streams.publish(heard, streams.fault())
    assert heard.wait_for("tsa/alarms")["verdict"] == "unstable"
    status = daemon.wait_for_status(lambda status: status["outputs"]["mqtt alarms"]["delivered"])
    assert status["broker"]["mqtt"] == "3.1.1" and status["broker"]["round_trip_s"]
