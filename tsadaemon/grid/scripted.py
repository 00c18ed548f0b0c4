"""Switchings as a user writes them: `7-8:2@1.5` for a branch that opens, `38@1.5` for a plant that trips."""

from collections.abc import Iterable

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.grid.case import Case
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.switching import open_line, trip_machine

LONGEST_RUN_S = 600.0


def with_switchings(
    case: Case, scenarios: Scenarios, opens: Iterable[str] | None, trips: Iterable[str] | None
) -> Scenarios:
    """The scenarios, in which these branches also open and these plants trip."""
    changes = [
        switch(np.full(len(scenarios), time_s), find(name))
        for texts, switch, find, example in (
            (opens, open_line, case.find_branch, "7-8@1.5"),
            (trips, trip_machine, case.find_machine, "38@1.5"),
        )
        for name, time_s in (_timed(text, example) for text in texts or ())
    ]
    return scenarios.then(*changes) if changes else scenarios


def _timed(text: str, example: str) -> tuple[str, float]:
    name, _, time = text.partition("@")
    try:
        time_s = float(time)
    except ValueError:
        raise InputError(f"{text!r} needs a time in seconds after an @, like {example}") from None
    if not 0 <= time_s <= LONGEST_RUN_S:
        raise InputError(f"the time in {text!r} must be from 0 to {LONGEST_RUN_S:.0f} s")
    return name, time_s
