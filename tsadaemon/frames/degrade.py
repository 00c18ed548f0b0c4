"""What goes wrong with phasor data, for training, grading, replays and drills alike. All of it is seeded."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tsadaemon.arrays import Flags, Floats, Ints, Phasors
from tsadaemon.frames import m_class
from tsadaemon.frames.recording import MISSING, NS, Layout, Recording

_STAMP_TOLERANCE_S = 1e-3  # stamps may be cut to milliseconds
_DEAD_VT_SHARE = 1e-3  # of the voltage, which a transformer with a blown fuse still reads


@dataclass(frozen=True)
class Degradation:
    """Faults of the measurements. Each count is of PMUs, drawn at random and apart from the other counts."""

    missing_pmus: int = 0  # silent throughout
    packet_loss: float = 0.0  # the share of frames lost
    late_pmus: int = 0  # report values `time_offset_s` old under current stamps
    time_offset_s: float = 0.1
    off_clock_pmus: int = 0  # clocks off by up to `clock_error_s`, which rotates all their phasors
    clock_error_s: float = 1e-3
    frozen_pmus: int = 0  # repeat the values that they had at `onset_s`
    dead_vts: int = 0  # read no voltage from `onset_s` on
    dropouts: int = 0  # silent from `onset_s` on
    flipped_pmus: int = 0  # read the opposite of the truth, for `glitch_s` from `onset_s`
    halved_pmus: int = 0  # read half of it, for as long
    held_pmus: int = 0  # repeat the values that they had at `onset_s`, for as long
    one_channel: bool = False  # those three affect one channel of each PMU, and not all
    glitch_s: float = 0.05
    stepped_clocks: int = 0  # jump by `clock_step_s` at `onset_s`, for good
    clock_step_s: float = 1e-3
    gap_s: float = 0.0  # every PMU is silent for this long, from `onset_s`
    onset_s: float = 0.0  # after the first instant
    rate_divisor: int = 1  # 2 keeps every second instant
    m_class: bool = False


class _DrawnDegradation:
    """The PMUs that a degradation affects, drawn anew for each recording of a batch."""

    def __init__(
        self,
        layout: Layout,
        how: Degradation,
        rng: np.random.Generator,
        nominal_hz: float,
        batch: tuple[int, ...] = (),
    ) -> None:
        self.layout, self.how, self.rng = layout, how, rng
        shape = (*batch, 1, len(layout.pmus))

        def some(count: int) -> Flags:
            return rng.random(shape).argsort(axis=-1) < count

        self.silent, self.late = some(how.missing_pmus), some(how.late_pmus)
        self.frozen, self.dead, self.dropped = some(how.frozen_pmus), some(how.dead_vts), some(how.dropouts)
        clock_s = how.clock_error_s * rng.uniform(-1, 1, shape) * some(how.off_clock_pmus)
        self.clock_rotation = np.exp(2j * np.pi * nominal_hz * clock_s).astype(np.complex64)

        def columns(count: int) -> Flags | None:
            """All the channels of `count` PMUs, or one channel of each."""
            if not count:
                return None
            affected = some(count)[..., layout.pmu_of]
            if how.one_channel:
                draws = rng.random(affected.shape)
                for pmu in range(len(layout.pmus)):
                    own = layout.pmu_of == pmu
                    affected[..., own] &= draws[..., own] == draws[..., own].max(axis=-1, keepdims=True)
            return affected

        self.flipped, self.halved = columns(how.flipped_pmus), columns(how.halved_pmus)
        self.held = columns(how.held_pmus)
        self.stepped = some(how.stepped_clocks) if how.stepped_clocks else None
        self.step_rotation = np.complex64(np.exp(2j * np.pi * nominal_hz * how.clock_step_s))

    def source_rows(self, t_s: Floats) -> Ints | None:
        """[..., instant, PMU]: the row whose values are reported; None where each is its own."""
        if not (self.how.late_pmus or self.how.frozen_pmus):
            return None
        own = np.arange(len(t_s))[:, None]
        rows = np.where(self.late, _row_at(t_s, t_s - self.how.time_offset_s)[:, None], own)
        return np.where(self.frozen, np.minimum(rows, _row_at(t_s, self.how.onset_s)), rows)

    def begun(self, t_s: Floats) -> Flags:
        return (t_s >= self.how.onset_s - _STAMP_TOLERANCE_S)[:, None]

    def lasting(self, t_s: Floats, duration_s: float) -> Flags:
        """The rows in the `duration_s` after the onset."""
        since_s = t_s[:, None] - self.how.onset_s - _STAMP_TOLERANCE_S
        return (since_s > 0) & (since_s <= duration_s)

    def lost_frames(self, t_s: Floats) -> Flags:
        """[..., instant, PMU]."""
        lost: Flags = self.silent | (self.dropped & self.begun(t_s)) | self.lasting(t_s, self.how.gap_s)
        if self.how.packet_loss:
            lost |= self.rng.random(lost.shape, np.float32) < self.how.packet_loss
        return lost

    def on_phasors(self, phasors: Phasors, t_s: Floats, rows: Ints | None, lost: Flags) -> Phasors:
        pmu_of = self.layout.pmu_of
        if rows is not None:
            phasors = np.take_along_axis(phasors, rows[..., pmu_of], axis=-2)
        phasors = np.asarray(phasors * self.clock_rotation[..., pmu_of])
        if self.how.dead_vts:
            phasors[self.dead[..., pmu_of] & self.layout.is_voltage & self.begun(t_s)] *= _DEAD_VT_SHARE
        glitching = self.lasting(t_s, self.how.glitch_s)
        if self.held is not None:
            phasors = np.where(
                self.held & glitching, phasors[..., [_row_at(t_s, self.how.onset_s)], :], phasors
            )
        for affected, factor in (self.flipped, -1), (self.halved, 0.5):
            if affected is not None:
                phasors[affected & glitching] *= factor
        if self.stepped is not None:
            phasors[self.stepped[..., pmu_of] & self.lasting(t_s, np.inf)] *= self.step_rotation
        np.putmask(phasors, lost[..., pmu_of], MISSING)
        return phasors

    def on_recording(self, recording: Recording, t_s: Floats) -> Recording:
        rows, lost = self.source_rows(t_s), self.lost_frames(t_s)
        no_frequency = lost | (self.dead & self.begun(t_s))

        def reported(values: Floats) -> Floats:
            values = values if rows is None else np.take_along_axis(values, rows, axis=0)
            return np.where(no_frequency, np.nan, values)

        return replace(
            recording,
            phasors=self.on_phasors(recording.phasors, t_s, rows, lost),
            freq=reported(recording.freq),
            rocof=reported(recording.rocof),
            stat=np.where(lost, 0, recording.stat),
        )


def degrade_phasors(
    phasors: Phasors,
    layout: Layout,
    degradation: Degradation,
    rng: np.random.Generator,
    rate_fps: float = 60.0,
    nominal_hz: float = 60.0,
) -> Phasors:
    """A degraded copy of [..., instant, column], in any units. Each recording of a batch has its own draw.

    The shape stays: instants that a lower rate drops are NaN. A late PMU repeats the first row until
    it has older values to report, so start the batch that much earlier.
    """
    t_s = np.arange(phasors.shape[-2]) / rate_fps
    if degradation.m_class:
        phasors = m_class.filtered(phasors, 1 / rate_fps)
    drawn = _DrawnDegradation(layout, degradation, rng, nominal_hz, phasors.shape[:-2])
    skipped = np.arange(len(t_s))[:, None] % degradation.rate_divisor > 0
    return drawn.on_phasors(phasors, t_s, drawn.source_rows(t_s), drawn.lost_frames(t_s) | skipped)


def degrade(
    recording: Recording, degradation: Degradation, rng: np.random.Generator, nominal_hz: float = 60.0
) -> Recording:
    """A degraded copy, in the same layout: a silent PMU's columns are NaN."""
    parts = list(degrade_chunks([recording], degradation, rng, nominal_hz))
    return parts[0] if len(parts) == 1 else Recording.joined(parts or [recording])


