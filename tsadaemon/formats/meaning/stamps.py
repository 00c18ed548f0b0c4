"""Read a date and time of day, as people and programs spell them, as UTC nanoseconds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.asking import ask_for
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
# Dates by `date_order`, once their fields are separated by spaces. Those under "" need no order.
_DATE_FORMATS = {
    "": ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y"),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_WHOLE_DATES = {r"\d{8}": "%Y%m%d", r"\d{4} \d{3}": "%Y %j"}  # IRIG-B clocks count the day of the year


class NotAStamp(InputError):
    """The text is no time at all, as opposed to one that could mean two things."""


class StampReader:
    """`sample` is a source's first few stamps, and `unit` a zone that their `heading` states."""

    def __init__(
        self, channel_map: ChannelMap, sample: Sequence[str] = (), unit: str = "", heading: str = ""
    ) -> None:
        self._zone = zone_of(unit) or ZoneInfo(channel_map.timezone)
        self._zone_is_given = channel_map.timezone != "UTC"
        self._date_order = channel_map.date_order or _evident_date_order(sample)
        if not (self._zone_is_given or zone_of(unit)) and (named := _ZONE_IN_HEADING.search(heading)):
            raise _ask_for_zone(named[0])
        self._minute: tuple[str | None, ...] = ()
        self._minute_s = 0

    @property
    def is_in_utc(self) -> bool:
        """Whether stamps that state no zone are in UTC."""
        return str(self._zone) == "UTC"

    def __call__(self, text: str) -> int:
        text = text.strip()
        if not (found := _CLOCK.fullmatch(text) or self._respelt(text)):
            raise NotAStamp(f"{text[:40]!r} is not a time stamp; write one like 2026-01-31T08:15:00.016667Z")
        minute = found.group("date", "hour", "minute", "half", "zone")
        if minute != self._minute:  # the calendar and the zone are worked out once a minute
            self._minute_s, self._minute = self._start_of(found), minute
        fraction_ns = int(f"{found['fraction'] or ''}000000000"[:9])
        return within_range((self._minute_s + int(found["second"])) * NS + fraction_ns, text)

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
            date = self._date(found["date"]) if found["date"] else datetime(1970, 1, 1)
            moment = date.replace(
                hour=hour, minute=int(found["minute"]), tzinfo=zone_of(found["zone"]) or self._zone
            )
            # When summer time ends an hour comes twice: take the pass nearer to the last stamp.
            passes = [int(moment.replace(fold=fold).timestamp()) for fold in (0, 1)]
        except (ValueError, OverflowError):
            raise NotAStamp(f"{found[0]!r} is not a date and time") from None
        return min(passes, key=lambda start_s: abs(start_s - self._minute_s))

    def _date(self, text: str) -> datetime:
        fields = re.findall(r"\d+|[a-z]+", _WEEKDAY.sub("", text.lower()))
        spaced = " ".join(field[:3] if field.isalpha() else field for field in fields)
        order = self._date_order
        if not order and re.fullmatch(r"\d\d? \d\d? \d+", spaced):
            if _SHORT_DATE.fullmatch(text) or not ("." in text or int(fields[0]) == int(fields[1])):
                raise ask_for(
                    f"the date {text!r} could have its day or its month first, or its year",
                    'date_order = "dmy"  # or "mdy", "ymd"',
                )
            order = "dmy"
        formats = [form for shape, form in _WHOLE_DATES.items() if re.fullmatch(shape, spaced)]
        for form in (*formats, *_DATE_FORMATS[""], *_DATE_FORMATS[order or ""]):
            with suppress(ValueError):
                date = datetime.strptime(spaced, form)
                return date.replace(year=2069) if date.year == 1969 and "%y" in form else date  # from 1970 on
        raise ValueError(text)


def within_range(t_ns: int, text: str) -> int:
    if abs(t_ns) >= FURTHEST_NS:
        raise NotAStamp(f"{text[:40]!r} is too far from the present to be a time stamp")
    return t_ns


def _ask_for_zone(abbreviation: str) -> InputError:
    return ask_for(f"the time zone {abbreviation!r} is not named in full", 'timezone = "Europe/Oslo"')


def zone_of(text: str) -> tzinfo | None:
    found = re.fullmatch(r"(?i)z|(utc|gmt)?(?:([+-])([01]?\d)[:h]?(\d\d)?)?", text) if text else None
    if not found or not found[2]:
        return found and UTC
    offset = timedelta(hours=int(found[3]), minutes=int(found[4] or 0))
    return timezone(-offset if found[2] == "-" else offset)


def _evident_date_order(sample: Sequence[str]) -> str | None:
    for text in sample:
        if _SHORT_DATE.match(text.strip()):
            return None
        if (found := re.match(r"\s*(\d\d?)[/.-](\d\d?)[/.-]\d", text)) and max(map(int, found.groups())) > 12:
            return "dmy" if int(found[1]) > 12 else "mdy"
    return None
