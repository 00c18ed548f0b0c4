"""The margins' scene: a machine of the shipped grid is ramped up, and the daemon warns and advises."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.message import time_ns
from tsadaemon.cli.commands.demo.grid import DemoGrid, DemoRequest
from tsadaemon.cli.commands.demo.player import Player
from tsadaemon.cli.commands.demo.processes import Processes
from tsadaemon.errors import InputError
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.recording import NS
from tsadaemon.grading.truth import Truth, truth_of
from tsadaemon.grid import pmu
from tsadaemon.grid.redispatch import what_if
from tsadaemon.grid.scenarios import named_fault, own_point
from tsadaemon.grid.simulator import HORIZON_S, simulate
from tsadaemon.service.broker.mqtt import connected
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.config import BrokerSettings
from tsadaemon.service.tasks import end
from tsadaemon.stability.margins.message import Margin, Margins
from tsadaemon.stability.margins.operating_point import SPAN_S

MACHINE, RAMPED_MW = 38, 885
_POLL_S = 0.1
_PATIENCE_S = 180.0  # a first start compiles
_SLIPPING_S = 0.5


class Ramp:
    def __init__(self, processes: Processes, bundle: Bundle) -> None:
        self._processes, self._bundle = processes, bundle
        self._grid = DemoGrid(bundle, np.random.default_rng(0))
        self._player = Player(self._grid, bundle.rate_fps)
        self.from_mw = self._grid.outputs_mw[str(MACHINE)]

    @contextlib.contextmanager
    def streaming(self) -> Iterator[None]:
        """The quiet grid, in real time and from a thread."""
        over = threading.Event()

        async def stream() -> None:
            with contextlib.suppress(InputError):  # the scene itself reports a broker that is gone
                async with connected(BrokerSettings(url=self._processes.broker_url)) as client:
                    playing = asyncio.create_task(self._player.stream(client, f"{Topics('tsa').frames}/demo"))
                    while not over.is_set():  # noqa: ASYNC110
                        await asyncio.sleep(_POLL_S)
                    await end(playing)

        thread = threading.Thread(target=lambda: asyncio.run(stream()), daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join(1.0)

    def play(self) -> Iterator[tuple[float, Margins]]:
        """Each result, with its seconds from the ramp's start, until one rests wholly on the new output."""
        results = self._results()
        yield 0.0, next(results)
        episode = self._grid.episode(DemoRequest("output", machine=str(MACHINE), mw=RAMPED_MW))
        self._player.start(episode)
        began_ns = time.time_ns()
        for margins in results:
            if (after_s := (time_ns(margins.as_of or "") - began_ns) / NS) > 0.5:
                yield after_s, margins
            if after_s > len(episode.recording) / self._bundle.rate_fps + SPAN_S / 2:
                return

    def fault(self, row: Margin, follow_advice: bool) -> tuple[Path, Truth]:
        """A recording of that contingency, cleared in its protection's time."""
        case, placement, rate_fps = self._bundle.case, self._bundle.placement, self._bundle.rate_fps
        point = what_if(case, own_point(case), [], [f"{MACHINE}={RAMPED_MW}"])
        for advice in row.back_off if follow_advice else ():
            mw = point.generation[0, case.find_machine(str(advice.bus))].real * case.base_mva
            point = what_if(case, point, [], [f"{advice.bus}={mw - advice.mw}"])
        one = named_fault(case, row.name, row.clearing_s, row.position or 0.0)
        fault = point.faulted(case, one.line, one.position, one.x_fault, one.start_s, one.clear_s)
        runs = simulate(case, fault, placement, one.clear_s + HORIZON_S + 1, rate_fps=rate_fps)
        phasors = runs.phasors[0, ~(runs.frames_s[0] > runs.slip_s[0] + _SLIPPING_S)]
        path = self._processes.folder / f"{'advised' if follow_advice else 'ramped'}.csv"
        write_csv(path, [pmu.report(placement, phasors, np.random.default_rng(0), rate_fps=rate_fps)])
        return path, truth_of(case, fault, runs, 0)

    def _results(self) -> Iterator[Margins]:
        as_of, deadline_s = None, time.monotonic() + _PATIENCE_S
        while True:
            margins = msgspec.json.decode(self._processes.get("/api/margins"), type=Margins)
            if margins.worst and margins.as_of != as_of:
                as_of = margins.as_of
                yield margins
            elif time.monotonic() > deadline_s:
                raise InputError(f"the demo's daemon gives no margins: {margins.reason}")
            time.sleep(_POLL_S)
