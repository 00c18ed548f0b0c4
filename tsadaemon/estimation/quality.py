"""What was wrong with the measurements of an event."""

import msgspec


class Quality(msgspec.Struct, frozen=True):
    missing: list[str] = []  # PMUs that sent nothing
    set_aside: dict[str, str] = {}  # PMU: why its data was not used
    repaired: dict[str, str] = {}  # PMU: what was corrected
    frames_lost: int = 0
    doubts: list[str] = []  # what lowered trust in the verdict
