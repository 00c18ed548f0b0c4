import pytest

from tests.assess.disturbances import recorded, scenario
from tests.assess.sites import shipped
from tsadaemon.service.config import Config
from tsadaemon.service.intake.intake import Intake
from tsadaemon.service.status.diagnosis import of_data


@pytest.mark.parametrize(("duration_s", "resting"), [(0.08, False), (0.2, True)])
def test_the_status_is_blind_while_the_triggers_rest_after_a_slip(duration_s, resting):
    intake = Intake(Config(), shipped(), print)
    intake.live.pipeline.push(recorded(scenario(duration_s), 3.0), 0.0)
    found = dict(of_data(intake.live.health(0.0), 0.0, intake, 0.0))
    assert ("slip" in found and found["slip"].blind) == resting
