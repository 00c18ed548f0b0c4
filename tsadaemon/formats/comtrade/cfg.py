"""The configuration file: a record's channels, sample rates and start."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tsadaemon.errors import InputError
from tsadaemon.formats.meaning.headings import plain_unit
from tsadaemon.formats.meaning.stamps import NotAStamp, StampReader, zone_of
from tsadaemon.frames.channel_map import ChannelMap

MAX_BYTES = 16 * 2**20
MAX_ANALOGS = 5000
DATA_TYPES = ("ascii", "binary", "binary32", "float32")
_SCALING = re.compile(r"[+-]?[\d.]+([eE][+-]?\d+)?,[\d.eE+-]*")
_PHASE = re.compile(r"(?i)[ABCNRSTY]{1,2}|L[123]")


@dataclass(frozen=True, slots=True)
class Analog:
    name: str
    phase: str
    circuit: str
    unit: str  # as compared
    stated_unit: str  # as written
    scale: float  # with `offset`, from a stored number to a primary value in `unit`
    offset: float
    skew_s: float


@dataclass(frozen=True, slots=True)
class Cfg:
    station: str
    device: str
    edition: int
    analogs: list[Analog]
    digitals: list[str]
    nominal_hz: float
    rates: list[tuple[float, int]]  # samples a second, up to this sample; none if the stamps give the times
    start_ns: int
    data_type: str
    stamp_s: float  # of one count in the data's stamps
    time_quality: int  # the recorder's clock, by C37.118's code; 0 is locked, or not stated


def parse(text: str, channel_map: ChannelMap) -> Cfg:
    lines = _Lines(text)
    try:
        return _parse(lines, channel_map)
    except (ValueError, NotAStamp):
        raise InputError(
            f"line {lines.number} should give {lines.wanted}, but is {lines.text[:80]!r}"
        ) from None


class _Lines:
    def __init__(self, text: str) -> None:
        self._lines: Iterator[str] = iter(re.split(r"\r*\n|\r", text.replace("\x1a", "")))
        self.number, self.text, self.wanted = 0, "", ""

    def fields(self, wanted: str, count: int | None, least: int = 1) -> list[str]:
        """`count` fields, or all. Missing ones are blank: old editions and many devices write fewer."""
        self.number, self.text, self.wanted = self.number + 1, next(self._lines, "").strip(), wanted
        fields = [field.strip() for field in self.text.split(",")] if self.text else []
        if len(fields) < least:
            raise ValueError(wanted)
        return (fields + [""] * (count or 0))[:count]


def _number(text: str, blank: float = math.nan) -> float:
    if not abs(number := float(text) if text else blank) < 1e30:
        raise ValueError(text)
    return number


def _parse(lines: _Lines, channel_map: ChannelMap) -> Cfg:
    station, device, year = lines.fields("a COMTRADE record's station and device", 3, least=2)
    if year and not year.isdigit():  # a name has a comma in it
        year = lines.text.rpartition(",")[2]
    edition = int(year or 1991)
    _, analog_count, digital_count = lines.fields("the numbers of channels, as in 8,4A,4D", 3)
    analog_lines = range(int(analog_count.upper().removesuffix("A")))
    if analog_lines.stop > MAX_ANALOGS:
        raise InputError(f"the record has more than {MAX_ANALOGS:,} analog channels")
    analogs = [_analog(lines) for _ in analog_lines]
    digital_lines = range(int(digital_count.upper().removesuffix("D") or 0))
    digitals = [lines.fields("a status channel", 2, least=2)[1] for _ in digital_lines]
    nominal_hz = _number(lines.fields("the line frequency", 1, least=0)[0], blank=0)
    if nominal_hz and not 15 <= nominal_hz <= 65:
        raise ValueError(nominal_hz)
    rate_count = int(*lines.fields("the number of sample rates", 1))
    pairs = (lines.fields("a sample rate and its last sample", 2) for _ in range(max(rate_count, 1)))
    rates = [(_number(rate), int(_number(last))) for rate, last in pairs]
    start = ",".join(lines.fields("the date and time of the first sample", 2, least=2))
    start_ns = _start_ns(start, edition, channel_map, "")
    lines.fields("the date and time of the trigger", 2, least=0)
    data_type = lines.fields("the type of the data file", 1)[0].lower()
    if data_type not in DATA_TYPES:
        raise ValueError(data_type)
    multiplier = (
        _number(lines.fields("the time stamps' multiplier", 1, least=0)[0], blank=1) if edition > 1991 else 1
    )
    zone = lines.fields("the time zone", 1, least=0)[0] if edition >= 2013 else ""
    if zone_of(zone := f"+{zone}" if zone[:1].isdigit() else zone):
        start_ns = _start_ns(start, edition, channel_map, zone)
    quality = lines.fields("the clock's time quality", 1, least=0)[0] if edition >= 2013 else ""
    time_quality = int(quality, 16) if re.fullmatch(r"[0-9A-Fa-f]", quality) else 0
    stamp_s = (multiplier or 1) * (1e-9 if len(start.rpartition(".")[2]) == 9 else 1e-6)
    rates = rates if rate_count > 0 and all(rate > 0 for rate, _ in rates) else []
    return Cfg(
        station,
        device,
        edition,
        analogs,
        digitals,
        nominal_hz,
        rates,
        start_ns,
        data_type,
        stamp_s,
        time_quality,
    )


def _analog(lines: _Lines) -> Analog:
    fields = lines.fields("an analog channel", None, least=7)
    # Names should have no commas, but people type them. The unit is the field before the first two numbers.
    at = next(
        (at for at in range(4, len(fields) - 2) if _SCALING.fullmatch(",".join(fields[at + 1 : at + 3]))), 4
    )
    if _PHASE.fullmatch(fields[2]) and not _PHASE.fullmatch(fields[at - 2]):
        name, phase, circuit = fields[1], fields[2], ", ".join(fields[3:at])
    else:
        name, phase, circuit = ", ".join(fields[1 : at - 2]), fields[at - 2], fields[at - 1]
    unit, scale, offset, skew_us, _, _, primary, secondary, side = (fields[at:] + [""] * 6)[:9]
    if side.upper() not in ("", "P", "S") and any(fields[at + 9 :]):
        raise InputError(
            f"line {lines.number} has {len(fields)} fields, where an analog channel has 13: take the extra "
            f"comma out of {lines.text[:80]!r}. Numbers need a decimal point"
        )
    ratio = 1.0
    if side.upper() == "S" and _number(primary, 0) > 0 and _number(secondary, 0) > 0:
        ratio = _number(primary) / _number(secondary)
    scaling = _number(scale) * ratio, _number(offset, 0) * ratio, _number(skew_us, 0) * 1e-6
    name = " ".join(name.split())
    return Analog(name, phase.lower(), circuit, _unit(unit, name), unit, *scaling)


def _unit(text: str, name: str) -> str:
    """The unit without a note such as `pri`. Where there is none, a name such as `VA` stands in."""
    unit = re.sub(r"(?<=.)[_-]?(pri(m|mary)?|sec(ondary)?|peak|pk|ac)$", "", plain_unit(text))
    if unit in ("", "pu") and (bare := re.fullmatch(r"(?i)([VUI])[ _]?([ABCRSTY]{1,2}N?|L[123])", name)):
        return "a" if bare[1].upper() == "I" else "v"
    return unit


def _start_ns(text: str, edition: int, channel_map: ChannelMap, zone: str) -> int:
    """The edition fixes the order of day and month, but a device's date can show that it uses the other."""
    usual, other = ("mdy", "dmy") if edition == 1991 else ("dmy", "mdy")
    try:
        return StampReader(channel_map.model_copy(update={"date_order": usual}), unit=zone)(text)
    except NotAStamp:
        return StampReader(channel_map.model_copy(update={"date_order": other}), unit=zone)(text)
