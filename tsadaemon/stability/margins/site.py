"""A site's choices: the protection's time, its own contingencies, and the units that pick up a back-off."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from tsadaemon.errors import InputError
from tsadaemon.files import read_toml
from tsadaemon.grid.case import Case, buses_named
from tsadaemon.grid.contingencies import (
    Contingency,
    StuckBreaker,
    branch_fault,
    branch_faults,
    unit_loss,
    with_what_is_cut_off,
)
from tsadaemon.grid.loads import CONSTANT_IMPEDANCE, LoadMix
from tsadaemon.grid.psse.network import TIE_IMPEDANCE
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.switching import BOLTED_PU

_MOST_MIB = 4
_AT_MOST_32 = msgspec.Meta(max_length=32)


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One `[[contingency]]` of the site's file."""

    name: Annotated[str, msgspec.Meta(min_length=1, max_length=80)] | None = None
    fault: str | None = None
    position: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    x_fault: Annotated[float, msgspec.Meta(ge=BOLTED_PU, le=100)] = BOLTED_PU
    open: Annotated[tuple[str, ...], _AT_MOST_32] = ()
    trip: Annotated[tuple[str | int, ...], _AT_MOST_32] = ()
    stuck_at: int | None = None
    clearing_ms: Annotated[float, msgspec.Meta(ge=1, le=900)] | None = None

    @property
    def label(self) -> str:
        lost = [*filter(None, [self.fault]), *self.open, *(f"unit {name}" for name in self.trip)]
        details = [
            f", at {self.position:.0%}" if self.position is not None else "",
            f", through {self.x_fault:g} pu" if self.x_fault != BOLTED_PU else "",
            f", stuck at {self.stuck_at}" if self.stuck_at else "",
        ]
        return self.name or " + ".join(lost) + "".join(details)

    @property
    def only_sets_the_time(self) -> bool:
        return self == Entry(fault=self.fault, clearing_ms=self.clearing_ms)


class _File(msgspec.Struct, forbid_unknown_fields=True):
    contingency: Annotated[tuple[dict[str, object], ...], msgspec.Meta(max_length=10_000)] = ()


@dataclass(frozen=True)
class Site:
    clearing_ms: int = 80
    entries: tuple[Entry, ...] = ()
    pick_up: tuple[str, ...] = ()
    loads: LoadMix = CONSTANT_IMPEDANCE

    def check(self, case: Case) -> None:
        """Raises if it names something that the grid lacks."""
        names, branches = set(), set(map(case.branch_name, range(len(case.branches))))
        for entry in self.entries:
            try:
                own = self._contingency_of(case, entry)
            except InputError as error:
                raise InputError(f"the contingency {entry.label!r}: {error}") from None
            if own.name in names or (own.kind == "site" and own.name in branches):
                raise InputError(f"the contingency {own.name!r} is listed twice: give each its own `name`")
            names.add(own.name)
        try:
            self.pick_up_units(case)
        except InputError as error:
            raise InputError(f"margins.pick_up: {error}") from None

    def pick_up_units(self, case: Case) -> list[int]:
        return [case.find_machine(name) for name in self.pick_up]

    def contingencies(
        self, case: Case, point: Scenarios, branches: Iterable[int] | None = None
    ) -> list[Contingency]:
        """Every line and transformer or just `branches`, the largest unit's loss, and the site's own."""
        in_service, output = point.in_service[0], point.generation[0].real
        own = [self._contingency_of(case, entry) for entry in self.entries]
        own = [one for one in own if one.branch is None or in_service[one.branch]]
        replaced = {one.branch for one in own if one.kind != "site"}
        switches = {
            k for k, one in enumerate(case.branches) if one.impedance == TIE_IMPEDANCE and not one.is_line
        }
        chosen = sorted(set(range(len(in_service)) if branches is None else branches) - replaced - switches)
        found = branch_faults(case, chosen, self.clearing_ms, in_service, output)
        in_main_grid = case.ac_island[case.machine_buses] == 0  # only its rotor angles are judged
        found += [unit_loss(case, int((output * in_main_grid).argmax()), self.clearing_ms)]
        return found + [with_what_is_cut_off(case, one, in_service, output) for one in own]

    def _contingency_of(self, case: Case, entry: Entry) -> Contingency:
        opens = tuple(map(case.find_branch, entry.open))
        trips = tuple(case.find_machine(str(name)) for name in entry.trip)
        clearing_ms = math.ceil(entry.clearing_ms or self.clearing_ms)
        if entry.fault is None:
            if not (opens or trips) or entry.stuck_at or entry.position is not None:
                raise InputError("it needs a `fault`; or with none, just something to `open` or `trip`")
            return Contingency(entry.label, "site", clearing_ms, None, (0.0,), opens, trips)
        branch = case.find_branch(entry.fault)
        plain = branch_fault(case, branch, clearing_ms)
        if entry.only_sets_the_time:
            return plain
        named, ends, positions = buses_named(entry.fault), case.branch_buses(branch), plain.positions
        # A split busbar gives one end another number, so the end that has kept its own tells the direction.
        is_reversed = named[0] == ends[1] or named[1] == ends[0]
        if entry.position is not None:
            positions = (1 - entry.position if is_reversed else entry.position,)
        stuck = None
        if entry.stuck_at is not None:
            if entry.stuck_at not in named:
                raise InputError(f"`stuck_at` must be one of the buses of {entry.fault}")
            if entry.clearing_ms is None:
                raise InputError("a stuck breaker needs `clearing_ms`, the time of the backup protection")
            stuck = StuckBreaker(named.index(entry.stuck_at) ^ is_reversed, self.clearing_ms)
        lost = tuple(dict.fromkeys((branch, *opens)))
        return Contingency(
            entry.label, "site", clearing_ms, branch, positions, lost, trips, entry.x_fault, stuck
        )


def read_entries(path: Path) -> tuple[Entry, ...]:
    entries, where = list[Entry](), "it takes only [[contingency]] tables"
    try:
        for table in msgspec.convert(read_toml(path, "list of contingencies", _MOST_MIB), _File).contingency:
            where = f"contingency {len(entries) + 1}"
            lists = {key: [table[key]] for key in ("open", "trip") if isinstance(table.get(key), str | int)}
            entries.append(msgspec.convert(table | lists, Entry))
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {where}: {str(error).replace('`$.', '`')}") from None
    if not entries:  # as a failed export leaves it
        raise InputError(f"{path} has no [[contingency]]: add one, or leave out `margins.contingencies`")
    return tuple(entries)
