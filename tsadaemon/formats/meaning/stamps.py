"""Time stamps as people and programs spell them, to UTC nanoseconds."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from itertools import pairwise
from statistics import median
from zoneinfo import ZoneInfo

from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for, ask_for_columns
from tsadaemon.formats.meaning.headings import TIME_UNITS_NS
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import NS

FURTHEST_NS = 2**62  # from 1970, so that a difference of stamps cannot overflow
_CLOCK = re.compile(
    r"(?:(?P<date>.{6,40}?)[ T_,-]+)?(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>[0-5]\d|60)"
    r"(?:(?:[.,]|:(?=\d{3}))(?P<fraction>\d{1,30}))?\s?(?P<half>[AP]M)? ?"
    r"(?P<zone>Z|(?:UTC|GMT)?(?:[+-]\d\d?(?::?\d\d)?)?)",
    re.IGNORECASE,
)
# Rarer spellings, and how each is rewritten for `_CLOCK`.
_RESPELT = (
    (re.compile(r'="(.*)"'), r"\1"),  # written as a formula, so that a spreadsheet does not round it
    (re.compile(r"((?:19|20)\d{6})[T_ -]?(\d\d)(\d\d)(\d\d(?!\d).*)"), r"\1 \2:\3:\4"),
    (re.compile(r"(.{6,40}[ T_])(\d\d?)[.-](\d\d)[.-](\d\d.*)"), r"\1\2:\3:\4"),
    (re.compile(r"(\d\d?:\d\d:[\d.,]+(?: ?[AP]M)?)[ ,]+(.{6,40})"), r"\2 \1"),
    (re.compile(r"(.{6,20}) (\d\d:\d\d:[\d.]+) (\d{4})"), r"\1 \3 \2"),
)
_ZONE_NAME = re.compile(r"(.*\d(?: ?[AP]M)?) ([A-Z]{2,4}T)")
_SHORT_DATE = re.compile(r"\d\d-\d\d-\d\d(?!\d)")  # its year could come first or last
_ZONE_IN_HEADING = re.compile(r"(?<![A-Za-z])(?!GMT)(?:[A-Z]{1,3}[SD]T|[CEW]ET|[CEMP]T)(?![A-Za-z])")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")
_NUMBER = re.compile(r"[+-]?\d{1,30}([.,]\d{0,30})?([eE][+-]?\d\d?)?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY_NS = 86_400 * NS
_YEAR_NS = 365 * _DAY_NS
_DOTNET_EPOCH_NS, _SPREADSHEET_EPOCH_NS = -719_162 * _DAY_NS, -25_569 * _DAY_NS
_MATLAB_EPOCH_NS = -719_529 * _DAY_NS


class NotAStamp(InputError):
    """The text is no time at all, as opposed to one that could mean two things."""


class StampReader:
    """Reads one source's stamps. `sample` is its first few; `unit` is what their `heading` states.

    `start` is a date and time that counts begin at, where the source gives one.
    """

    def __init__(
        self,
        channel_map: ChannelMap,
        sample: Sequence[str] = (),
        unit: str = "",
        heading: str = "",
        start: str = "",
    ) -> None:
        self._zone = zone_of(unit) or ZoneInfo(channel_map.timezone)
        self._zone_is_given = channel_map.timezone != "UTC"
        self._date_order = channel_map.date_order or _evident_date_order(sample)
        numbers = [_decimal(text) for text in map(str.strip, sample) if _NUMBER.fullmatch(text)]
        self.counts = None  # for stamps that are numbers: nanoseconds a count, and the time of zero
        if 2 * len(numbers) > len(sample) and not 19 * 10**12 < median(numbers) < 21 * 10**12:  # 20260131…
            step_ns, zero_ns = _count_scale(numbers, unit, heading)
            if start and zero_ns + median(numbers) * step_ns < _YEAR_NS:
                zero_ns = StampReader(channel_map, [start])(start)
            elif min(numbers) < 0:  # times from a trigger; nothing downstream is dated before 1970
                zero_ns += _DAY_NS
            self.counts = step_ns, zero_ns
        elif not (self._zone_is_given or zone_of(unit)) and (named := _ZONE_IN_HEADING.search(heading)):
            raise _ask_for_zone(named[0])
        self._minute: tuple[str | None, ...] = ()
        self._minute_s = 0

    @property
    def is_in_utc(self) -> bool:
        """Whether stamps that state no zone are in UTC."""
        return str(self._zone) == "UTC"

    def __call__(self, text: str) -> int:
        text = text.strip()
        if self.counts and _NUMBER.fullmatch(text):
            t_ns = round(_decimal(text) * self.counts[0]) + self.counts[1]
        elif found := _CLOCK.fullmatch(text) or self._respelt(text):
            minute = found.group("date", "hour", "minute", "half", "zone")
            if minute != self._minute:
                self._minute_s, self._minute = self._start_of(found), minute
            fraction_ns = int(f"{found['fraction'] or ''}000000000"[:9])
            t_ns = (self._minute_s + int(found["second"])) * NS + fraction_ns
        else:
            raise NotAStamp(f"{text[:40]!r} is not a time stamp; write one like 2026-01-31T08:15:00.016667Z")
        if abs(t_ns) >= FURTHEST_NS:
            raise NotAStamp(f"{text[:40]!r} is too far from the present to be a time stamp")
        return t_ns

    def _respelt(self, text: str) -> re.Match[str] | None:
        if (named := _ZONE_NAME.fullmatch(text)) and _CLOCK.fullmatch(named[1]):
            if self._zone_is_given:
                return _CLOCK.fullmatch(named[1])
            raise _ask_for_zone(named[2])
        spellings = (found.expand(new) for old, new in _RESPELT if (found := old.fullmatch(text)))
        return next(filter(None, map(_CLOCK.fullmatch, spellings)), None)

    def _start_of(self, found: re.Match[str]) -> int:
        hour = int(found["hour"])
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"].upper() == "PM")
        try:
            date = self._date(found["date"]) if found["date"] else (1970, 1, 1)
            moment = datetime(*date, hour, int(found["minute"]), tzinfo=zone_of(found["zone"]) or self._zone)
            # When summer time ends an hour comes twice: take the pass nearer to the last stamp.
            passes = [int(moment.replace(fold=fold).timestamp()) for fold in (0, 1)]
        except (ValueError, OverflowError):
            raise NotAStamp(f"{found[0]!r} is not a date and time") from None
        return min(passes, key=lambda start_s: abs(start_s - self._minute_s))

    def _date(self, text: str) -> tuple[int, int, int]:
        fields = re.findall(r"\d+|[a-z]+", _WEEKDAY.sub("", text.lower()))
        if len(fields) == 1 and len(text) == 8:
            fields = [text[:4], text[4:6], text[6:]]
        if [len(field) for field in fields] == [4, 3]:  # the day of the year, as IRIG-B clocks count
            day = datetime.strptime(" ".join(fields), "%Y %j")
            return day.year, day.month, day.day
        first, second, third = (_MONTHS.index(f[:3]) + 1 if f.isalpha() else int(f) for f in fields)
        if len(fields[0]) == 4 and fields[0].isdigit():
            return first, second, third
        if fields[0].isalpha() or fields[1].isalpha():
            order = "mdy" if fields[0].isalpha() else "dmy"
        elif _SHORT_DATE.fullmatch(text):
            order = self._date_order or ""
        else:
            order = self._date_order or ("dmy" if first == second or "." in text else "")
        if not order:
            raise ask_for(
                f"the date {text!r} could have its day or its month first, or its year",
                'date_order = "dmy"  # or "mdy", "ymd"',
            )
        if order == "ymd":
            return full_year(first), second, third
        year = full_year(third)
        return (year, second, first) if order == "dmy" else (year, first, second)


def _ask_for_zone(abbreviation: str) -> InputError:
    return ask_for(f"the time zone {abbreviation!r} is not named in full", 'timezone = "Europe/Oslo"')


def full_year(year: int) -> int:
    return year if year >= 100 else year + (1900 if year >= 70 else 2000)


def zone_of(text: str) -> tzinfo | None:
    found = re.fullmatch(r"(?i)z|(utc|gmt)?(?:([+-])([01]?\d)[:h]?(\d\d)?)?", text) if text else None
    if not found or not found[2]:
        return found and UTC
    offset = timedelta(hours=int(found[3]), minutes=int(found[4] or 0))
    return timezone(-offset if found[2] == "-" else offset)


def _decimal(text: str) -> Decimal:
    return Decimal(text.replace(",", "."))


def _evident_date_order(sample: Sequence[str]) -> str | None:
    for text in sample:
        if _SHORT_DATE.match(text.strip()):
            return None
        if (found := re.match(r"\s*(\d\d?)[/.-](\d\d?)[/.-]\d", text)) and max(map(int, found.groups())) > 12:
            return "dmy" if int(found[1]) > 12 else "mdy"
    return None


def _count_scale(numbers: list[Decimal], unit: str, heading: str) -> tuple[int, int]:
    """(nanoseconds a count, the time of count zero). Counts since 1970 show their unit by their size."""
    if unit in TIME_UNITS_NS:
        return TIME_UNITS_NS[unit], 0
    typical = median(numbers)
    if 62 * 10**16 < typical < 66 * 10**16:
        return 100, _DOTNET_EPOCH_NS
    for step_ns in (1, 1000, 10**6, NS):
        if typical * step_ns > 10**17:
            return step_ns, 0
    step = median([later - earlier for earlier, later in pairwise(sorted(set(numbers)))] or [Decimal("0.02")])
    if step < Decimal("1e-5") and typical > 20_000:
        return _DAY_NS, _MATLAB_EPOCH_NS if typical > 700_000 else _SPREADSHEET_EPOCH_NS
    if step < 1:
        return NS, 0
    raise ask_for_columns(
        f"the time column counts in steps of {step}, in no stated unit", {heading: "time [ms]"}
    )
