"""How faithful the explanations are: how far masking what they rank first moves the score, beside chance."""

from collections.abc import Iterator

import numpy as np

from benchmarks.report import Row, show
from tsadaemon.arrays import Floats
from tsadaemon.assess.bundle import Bundle, load_bundle
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.cli.commands.explain import records
from tsadaemon.frames.recording import Recording
from tsadaemon.grading.conditions import CONDITIONS
from tsadaemon.grading.trials import trials
from tsadaemon.service.web.console.masking import Window, explain_by_masking, masked_log_odds, window_of
from tsadaemon.service.web.console.view import Record

FAULTS, PMUS, CHANNELS = 300, 3, 16


def measure() -> list[Row]:
    bundle = load_bundle()
    found = {
        f"Ensemble, {PMUS} PMUs masked": masking_moves(bundle, FAULTS),
        f"FL-CNN, {CHANNELS} Grad-CAM channels masked": grad_cam_moves(bundle, FAULTS),
    }
    return [
        Row(f"{what}: {which}", float(moves.mean()), "log odds")
        for what, both in found.items()
        for which, moves in (("those ranked first", both[:, 0]), ("random ones, either way", abs(both[:, 1])))
    ]


def record_of(bundle: Bundle, recording: Recording) -> Record:
    return records.record_of(list(assess_recording(bundle, [recording])))


def masking_moves(bundle: Bundle, count: int) -> Floats:
    """[fault, (leading, random)]: how far the log odds move away from the answer that was given."""
    rng, index, moves = np.random.default_rng(0), bundle.placement.layout.pmu_index, []
    for window in _windows(bundle, count):
        explanation = explain_by_masking(bundle, window)
        side = np.sign(explanation["log_odds"])
        ranked = [index[pmu] for pmu, _ in sorted(explanation["pushes"], key=lambda one: -side * one[1])]
        groups = [ranked[:PMUS], rng.permutation(ranked)[:PMUS].tolist()]
        moves.append(side * (explanation["log_odds"] - masked_log_odds(bundle, window, groups)))
    return np.array(moves)


def grad_cam_moves(bundle: Bundle, count: int) -> Floats:
    from tsadaemon.learn.gradcam import explain_window

    rng, ensemble, moves = np.random.default_rng(0), bundle.ensemble, []
    for window in _windows(bundle, count):
        heat = explain_window(bundle, window.t_s, window.phasors)
        inputs = ensemble.normalisation(ensemble.features(window.t_s[None], window.phasors[None])).repeat(
            3, 0
        )
        inputs[1, :, heat.ranking[:CHANNELS]] = inputs[2, :, rng.permutation(heat.ranking)[:CHANNELS]] = 0
        log_odds = (ensemble.outputs(inputs) @ ensemble.calibration[:-1])[:, 0] * (1 if heat.unstable else -1)
        moves.append(log_odds[0] - log_odds[1:])
    return np.array(moves)


def _windows(bundle: Bundle, count: int) -> Iterator[Window]:
    for _, recording in trials(bundle, CONDITIONS["clean"], count, 0):
        yield window_of(record_of(bundle, recording), bundle)


if __name__ == "__main__":
    show(measure())
