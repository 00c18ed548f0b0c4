"""Which PMUs drove the ensemble's score, by occlusion sensitivity: each PMU is masked in turn.

push(PMU) = log odds with every PMU - log odds without that one
"""

from dataclasses import dataclass

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.bundle_detector import evidence_in
from tsadaemon.assess.message import time_ns
from tsadaemon.errors import InputError
from tsadaemon.estimation.pre_fault import TooLittleData
from tsadaemon.frames.recording import MISSING
from tsadaemon.service.web.console.story import decisive, why_no_score
from tsadaemon.service.web.console.traces import Json, listed
from tsadaemon.service.web.console.view import Record
from tsadaemon.service.web.worker import Pause

_VALUES_A_STEP = 20_000
_ROUNDING_NS = 1000  # a message's times are to the microsecond


@dataclass(frozen=True)
class Window:
    """What the networks were given: repaired per-unit phasors, at seconds after clearing."""

    t_s: Floats
    phasors: Phasors


def window_of(record: Record, bundle: Bundle | None) -> Window:
    """The decisive revision's window. Raises `InputError` if the networks had no part in that revision."""
    message, instead = decisive(record.revisions), why_no_score(record.revisions)
    if instead or not message.window_end:
        raise InputError(instead or "The networks gave no score for this event.")
    if not bundle or bundle.label != message.bundle:
        raise InputError(
            f"The verdict came from {message.bundle}, which is no longer loaded. Download the recording, "
            "and give it to `tsadaemon explain` with that bundle."
        )
    recording = record.recording
    rows = recording[: recording.t_ns.searchsorted(time_ns(message.window_end) + _ROUNDING_NS)]
    try:
        seen = evidence_in(bundle if bundle.networks_fit else bundle.as_trained, rows).observation
    except TooLittleData as lack:
        raise InputError(f"The event cannot be explained: {lack}.") from None
    after_s = seen.t_s - seen.edges_s[-1]
    return Window(after_s[after_s >= 0], seen.phasors[after_s >= 0])


def masked_log_odds(
    bundle: Bundle, window: Window, groups: list[list[int]], pause: Pause = lambda: None
) -> Floats:
    """The ensemble's log odds of instability without each group of PMUs, given by index.

    Hiding a PMU's phasors alone would change little, since its neighbours' imply them. So what is implied
    for its bus, its branches and its machine is hidden too.
    """
    ensemble, placement = bundle.ensemble, bundle.placement
    channels_at: dict[int, list[int]] = {}
    for index, channel in enumerate(ensemble.features.channels):
        for bus in channel.buses:
            channels_at.setdefault(bus, []).append(index)
    log_odds, size = [], _VALUES_A_STEP // window.phasors.size + 1
    for start in range(0, len(groups), size):
        pause()
        batch = groups[start : start + size]
        hidden = np.array([np.isin(placement.layout.pmu_of, group) for group in batch])
        phasors = np.where(hidden[:, None], MISSING, window.phasors)
        features = ensemble.features(np.tile(window.t_s, (len(batch), 1)), phasors)
        for masked, group in zip(features, batch, strict=True):
            for pmu in group:
                masked[:, channels_at[placement.buses[pmu]]] = np.nan
        log_odds.append(np.nan_to_num(ensemble.log_odds(features)[:, 2]))  # with nothing seen, even odds
    return np.concatenate(log_odds)


def explain_by_masking(bundle: Bundle, window: Window, pause: Pause = lambda: None) -> Json:
    """A PMU's push is how much it adds to the log odds of instability. One that was not used has none."""
    layout = bundle.placement.layout
    used = np.unique(layout.pmu_of[~np.isnan(window.phasors).all(axis=0)]).tolist()
    whole, *without = masked_log_odds(bundle, window, [[], *([pmu] for pmu in used)], pause)
    pushes = zip((layout.pmus[pmu] for pmu in used), listed(whole - np.array(without), 3), strict=True)
    return {"log_odds": round(float(whole), 3), "pushes": sorted(pushes, key=lambda one: -abs(one[1]))}
