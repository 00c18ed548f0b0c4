"""A drill's TOML file."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from tsadaemon.errors import InputError
from tsadaemon.files import read_toml
from tsadaemon.grading.summary import Marks
from tsadaemon_replay.knobs import Setting

STANDARD = Path(__file__).with_name("standard.toml")
_MOST_MIB = 4

Level = Setting | list[Setting]


class Sweep(Struct, frozen=True, forbid_unknown_fields=True):
    vary: str
    levels: Annotated[list[Level], Meta(min_length=1, max_length=1000)]
    beside: dict[str, Level] = field(name="with", default_factory=dict)
    marks: Marks = field(name="pass", default_factory=Marks)


class Recorded(Struct, frozen=True, forbid_unknown_fields=True):
    """One real event, and what is known to have come of it."""

    file: str | Annotated[list[str], Meta(min_length=1)]
    unstable: bool
    line: Annotated[str, Meta(pattern=r"^\d+-\d+$")] | None = None
    clear_time: Annotated[datetime, Meta(tz=True)] | None = None

    @property
    def paths(self) -> list[Path]:
        return [Path(self.file)] if isinstance(self.file, str) else list(map(Path, self.file))


class Plan(Struct, frozen=True, forbid_unknown_fields=True):
    title: str = "Drill"
    seed: Annotated[int, Meta(ge=0)] = 1
    faults: dict[str, Level] | None = None
    marks: Marks = field(name="pass", default_factory=Marks)
    sweeps: list[Sweep] = field(name="sweep", default_factory=list)
    recordings: list[Recorded] = field(name="recording", default_factory=list)


def read_plan(path: Path | None, count: int | None = None, seed: int | None = None) -> Plan:
    """The standard drill for None. Marks that a file leaves out are the standard drill's."""
    standard = _read(STANDARD)
    plan = _read(path) if path else standard
    faults = plan.faults
    if faults is not None or not plan.recordings:
        faults = {"count": 200} | (faults or {}) | ({"count": count} if count else {})
    folder = (path or STANDARD).parent
    recordings = [
        replace(event, file=[str(folder / file.expanduser()) for file in event.paths])
        for event in plan.recordings
    ]
    marks, seed = standard.marks.overridden(plan.marks), plan.seed if seed is None else seed
    return replace(plan, faults=faults, recordings=recordings, marks=marks, seed=seed)


def listed(level: Level) -> list[Setting]:
    return level if isinstance(level, list) else [level]


def _read(path: Path) -> Plan:
    if not (document := read_toml(path, "drill file", _MOST_MIB)):
        raise InputError(f"{path} is empty; `tsa-replay drill --example` prints a drill to start from")
    try:
        return msgspec.convert(document, Plan)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {str(error).replace('`$.', '`')}") from None
