"""The live view's data. It is sampled once for all browsers, and only while one is asking."""

from collections import deque
from dataclasses import dataclass

import msgspec
import numpy as np

from tsadaemon.arrays import Floats
from tsadaemon.assess.health import Health
from tsadaemon.assess.monitor import KEPT_S
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.service.daemon import Daemon
from tsadaemon.service.web.console.traces import (
    Json,
    Traces,
    listed,
    spread_over,
    traces_of,
    voltage_columns,
)
from tsadaemon.service.web.worker import LONGEST_PAUSE_S
from tsadaemon.stability.margins.message import Margin
from tsadaemon.stream.health import PmuHealth

SPAN_S = 20.0
SAMPLE_EVERY_S = 0.25
_STEP_NS = NS // 15
_MOST_VALUES = 25_000  # in one sample, which is taken on the event loop
_LOSSY = 0.05
_MOST_CONTINGENCIES = 50
_FINDINGS = {
    "clock_offset": "its angles are turned, as by a clock error",
    "dead": "measures no voltage",
    "delayed": "arrives late",
    "flows": "its flows do not fit the grid",
    "frozen": "repeats the same values",
    "missing_channels": "lacks some channels",
    "scale": "its voltage is off scale",
    "slow_pmus": "reports more slowly than the rest",
}
_CLOCKS = {
    "arrival": "stamped on arrival",
    "failed": "its clock has failed",
    "unlocked": "its clock is not locked",
    "wrong": "its clock is wrong",
}


@dataclass(frozen=True)
class _Piece:
    number: int
    end_ns: int
    encoded: msgspec.Raw


class Live:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._pieces: deque[_Piece] = deque(maxlen=round(SPAN_S / SAMPLE_EVERY_S))
        self._count = 0
        self._sampled_s = -np.inf
        self._use(Layout(()))
        self._shared: Json = {}

    def answer(self, after: int, now_s: float) -> Json:
        """With the pieces of the plots that came after number `after`."""
        verdict_due = self._daemon.intake.live.pipeline.verdict_due
        if now_s - self._sampled_s >= (LONGEST_PAUSE_S if verdict_due else SAMPLE_EVERY_S):
            self._sampled_s = now_s
            self._sample()
        after = after if after <= self._count else 0  # the daemon has restarted
        pieces = [piece.encoded for piece in self._pieces if piece.number > after]
        return self._shared | {"pieces": pieces, "last_piece": self._count, "span_s": SPAN_S}

    def _use(self, layout: Layout) -> None:
        self._layout, self._columns = layout, voltage_columns(layout)
        self._voltages: dict[str, float] = {}
        self._pieces.clear()

    def _sample(self) -> None:
        daemon = self._daemon
        recent, health = daemon.intake.live.pipeline.recent(KEPT_S), daemon.status.health
        if recent.layout is not self._layout:
            self._use(recent.layout)
        if len(rows := self._new_rows(recent)) and len(self._columns):
            self._add(traces_of(rows, self._columns, self._base_volts()))
        margins = daemon.margins.current
        margins = msgspec.structs.replace(margins, contingencies=_worst(margins.contingencies))
        self._shared = {
            "status": msgspec.Raw(msgspec.json.encode(daemon.status.current)),
            "margins": msgspec.Raw(msgspec.json.encode(margins)),
            "lines_out": self._lines_out(),
            "rate_fps": health.rate_fps,
            "test_data": recent.test,
            "pmus": msgspec.Raw(msgspec.json.encode(self._pmus(health))),
        }

    def _lines_out(self) -> list[Json]:
        """Transformers are left out: that of an idle unit carries nothing, and so looks open."""
        pipeline = self._daemon.intake.live.pipeline
        if pipeline.bundle is None or pipeline.in_service is None:
            return []
        case, out = pipeline.bundle.case, np.flatnonzero(~pipeline.in_service).tolist()
        lines = [k for k in out if case.branches[k].is_line]
        return [{"buses": case.branch_buses(k), "circuit": case.branches[k].circuit} for k in lines]

    def _new_rows(self, recent: Recording) -> Recording:
        if self._pieces and len(recent) and recent.t_ns[-1] < self._pieces[-1].end_ns:
            self._pieces.clear()  # time has stepped back
        first = recent.t_ns.searchsorted(self._pieces[-1].end_ns, "right") if self._pieces else 0
        most_rows = max(_MOST_VALUES // max(len(self._columns), 1), 30)
        new = recent[int(first) :]
        step = len(new) // most_rows + 1  # thinned, since dropping the oldest would look like an outage
        return new[(len(new) - 1) % step :: step]

    def _base_volts(self) -> Floats:
        pipeline = self._daemon.intake.live.pipeline
        return (pipeline.bundle.placement.base if pipeline.bundle else pipeline.usual_volts)[self._columns]

    def _add(self, traces: Traces) -> None:
        thin = traces.thinned(_STEP_NS)
        piece = thin.curves(spread_over(len(thin.pmus))) | {"t_ms": (thin.t_ns // 1_000_000).tolist()}
        self._count += 1
        self._pieces.append(
            _Piece(self._count, int(traces.t_ns[-1]), msgspec.Raw(msgspec.json.encode(piece)))
        )
        lowest = listed(np.fmin.reduce(thin.values["voltage"][-3:], axis=0), 3)
        self._voltages |= {pmu: v_pu for pmu, v_pu in zip(thin.pmus, lowest, strict=True) if v_pu == v_pu}

    def _pmus(self, health: Health) -> list[tuple[str, float | None, bool, str | None]]:
        """Name, voltage, whether it reports, and what is wrong with it."""
        found = {pmu: _FINDINGS.get(one.kind, "is in doubt") for one in health.findings for pmu in one.pmus}
        return [
            (
                name,
                self._voltages.get(name) if pmu.reporting else None,
                pmu.reporting,
                _problem_of(pmu, found.get(name)),
            )
            for name, pmu in health.pmus.items()
        ]


def _worst(contingencies: list[Margin]) -> list[Margin]:
    """Those that split the grid go last, as they do not decide the state."""
    return sorted(contingencies, key=lambda one: one.splits_grid)[:_MOST_CONTINGENCIES]


def _problem_of(pmu: PmuHealth, finding: str | None) -> str | None:
    if pmu.bad_data:
        return "marks its data as bad"
    if pmu.clock != "locked":
        return _CLOCKS[pmu.clock]
    if not pmu.reporting:
        return "silent"
    return f"loses {pmu.loss:.0%} of frames" if pmu.loss > _LOSSY else finding
