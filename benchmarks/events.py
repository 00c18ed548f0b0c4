"""What it costs to watch for faults, and how often an event's outcome is wrong or left unknown."""

import time
from collections.abc import Iterable

from benchmarks.recordings import quiet, thousand_pmus
from benchmarks.report import Row, show
from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.assess.monitor import Monitor, warm_up
from tsadaemon.frames.recording import Recording
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grading.trials import Purpose, trials

_EVENTS = 256
_CONDITIONS = ("clean", "all-at-once", "generators-only", "substations-only")


def measure() -> list[Row]:
    bundle = load_bundle()
    warm_up(bundle)
    usual, wide = quiet(bundle, 6000), thousand_pmus(2400, 120)
    return [
        Row("Watching a quiet instant, 39 PMUs, one at a time", _quiet_us(bundle, usual, 1), "µs"),
        Row("The same, in blocks", _quiet_us(bundle, usual, 500), "µs"),
        Row("The same, 1,000 PMUs, in blocks of 12", _quiet_us(None, wide, 12), "µs"),
        *(row for name in _CONDITIONS for row in _outcomes(bundle, name)),
    ]


def _quiet_us(bundle: Bundle | None, recording: Recording, size: int) -> float:
    monitor, chunks = Monitor(bundle), [recording[k : k + size] for k in range(0, len(recording), size)]
    started = time.process_time()
    for chunk in chunks:
        monitor.push(chunk)
    return (time.process_time() - started) / len(recording) * 1e6


def _outcomes(bundle: Bundle, name: str) -> Iterable[Row]:
    wrong = unknown = 0
    for truth, recording in trials(bundle, CONDITIONS[name], _EVENTS, 0, Purpose.EVALUATE, after_s=5.2):
        monitor = Monitor(bundle)
        finals = [r.message.outcome for r in monitor.push(recording) + monitor.finish() if r.final]
        outcome = finals[0] if finals else "unknown"
        wrong += outcome == ("held" if truth.unstable else "slipped")
        unknown += outcome == "unknown"
    yield Row(f"Wrong outcomes in {_EVENTS} events, {name}", wrong, "events", target="0")
    yield Row(f"Outcomes left unknown, {name}", unknown, "events")


if __name__ == "__main__":
    show(measure())
