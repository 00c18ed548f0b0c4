"""The event message that consumers receive, and the assessment that it is made from."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Literal

import msgspec

from tsadaemon.detection.disturbance import Disturbance, Kind
from tsadaemon.detection.hazard import Hazard
from tsadaemon.estimation.quality import Quality as Quality

if TYPE_CHECKING:
    from tsadaemon.arrays import Floats, Ints

Verdict = Literal["stable", "unstable", "uncertain", "unassessable"]
Severity = Literal["critical", "warning"]
Outcome = Literal["slipped", "held", "unknown"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def iso_time(t_ns: int) -> str:
    return f"{_EPOCH + timedelta(microseconds=(int(t_ns) + 500) // 1000):%Y-%m-%dT%H:%M:%S.%f}Z"


def time_ns(iso: str) -> int:
    return (datetime.fromisoformat(iso) - _EPOCH) // timedelta(microseconds=1) * 1000


class Scores(msgspec.Struct, frozen=True):
    """Probabilities of instability; None where one did not run."""

    fl_cnn: float | None = None
    tcn_gru: float | None = None
    ensemble: float | None = None
    lookahead: float | None = None


class DisturbanceEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """A disturbance as consumers see it. Fields that do not apply are left out."""

    kind: Kind
    time: str
    buses: list[int]
    circuit: str | None = None
    clear_time: str | None = None
    mw: float | None = None

    @classmethod
    def of(cls, one: Disturbance) -> "DisturbanceEntry":
        clear_time = None if one.clear_ns is None else iso_time(one.clear_ns)
        mw = None if one.mw is None else round(one.mw, 1)
        return cls(one.kind, iso_time(one.t_ns), list(one.buses), one.circuit, clear_time, mw)


class EventMessage(msgspec.Struct, kw_only=True):
    instance: str | None = None
    id: str
    revision: int
    verdict: Verdict
    severity: Severity | None
    p_unstable: float | None
    scores: Scores
    fault_time: str | None
    clear_time: str | None
    window_end: str | None
    depth_pu: float | None
    line: tuple[int, int] | None
    circuit: str | None
    peak_spread_deg: float | None
    slip_time: str | None
    machines: list[int] | None
    outcome: Outcome | None
    reason: str
    quality: Quality
    # The next three are absent from what release 0.1.0 stored.
    as_of: str | None = None
    disturbances: list[DisturbanceEntry] = []
    hazards: list[Hazard] = []
    latency_ms: float | None = None
    age_ms: float | None = None
    late: bool = False
    test: bool = False
    bundle: str | None = None

    @property
    def start_time(self) -> str | None:
        """The first disturbance's; lacking one, the slip's, or the time of this revision."""
        return (
            self.disturbances[0].time
            if self.disturbances
            else self.fault_time or self.slip_time or self.as_of
        )

    @property
    def last_switching_time(self) -> str | None:
        """The latest start or clearing of any disturbance; lacking one, as `start_time`."""
        times = [self.clear_time, *(one.time for one in self.disturbances)]
        return max(filter(None, times), default=self.start_time)


@dataclass(frozen=True)
class Forecast:
    """The look-ahead's rotor angles, from before the fault onwards."""

    t_ns: "Ints"
    angles_deg: "Floats"  # [instant, machine]


@dataclass(frozen=True)
class Assessment:
    """What the measurements up to some instant say will happen."""

    verdict: Verdict
    reason: str
    p_unstable: float | None = None
    scores: Scores = field(default_factory=Scores)
    quality: Quality = field(default_factory=Quality)
    peak_spread_deg: float | None = None
    slip_ns: int | None = None
    machines: list[int] | None = None
    forecast: Forecast | None = None
