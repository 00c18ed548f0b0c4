"""What concentrators and networks do, from payloads to what a consumer sees. Times are in seconds."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from tests.assess.sites import fault, shipped
from tests.service import streams
from tests.service.streams import FAULT_S, STABLE_S, UNSTABLE_S, substance
from tsadaemon.formats.msgpack import encode, frames_of
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.service.config import Config
from tsadaemon.service.intake.counts import MessageCounts
from tsadaemon.service.intake.processor import StreamProcessor

SLOW = {"BUS38", "BUS29", "BUS28", "BUS5"}  # all that see machine 38, which the fault puts at risk


def instants_of(duration_s, until_s, quiet_s=0):
    """Each instant's frames. The fault is `FAULT_S` after the quiet."""
    recording = streams.fault(duration_s, until_s)
    if quiet_s:
        lead_in = streams.dated(streams.quiet(quiet_s), recording.t_ns[0] - quiet_s * NS)
        recording = Recording.joined([lead_in, recording])
    return list(frames_of(recording))


def live(instants, from_s=0, until_s=None, delay_s=0.0, only=lambda frame: True):
    """(when, frames): an instant a message, at its own time."""
    rows = range(round(from_s * 60), len(instants) if until_s is None else round(until_s * 60))
    return [(row / 60 + delay_s, list(filter(only, instants[row]))) for row in rows]


def at_once(when_s, messages):
    return [(when_s, [frame for _, frames in messages for frame in frames])]


class Site:
    def __init__(self, config=None):
        self.revisions, self.when_s, self.now_s = [], [], 0.0
        self.processor = StreamProcessor(config or Config(), shipped(), None, MessageCounts(), self._note)

    def _note(self, revisions, run):
        self.revisions += [revision for revision, _ in revisions]
        self.when_s += [self.now_s] * len(revisions)

    def play(self, *feeds):
        for when_s, frames in sorted((one for feed in feeds for one in feed), key=lambda one: one[0]):
            self.wait_until(when_s)
            self.processor.receive("tsa/frames/pdc", encode(frames), False, when_s)
        assert not self.processor._counts.dropped["error"]
        return self

    def wait_until(self, when_s):
        while self.now_s + 0.1 < when_s:
            self.now_s += 0.1
            self.processor.tick(self.now_s)
        self.now_s = when_s
        return self

    @property
    def messages(self):
        return [msgspec.to_builtins(revision.message) for revision in self.revisions]

    @property
    def story(self):
        return [(one["verdict"], one["outcome"]) for one in self.messages]


def standing(messages):
    """By id, what a consumer that follows the manual ends with. No number may have two contents."""
    seen = {}
    for one in messages:
        assert seen.setdefault((one["id"], one["revision"]), substance(one)) == substance(one)
    return {name: one for (name, _), one in sorted(seen.items())}


@pytest.mark.parametrize("outage_s", [1.5, 3, 6])
def test_a_fault_is_caught_while_the_gap_is_sent_beside_the_live_frames(outage_s):
    instants = instants_of(UNSTABLE_S, 1.6, quiet_s=7)
    gap = live(instants, 7 - outage_s, 7, delay_s=outage_s - 0.001)
    site = Site().play(live(instants, 0, 7 - outage_s), gap, live(instants, 7))
    assert site.story[0] == ("unstable", None)
    assert site.when_s[0] == pytest.approx(7 + FAULT_S + UNSTABLE_S + 0.1, abs=0.035)


@pytest.mark.parametrize("after_s", [0.4, 1.3])
def test_the_last_second_sent_again_after_a_stable_fault_changes_nothing(after_s):
    instants, again_s = instants_of(STABLE_S, 6.3), 1 + after_s
    again = at_once(again_s - 0.001, live(instants, again_s - 1, again_s))
    site = Site().play(live(instants), again)
    assert site.messages == Site().play(live(instants)).messages
    assert site.story[-1] == ("stable", "held")


@pytest.mark.parametrize(("cut_s", "outage_s"), [(1.2, 0.5), (1.2, 3), (1.45, 0.5), (1.45, 3)])
def test_a_backlog_from_before_the_fault_ends_in_a_critical_alarm(cut_s, outage_s):
    instants = instants_of(UNSTABLE_S, 3.0)
    site = Site().play(live(instants, 0, cut_s), live(instants, 0.2, delay_s=cut_s + outage_s))
    assert [one["severity"] for one in standing(site.messages).values() if one["outcome"] == "slipped"] == [
        "critical"
    ]


