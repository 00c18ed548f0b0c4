"""How a pipeline's data is doing: what the status, the metrics and `check` report."""

from typing import Literal

import msgspec

from tsadaemon.stream.health import PmuHealth

State = Literal["running", "degraded", "blind"]


class Finding(msgspec.Struct, frozen=True):
    """Something about the data that could make a verdict wrong."""

    kind: str  # a short fixed word, listed in docs/channel-map.md
    text: str  # one sentence, with the fix where there is one
    pmus: tuple[str, ...] = ()
    doubt: bool = False  # no verdict is confident while it lasts


class Health(msgspec.Struct, frozen=True):
    state: State  # as of now, with no smoothing; `blind` means that a fault could not be assessed
    reason: str  # why it is not `running`, or empty
    reporting: list[str]
    missing: list[str]
    unknown: list[str]  # the first few PMUs, and `PMU.channel`s, that the bundle does not have
    pmus: dict[str, PmuHealth]
    rate_fps: float | None
    newest_ns: int | None  # the last instant's stamp: the host's UTC less this is the data's age
    frames: int  # taken in since the start
    instants: int
    dropped: dict[str, int]  # frames since the start, by reason; every reason is always there
    findings: list[Finding]
    adapt_command: str | None  # set when the grid has left the bundle's range, or the bundle is outdated

    @property
    def can_assess(self) -> bool:
        return self.state != "blind"
