"""A RAW file, cut into its sections and records."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from tsadaemon.errors import InputError
from tsadaemon.grid.psse import layouts
from tsadaemon.grid.psse.records import Record, read_lines

_REMARKED_VERSION = re.compile(r"PSS\S{0,4}E-(\d\d)", re.IGNORECASE)  # PSS/E-29.5, PSS(tm)E-30
# A number, then a name, a base voltage and a type; or in the oldest layout, a type and four powers.
_BUS_RECORD = re.compile(r"\d+,([^,]*,[\d.]+,[1-4](,[-\d.]*){3}|[1-4](,[-\d.]+){6})")


@dataclass(frozen=True)
class Raw:
    path: Path
    version: int
    base_mva: float
    nominal_hz: float
    sections: defaultdict[str, list[list[Record]]]  # each record as its lines

    def in_service(self, section: str) -> list[Record]:
        """The first lines of a section's records, less those switched off."""
        return [lines[0] for lines in self.sections[section] if lines[0].integer("STATUS", 1)]


def read_raw(path: Path) -> Raw:
    every_line = read_lines(path)
    heading = next((line for line in every_line if any(line.fields)), None)
    if heading is None:
        raise InputError(f"{path} is empty")
    header = heading.named("IC SBASE REV - - BASFRQ")
    if header.text("IC", "0") not in ("0", "1") or header.text("SBASE")[:1].isalpha():
        raise header.error("a whole RAW case starts with 0 and the system's MVA base; this file does not")
    for title in islice(every_line, 2):
        if _BUS_RECORD.match(",".join(field.replace(",", "") for field in title.fields)):
            raise title.error("a title line is missing: two, which may be blank, come before the first bus")
    body = [line for line in every_line if any(line.fields)]
    lines = iter(body)

    first = _next(lines, header)
    version = _version(header, body)
    if version >= 34 and (_ends_section(first) or not first.fields[0].isdigit()):  # the solver's settings
        while not _ends_section(first):
            first = _next(lines, first)
    else:
        lines = chain([first], lines)

    sections = _read_sections(path, lines, version)
    # Some writers mark a whole case so. One that really holds only changes has no swing bus.
    if header.text("IC") == "1" and not any(bus.text("IDE") == "3" for (bus,) in sections["bus"]):
        raise header.error("this file holds changes to another case (IC is 1): save the whole case as RAW")
    nominal_hz = header.number("BASFRQ", 0) or 60.0
    if not 10 <= nominal_hz <= 400:
        raise header.error(f"{nominal_hz} Hz is not a grid's frequency")
    return Raw(path, version, header.positive("SBASE", 100), nominal_hz, sections)


def _version(header: Record, body: list[Record]) -> int:
    """Before version 31, PSS/E states it only in a remark. The oldest give a bus's type before its name."""
    is_oldest = body[0].fields[1:2] in [("1",), ("2",), ("3",), ("4",)] and len(body[0].fields) > 11
    remarked = _REMARKED_VERSION.search(header.remark)
    version = header.integer("REV", 0) or (
        layouts.OLDEST if is_oldest else int(remarked[1]) if remarked else 26 if _has_ratios(body) else 30
    )
    if version not in layouts.VERSIONS:
        raise header.error(f"RAW version {version} is not supported: export the case as one from 29 to 35")
    return version


def _has_ratios(body: list[Record]) -> bool:
    """Whether the branches carry a ratio and an angle, which puts their status two fields further on."""
    ends = [place for place, line in enumerate(body) if _ends_section(line)]
    branches = body[ends[2] + 1 : ends[3]] if len(ends) > 3 else []

    def any_in_service(version: int) -> bool:
        return any(line.named(layouts.fields("branch", version)).text("STATUS") == "1" for line in branches)

    return any_in_service(26) and not any_in_service(30)


def _read_sections(path: Path, lines: Iterator[Record], version: int) -> defaultdict[str, list[list[Record]]]:
    sections: defaultdict[str, list[list[Record]]] = defaultdict(list)
    order = layouts.sections(version)
    for position, section in enumerate(order):
        for line in lines:
            if line.fields[0].upper() == "Q":
                return sections
            if _ends_section(line):
                break
            if section == "gne":
                raise line.error("general network elements (GNE) are not supported")
            head = line.named(layouts.fields(section, version))
            if re.fullmatch(r"-?\d*\.\d+", head.text("RMIDNT")) and not head.text("RMPCT")[:1].isdigit():
                raise head.error(
                    "this is a switched shunt of version 29: write 29 as the first line's third field"
                )
            sections[section].append([head, *_further_lines(section, head, lines, version)])
        else:
            # Writers leave off the empty sections at the end, but a file cut short has lost equipment.
            if sections[section] or position < order.index("area"):
                raise InputError(f"{path} is cut short: it ends within its {section} data")
            break
    return sections


def _further_lines(section: str, head: Record, lines: Iterator[Record], version: int) -> Iterator[Record]:
    def take(kind: str) -> Record:
        return _next(lines, head).named(layouts.fields(kind, version))

    if section == "transformer":
        yield take("impedances")
        yield from (take("winding") for _ in range(3 if head.integer("K", 0) else 2))
    elif section in ("dc", "vsc"):
        yield from (take("converter") for _ in range(2))
    elif section == "multi_dc":
        yield from (take("converter") for _ in range(head.integer("NCONV")))
        for _ in range(head.integer("NDCBS") + head.integer("NDCLN")):
            take("-")
    elif section == "correction" and version >= 34:  # six points a line, until one that is all zeros
        line = head
        while len(line.fields) >= 18 and any(line.parse(text, "a factor") for text in line.fields[-2:]):
            line = take("-")
            yield line


def _ends_section(line: Record) -> bool:
    return line.fields[0] == "0"


def _next(lines: Iterator[Record], last: Record) -> Record:
    line = next(lines, None)
    if line is None:
        raise last.error("the file is cut short after this record's start")
    return line
