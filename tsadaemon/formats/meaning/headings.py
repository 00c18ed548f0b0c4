"""What a column holds, judged from its heading. The map's entries are read the same way."""

import re
from dataclasses import dataclass
from functools import lru_cache

from tsadaemon.formats.meaning.phases import NATIVE_NAME

VOLTS = {"v": 1.0, "kv": 1e3, "volt": 1.0, "volts": 1.0, "kvolt": 1e3, "kvolts": 1e3}
AMPERES = {"a": 1.0, "ka": 1e3, "kamps": 1e3, "amp": 1.0, "amps": 1.0, "ampere": 1.0, "amperes": 1.0}
# `\xb0` is a degree sign that was saved in Latin-1.
ANGLE_UNITS = dict.fromkeys(("deg", "degs", "degree", "degrees", "°", "\\xb0"), "deg")
ANGLE_UNITS |= dict.fromkeys(("rad", "rads", "radian", "radians"), "rad")
TIME_UNITS_NS = dict.fromkeys(("s", "sec", "second", "seconds"), 10**9)
TIME_UNITS_NS |= {"ms": 10**6, "us": 1000, "µs": 1000, "ns": 1}
POWER_UNITS = tuple(prefix + unit for unit in ("w", "var", "va") for prefix in ("", "k", "m"))
_OTHER_UNITS = ("hz", "mhz", "hz/s", "pu", "utc", *POWER_UNITS)
# Russian and Chinese recorders write units in their own scripts.
_RUSSIAN = {"в": "v", "кв": "kv", "а": "a", "ка": "ka", "гц": "hz", "град": "deg", "рад": "rad"}  # noqa: RUF001
_CHINESE = {"伏": "v", "千伏": "kv", "安": "a", "千安": "ka", "赫兹": "hz", "度": "deg", "弧度": "rad"}
UNITS = {*VOLTS, *AMPERES, *ANGLE_UNITS, *TIME_UNITS_NS, *_OTHER_UNITS}
PHASOR_PARTS = ("mag", "angle", "re", "im")
PMU_PARTS = ("freq", "rocof", "stat")

