import asyncio
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from tests.brokers import wait_until
from tests.service.receivers import Receiver, message
from tsadaemon.assess.message import iso_time, time_ns
from tsadaemon.service.config import StoreSettings
from tsadaemon.service.delivery import outbox as outbox_module
from tsadaemon.service.delivery import output_queue
from tsadaemon.service.delivery.outbox import Outbox
from tsadaemon.service.outputs.entry import aged
from tsadaemon.service.outputs.webhook import WebhookSettings, retry_after_s
from tsadaemon.service.store.writer import Writer


async def until(condition):
    return await asyncio.to_thread(wait_until, condition)


def post(outbox, event, alarm=True):
    outbox.post(event, alarm, None, None, True)


def accepted(receiver):
    return [posted["id"] for posted in receiver.accepted]


def webhooks(*receivers, **settings):
    return [WebhookSettings(url=one.url, **settings).open() for one in receivers]


@pytest.fixture
def receiver(cleanup):
    return lambda *answer: cleanup.enter_context(Receiver(*answer))


@pytest.fixture
async def outbox_to(tmp_path):
    opened = []

    async def close():
        while opened:
            outbox, store = opened.pop()
            await outbox.close(0)
            await asyncio.to_thread(store.close)

    async def outbox_to(*receivers, **settings):
        """Each call is a restart."""
        await close()
        store = Writer(tmp_path, StoreSettings())
        outbox = Outbox(store, webhooks(*receivers, **settings))
        await asyncio.wrap_future(store.submit(lambda database: None))
        opened.append((outbox, store))
        return outbox

    yield outbox_to
    await close()


def test_age_counts_from_clearing_and_only_for_live_events():
    cleared_ns = time_ns(message().clear_time)
    assert (aged(message(), cleared_ns + 2 * 10**9).late, aged(message(), cleared_ns).age_ms) == (False, 0)
    assert aged(message(), cleared_ns + 2_001_000_000).late
    assert aged(message(clear_time=None), cleared_ns).age_ms == 250
    assert aged(message(test=True), cleared_ns + 10**12) == message(test=True)


async def test_only_live_alarms_are_sent_unless_more_is_asked_for(outbox_to, receiver):
    for settings, expected in [
        ({}, ["alarm"]),
        ({"send": "events", "tests": True}, ["drill", "alarm", "calm"]),
    ]:
        hook = receiver()
        outbox = await outbox_to(hook, **settings)
        post(outbox, message("drill", test=True))
        post(outbox, message("calm"), alarm=False)
        post(outbox, message("alarm"))
        (only,) = outbox.queues.values()
        await until(lambda only=only: not only.waiting)
        assert accepted(hook) == expected


async def test_a_retry_keeps_the_identity_and_says_that_it_is_late(outbox_to, receiver, tmp_path):
    (tmp_path / "token").write_text("abc\n")
    tries = []
    hook = receiver(lambda posted: tries.append(posted) or (200 if posted["late"] else 503))
    outbox = await outbox_to(hook, token_file=tmp_path / "token")
    post(outbox, message(clear_time=iso_time(time.time_ns() - 1_700_000_000)))
    await until(lambda: hook.accepted)
    assert [(one["id"], one["revision"]) for one in tries] == [("e1", 1)] * len(tries)
    assert (tries[0]["late"], tries[-1]["late"]) == (False, True)
    assert hook.headers[0]["Authorization"] == "Bearer abc"


async def test_a_stalled_receiver_holds_up_no_other(outbox_to, receiver):
    stalled, healthy = receiver(), receiver()
    stalled.flowing.clear()
    outbox = await outbox_to(stalled, healthy)
    for n in range(3):
        post(outbox, message(f"e{n}"))
    await until(lambda: len(healthy.accepted) == 3)
    problem = next(iter(outbox.queues.values())).problem(time.monotonic() + 5)
    assert "3 waiting" in problem and "s3cret" not in problem
    stalled.flowing.set()
    await until(lambda: accepted(stalled)[-3:] == ["e0", "e1", "e2"])


async def test_a_refused_message_stays_without_blocking_the_next(outbox_to, receiver):
    hook = receiver(lambda posted: 400 if posted["id"] == "odd" else 200)
    outbox = await outbox_to(hook)
    post(outbox, message("odd"))
    post(outbox, message("next"))
    (only,) = outbox.queues.values()
    await until(lambda: len(only.waiting) == 1)
    assert accepted(hook) == ["next"]
    assert "HTTP 400" in only.problem(0)
    hook.answer = lambda posted: 200
    await until(lambda: not only.waiting)
    assert only.problem(0) is None


async def test_a_redirect_is_not_followed(outbox_to, receiver):
    hook = receiver(lambda posted: 302)
    outbox = await outbox_to(hook)
    post(outbox, message())
    assert "HTTP 302" in await until(lambda: next(iter(outbox.queues.values())).problem(0))


