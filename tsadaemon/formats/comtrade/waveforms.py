"""Turn waveforms into phasors, one a cycle, as the P-class reference model of IEEE C37.118.1 does.

The phasor X minimises Σ w(t) (x(t) − √2 Re(X exp(jωt)) − c)², where w is a triangle over two nominal cycles.
With even sampling, that is the windowed Fourier transform at the nominal frequency.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.formats.comtrade.dat import Samples
from tsadaemon.frames.recording import MISSING

LEAST_SAMPLES_A_CYCLE = 3.9
_CYCLES_MEASURED = 8


def main_frequency_hz(samples: Samples, columns: list[int], nominal_hz: float) -> float:
    """The spectral peak of the first cycles, if it holds most of their energy, and otherwise `nominal_hz`."""
    t_s = samples.t_s[samples.t_s < samples.t_s[0] + _CYCLES_MEASURED / nominal_hz]
    if not columns or np.ptp(t_s) * nominal_hz < _CYCLES_MEASURED - 1:
        return nominal_hz
    even_s = np.linspace(t_s[0], t_s[-1], len(t_s))
    waves = np.array([np.interp(even_s, t_s, np.nan_to_num(samples.analog[: len(t_s), c])) for c in columns])
    energy = (abs(np.fft.rfft(waves - waves.mean(axis=1, keepdims=True), 16 * len(t_s))) ** 2).sum(axis=0)
    hertz = np.fft.rfftfreq(16 * len(t_s), even_s[1] - even_s[0])
    peak_hz = float(hertz[energy.argmax()])
    is_near = abs(hertz - peak_hz) < nominal_hz / _CYCLES_MEASURED
    return peak_hz if 2 * energy[is_near].sum() > energy.sum() else nominal_hz


def each_cycle(
    blocks: Iterable[Samples], waveforms: list[int], nominal_hz: float, start_s: float
) -> Iterator[tuple[Samples, Phasors]]:
    """The samples nearest to each whole cycle of the clock, and the phasors there of columns `waveforms`.

    `start_s` is the record's start, after the whole second that the angles refer to.
    """
    held, done = None, -np.inf
    for block in blocks:
        if held is None:
            held = block
            continue
        cycles = (held.t_s + start_s) * nominal_hz
        if len(due := _whole_cycles(cycles, done, cycles[-1] - 1)) > 1:
            yield _report(held, cycles, due, waveforms, nominal_hz, start_s)
            done = due[-1]
        keep = slice(max(int(np.searchsorted(cycles, done)) - 1, 0), None)
        held = Samples(
            np.concatenate([held.t_s[keep], block.t_s]),
            np.concatenate([held.analog[keep], block.analog]),
            np.concatenate([held.digital[keep], block.digital]),
        )
    if held is not None:
        cycles = (held.t_s + start_s) * nominal_hz
        if cycles[-1] - cycles[0] >= 1:
            yield _report(
                held, cycles, _whole_cycles(cycles, done, cycles[-1]), waveforms, nominal_hz, start_s
            )


def _whole_cycles(cycles: Floats, after: float, until: float) -> Floats:
    whole: Floats = np.unique(np.rint(cycles))
    return np.extract((whole > after) & (whole >= cycles[0] - 1e-6) & (whole <= until + 1e-6), whole)


def _report(
    samples: Samples, cycles: Floats, due: Floats, waveforms: list[int], nominal_hz: float, start_s: float
) -> tuple[Samples, Phasors]:
    nearest = np.searchsorted((cycles[1:] + cycles[:-1]) / 2, due)
    phasors = np.full((len(due), len(waveforms)), MISSING)
    values, spacing = samples.analog[:, waveforms], np.gradient(cycles)
    turn = 2 * np.pi * cycles
    basis = np.stack([np.cos(turn), -np.sin(turn), np.ones(len(turn))])
    for row, centre in enumerate(due.tolist() if waveforms else ()):
        # The reference filter is a triangle over two cycles. At a record's ends, it is a rectangle over one.
        low, high = centre - 1, centre + 1
        if at_end := low < cycles[0] or high > cycles[-1]:
            low = cycles[0] if low < cycles[0] else cycles[-1] - 1
            high = low + 1
        window = slice(*np.searchsorted(cycles, [low - 1e-6, high - 1e-6]))
        gaps = spacing[window]
        if len(gaps) < 4 or gaps.max() > 1 / LEAST_SAMPLES_A_CYCLE or gaps.sum() < 0.7 * (high - low):
            continue
        # A least-squares fit, since sampling is often uneven or no multiple of the nominal frequency.
        weighted = basis[:, window] * gaps * (1 if at_end else 1 - np.abs(cycles[window] - centre))
        real, imaginary, _ = np.linalg.solve(weighted @ basis[:, window].T, weighted) @ values[window]
        phasors[row] = (real + 1j * imaginary) / np.sqrt(2)
    return Samples(due / nominal_hz - start_s, samples.analog[nearest], samples.digital[nearest]), phasors
