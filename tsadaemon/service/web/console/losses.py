"""Which frames are missing from an event's whole recording. A message counts only its own window's."""

from collections import defaultdict

import numpy as np

from tsadaemon.frames.recording import NS, Recording
from tsadaemon.service.web.console.traces import Json

_SILENCE_NS = NS // 4  # a shorter gap counts as lost frames
_MOST_SILENCES = 20


def losses_in(recording: Recording, origin_ns: int) -> Json:
    """`silences` lists PMUs that stopped together, from when, and until when if they came back.

    A PMU that sent nothing at all is left to the message, which names it as missing.
    """
    t_ns, layout = recording.t_ns, recording.layout
    heard = np.zeros((len(layout.pmus), len(t_ns)), bool)
    np.logical_or.at(heard, layout.pmu_of, ~np.isnan(recording.phasors.T))
    lost, silences = 0, defaultdict(list)
    for pmu, rows in zip(layout.pmus, heard, strict=True):
        if rows.sum() < 2:
            continue
        step_ns = int(np.median(np.diff(t_ns[rows])))  # its own, as it may report less often than the rest
        edges_ns = np.r_[t_ns[0] - step_ns, t_ns[rows], t_ns[-1] + step_ns]
        missed = np.maximum(np.floor(np.diff(edges_ns) / step_ns + 0.1).astype(int) - 1, 0)
        is_silence = missed * step_ns >= _SILENCE_NS
        lost += int(missed[~is_silence].sum())
        for k in np.flatnonzero(is_silence):
            from_s, until_s = (
                ((edges_ns[k : k + 2] + np.array([step_ns, 0]) - origin_ns) / NS).round(2).tolist()
            )
            silences[from_s, until_s if k + 1 < len(missed) else None].append(pmu)
    spans = sorted(silences, key=lambda span: span[0])
    return {
        "pmu_count": int(heard.any(axis=1).sum()),
        "frames_lost": lost,
        "silences": [{"from_s": a, "until_s": b, "pmus": silences[a, b]} for a, b in spans[:_MOST_SILENCES]],
        "more_silences": max(len(spans) - _MOST_SILENCES, 0),
    }
