"""The operating point at the last moment of a recording when the grid was quiet."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.data_checks.inspection import inspect
from tsadaemon.errors import InputError
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.stability.margins.operating_point import (
    SPAN_S,
    Estimate,
    NotKnown,
    estimate_point,
    still_phasors,
)

_STEP_NS = NS // 20
_SHORTEST_S = 0.4  # where a recording begins; later, so little could be the top of a swing
_KEPT_NS = 120 * NS  # a grid that has not been quiet for so long is not the one that it was before


def last_quiet_estimate(bundle: Bundle, chunks: Iterable[Recording], name: str) -> tuple[Estimate, int]:
    """With its time. `name` is the recording's, for errors."""
    kept: deque[Recording] = deque()
    for chunk in filter(len, chunks):
        kept.append(chunk.in_layout(bundle.placement.layout))
        while chunk.t_ns[-1] - kept[0].t_ns[-1] > _KEPT_NS:
            kept.popleft()
    try:
        quiet = _last_quiet(bundle, Recording.joined(kept)) if kept else None
        if quiet is None:
            raise NotKnown("The grid is never quiet in its last two minutes.")
        if doubts := inspect(quiet, bundle).doubts:
            raise NotKnown(doubts[0])
        return estimate_point(bundle.placement, bundle.prior, quiet), int(quiet.t_ns[-1])
    except NotKnown as lack:
        raise InputError(f"{name}: the margins are unknown. {lack}") from None


def _last_quiet(bundle: Bundle, recording: Recording) -> Recording | None:
    if np.isnan(recording.phasors).all():
        raise NotKnown("It has none of the bundle's channels (see `tsadaemon check`).")
    t_ns = recording.t_ns
    for end_ns in range(int(t_ns[-1]), max(int(t_ns[0]), int(t_ns[-1]) - _KEPT_NS), -_STEP_NS):
        rows = recording[slice(*np.searchsorted(t_ns, [end_ns - round(SPAN_S * NS), end_ns], "right"))]
        if len(rows) > 2 and np.ptp(rows.t_ns) > 0.8 * _SHORTEST_S * NS and _is_quiet(bundle, rows):
            return rows
    return None


def _is_quiet(bundle: Bundle, rows: Recording) -> bool:
    """The averages pass over a few wild rows, and those may be a fault, so each row is looked at too."""
    volts = abs(rows.phasors[:, rows.layout.is_voltage])
    if (abs(np.diff(volts, axis=0)) > 0.02 * volts[1:]).sum(axis=1).max() > (volts.shape[1] > 3):
        return False
    try:
        still_phasors(bundle.placement, rows)
    except NotKnown:
        return False
    return True