_NATIVE_PHASOR = re.compile(r"(?is)(.+)\.([^.]+)\.(mag|deg|rad)")
_NATIVE_SCALAR = re.compile(r"(?is)(.+)\.(freq|rocof|stat)")
# openPDC's tags: `MILL-PM1:V` and `MILL-PA1:VH` are the first phasor of MILL. `:ABBV` adds a vendor.
_GPA_PHASOR = re.compile(r"(?i)(.+)[-_ :]P([MA])(\d+)(?::(?:[A-Z]{3})?([VI])H?)?")
_GPA_ANGLE = re.compile(r"(.+:)([VI])H")
_GPA_SCALAR = re.compile(r"(.+)(?:-(FQ|DF|SF)(?::[A-Z]{1,5})?|:(DF|S))")
_GPA_PARTS = {"FQ": "freq", "DF": "rocof", "SF": "stat", "S": "stat"}
_WHOLE_HEADINGS = {
    "time": r"t|ts|(utc|unix|epoch|sample|local)?(date)?time(stamp)?(utc|s|ms|us|ns)?|utc|epoch|seconds|soc",
    "fraction": r"frac(sec|tion)?|[mun]s(ec)?|(milli|micro|nano)(s|sec|seconds?)",
    "date": r"date|day",
    "pmu": r"(pmu|term|terminal|station|substation|stn|device|site|bus)(id|name|no|number)?|idcode",
    "channel": r"(channel|phasor)(id|name)?",
    "tag": r"(tag|point|pointtag|signal|measurement)(id|name)?",
    "value": r"value",
    "unit": r"(eng(ineering)?)?units?|uom",
    "quality": r"(data)?quality",
    "ignore": r"ignore",
}
_PARTS = {
    "rocof": r"rocof|df ?[/_ ]?dt|dfreq|rate of change of frequency",
    "freq": r"freq(uency)?|fq|f$",
    "stat": r"stat(us)?([ _]?(word|flags?))?$|flags?$",
    "mag": r"mag(nitude)?|ampl(itude)?|abs|(?<=[vi])ph?m$|m$",
    "angle": r"(phase[ _]?)?ang(le)?|deg(rees)?|rad(ians)?|arg|phase$|(?<=[vi])ph?a$",
    "re": r"re(al)?$",
    "im": r"im(ag(inary)?)?$",
}
_WORD_START = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?<=(?<![A-Za-z])[VIvi]))"
_WORD_END = r"(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_PART_PATTERNS = {part: re.compile(f"{_WORD_START}(?i:{words}){_WORD_END}") for part, words in _PARTS.items()}
# For headings with no break between words, such as VOLTAGEMAG.
_RUN_TOGETHER = {"mag": re.compile(r"(?i)mag(nitude)?$"), "angle": re.compile(r"(?i)ang(le)?$")}
_SUFFIX = r"_?([abc]{1,2}[ng]?|[ngxop+]|pos|neg|l?\d+|gen)?(lpm)?(?![a-z])"
# Phases other than A, B, C count only at the end of a name, since `US` and `IT` may also be words.
_RSTY = r"_?([rstuvwy]|ry|yb|br|rs|st|tr|red|yellow|white|blue)n?(_?ph(ase)?)?$"
_VOLTAGE = re.compile(rf"(?i)volt|(?<![a-z])[vu]({_SUFFIX}|{_RSTY})")
_CURRENT = re.compile(rf"(?i)curr|(?<![a-z])(amps?(?![a-z])|3?i({_SUFFIX}|{_RSTY}))")
_PHASE_WORD = re.compile(r"(?i)(?<![a-z])(phase|pos(itive)?|neg(ative)?|zero|l[123])(?![a-z\d])")
_BRACKETED = re.compile(r"[\[(]([^\[\]()]*)[\])]|[ _](?:in )?(k[va]|m?hz|pu)$| in (\w+)$", re.IGNORECASE)
_AROUND_UNITS = re.compile(r"[\s\[\]().]|_?rms")
_TIME_FIRST = re.compile(r"(?i)date|time")
_WIDE_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")  # as East Asian keyboards type them
_PADDING = " \t_-:./!|"


@dataclass(frozen=True, slots=True)
class Meaning:
    """`part` is one of PHASOR_PARTS or PMU_PARTS, a role such as `time`, or empty where nothing says."""

    part: str = ""
    pmu: str = ""
    channel: str = ""
    unit: str = ""
    if_alone: "Meaning | None" = None  # `IM` with no real part beside it is a current's magnitude


def plain_unit(text: str) -> str:
    unit = _AROUND_UNITS.sub("", text.lower())
    return _RUSSIAN.get(unit) or _CHINESE.get(unit, unit)


def names_a_voltage(name: str) -> bool:
    """Stricter than `is_voltage`, for which a first letter is enough."""
    return bool(_VOLTAGE.search(name) and is_voltage(name))


def is_voltage(name: str, unit: str = "") -> bool | None:
    """True for a voltage, False for a current, None where neither the unit nor the name says."""
    if unit in VOLTS or unit in AMPERES:
        return unit in VOLTS
    voltage, current = _VOLTAGE.search(name), _CURRENT.search(name)
    if voltage and current:
        return voltage.start() < current.start()
    if voltage or current:
        return bool(voltage)
    return {"V": True, "I": False}.get(name[:1].upper())


