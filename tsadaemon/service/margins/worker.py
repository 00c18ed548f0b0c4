"""The screening process. It answers jobs on its standard input until that closes."""

import os
import sys
import time
from collections.abc import Iterator
from typing import BinaryIO

from tsadaemon.frames.recording import Layout, Recording
from tsadaemon.grid.placement import Placement
from tsadaemon.service.margins.protocol import LENGTH, Answer, Grid, Job, Setup, decode, framed
from tsadaemon.stability.margins.message import Margins
from tsadaemon.stability.margins.operating_point import NotKnown, NotQuiet, estimate_point
from tsadaemon.stability.margins.tracker import Tracker


class _Screening:
    def __init__(self, setup: Setup) -> None:
        grid = decode(setup.grid, Grid)
        self.setup, self.tracker = setup, Tracker(grid.case, setup.site)
        self.placement = Placement(grid.case, grid.pmus, (Layout(grid.channels), grid.sources))

    def answer(self, job: Job) -> Answer:
        if job.disturbed:
            self.tracker.disturbed()
        recent = Recording.blank(self.placement.layout, job.t_ns)
        recent.phasors = job.phasors
        try:
            estimate = estimate_point(self.placement, self.setup.prior, recent)
        except NotKnown as lack:
            return Answer(Margins(state="unknown", reason=str(lack)), is_doubt=not isinstance(lack, NotQuiet))
        return Answer(self.tracker.step(estimate, time.monotonic(), job.as_of))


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
            answers.write(framed(screening.answer(message)))
            answers.flush()
        elif screening and (screening.setup.grid, screening.setup.site) == (message.grid, message.site):
            screening.setup = message
        else:
            screening = _Screening(message)


if __name__ == "__main__":
    main()
