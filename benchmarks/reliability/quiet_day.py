"""A quiet grid, accelerated, as a concentrator's C37.118 frames, with all that goes wrong with the data."""

import contextlib
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import psutil

from benchmarks.reliability.garbage import malformed_payload
from tests.brokers import Broker, Daemon, Listener
from tests.service import streams
from tsadaemon.formats.c37118.configuration import configuration_frames
from tsadaemon.formats.c37118.encoding import data_frames
from tsadaemon.formats.c37118.framing import Kind
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.frames.recording import NS
from tsadaemon_replay.concentrator import describe

TROUBLE_EVERY = 6  # blocks
BLOCK_S = 10
START_NS = 1767225600 * NS
_UNLOCKED = 0x2000

_DEGRADATIONS = {
    "PMUs silent": Degradation(missing_pmus=6, onset_s=3),
    "PMUs dropping out": Degradation(dropouts=6),
    "frames lost": Degradation(packet_loss=0.1),
    "clocks off by up to 1 ms": Degradation(off_clock_pmus=6, onset_s=3),
    "PMUs frozen": Degradation(frozen_pmus=3, onset_s=3),
    "a dead voltage transformer": Degradation(dead_vts=1, onset_s=3),
}


def _outage(block, rng):
    start = rng.integers(len(block) - 1)
    return block[np.r_[:start, min(start + rng.integers(1, 400), len(block) - 1) : len(block)]]


def _drifting_clock(block, rng):
    pmu = rng.integers(len(block.layout.pmus))
    turn = np.exp(2j * np.pi * rng.uniform(-0.2, 0.2) * np.linspace(0, BLOCK_S, len(block)))
    block.phasors[:, block.layout.pmu_of == pmu] *= turn[:, None]
    block.stat[:, pmu] = rng.choice([0, _UNLOCKED])
    return block


def _absurd_values(block, rng):
    cells = rng.integers(len(block), size=20), rng.integers(len(block.layout.channels), size=20)
    block.phasors[cells] = rng.choice([0, 1e-30, 1e30], 20)
    return block


def _restamped(change):
    return lambda block, rng: replace(block, t_ns=change(block.t_ns))


TROUBLES = {
    **{name: lambda block, rng, d=d: degrade(block, d, rng) for name, d in _DEGRADATIONS.items()},
    "the whole stream out": _outage,
    "a drifting clock": _drifting_clock,
    "absurd values": _absurd_values,
    "stamps cut to milliseconds": _restamped(lambda t: t // 10**6 * 10**6),
    "a repeated second": _restamped(lambda t: t - NS * (np.arange(len(t)) >= 300)),
    "every stamp in 1970": _restamped(lambda t: t - t[0] + NS),
    "every stamp in 2036": _restamped(lambda t: t + 10 * 366 * 86_400 * NS),
}


def _blocks(count, rng, counts):
    """The frequency wanders, so the angles rotate and wrap."""
    rows, turns = BLOCK_S * streams.RATE_FPS, 0.0
    for index in range(count):
        block = streams.dated(streams.steady(rows, rng), START_NS + index * BLOCK_S * NS)
        offset_hz = 0.02 * np.sin((index * BLOCK_S + np.arange(rows) / streams.RATE_FPS) / 100)
        angle = turns + np.cumsum(offset_hz) / streams.RATE_FPS
        turns = angle[-1]
        block.phasors *= np.exp(2j * np.pi * angle).astype(np.complex64)[:, None]
        block.freq += offset_hz[:, None]
        if index % TROUBLE_EVERY == TROUBLE_EVERY - 1:
            name = list(TROUBLES)[index // TROUBLE_EVERY % len(TROUBLES)]
            counts[name] += 1
            block = TROUBLES[name](block, rng)
        yield block


def trial(folder, hours, seed=0):
    rng, noise, counts = np.random.default_rng(seed), random.Random(seed), Counter()
    described, layout = describe(streams.quiet(), 1, 60.0)
    live = tuple(replace(station, digital_words=0, labels=()) for station in described.stations)
    configuration = replace(described, stations=live)
    one_pmu = streams.quiet()[:1].in_layout(type(layout)((("BUS16", "V"),)))
    count, resident_mb = round(hours * 3600 / BLOCK_S), []
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Broker(folder)).start()
        heard = stack.enter_context(Listener(broker, "tsa/alarms", "tsa/events"))
        daemon = stack.enter_context(Daemon(folder / "daemon", broker.url)).start()
        heard.publish(
            "tsa/frames/pdc/config", b"".join(configuration_frames(configuration, Kind.CONFIGURATION_2))
        )
        sent = 1
        for block in _blocks(count, rng, counts):
            stray = streams.payloads(streams.dated(one_pmu, noise.choice([NS, 2082758400 * NS])))[0]
            payloads = [b"".join(data_frames(configuration, block.in_layout(layout))), stray]
            payloads += [malformed_payload(noise, b"\x91" + stray[1:] * 9) for _ in range(3)]
            daemon.wait_for_status(lambda status, sent=sent: status["messages"] >= sent - 10)
            for payload in payloads:
                heard.publish("tsa/frames/pdc", payload)
            sent += len(payloads)
            resident_mb.append(psutil.Process(daemon.process.pid).memory_info().rss / 1e6)
        # The count of frames is sampled once a second, so it may lag behind that of messages.
        least = 0.8 * 39 * hours * 3600 * streams.RATE_FPS
        status = daemon.wait_for_status(
            lambda status: status["messages"] == sent and status["frames"] > least
        )
        assert daemon.stop() == 0

    # Buffers grow to their working size until each trouble has come once.
    settled_mb = resident_mb[max(len(TROUBLES) * TROUBLE_EVERY, count // 12) :]
    early, late = (
        float(np.median(part)) for part in (settled_mb[: count // 12], settled_mb[-(count // 12) :])
    )
    assert heard.on("tsa/alarms") == [], heard.on("tsa/alarms")[:5]
    assert status["dropped"]["error messages"] == 0, daemon.log
    assert late - early < 15, (early, late)
    return dict(counts) | {
        "PMU frames": status["frames"],
        "malformed payloads": status["dropped"]["malformed messages"],
        "events": len(heard.on("tsa/events")),
        "alarms": 0,
        "resident MB early, late and at most": f"{early:.0f}, {late:.0f}, {max(resident_mb):.0f}",
        "lines logged": len(daemon.log.splitlines()),
    }