@lru_cache(maxsize=2**15)
def read_heading(heading: str) -> Meaning:
    text, unit = " ".join(heading[:500].translate(_WIDE_BRACKETS).split()).removeprefix("'"), ""
    if native := _NATIVE_PHASOR.fullmatch(text):
        pmu, channel, part = native[1].strip(), _as_native(native[2].strip()), native[3].lower()
        return Meaning("mag", pmu, channel) if part == "mag" else Meaning("angle", pmu, channel, part)
    if native := _NATIVE_SCALAR.fullmatch(text):
        return Meaning(native[2].lower(), native[1].strip())
    for found in reversed(list(_BRACKETED.finditer(text))):
        stated, after = plain_unit(found[found.lastindex or 0]), text[found.end() :].strip()
        # `(A)` means amperes only at the end of a heading. Elsewhere it may be phase A.
        if (stated in UNITS and not (after and stated == "a")) or (not after and _TIME_FIRST.match(text)):
            text, unit = f"{text[: found.start()].strip()} {after}".strip(), stated
            break
    bare = re.sub(r"[\W_]", "", text.lower())
    for role, pattern in _WHOLE_HEADINGS.items():
        if re.fullmatch(pattern, bare):
            return Meaning(role, unit=unit or _time_unit(role, bare))
    if tag := _GPA_PHASOR.fullmatch(text):
        channel = f"{(tag[4] or 'P').upper()}{tag[3]}"
        is_angle = tag[2].upper() == "A"
        return (
            Meaning("angle", tag[1], channel, ANGLE_UNITS.get(unit, "deg"))
            if is_angle
            else Meaning("mag", tag[1], channel, unit)
        )
    if tag := _GPA_ANGLE.fullmatch(text):
        return Meaning("angle", *_pmu_and_channel(tag[1] + tag[2]), ANGLE_UNITS.get(unit, "deg"))
    if tag := _GPA_SCALAR.fullmatch(text):
        return Meaning(_GPA_PARTS[tag[2] or tag[3]], tag[1], unit=unit)
    part, word, stem = _last_part(text)
    if word.lower() == "im" and text.endswith(word):
        return Meaning(
            part, *_pmu_and_channel(stem), unit, Meaning("mag", *_pmu_and_channel(text[:-1]), unit)
        )
    if not part and unit in ANGLE_UNITS:
        part = "angle"
    if part == "angle":
        unit = ANGLE_UNITS.get(word.lower()) or ANGLE_UNITS.get(unit, "")
    if part in PMU_PARTS:
        return Meaning(part, stem, unit=unit)
    return Meaning(part, *_pmu_and_channel(stem), unit)


def _time_unit(role: str, bare: str) -> str:
    if role == "fraction":
        return "us" if bare.startswith("micro") else f"{bare[0]}s".removeprefix("fs")
    suffix = re.search(r"(?<=[ep])(ms|us|ns|s)$", bare)
    return suffix[0] if suffix and role == "time" else ""


def _last_part(text: str) -> tuple[str, str, str]:
    """The part that the heading names, the word that names it, and the rest of the heading."""
    for patterns in (_PART_PATTERNS, _RUN_TOGETHER):
        words = [(found, part) for part, pattern in patterns.items() for found in pattern.finditer(text)]
        if words:
            found, part = max(words, key=lambda word: (word[0].end(), -word[0].start()))
            before, after = text[: found.start()].strip(_PADDING), text[found.end() :].strip(_PADDING)
            if part == "angle" and found[0].lower() in ANGLE_UNITS:  # as in `V angle deg`
                before = re.sub(r"(?i)[ _.:-]*(ang(le)?|phase)$", "", before)
            return part, found[0], f"{before} {after}".strip()
    return "", "", text


def _pmu_and_channel(stem: str) -> tuple[str, str]:
    if split := re.fullmatch(r"(.*\S)\s*[.:!|]\s*(.+)", stem):
        pmu, channel = split.groups()
    else:
        starts = [
            found.start() for pattern in (_VOLTAGE, _CURRENT, _PHASE_WORD) if (found := pattern.search(stem))
        ]
        start = min(starts, default=0)
        pmu, channel = stem[:start].strip(_PADDING), stem[start:]
    return pmu, _as_native(channel)


def _as_native(channel: str) -> str:
    """`i 17` is `I_17`, and `Voltage` is `V`."""
    native = channel.upper().replace(" ", "_")
    return native if NATIVE_NAME.fullmatch(native) else {"VOLTAGE": "V", "CURRENT": "I"}.get(native, channel)
