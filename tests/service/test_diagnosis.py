import json
import shutil
from dataclasses import replace

import pytest

from tests.assess.disturbances import recorded, scenario
from tests.assess.sites import shipped
from tests.service.streams import LiveStream
from tsadaemon.service.config import Config
from tsadaemon.service.intake.intake import Intake
from tsadaemon.service.status.diagnosis import of_bundle, of_data


@pytest.mark.parametrize(("duration_s", "resting"), [(0.08, False), (0.2, True)])
def test_the_status_is_blind_while_the_triggers_rest_after_a_slip(duration_s, resting):
    intake = Intake(Config(), shipped(), print)
    intake.live.pipeline.push(recorded(scenario(duration_s), 3.0), 0.0)
    found = dict(of_data(intake.live.health(0.0), 0.0, intake, 0.0))
    assert ("slip" in found and found["slip"].blind) == resting


def test_a_bundle_that_is_not_fit_to_use_keeps_the_daemon_degraded(broker, run_daemon, listen, tmp_path):
    folder = shutil.copytree(shipped().folder, tmp_path / "trial")
    report = {"fit_to_use": False, "objections": ["missed is 2, and should be at most 0"]}
    (folder / "report.json").write_text(json.dumps(shipped().report | report))
    daemon = run_daemon(broker.url, "margins.enabled = false", bundle=str(folder))
    assert "unfit-bundle" in daemon.json("/api/status")["problems"]  # before any frame has come
    with LiveStream(listen()):
        status = daemon.wait_for_status(lambda status: list(status["problems"]) == ["unfit-bundle"])
    assert status["state"] == "degraded"
    assert status["reason"].startswith("The bundle is not fit to use: missed is 2, and should be at most 0.")
    assert "--events" in status["reason"]


def test_a_missing_report_is_no_problem_and_a_damaged_one_is(tmp_path):
    assert not dict(of_bundle(shipped()))
    assert not dict(of_bundle(replace(shipped(), folder=tmp_path)))
    (tmp_path / "report.json").write_text('{"fit_to')
    ((_, problem),) = of_bundle(replace(shipped(), folder=tmp_path))
    assert "report.json cannot be read" in problem.text
