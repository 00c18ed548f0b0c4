"""What is drawn and explained is true."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.explanations import masking_moves, record_of
from tests.service import streams
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.assess.pipeline import Pipeline
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate
from tsadaemon.service.web.console.masking import explain_by_masking, window_of
from tsadaemon.service.web.console.traces import traces_of, voltage_columns
from tsadaemon.service.web.console.view import event_view
from tsadaemon.service.web.worker import Worker


@pytest.fixture(scope="module")
def bundle():
    return load_bundle()


def test_the_measured_swing_is_the_true_one(bundle):
    case, duration_s = bundle.case, streams.STABLE_S
    swing = event_view(record_of(bundle, streams.fault(duration_s, 6.5)), bundle)["swing"]
    fault = line_fault(case, case.find_branch("28-29"), duration_s, start_s=streams.FAULT_S)
    runs = simulate(case, fault, bundle.placement, 6.5)
    true = runs.angles_deg[0][:, [case.machine_names.index(name) for name in swing["machines"]]]
    assert swing["machines"][0] == "38"
    for kind in ("measured", "predicted"):
        t_s, curves = swing[kind]["t_s"], np.array(swing[kind]["curves"])
        assert t_s[-1] > 4.9
        expected = np.interp(t_s, runs.frames_s[0] - streams.FAULT_S, true[:, 0] - true[:, -1])
        assert abs(curves[0] - curves[-1] - expected).max() < 3


@pytest.mark.parametrize("how", [Degradation(), Degradation(6, 0.1, 6, off_clock_pmus=6)])
def test_the_explanation_is_of_the_score_that_was_published(bundle, how):
    record = record_of(bundle, degrade(streams.fault(streams.STABLE_S), how, np.random.default_rng(0)))
    published = record.revisions[0].scores.ensemble
    log_odds = explain_by_masking(bundle, window_of(record, bundle))["log_odds"]
    assert 1 / (1 + np.exp(-log_odds)) == pytest.approx(published, rel=0.05, abs=2e-7)


def test_masking_the_leading_pmus_moves_the_score_far_more_than_random_ones(bundle):
    leading, random = masking_moves(bundle, 20).T
    assert leading.mean() > 3 * abs(random).mean()


def test_lost_frames_do_not_shake_the_other_angles(bundle):
    lossy = degrade(streams.quiet(), Degradation(packet_loss=0.3), np.random.default_rng(0))
    columns = voltage_columns(lossy.layout)
    angles = traces_of(lossy, columns, bundle.placement.base[columns]).values["angle"]
    assert np.nanstd(angles, axis=0).max() < 0.1


def test_a_verdict_is_known_to_be_due_for_a_tenth_of_a_second_before_it(bundle):
    pipeline, fault, due = Pipeline(bundle), streams.fault(streams.STABLE_S), []
    while not pipeline.push(fault[len(due) : len(due) + 1]):
        due.append(pipeline.verdict_due)
    assert all(due[-6:])
    assert not any(due[:50])


def test_the_worker_stands_still_while_a_verdict_is_due():
    asked, due = threading.Event(), [True]

    def verdict_due():
        if asked.is_set():
            due.clear()
        asked.set()
        return bool(due)

    worker = Worker(verdict_due)
    with ThreadPoolExecutor(1) as loop:
        assert loop.submit(asyncio.run, worker.do(lambda pause: bool(due))).result() is False
    worker.close()
