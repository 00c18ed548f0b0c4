"""Malformed payloads among good ones."""

import contextlib
import random
import time

import msgspec

from tests.brokers import Broker, Daemon, Listener
from tests.service import streams
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.assess.pipeline import STOPPED_S, assess_recording
from tsadaemon.frames.recording import NS

_BURST = 500  # Mosquitto drops what a subscriber is more than 1,000 messages behind on


def malformed_payload(rng, good):
    """One that no format can read. `good` is a msgpack array of frames."""
    frame = {"pmu": "BUS16", "t": 1767225600 * NS, "phasors": {"V": [1.0, 0.0]}}
    wrong = rng.choice([None, "x", [], [[1]], {"V": "x"}, {"V": [1.0]}])
    makers = [
        lambda: b"",
        lambda: rng.randbytes(rng.randrange(1, 200)),
        lambda: good[: rng.randrange(1, 400)],
        lambda: msgspec.msgpack.encode(frame | {rng.choice(["t", "phasors"]): wrong}),
        lambda: msgspec.json.encode(frame)[: rng.randrange(1, 50)],
        lambda: b"\xaa\x01" + rng.randbytes(rng.randrange(60)),
        lambda: rng.choice([b"\x91", b"[", b"\x81\xa1a"]) * 2000,
        lambda: b"\xdd\xff\xff\xff\xff",  # claims four billion frames
    ]
    return rng.choice(makers)()


class _Paused(Exception):
    """This machine held the stream up for so long that the daemon rightly took it to have ended."""


def trial(folder, malformed, seed=0):
    for attempt in range(2):
        with contextlib.suppress(_Paused):
            return _attempt(folder / str(attempt), malformed, seed)
    return _attempt(folder, malformed, seed)


def _attempt(folder, malformed, seed):
    rng = random.Random(seed)
    recordings = [
        streams.dated(streams.fault(streams.STABLE_S, 6.2), 1767225600 * NS),
        streams.dated(streams.fault(streams.UNSTABLE_S, 2.5), 1767225660 * NS),
    ]
    bundle = load_bundle()
    expected = [msgspec.to_builtins(one.message) for one in assess_recording(bundle, recordings)]
    good = [payload for recording in recordings for payload in streams.payloads(recording)]
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Broker(folder)).start()
        heard = stack.enter_context(Listener(broker, "tsa/events"))
        daemon = stack.enter_context(Daemon(folder / "daemon", broker.url)).start()
        sent, caught_up_s = 0, [time.monotonic()] * 2
        for index, payload in enumerate(good):
            share = malformed * (index + 1) // len(good) - malformed * index // len(good)
            for one in [*(malformed_payload(rng, payload) for _ in range(share)), payload]:
                heard.publish(f"tsa/frames/{rng.randrange(10**6)}", one)
                sent += 1
                if sent % _BURST == 0:
                    daemon.wait_for_status(lambda status, sent=sent: status["messages"] == sent)
                    caught_up_s.append(time.monotonic())
        heard.wait_for("tsa/events", lambda message: message["outcome"] and message["severity"])
        caught_up_s.append(time.monotonic())
        counted = lambda status: status["dropped"]["malformed messages"]  # noqa: E731
        status = daemon.wait_for_status(lambda status: counted(status) >= 0.99 * malformed)
        assert daemon.stop() == 0

    published = [streams.substance(message) for message in heard.on("tsa/events")]
    # Two good payloads in a row lie within two bursts.
    longest_s = max(later - earlier for earlier, later in zip(caught_up_s, caught_up_s[2:], strict=False))
    if longest_s >= STOPPED_S and any("data ended" in message["reason"] for message in published):
        raise _Paused
    assert published == [streams.substance(m) for m in expected], (published, daemon.log)
    assert status["dropped"]["error messages"] == 0 and len(daemon.log.splitlines()) < 50, daemon.log
    return {
        "malformed payloads": malformed,
        "counted as malformed": counted(status),
        "good payloads": len(good),
        "revisions, all equal to those without garbage": len(published),
        "lines logged in all": len(daemon.log.splitlines()),
    }
