"""A simulated grid that streams without end, and takes a visitor's faults one at a time."""

import asyncio
import time
from dataclasses import dataclass, replace
from typing import Annotated

import msgspec
import numpy as np

from tsadaemon.arrays import Phasors
from tsadaemon.assess.bundle import Bundle
from tsadaemon.errors import InputError
from tsadaemon.formats.msgpack import encode, frames_of
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.grading.truth import truth_of
from tsadaemon.grid.graph import losable_lines
from tsadaemon.grid.pmu import report
from tsadaemon.grid.scenarios import named_fault
from tsadaemon.grid.simulator import HORIZON_S, simulate
from tsadaemon.service.broker.connection import Connection

LEAD_IN_S = 1.5
LONGEST_FAULT_MS = 600
_SETTLING_S = 0.5  # past the horizon, so that the daemon can settle the outcome
_SLIPPING_S = 1.5
_QUIET_S = 4.0
_SKIP_AFTER_S = 2.0  # a laptop that has slept does not send all that it missed

_Count = Annotated[int, msgspec.Meta(ge=0)]


class Choice(msgspec.Struct, forbid_unknown_fields=True):
    line: Annotated[str, msgspec.Meta(max_length=40)]
    duration_ms: Annotated[float, msgspec.Meta(ge=30, le=LONGEST_FAULT_MS)]
    missing_pmus: _Count = 0
    late_pmus: _Count = 0
    off_clock_pmus: _Count = 0
    packet_loss: Annotated[float, msgspec.Meta(ge=0, le=0.5)] = 0.0


@dataclass(frozen=True)
class Episode:
    recording: Recording
    story: str  # what really happens


class Player:
    def __init__(self, bundle: Bundle, rng: np.random.Generator) -> None:
        self._bundle, case = bundle, bundle.case
        self.lines = [case.branch_name(line) for line in losable_lines(case)]
        self.busy = False
        self._next: Recording | None = None
        self._rng = rng
        before = simulate(case, named_fault(case, self.lines[0], 0.1), bundle.placement).before
        self.quiet = self._reported(before.repeat(round(_QUIET_S * bundle.rate_fps), axis=0))

    def episode(self, choice: Choice) -> Episode:
        """From the lead-in until the outcome is plain. The grid is then put back as it was."""
        case, placement, rate_fps = self._bundle.case, self._bundle.placement, self._bundle.rate_fps
        if choice.line not in self.lines:
            raise InputError(f"{case.name} has no line {choice.line} that it can lose and stay in one piece")
        if max(choice.missing_pmus, choice.late_pmus, choice.off_clock_pmus) > len(placement.buses):
            raise InputError(f"there are only {len(placement.buses)} PMUs")
        fault = named_fault(case, choice.line, choice.duration_ms / 1e3)
        start_s = float(fault.start_s[0])
        end_s = start_s + HORIZON_S + _SETTLING_S
        runs = simulate(case, fault, placement, end_s, record_from_s=start_s - LEAD_IN_S, rate_fps=rate_fps)
        shown = ~(runs.frames_s[0] > runs.slip_s[0] + _SLIPPING_S)
        how = Degradation(
            missing_pmus=choice.missing_pmus,
            packet_loss=choice.packet_loss,
            late_pmus=choice.late_pmus,
            off_clock_pmus=choice.off_clock_pmus,
        )
        recording = degrade(self._reported(runs.phasors[0, shown]), how, self._rng, case.nominal_hz)
        return Episode(recording, truth_of(case, fault, runs, 0).story)

    def start(self, episode: Episode) -> None:
        self._next, self.busy = episode.recording, True

    async def stream(self, client: Connection, topic: str) -> None:
        rate_fps = self._bundle.rate_fps
        origin_ns = time.time_ns() // NS * NS
        instant, last = 0, self.quiet[:1]
        while True:
            playing, self._next = self._next or self.quiet, None
            self.busy = playing is not self.quiet
            playing = following_on(playing, last)
            for row in range(len(playing)):
                now = int((time.time_ns() - origin_ns) / NS * rate_fps)
                instant = now if abs(now - instant) > _SKIP_AFTER_S * rate_fps else instant + 1
                t_ns = origin_ns + round(instant * NS / rate_fps)
                await asyncio.sleep((t_ns - time.time_ns()) / NS)
                last = replace(playing[row : row + 1], t_ns=np.array([t_ns]), test=True)
                for frames in frames_of(last):
                    await client.stream(topic, encode(frames))
                if self._next:
                    break

    def _reported(self, phasors: Phasors) -> Recording:
        # One seed gives every stretch the same frequency.
        return report(
            self._bundle.placement, phasors, np.random.default_rng(1), rate_fps=self._bundle.rate_fps
        )


def following_on(recording: Recording, last: Recording) -> Recording:
    """Turned so that its angles carry on from the row before it."""
    voltages = recording.layout.is_voltage
    turn = np.angle(np.nansum(last.phasors[-1, voltages] * recording.phasors[0, voltages].conj()))
    return replace(recording, phasors=recording.phasors * np.complex64(np.exp(1j * turn)))
