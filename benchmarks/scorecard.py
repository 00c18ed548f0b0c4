"""How often the scorecard names a planted error, and how often it blames a plant whose files are good."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.explanations import record_of
from benchmarks.report import Row, show
from tests.grading.planted import events, with_inverters
from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.grading.event_score import score_event
from tsadaemon.grading.scorecard import scorecard_of

EVENTS, PLANTS = 4, range(30, 39)  # the tenth machine has no controls
_LOSSY = Degradation(packet_loss=0.1)
# The finding that is right, and the planting at a bus.
_PLANTED: dict[str, tuple[str, Callable[[int], dict[str, Any]]]] = {
    "Regulator in manual": ("regulator", lambda bus: {"manual": [bus]}),
    "The same, from line switchings alone": (
        "regulator",
        lambda bus: {"manual": [bus], "sequence": "line-switching"},
    ),
    "Stabiliser off": ("stabiliser", lambda bus: {"no_stabiliser": [bus]}),
    "Inertia 40% higher": ("inertia", lambda bus: {"factors": {(bus, "h"): 1.4}}),
    "Inertia 30% lower": ("inertia", lambda bus: {"factors": {(bus, "h"): 0.7}}),
    "XD1, XD2 and XL 50% higher": ("misfit", lambda bus: {"factors": {(bus, "xd1"): 1.5}}),
    "Inverters": ("inverter", lambda bus: {"case": with_inverters()}),
}


def measure() -> list[Row]:
    bundle, rows, blamed, good = load_bundle(), [], 0, 0
    for kind, (name, (finding, planting)) in enumerate(_PLANTED.items()):
        named = planted = 0
        for bus in PLANTS:
            wrong = {"34", "36", "37"} if finding == "inverter" else {str(bus)}
            found = _suspicions(bundle, 100 * kind + bus, planting(bus))
            named += sum((plant, finding) in found for plant in wrong)
            blamed += len({plant for plant, _ in found} - wrong)
            planted, good = planted + len(wrong), good + len(bundle.case.machines) - len(wrong)
        rows.append(Row(f"{name}: not named rightly", planted - named, f"of {planted}"))
    return [*rows, Row("Good files: blamed", blamed, f"of {good}")]


def _suspicions(bundle: Bundle, seed: int, planting: dict[str, Any]) -> set[tuple[str, str]]:
    rng, scores = np.random.default_rng(seed), []
    for recording, _ in events(EVENTS, seed, **planting):
        record = record_of(bundle, degrade(recording, _LOSSY, rng))
        scores.append(score_event(bundle, record.revisions, record.recording, record.forecasts))
    return {(one.plant, one.finding) for one in scorecard_of(scores).suspicions}


if __name__ == "__main__":
    show(measure())
