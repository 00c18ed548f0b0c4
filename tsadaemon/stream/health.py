"""Each PMU's rate, loss, delay and clock."""

from typing import Literal

import msgspec

Clock = Literal["locked", "unlocked", "arrival", "wrong"]


class PmuHealth(msgspec.Struct, frozen=True):
    reporting: bool
    rate_fps: float | None = None
    loss: float = 1.0  # the share of its recent frames that are missing or unusable
    delay_ms: float | None = None  # how long after most PMUs its frames arrive; negative if before
    clock: Clock = "locked"  # by its STAT word, or `wrong` where its stamps are far from the others'
    stamp_offset_s: float | None = None  # how far, when `wrong`
    bad_data: bool = False  # by its STAT word
