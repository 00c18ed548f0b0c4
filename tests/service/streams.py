"""Simulated faults on the shipped grid, and ways to publish them."""

import itertools
import json
import threading
import time
from collections import deque
from dataclasses import replace
from functools import cache

import numpy as np

from tests.brokers import wait_until
from tsadaemon.formats import msgpack
from tsadaemon.frames.recording import NS
from tsadaemon.grid import pmu
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate

RATE_FPS = 60
FAULT_S = 1.005
UNSTABLE_S, STABLE_S = 0.25, 0.06  # how long line 28-29 stays faulted


@cache
def fault(duration_s=UNSTABLE_S, record_s=1.6):
    case = shipped_case()
    placement = Placement(case)
    scenario = line_fault(case, case.find_branch("28-29"), duration_s, start_s=FAULT_S)
    runs = simulate(case, scenario, placement, record_s, workers=1)
    assert runs.unstable[0] == (duration_s == UNSTABLE_S)
    return pmu.report(placement, runs.phasors[0], np.random.default_rng(1))


def closing_row(duration_s=UNSTABLE_S):
    """The row that closes the window."""
    return int(np.ceil((FAULT_S + duration_s + 0.1) * RATE_FPS))


@cache
def quiet(seconds=1.0):
    return steady(round(seconds * RATE_FPS), np.random.default_rng(2))


def steady(rows, rng):
    """The undisturbed grid at exactly the nominal frequency, so that it can be looped."""
    recording = fault()[np.zeros(rows, int)]
    recording.t_ns = recording.t_ns + np.arange(rows) * NS // RATE_FPS
    recording.phasors = pmu.with_errors(recording.phasors, rng)
    recording.freq[:], recording.rocof[:] = 60.0, 0.0
    return recording


def dated(recording, start_ns):
    return replace(recording, t_ns=recording.t_ns - recording.t_ns[0] + start_ns)


def ending_now(recording):
    return dated(recording, time.time_ns() - int(recording.t_ns[-1] - recording.t_ns[0]))


def payloads(recording):
    """One for each instant."""
    return [msgpack.encode(frames) for frames in msgpack.frames_of(recording)]


def one_payload(recording):
    return msgpack.encode([frame for frames in msgpack.frames_of(recording) for frame in frames])


def publish(listener, recording, topic="tsa/frames/pdc"):
    """As fast as it goes. Returns once the broker has it all."""
    for payload in payloads(recording):
        sent = listener.publish(topic, payload, qos=1)
    sent.wait_for_publish(60)


def timed_alarm(listener, daemon, start_ns):
    """The first alarm for an unstable fault, and the seconds to it from publishing the closing frame."""
    alarm, delay_s = timed_verdict(
        listener, daemon, dated(fault(), start_ns)[: closing_row() + 1], "tsa/alarms"
    )
    assert alarm["verdict"] == "unstable", alarm
    return alarm, delay_s


def timed_verdict(listener, daemon, recording, topic, paced=3):
    """The same for any recording that ends with its window.

    The last `paced` instants come a frame apart, as on a live stream.
    """
    instants = payloads(recording)
    before, taken = len(listener.received), daemon.json("/api/status")["messages"]
    for payload in instants[:-paced]:
        listener.publish("tsa/frames/pdc", payload)
    daemon.wait_for_status(lambda status: status["messages"] == taken + len(instants) - paced)
    began_s = time.perf_counter()
    for row, payload in enumerate(instants[-paced:], 1):
        time.sleep(max(began_s + row / RATE_FPS - time.perf_counter(), 0))
        sent_s = time.perf_counter()
        listener.publish("tsa/frames/pdc", payload)
    time.sleep(1 / RATE_FPS)  # leave the processor to the daemon and the listener

    def first_verdict():
        alarms = (one for one in listener.received[before:] if one[0] == topic)
        return next((one for one in alarms if one[1]["revision"] == 1), None)

    _, alarm, arrived_s = wait_until(first_verdict, "the verdict")
    return alarm, arrived_s - sent_s


def substance(message):
    """What does not depend on how the message was delivered, or on the last bit of a value in a CSV file."""
    message = json.loads(json.dumps(message), parse_float=lambda text: round(float(text), 3))
    about_delivery = ("instance", "latency_ms", "age_ms", "late", "file")
    return {key: value for key, value in message.items() if key not in about_delivery}


class LiveStream:
    """Quiet frames in real time, with the host's time on them, from a thread.

    A `past` recording is first sent at once, dated to end now. `looped` takes the quiet frames' place.
    """

    def __init__(self, listener, topic="tsa/frames/pdc", past=None, looped=None):
        self.instants, self.muted = 0, False
        self._listener, self._topic = listener, topic
        self._past = deque(msgpack.frames_of(past) if past else ())
        self.frames = list(msgpack.frames_of(looped or quiet()))
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def _run(self):
        for row in itertools.count(time.time_ns() * RATE_FPS // NS - len(self._past)):
            t_ns = row * NS // RATE_FPS
            if self._stop.wait((t_ns - time.time_ns()) / NS):
                return
            frames = self._past.popleft() if self._past else self.frames[row % len(self.frames)]
            for frame in frames:
                frame.t = t_ns
            if not self.muted:
                self._listener.publish(self._topic, msgpack.encode(frames))
                self.instants += 1

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stop.set()
        self._thread.join()
