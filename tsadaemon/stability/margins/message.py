"""The margins as consumers receive them."""

from typing import Literal

import msgspec

State = Literal["secure", "insecure", "unknown"]


class BackOff(msgspec.Struct, frozen=True):
    bus: int
    mw: int


class Margin(msgspec.Struct, frozen=True, kw_only=True):
    """One contingency. The fields up to `splits_grid` are those of a plain `screen`."""

    line: tuple[int, int] | None  # the faulted branch; None where there is no fault
    circuit: str | None
    name: str
    cct_s: float | None  # None where the longest fault that is tried holds
    position: float | None
    machines: list[int] | None
    splits_grid: bool
    kind: Literal["line", "transformer", "unit", "site"]
    clearing_s: float
    holds: bool
    back_off: list[BackOff] = []
    as_of: str | None = None  # the data time of the state that it was last timed on

    @property
    def margin_ms(self) -> int | None:
        """By how much the critical clearing time exceeds the protection's."""
        return None if self.cct_s is None else round((self.cct_s - self.clearing_s) * 1e3)


class Margins(msgspec.Struct, frozen=True, kw_only=True):
    instance: str | None = None
    state: State
    reason: str
    as_of: str | None = None
    valid_until: str | None = None
    contingencies: list[Margin] = []
    screened: int = 0  # of `total`; a large grid lists only its worst
    total: int = 0
    snapshot_age_s: float | None = None
    test: bool = False

    @property
    def worst(self) -> Margin | None:
        """Of the contingencies that decide the state."""
        return next((one for one in self.contingencies if not one.splits_grid), None)
