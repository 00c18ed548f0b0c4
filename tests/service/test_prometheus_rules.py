"""The shipped rules, run by promtool on what a real daemon exports when well, troubled and blind."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.service import streams
from tests.service.receivers import Receiver, message

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")

RULES = Path(__file__).parents[2] / "deploy/prometheus-rules.yml"
MINUTES = 20


def scrape(daemon):
    """Each series' value, and whether it only grows."""
    found = {'up{job="tsadaemon",instance="a"}': (1, False)}
    for family in text_string_to_metric_families(daemon.get("/metrics")[1]):
        for sample in family.samples:
            labels = sample.labels | {"job": "tsadaemon", "instance": "a"}
            named = ",".join(f'{key}="{value}"' for key, value in labels.items())
            found[f"{sample.name}{{{named}}}"] = sample.value, family.type != "gauge"
    return found


def case(before, after, firing):
    """What happened between two scrapes happens again every minute."""
    series = []
    for name, (value, grows) in after.items():
        step = value - before.get(name, (0,))[0] if grows else 0
        series.append({"series": name, "values": f"{value:f}+{step:f}x{MINUTES}"})
    expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
    query = 'group by (alertname) (ALERTS{alertstate="firing"})'
    check = {"expr": query, "eval_time": f"{MINUTES}m", "exp_samples": expected}
    return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}


def test_every_rule_fires_on_its_trouble_and_none_on_a_daemon_that_is_well(
    broker, run_daemon, listen, cleanup, tmp_path
):
    hook = cleanup.enter_context(Receiver(lambda posted: 503))
    daemon, pmus = run_daemon(broker.url, f"[[webhooks]]\nurl = '{hook.url}'"), listen()
    inside, blind = daemon.daemon, scrape(daemon)

    def scraped(wanted):
        """The first scrape with these series at or above these values."""

        def matching():
            now = scrape(daemon)
            return (
                all(any(part in name and now[name][0] >= least for name in now) for part, least in wanted)
                and now
            )

        return daemon.wait_until(matching, wanted)

    with streams.LiveStream(pmus) as stream:
        well = scraped([('state="running"', 1), ('state="secure"', 1)])
        daemon.reload(f"{daemon.config_path.read_text()}\n[margins]\nclearing_ms = 100")
        broker.stop()
        broker.start()
        daemon.wait_until(lambda: inside.intake.live_link.connections == 2, "it to reconnect")
        assert pmus.subscribed.wait(60)
        for row, frames in enumerate(stream.frames):
            frames[0].stat = 0x2000
            if row % 3 == 0:
                del frames[1]
        slow = message(latency_ms=400.0)
        daemon.loop.call_soon_threadsafe(inside.outbox.post, slow, True, None, None, False)
        for observe in inside.observers:
            daemon.loop.call_soon_threadsafe(observe, slow)
        daemon.loop.call_soon_threadsafe(inside.intake.counts.drop, "error", "a bug")
        daemon.wait_for_status(lambda status: status["broker"]["connected"])
        for _ in range(10):
            pmus.publish("tsa/frames/x", b"junk")
        troubled = scraped(
            [
                ('state="degraded"', 1),
                ("tsa_ready", 1),
                ('state="insecure"', 1),
                ("malformed messages", 10),
                ('kind="data"', 1),
                ('loss_ratio{pmu="BUS2"', 0.25),
            ]
        )

    every = set(re.findall(r"alert: (\w+)", RULES.read_text()))
    tests = [
        case(well, well, []),
        case(well, troubled, every - {"TsaDown", "TsaBlind", "TsaMarginsUnknown"}),
        case(blind, blind, ["TsaBlind", "TsaDegraded", "TsaMarginsUnknown"]),
        case({}, {}, ["TsaDown"]),
    ]
    (plan := tmp_path / "plan.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    done = subprocess.run(["promtool", "test", "rules", plan], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
