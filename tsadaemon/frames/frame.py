"""One PMU's report for one instant."""

import msgspec


class Frame(msgspec.Struct, gc=False, omit_defaults=True):
    pmu: str
    t: int  # UTC nanoseconds
    phasors: dict[str, tuple[float, float]]  # magnitude and radians
    stat: int = 0
    freq: float | None = None
    rocof: float | None = None
    test: bool = False