@pytest.mark.parametrize("after_s", [1.7, 2.2, 2.6])
@pytest.mark.parametrize("change", ["leap second", "skipped second", "reload"])
def test_a_slip_stays_one_event(change, after_s):
    instants = list(frames_of(fault(0.105, start_s=1.0, until_s=4.0)))  # a slow slip, complete at 2.1 s
    site = Site().play(live(instants, 0, after_s))
    if change == "reload":
        site.processor.swap(Config(), replace(shipped(), hash="other"))
    else:
        for frame in (frame for _, frames in live(instants, after_s) for frame in frames):
            frame.t += NS if change == "skipped second" else -NS
    site.play(live(instants, after_s))
    assert [one["outcome"] for one in standing(site.messages).values()] == ["slipped"]


@pytest.mark.parametrize("place", [0, 20, -1])
def test_one_pmu_in_test_mode_does_not_make_an_alarm_a_test(place):
    instants = instants_of(UNSTABLE_S, 1.6)
    for frames in instants:
        frames[place].test = True
    first = Site().play(live(instants)).messages[0]
    assert (first["severity"], first["test"]) == ("critical", False)


def test_a_real_fault_does_not_join_a_replays_event():
    real = list(frames_of(streams.dated(streams.fault(), streams.fault().t_ns[0] + 8 * NS // 5)))
    replayed = list(frames_of(replace(streams.fault(STABLE_S), test=True)))
    last = Site().play(live(replayed), live(real, delay_s=1.6)).messages[-1]
    assert (last["severity"], last["test"]) == ("critical", False)


def with_slow_pmus(instants, delay_s):
    prompt = live(instants, only=lambda frame: frame.pmu not in SLOW)
    return prompt, live(instants, delay_s=delay_s, only=lambda frame: frame.pmu in SLOW)


@pytest.mark.parametrize("delay_s", [0.12, 0.25, 0.4])
@pytest.mark.parametrize(
    ("duration_s", "until_s", "outcome"), [(STABLE_S, 6.3, "held"), (UNSTABLE_S, 3.0, "slipped")]
)
def test_slow_pmus_delay_no_first_verdict_and_are_used_for_all_after_it(
    delay_s, duration_s, until_s, outcome
):
    site = Site().play(*with_slow_pmus(instants_of(duration_s, until_s, quiet_s=1), delay_s))
    assert site.when_s[0] == pytest.approx(1 + FAULT_S + duration_s + 0.1, abs=0.035)
    assert site.story[0][0] != {"held": "unstable", "slipped": "stable"}[outcome]
    assert site.story[-1][1] == outcome, site.messages[-1]["reason"]
    assert not np.isnan(site.revisions[-1].recording.phasors[:100]).any()  # the window, and beyond


def test_a_slow_pmus_garbled_frame_is_dropped_like_any_other():
    instants = instants_of(STABLE_S, 1.0)
    garbled = next(frame for frame in instants[30] if frame.pmu == "BUS29")
    garbled.phasors = {name: (1000 * size, angle) for name, (size, angle) in garbled.phasors.items()}
    recent = Site().play(*with_slow_pmus(instants, 0.2)).wait_until(1.5).processor.pipeline.recent(2)
    assert np.flatnonzero(np.isnan(recent.phasors[:, recent.layout.column["BUS29", "V"]])).tolist() == [30]


@pytest.mark.parametrize("delay_ms", [120, 400])
def test_slow_pmus_are_called_slow_until_the_site_waits_for_them(delay_ms):
    prompt, slow = with_slow_pmus(list(frames_of(streams.quiet(9))), delay_ms / 1e3)
    site = Site().play(prompt[:180], [one for one in slow if one[0] < 3])
    health = site.processor.health(site.now_s)
    assert (health.state, health.missing) == ("degraded", [])
    assert [(one.kind, set(one.pmus)) for one in health.findings] == [("delayed", SLOW)]
    assert f"BUS38 ({delay_ms} ms behind)" in health.reason

    site.processor.swap(Config(stream={"wait_ms": 450}), shipped())
    site.play(prompt[180:], [one for one in slow if 3 <= one[0] < 9])
    assert site.processor.health(site.now_s).state == "running"


def test_through_a_broker_live_frames_win_and_a_restart_reuses_no_number(broker, run_daemon, listen):
    heard, instants = listen("tsa/events"), instants_of(UNSTABLE_S, 3.0, quiet_s=4)

    def publish(*feeds):
        for _, frames in sorted((one for feed in feeds for one in feed), key=lambda one: one[0]):
            sent = heard.publish("tsa/frames/pdc", encode(frames), qos=1)
        sent.wait_for_publish(60)

    daemon = run_daemon(broker.url)
    publish(live(instants, 0, 1), live(instants, 1, 2.5, delay_s=2.999), live(instants, 4, 5.4))
    assert heard.wait_for("tsa/events")["severity"] == "critical"
    daemon.stop()
    heard.wait_for("tsa/events", lambda message: message["outcome"] == "unknown")

    run_daemon(broker.url)
    publish(live(instants, 4))
    slipped = heard.wait_for("tsa/events", lambda message: message["outcome"] == "slipped")
    assert standing(heard.on("tsa/events"))[slipped["id"]] == substance(slipped)
