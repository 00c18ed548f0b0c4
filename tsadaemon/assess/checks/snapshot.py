"""One steady value for each channel, from a short stretch of lossy rows."""

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.frames.recording import Recording


def column_medians(values: Floats) -> Floats:
    """`np.nanmedian` along the rows, but many times quicker, and silent about empty columns."""
    middle = np.count_nonzero(~np.isnan(values), axis=0) // 2
    medians: Floats = np.sort(values, axis=0)[middle, np.arange(values.shape[1])]
    return medians


def median_of(values: Floats) -> float:
    """NaN if there is nothing but NaN."""
    return float(column_medians(values.reshape(-1, 1))[0]) if values.size else np.nan


def snapshot(rows: Recording) -> Phasors:
    """Each column's first value, turned back to the first row. A fault may be starting in the last."""
    first = np.argmax(~np.isnan(rows.phasors), axis=0)
    values: Phasors = rows.phasors[first, np.arange(len(first))].astype(np.complex128)
    if first.any():
        voltages = rows.phasors[:, rows.layout.is_voltage]
        steps = np.angle(np.nansum(voltages[1:] * voltages[:-1].conj(), axis=1))
        values *= np.exp(-1j * np.concatenate([[0], np.cumsum(steps)])[first])
    return values
