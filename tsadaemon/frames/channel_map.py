"""The `[channel_map]` of the configuration: a site's names and scales, in the bundle's terms."""

import cmath
import math
from collections import Counter
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator, model_validator

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
# How text is decoded: a byte that the encoding lacks becomes `\xe5`, so different names stay different.
KEEP_BYTES = "backslashreplace"
_SPELLINGS = {"v": "V", "kv": "kV", "a": "A", "ka": "kA", "degrees": "deg", "radians": "rad"}


def folded(name: str) -> str:
    """A name as it is compared: devices pad names, and people change their case."""
    return " ".join(name.split()).casefold()


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, populate_by_name=True
    )


class ChannelEntry(_Section):
    """One channel of the bundle. A bare name or list stands for `{from = ...}`."""

    # One site channel, or phases A, B and C, or the voltages AB and BC. By default, the channel's own name.
    sources: tuple[Name, ...] = Field((), alias="from", max_length=3)
    scale: float = Field(1.0, gt=0)
    shift_deg: float = 0.0
    reversed: bool = False
    line_to_line: bool | None = None

    @property
    def factor(self) -> complex:
        return cmath.rect(self.scale, math.radians(self.shift_deg)) * (-1 if self.reversed else 1)

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        value = {"from": value} if isinstance(value, str | list) else value
        if isinstance(value, dict) and isinstance(value.get("from"), str):
            return {**value, "from": [value["from"]]}
        return value

    @field_validator("sources")
    @classmethod
    def _distinct(cls, sources: tuple[str, ...]) -> tuple[str, ...]:
        _refuse_repeats(list(sources), "is listed twice")
        return sources


class Units(_Section):
    """How to read numbers whose source does not say. A PMU's entry overrides the site's."""

    voltage_unit: Literal["V", "kV"] | None = None
    current_unit: Literal["A", "kA"] | None = None
    angle_unit: Literal["deg", "rad"] | None = None
    frequency_unit: Literal["Hz", "Hz-deviation", "mHz-deviation"] | None = None
    nominal_hz: Literal[50, 60] | None = None
    line_to_line: bool | None = None

    @field_validator("voltage_unit", "current_unit", "angle_unit", mode="before")
    @classmethod
    def _in_standard_spelling(cls, unit: object) -> object:
        return _SPELLINGS.get(folded(unit), folded(unit)) if isinstance(unit, str) else unit


class PmuEntry(Units):
    name: Name | None = None  # in the bundle
    channels: dict[Name, ChannelEntry] = {}  # by the bundle's name: `V`, or `BUS17.V` for another PMU's
    ignore: tuple[Name, ...] = ()

    @field_validator("channels")
    @classmethod
    def _are_phasors(cls, channels: dict[str, ChannelEntry]) -> dict[str, ChannelEntry]:
        for key, channel in channels.items():
            kind = key.rpartition(".")[2][:1].upper()
            if kind not in ("V", "I"):
                raise ValueError(f"{key!r} must start with V or I: the bundle's name goes left of the `=`")
            if kind == "I" and len(channel.sources) == 2:
                raise ValueError(f"{key!r} needs one channel or three phases")
        return channels


class TopicEntry(_Section):
    """An MQTT topic outside the daemon's own, and what is sent on it."""

    topic: Name  # a filter: `+` and `#` work
    format: Name
    pmu: Name | None = None  # for payloads that name none; by default, the topic's last level
    columns: tuple[str, ...] = ()  # what each position of a positional payload holds

    @field_validator("topic")
    @classmethod
    def _is_a_filter(cls, topic: str) -> str:
        *levels, last = topic.split("/")
        if "#" in levels or any(len(level) > 1 and {*level} & {*"+#"} for level in (*levels, last)):
            raise ValueError("`+` must be a whole level of the topic, and `#` its whole last level")
        return topic


class ChannelMap(Units):
    pmus: dict[Name, PmuEntry] = {}  # by the site's name, in which `*` stands for any text
    topics: tuple[TopicEntry, ...] = ()
    columns: dict[str, Name] = {}  # a CSV heading, and what its column holds
    encoding: str = "utf-8"  # of CSV files, COMTRADE configurations and the names in C37.118
    timezone: str = "UTC"  # of time stamps that state none
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal_mark: Literal[".", ","] | None = None

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, encoding: str) -> str:
        try:
            b"\xff".decode(encoding, KEEP_BYTES)
        except (LookupError, ValueError):
            raise ValueError(f"no text encoding is called {encoding!r}; write one like 'cp1251'") from None
        return encoding

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"no time zone is called {zone!r}; write one like 'Europe/Oslo'") from None
        return zone

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        _refuse_repeats(list(self.pmus), "has two entries under `pmus`")
        targets = [
            f"{site_name}: {channel if '.' in channel else f'{entry.name or site_name}.{channel}'}"
            for site_name, entry in self.pmus.items()
            for channel in entry.channels
        ]
        _refuse_repeats(targets, "is mapped twice")
        for entry in (self._site_entry, *self._entries.values()):
            if entry.frequency_unit not in (None, "Hz") and entry.nominal_hz is None:
                raise ValueError(f"frequency_unit = {entry.frequency_unit!r} needs `nominal_hz` too")
        return self

    @cached_property
    def _site_entry(self) -> PmuEntry:
        return PmuEntry(**{field: getattr(self, field) for field in Units.model_fields})

    @cached_property
    def _entries(self) -> dict[str, PmuEntry]:
        return {
            folded(name): self._site_entry.model_copy(update={k: v for k, v in entry if v is not None})
            for name, entry in self.pmus.items()
        }

    def entry(self, pmu: str) -> PmuEntry:
        """What applies to a site's PMU, with the site's units filled in."""
        name = folded(pmu)
        patterns = (entry for key, entry in self._entries.items() if "*" in key and fnmatchcase(name, key))
        return self._entries.get(name) or next(patterns, self._site_entry)

    @property
    def changes_frames(self) -> bool:
        return bool(self.pmus) or any(getattr(self, field) for field in Units.model_fields)


def _refuse_repeats(names: list[str], complaint: str) -> None:
    counts = Counter(map(folded, names))
    for name in names:
        if counts[folded(name)] > 1:
            raise ValueError(f"{name!r} {complaint}")
