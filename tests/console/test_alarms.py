"""An alarm's life, after ISA-18.2."""

import msgspec

from tests.service.receivers import message
from tsadaemon.detection.hazard import Hazard
from tsadaemon.service.web.console.alarms import MOST_ALARMS, Alarms


def said(revision, severity, outcome=None, name="a", test=False, **more):
    changes = more | {"revision": revision, "severity": severity, "outcome": outcome, "test": test}
    return msgspec.structs.replace(message(name), **changes)


def states(alarms, slipping=False):
    standing = msgspec.json.decode(alarms.standing(slipping))
    return [(one["severity"], one["active"], one["acknowledged"]) for one in standing]


def test_an_alarm_that_is_withdrawn_stays_until_it_is_acknowledged():
    alarms = Alarms()
    alarms.take(said(1, "warning"))
    assert states(alarms) == [("warning", True, False)]
    alarms.take(said(2, None, "held"))
    assert states(alarms) == [("warning", False, False)]
    alarms.acknowledge("a", 2)
    assert states(alarms) == []


def test_an_acknowledged_alarm_stays_until_the_slipping_stops():
    alarms = Alarms()
    alarms.take(said(1, "critical"))
    alarms.acknowledge("a", 1)
    assert states(alarms) == [("critical", True, True)]
    alarms.take(said(2, "critical", "slipped"))
    assert states(alarms, slipping=True) == [("critical", True, True)]
    assert states(alarms) == []


def test_acknowledging_a_warning_does_not_cover_the_critical_alarm_that_overtook_it():
    alarms = Alarms()
    alarms.take(said(1, "warning"))
    alarms.take(said(2, "critical"))
    alarms.acknowledge("a", 1)
    assert states(alarms) == [("critical", True, False)]


def test_a_stable_fault_is_no_alarm():
    alarms = Alarms()
    alarms.take(said(1, None))
    assert states(alarms) == []


def test_a_drill_cannot_push_out_a_live_alarm():
    alarms = Alarms()
    alarms.take(said(1, "warning"))
    for number in range(3 * MOST_ALARMS):
        alarms.take(said(1, "critical", name=f"drill{number}", test=True))
    assert len(states(alarms)) == MOST_ALARMS + 1
    assert states(alarms)[0] == ("warning", True, False)


def test_what_nobody_has_seen_comes_first_and_then_what_goes_on():
    alarms = Alarms()
    for name, revisions in {
        "active warning": [("warning", None)],
        "critical, over": [("critical", "slipped")],
        "warning, over": [("warning", "unknown")],
        "acknowledged": [("critical", None)],
        "withdrawn": [("critical", None), (None, None)],
    }.items():
        for number, (severity, outcome) in enumerate(revisions, 1):
            alarms.take(said(number, severity, outcome, name))
    alarms.take(said(1, "critical", name="drill", test=True))
    alarms.acknowledge("acknowledged", 1)
    order = [one["id"] for one in msgspec.json.decode(alarms.standing(False))]
    assert order == [
        "active warning",
        "critical, over",
        "warning, over",
        "acknowledged",
        "withdrawn",
        "drill",
    ]


def test_an_acknowledged_alarm_does_not_cover_a_new_hazard_or_its_own_return():
    alarms, island, low = Alarms(), Hazard("island", [38]), Hazard("low-voltage", [29])
    alarms.take(said(1, "critical", verdict="stable", hazards=[island]))
    alarms.acknowledge("a", 1)
    alarms.take(said(2, "warning", verdict="stable", hazards=[low]))
    assert states(alarms) == [("warning", True, False)]
    alarms.acknowledge("a", 2)
    alarms.take(said(3, None, verdict="stable"))
    assert states(alarms) == []
    alarms.take(said(4, "warning", verdict="stable", hazards=[low]))
    assert states(alarms) == [("warning", True, False)]
