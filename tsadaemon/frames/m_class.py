"""The M-class reference low-pass of IEC/IEEE 60255-118-1 for 60 fps, applied to reported values.

It is a Hamming-windowed sinc: w(t) = (0.54 + 0.46 cos(π t / T)) sinc(4 f t) for |t| ≤ T. A stamp marks the
window's centre, so a value depends on later samples too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from tsadaemon.arrays import Array
from tsadaemon.frames.recording import NS, Recording

_HALF_WINDOW_S, _CORNER_HZ = 82 / 960, 8.19  # T and f
_LEAST_STEP_S = 1e-3


def filtered(values: Array, step_s: float) -> Array:
    """`values` is [..., instant, column]."""
    from scipy.ndimage import correlate1d

    half = int(_HALF_WINDOW_S / step_s)
    offset_s = np.arange(-half, half + 1) * step_s
    weights = (0.54 + 0.46 * np.cos(np.pi * offset_s / _HALF_WINDOW_S)) * np.sinc(4 * _CORNER_HZ * offset_s)
    return np.asarray(correlate1d(values, weights / weights.sum(), axis=-2, mode="nearest"))


def filtered_chunks(chunks: Iterable[Recording]) -> Iterator[Recording]:
    """Each chunk's last rows wait for the next chunk, since the filter looks ahead."""
    rows, sent = None, 0
    for chunk in chunks:
        if rows is not None:
            limits_ns = rows.t_ns[-1] - (np.array([3, 1]) * _HALF_WINDOW_S * NS).astype(np.int64)
            kept, ready = np.maximum(rows.t_ns.searchsorted(limits_ns) - 1, 0).tolist()
            if ready > sent:
                yield _filtered_rows(rows)[sent:ready]
            rows, sent = rows[kept:], max(ready, sent) - kept
        rows = chunk if rows is None else Recording.joined([rows, chunk])
    if rows is not None:
        yield _filtered_rows(rows)[sent:]


def _filtered_rows(rows: Recording) -> Recording:
    step_s = max(float(np.median(np.diff(rows.t_ns))) / NS if len(rows) > 1 else 0.0, _LEAST_STEP_S)
    phasors, freq, rocof = (filtered(values, step_s) for values in (rows.phasors, rows.freq, rows.rocof))
    return replace(rows, phasors=phasors, freq=freq, rocof=rocof)
