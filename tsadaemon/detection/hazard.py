"""Dangers that are measured and not predicted, and the thresholds at which a site wants to hear of them."""

from typing import Annotated, Literal

import msgspec
from pydantic import BaseModel, ConfigDict, Field

HazardKind = Literal["island", "oscillation", "low-voltage", "frequency", "drift"]
_Seconds = Annotated[float, Field(ge=0.2, le=60)]


class Hazard(msgspec.Struct, frozen=True, omit_defaults=True):
    """One that stands. Figures that do not apply to its kind are left out of a message."""

    kind: HazardKind
    buses: list[int]
    hz: float | None = None  # an oscillation's frequency; the grid's or the island's for the others
    damping: float | None = None  # an oscillation's damping ratio: 0.03 is 3%, and below 0 it grows
    amplitude_deg: float | None = None  # of the widest swing between two machines
    v_pu: float | None = None  # the lowest voltage
    deg_per_s: float | None = None  # how fast a drifting machine runs away
    pmus: list[str] = []  # with no bundle there are no bus numbers: the PMUs that show it

    @property
    def is_critical(self) -> bool:
        return self.kind == "island"


class HazardLimits(BaseModel):
    """The `[hazards]` table of the configuration."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    oscillation_deg: Annotated[float, Field(ge=0.5, le=180)] = 2.0
    oscillation_damping: Annotated[float, Field(ge=0, le=0.2)] = 0.03
    oscillation_periods: Annotated[int, Field(ge=4, le=10)] = 6
    low_voltage_pu: Annotated[float, Field(ge=0, le=1)] = 0.9
    low_voltage_drop: Annotated[float, Field(ge=0.01, le=1)] = 0.05
    low_voltage_s: _Seconds = 3.0
    frequency_hz: Annotated[float, Field(gt=0, le=10)] = 0.5
    frequency_s: _Seconds = 1.0
    drift_deg_per_s: Annotated[float, Field(gt=0, le=180)] = 1.5


DEFAULT_LIMITS = HazardLimits.model_construct()