def degrade_chunks(
    chunks: Iterable[Recording], degradation: Degradation, rng: np.random.Generator, nominal_hz: float = 60.0
) -> Iterator[Recording]:
    """`degrade` for a recording of any length, in constant memory. The first chunk sets the channels."""
    chunks = filter(len, chunks)
    first = next(chunks, None)
    if first is None:
        return
    chunks = (chunk.in_layout(first.layout) for chunk in itertools.chain([first], chunks))
    drawn = _DrawnDegradation(first.layout, degradation, rng, nominal_hz)
    past, done = first[:0], 0
    for chunk in m_class.filtered_chunks(chunks) if degradation.m_class else chunks:
        rows = Recording.joined([past, chunk]) if len(past) else chunk
        t_s = (rows.t_ns - first.t_ns[0]) / NS
        skipped = -done % degradation.rate_divisor
        yield drawn.on_recording(rows, t_s)[len(past) + skipped :: degradation.rate_divisor]
        done += len(chunk)
        # Late PMUs will need the latest rows, and frozen ones the row at the onset.
        needed = np.arange(len(rows)) >= _row_at(t_s, t_s[-1] - degradation.time_offset_s)
        needed[_row_at(t_s, degradation.onset_s)] = True
        past = rows[needed]


def _row_at(t_s: Floats, when_s: Floats | float) -> Ints:
    """The last row at or before each time, or else the first row."""
    rows: Ints = np.maximum(np.searchsorted(t_s, when_s + _STAMP_TOLERANCE_S) - 1, 0)
    return rows
