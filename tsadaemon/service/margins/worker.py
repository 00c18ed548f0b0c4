"""The screening process. It answers jobs on its standard input until that closes."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from tsadaemon.estimation.reconfiguration import has_other_topology
from tsadaemon.estimation.steady import SteadyState
from tsadaemon.frames.recording import Recording
from tsadaemon.service.margins.protocol import LENGTH, Answer, Job, Setup, decode, framed
from tsadaemon.stability.margins.message import Margins
from tsadaemon.stability.margins.operating_point import NotKnown, NotQuiet, estimate_point
from tsadaemon.stability.margins.tracker import Tracker


class Screening:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.placement = setup, setup.placement()
        self.tracker = Tracker(self.placement.case, setup.site)
        self._states: Sequence[SteadyState] = ()
        self._searched_s = 0.0

    def change(self, setup: Setup) -> None:
        """A large grid takes minutes to screen afresh, so its results are kept if only taps have moved."""
        last, old = self.setup, self.placement.case
        if setup.grid != last.grid:
            self.placement = setup.placement()
        self.setup, self._states, case = setup, (), self.placement.case
        if (setup.bundle, setup.site) != (last.bundle, last.site) or has_other_topology(case, old):
            self.tracker = Tracker(case, setup.site)
        self.tracker.retune(case)

    def answer(self, job: Job, now_s: float) -> Answer:
        if job.disturbed:
            self.tracker.disturbed()
        # Searching for outages that no PMU sees is slow on a large grid, so it is not done for every job.
        if job.disturbed or not self._states or now_s - self._searched_s >= self.tracker.period_s:
            self._states, self._searched_s = (), now_s
        recent = Recording.blank(self.placement.layout, job.t_ns)
        recent.phasors = job.phasors
        try:
            estimate = estimate_point(self.placement, self.setup.prior, recent, self._states)
        except NotKnown as lack:
            return Answer(
                Margins(state="unknown", reason=str(lack)), has_bad_data=not isinstance(lack, NotQuiet)
            )
        self._states = estimate.states
        return Answer(self.tracker.step(estimate, now_s, job.as_of), self.tracker.doubts_topology)


def _messages(source: BinaryIO) -> Iterator[Setup | Job]:
    while len(head := source.read(LENGTH.size)) == LENGTH.size:
        (length,) = LENGTH.unpack(head)
        if len(payload := source.read(length)) == length:
            yield decode(payload, Setup | Job)  # type: ignore[arg-type]


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the answers
    screening = None
    for message in _messages(sys.stdin.buffer):
        if isinstance(message, Job):
            assert screening
            answers.write(framed(screening.answer(message, time.monotonic())))
            answers.flush()
        elif screening:
            screening.change(message)
        else:
            screening = Screening(message)


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError):  # the daemon was killed
        main()
