"""How well the model did on one real event: its verdict, and each plant's predicted and measured swing."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from tsadaemon.arrays import Floats, Ints
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.message import EventMessage, Forecast, Outcome, Verdict, time_ns
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.grid.engine.dynamics import dynamics_of
from tsadaemon.stability.terminal_records import TerminalRecords, terminal_records
from tsadaemon.stability.validation import Finding, PlantCheck, check_plants

SWING_STEP_S = 0.1
_LEAST_PREDICTED_NS = NS // 5


class Swing(msgspec.Struct, frozen=True):
    """Degrees from a rotor's place before the event, about the centre of inertia, every `SWING_STEP_S`."""

    predicted: list[float]
    measured: list[float]
    peak_deg: float  # measured
    error_deg: float  # the root mean square, from the prediction's last frame on


class PlantScore(msgspec.Struct, frozen=True):
    """The fields in the middle are a `PlantCheck`'s."""

    plant: str
    has_rotor: bool
    finding: Finding | None
    tested: list[Finding]
    filed_error: float | None
    inertia_ratio: float | None
    most_changed: tuple[str, float] | None
    swing: Swing | None


class EventScore(msgspec.Struct, frozen=True):
    id: str
    time: str | None
    bundle: str  # whose files the plants were held to
    predicted_by: str | None
    verdict: Verdict | None  # the first after the last switching
    outcome: Outcome | None
    plants: list[PlantScore]
    skipped: str | None = None  # why there are no plants


def score_event(
    bundle: Bundle,
    revisions: Sequence[EventMessage],
    recording: Recording | None,
    forecasts: Mapping[int, Forecast],
    replay: bool = False,
) -> EventScore:
    """With `replay`, the bundle assesses the recording anew, and its predictions are the ones scored."""
    last, said = revisions[-1], revisions
    if replay:
        recording = recording and recording.in_layout(bundle.placement.layout)
        if not recording or np.isnan(recording.phasors).all():
            why = f"its PMUs are not those of {bundle.label}" if recording else "no recording was kept"
            return EventScore(last.id, revisions[0].start_time, bundle.label, None, None, None, [], why)
        again = list(assess_recording(bundle, [recording]))
        again = [one for one in again if one.message.id == again[0].message.id]
        said = [one.message for one in again]
        forecasts = {one.message.revision: one.forecast for one in again if one.forecast}
    predicting = _predicting(said)

    def score(plants: list[PlantScore], skipped: str | None = None) -> EventScore:
        by, verdict = bundle.label if replay else last.bundle, predicting.verdict if predicting else None
        return EventScore(
            last.id, revisions[0].start_time, bundle.label, by, verdict, last.outcome, plants, skipped
        )

    if not recording:
        return score([], "no recording was kept")
    if not (last.disturbances or last.fault_time) or not last.start_time:
        return score([], "no disturbance began it")
    if recording.layout != bundle.placement.layout:
        return score([], f"its PMUs are not those of {bundle.label}")
    distrusted = {pmu for one in said for pmu in (*one.quality.set_aside, *one.quality.repaired)}
    span_ns = time_ns(last.start_time), time_ns(last.last_switching_time or last.start_time)
    if not (records := terminal_records(bundle.placement, recording, *span_ns, distrusted)):
        return score([], "no PMU followed a plant through it")
    checks, swings = check_plants(records), {}
    forecast = forecasts.get(predicting.revision) if predicting else None
    if predicting and forecast and forecast.angles_deg.shape[1] == len(bundle.case.machines):
        inertia = dynamics_of(bundle.case).inertia[records.machines]
        swings = _swings(records, checks, inertia, forecast, time_ns(_made_at(predicting)))
    return score([_plant_score(bundle, m, checks[k], swings.get(k)) for k, m in enumerate(records.machines)])


def _made_at(message: EventMessage) -> str:
    return message.as_of or message.window_end or ""


def _predicting(revisions: Sequence[EventMessage]) -> EventMessage | None:
    """The revision to score: the first prediction that was made after the last switching."""
    switched = (revisions[-1].last_switching_time or "") if revisions else ""
    predictions = [
        one for one in revisions if not one.outcome and _made_at(one) and one.p_unstable is not None
    ]
    return next(
        (one for one in predictions if _made_at(one) >= switched), predictions[-1] if predictions else None
    )


def _plant_score(bundle: Bundle, machine: int, check: PlantCheck, swing: Swing | None) -> PlantScore:
    return PlantScore(
        bundle.case.machine_names[machine],
        bool(bundle.case.has_rotor[machine]),
        check.finding,
        check.tested,
        check.filed_error and round(check.filed_error, 3),
        check.inertia_ratio and round(check.inertia_ratio, 3),
        check.most_changed and (check.most_changed[0], round(check.most_changed[1], 3)),
        swing,
    )


def _swings(
    records: TerminalRecords, checks: list[PlantCheck], inertia: Floats, forecast: Forecast, made_ns: int
) -> dict[int, Swing]:
    """By plant of `records`: of those whose rotors are seen for as long as the one that moves most."""
    t_ns = np.arange(records.t_ns[0], min(records.t_ns[-1], forecast.t_ns[-1]), round(SWING_STEP_S * NS))
    measured = np.array([_sampled(t_ns, records.t_ns, check.angles_deg) for check in checks])
    predicted = np.array(
        [_sampled(t_ns, forecast.t_ns, one) for one in forecast.angles_deg.T[records.machines]]
    )
    is_seen = ~np.isnan(measured + predicted)
    lasts = is_seen.cumprod(axis=1).sum(axis=1)
    if not lasts.any():
        return {}
    count = lasts[np.where(lasts > 0, np.ptp(np.nan_to_num(predicted), axis=1), -1).argmax()]
    plants = np.flatnonzero(lasts >= count)
    if len(plants) < 2 or t_ns[count - 1] < made_ns + _LEAST_PREDICTED_NS:
        return {}
    both = np.array([predicted, measured])[:, plants, :count]
    both -= both[..., :1]
    both -= np.average(both, axis=1, weights=inertia[plants], keepdims=True)
    errors = np.sqrt(((both[0] - both[1])[:, t_ns[:count] >= made_ns] ** 2).mean(axis=1))
    curves, peaks = both.round(2).tolist(), abs(both[1]).max(axis=1).round(2).tolist()
    return {
        plant: Swing(curves[0][k], curves[1][k], peaks[k], round(errors.item(k), 2))
        for k, plant in enumerate(plants.tolist())
    }


def _sampled(at_ns: Ints, t_ns: Ints, values: Floats) -> Floats:
    """Gaps are bridged. NaN after the last value."""
    known = ~np.isnan(values)
    if not known.any():
        return np.full(len(at_ns), np.nan)
    return np.asarray(np.interp(at_ns - t_ns[0], t_ns[known] - t_ns[0], values[known], right=np.nan))
