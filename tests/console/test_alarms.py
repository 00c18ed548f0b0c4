"""An alarm's life, after ISA-18.2."""

import msgspec

from tests.service.receivers import message
from tsadaemon.service.web.console.alarms import MOST_ALARMS, Alarms


def said(revision, severity, outcome=None, name="a", test=False):
    changes = {"revision": revision, "severity": severity, "outcome": outcome, "test": test}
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
    assert states(alarms)[-1] == ("warning", True, False)
