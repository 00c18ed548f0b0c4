"""What can happen instead of a line fault that both ends clear together."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tsadaemon.arrays import Array, Floats, Ints
from tsadaemon.errors import InputError
from tsadaemon.grid import surprises
from tsadaemon.grid.case import Case
from tsadaemon.grid.scenarios import Ranges, Scenarios
from tsadaemon.grid.switching import add_shunt, close_line, fault_line, open_line, timeline

DEAD_TIME_S = 0.5  # from clearing to a reclose, or to a second fault
BACKUP_DELAY_S = 0.5  # until other breakers clear what a stuck one did not
LOAD_STEP = 0.02  # of the whole grid's load


Rework = Callable[[Case, Scenarios, np.random.Generator], Scenarios]


def as_sequence(
    case: Case, scenarios: Scenarios, name: str, rng: np.random.Generator | None = None
) -> Scenarios:
    """The same operating points and places, with the sequence called `name` in place of each line fault.

    `start_s` and `clear_s` then describe the first fault, and are NaN where there is none or it never clears.
    `line` is -1 where no line is lost.
    """
    if name not in SEQUENCES:
        raise InputError(f"no sequence is called {name!r}: choose from {', '.join(SEQUENCES)}")
    return SEQUENCES[name](case, scenarios, rng or np.random.default_rng(0))


def _fault(case: Case, s: Scenarios, time_s: Floats, open_end: int | None = None) -> Array:
    return fault_line(case, time_s, s.line, s.position, s.x_fault, open_end)


def _one_end_late(case: Case, s: Scenarios, delay_s: float, near_end_first: bool) -> Scenarios:
    start_first = (s.position <= 0.5) == near_end_first
    first = np.where(start_first, _fault(case, s, s.clear_s, 0), _fault(case, s, s.clear_s, 1))
    clear_s = s.clear_s + delay_s
    changes = timeline(_fault(case, s, s.start_s), first, open_line(clear_s, s.line))
    return replace(s, switchings=changes, clear_s=clear_s)


def _then_fault(case: Case, s: Scenarios, line: Ints) -> Scenarios:
    again_s = s.clear_s + DEAD_TIME_S
    fault = fault_line(case, again_s, line, s.position, s.x_fault)
    return s.then(fault, open_line(again_s + s.clear_s - s.start_s, line))


def _second_fault(case: Case, s: Scenarios) -> Scenarios:
    """On the next line in the file that the grid can lose as well."""
    choices = zip(surprises.second_lines(case, s), s.line, strict=True)
    seconds = [left[np.searchsorted(left, line) % len(left)] for left, line in choices]
    return _then_fault(case, s, np.array(seconds))


def _nearer_bus(case: Case, s: Scenarios) -> Ints:
    return np.asarray(case.ends[s.line, (s.position > 0.5).astype(int)])


def _bus_fault(case: Case, s: Scenarios) -> Scenarios:
    bus, fault = _nearer_bus(case, s), 1 / (1j * s.x_fault)
    changes = timeline(add_shunt(s.start_s, bus, fault), add_shunt(s.clear_s, bus, -fault))
    return replace(s, switchings=changes, line=np.full(len(s), -1))


def _never_clears(case: Case, s: Scenarios) -> Scenarios:
    changes = timeline(_fault(case, s, s.start_s))
    return replace(s, switchings=changes, line=np.full(len(s), -1), clear_s=np.full(len(s), np.nan))


def _no_fault(s: Scenarios, change: Array, line: Ints) -> Scenarios:
    never = np.full(len(s), np.nan)
    return replace(s, switchings=timeline(change), line=line, start_s=never, clear_s=never)


def _load_step(case: Case, s: Scenarios) -> Scenarios:
    step = add_shunt(s.start_s, _nearer_bus(case, s), LOAD_STEP * s.load.sum(axis=1).conj())
    return _no_fault(s, step, np.full(len(s), -1))


def _line_switching(s: Scenarios) -> Scenarios:
    return _no_fault(s, open_line(s.start_s, s.line), s.line)


SEQUENCES: dict[str, Rework] = {
    "line-fault": lambda case, s, _: s,
    "ends-apart": lambda case, s, _: _one_end_late(case, s, 2 / case.nominal_hz, near_end_first=True),
    "reclose": lambda case, s, _: _then_fault(case, s, s.line),
    "good-reclose": lambda case, s, _: s.then(close_line(case, s.clear_s + DEAD_TIME_S, s.line)),
    "second-fault": lambda case, s, _: _second_fault(case, s),
    "bus-fault": lambda case, s, _: _bus_fault(case, s),
    "stuck-breaker": lambda case, s, _: _one_end_late(case, s, BACKUP_DELAY_S, near_end_first=False),
    "never-clears": lambda case, s, _: _never_clears(case, s),
    "line-switching": lambda case, s, _: _line_switching(s),
    "load-step": lambda case, s, _: _load_step(case, s),
    "two-lines": surprises.two_lines,
    "late-trip": surprises.late_trip,
    "unit-trip": surprises.unit_trip,
    "load-loss": surprises.load_loss,
    "motors": surprises.motors,
    "controls-off": surprises.controls_off,
}

# Each kind of unexpected event: the ranges that it is drawn from, and what happens in it.
SURPRISES: dict[str, tuple[Callable[[Ranges], Ranges], Rework]] = {
    **{
        name: (surprises.severe, SEQUENCES[name])
        for name in ("two-lines", "late-trip", "unit-trip", "load-loss", "controls-off")
    },
    "motors": (lambda ranges: ranges, SEQUENCES["motors"]),
    "far-dispatch": (surprises.far_dispatch, SEQUENCES["line-fault"]),
    "no-fault": (
        surprises.heavily_loaded,
        lambda case, s, rng: _line_switching(surprises.heavy_line(case, s, rng)),
    ),
}
