"""The user's choices of what stands in for unsupported equipment, and the table of what still lacks one."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.psse.catalogue import Kind, kind_by_name
from tsadaemon.grid.psse.nearest import TYPICAL, stand_in_for
from tsadaemon.words import listed, printable

AS_LOAD = "load"  # the equipment's stored power flow, as a negative load
LEFT_OUT = "none"  # a control that holds its output, or a record that is not simulated
NEAREST = "nearest"
_EVERY_MODEL = "*"  # under which `--simplify nearest` is kept among the choices

# Equipment in the RAW file, under the names that `--simplify` knows it by.
NO_GENERATOR_MODEL = "MISSING"
EQUIPMENT = {
    NO_GENERATOR_MODEL: "unit with no generator record",
    "DC": "DC line",
    "VSC": "DC line with voltage-source converters",
    "MTDC": "multi-terminal DC line",
    "FACTS": "FACTS device",
    "MOTOR": "induction machine",
}
_BUSES_LISTED = 4


def parse_simplify(choices: Iterable[str] | None) -> dict[str, str]:
    """From the command line's `MODEL=OTHER`s, or `nearest`."""
    parsed = {}
    for pair in (pair for choice in choices or () for pair in choice.split(",")):
        written_out = f"{_EVERY_MODEL}={pair}" if pair.strip().lower() == NEAREST else pair
        model, _, other = written_out.partition("=")
        if not (model.strip() and other.strip()):
            raise InputError(f"--simplify takes {NEAREST}, or MODEL=OTHER like MISSING=load, not {pair!r}")
        parsed[model] = other
    return parsed


def departures(case: Case) -> list[str]:
    """Lines that say where a case is not simulated as its files have it."""
    choices = ", ".join(f"{model}={other}" for model, other in case.simplified.items())
    summary = [f"simplified {choices}: {case.simplified_share:.0%} of the generation"] if choices else []
    return [printable(line) for line in (*summary, *case.notes)]


@dataclass
class _Row:
    what: str
    nearest: str
    units: int = 0
    mw: float = 0.0
    buses: set[str] = field(default_factory=set)


class Simplifier:
    """Holds the user's choices, notes those that were used, and gathers all that still lacks one."""

    def __init__(self, choices: Mapping[str, str]) -> None:
        self.used: dict[str, str] = {}
        self._choices = dict(_checked(model.strip().upper(), other) for model, other in choices.items())
        self._unsupported: dict[str, _Row] = {}
        self._notes: Counter[tuple[str, str]] = Counter()

    def chosen(self, model: str) -> str | None:
        """What the user put in the place of this very model, which may be a supported one."""
        choice = self._choices.get(model)
        if choice in (None, NEAREST):
            return None
        return self.used.setdefault(model, choice)

    def replace(self, model: str, what: str, nearest: str, buses: Iterable[object], mw: float) -> str | None:
        """The choice for one unit of an unsupported model. With none, the unit goes into the table."""
        if choice := self.chosen(model):
            return choice
        if NEAREST in (self._choices.get(model), self._choices.get(_EVERY_MODEL)):
            self.used[model] = nearest
            return nearest
        row = self._unsupported.setdefault(model, _Row(what, nearest))
        row.units += 1
        row.mw += abs(mw)
        row.buses.update(map(str, buses))
        return None

    def note(self, model: str, remark: str) -> None:
        """Something that the user should know of one of a model's records."""
        self._notes[model, remark] += 1

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"{model}, {count} record{'s' * (count > 1)}: {remark}"
            for (model, remark), count in sorted(self._notes.items())
        )

    def raise_unsupported(self, case_name: str) -> None:
        if not self._unsupported:
            return
        table = [("Model", "What", "Units", "MW", "At buses", "Nearest")]
        for model, row in sorted(self._unsupported.items(), key=lambda item: (-item[1].mw, item[0])):
            buses = listed(sorted(row.buses, key=lambda bus: (len(bus), bus)), _BUSES_LISTED)
            mw = f"{row.mw:,.0f}" if row.mw else "-"
            table.append((model, row.what, str(row.units), mw, buses, f"--simplify {model}={row.nearest}"))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join(
                f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<>><<", widths, strict=True)
            )
            for row in table
        ]
        raise InputError(
            f"{case_name} has equipment with no supported model:\n"
            + "".join(f"  {printable(line).rstrip()}\n" for line in lines)
            + f"Name a simplification for each, or take all of these with --simplify {NEAREST}"
        )


def _checked(model: str, other: str) -> tuple[str, str]:
    allowed = [NEAREST]
    if model in EQUIPMENT:
        allowed = [AS_LOAD, NEAREST]
    elif model != _EVERY_MODEL:
        # A user-written model's name says nothing of what it is.
        kinds = [*TYPICAL, kind] if (kind := kind_by_name(model)) == Kind.UNKNOWN else [kind]
        related = [stand_in.model for kind in kinds if (stand_in := stand_in_for(model, kind))]
        allowed = [*related, AS_LOAD, LEFT_OUT, NEAREST]
    options = {option.upper(): option for option in allowed}
    if other.strip().upper() not in options:
        raise InputError(f"{other} cannot stand in for {model}: choose {' or '.join(options.values())}")
    return model, options[other.strip().upper()]