async def test_what_was_not_delivered_is_after_a_restart_and_only_that(outbox_to, receiver):
    hook = receiver()
    outbox = await outbox_to(hook)
    post(outbox, message("delivered"))
    await until(lambda: not next(iter(outbox.queues.values())).waiting)
    hook.answer = lambda posted: 503
    post(outbox, message("held"))
    await outbox_to()  # even past a run without that receiver
    hook.answer = lambda posted: 200
    await outbox_to(hook)
    await until(lambda: "held" in accepted(hook))
    assert accepted(hook).count("delivered") == 1


async def test_a_full_queue_gives_up_alarms_last(outbox_to, receiver, monkeypatch):
    monkeypatch.setattr(output_queue, "MAX_WAITING", 3)
    hook = receiver(lambda posted: 503)
    outbox = await outbox_to(hook, send="events", tests=True)
    post(outbox, message("alarm"))
    for n in range(5):
        post(outbox, message(f"calm{n}"), alarm=False)
        post(outbox, message(f"drill{n}", test=True))
    (only,) = outbox.queues.values()
    assert [entry.message.id for entry in only.waiting.values()] == ["alarm", "calm3", "calm4"]
    assert outbox.dropped == 8


@pytest.mark.parametrize("how", ["reload", "restart", "two reloads", "two restarts"])
async def test_a_corrected_url_gets_the_queued_alarms_and_no_other_webhook_does(outbox_to, receiver, how):
    wrong, right, other = receiver(lambda posted: 404), receiver(), receiver()
    outbox = await outbox_to(wrong, other)
    for n in range(3):
        post(outbox, message(f"e{n}"))
    await until(lambda: not outbox.queues[webhooks(other)[0].name].waiting)

    for receivers in [(other,)] * how.startswith("two") + [(right, other)]:
        if "reload" in how:
            outbox.use(webhooks(*receivers))
        else:
            outbox = await outbox_to(*receivers)
        assert ("no longer configured (3 waiting)" in str(outbox.problem(0))) == (right not in receivers)
    await until(lambda: not any(queue.waiting for queue in outbox.queues.values()))
    assert accepted(right) == accepted(other) == ["e0", "e1", "e2"]
    outbox = await outbox_to(wrong, right, other)
    assert not any(queue.waiting for queue in outbox.queues.values()) and outbox.problem(0) is None


async def test_alarms_passed_to_a_successor_survive_a_restart(outbox_to, receiver):
    wrong, right = receiver(lambda posted: 404), receiver(lambda posted: 503)
    outbox = await outbox_to(wrong)
    post(outbox, message())
    outbox.use(webhooks(right))
    await outbox_to(right)
    right.answer = lambda posted: 200
    await until(lambda: accepted(right) == ["e1"])


async def test_alarms_with_no_receiver_left_are_given_up_aloud(outbox_to, receiver, monkeypatch):
    monkeypatch.setattr(outbox_module, "KEEP_STRANDED_S", 0.01)
    outbox = await outbox_to(receiver(lambda posted: 404))
    post(outbox, message())
    with capture_logs() as logged:
        outbox.use([])
        await until(lambda: outbox.dropped == 1)
    assert [line["id"] for line in logged if line["event"] == "gave up a message"] == ["e1"]
    assert (await outbox_to()).problem(0) is None


@pytest.mark.parametrize("status", [429, 503, 500])
async def test_retry_after_holds_the_queue_even_for_a_new_alarm(outbox_to, receiver, status):
    tried_s = []
    hook = receiver(lambda posted: tried_s.append(time.monotonic()) or (status if len(tried_s) == 1 else 200))
    hook.extra = {"Retry-After": "1"}
    outbox = await outbox_to(hook)
    post(outbox, message("first"))
    (only,) = outbox.queues.values()
    await until(lambda: only.problem(0) or hook.accepted)
    post(outbox, message("second"))
    outbox.retry_now()
    await until(lambda: accepted(hook) == ["first", "second"])
    assert tried_s[1] - tried_s[0] >= 0.99


@pytest.mark.parametrize(
    ("asked", "wait_s"),
    [
        ("120", 120),
        ("Fri, 31 Dec 1999 23:59:59 GMT", 59),
        ("Friday, 31-Dec-99 23:59:30 GMT", 30),
        ("Fri Dec 31 23:59:10 1999", 10),
        ("Fri, 31 Dec 1999 23:00:00 GMT", 0),
        ("9" * 400, 3600),
        ("-5", 0),
        ("soon", 0),
    ],
)
def test_retry_after_is_seconds_or_a_date_by_the_receivers_clock(asked, wait_s):
    assert retry_after_s({"Retry-After": asked, "Date": "Fri, 31 Dec 1999 23:59:00 GMT"}) == wait_s


@given(
    st.lists(st.sampled_from(["Fri,", "31", "Dec", "99999", "0", "23:59", "1:2:3", "+", "²", "-0800", ","]))
)
def test_any_retry_after_gives_a_bounded_wait(words):
    assert 0 <= retry_after_s({"Retry-After": " ".join(words)}) <= 3600
