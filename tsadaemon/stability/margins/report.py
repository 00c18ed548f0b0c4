"""From the searches to the message: its rows, state and reason. Also the margins of a single point."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

import numpy as np

from tsadaemon.grid.case import Case
from tsadaemon.grid.critical_clearing import Search, at_protection, run_searches, scan_with_protection
from tsadaemon.grid.graph import hops_from
from tsadaemon.grid.screening import criticality, time_all
from tsadaemon.stability.margins.back_off import Adviser
from tsadaemon.stability.margins.message import BackOff, Margin, Margins, State
from tsadaemon.stability.margins.operating_point import Estimate
from tsadaemon.stability.margins.site import Site
from tsadaemon.words import listed

MOST_GUARDED = 50  # the worst contingencies, which advice must leave holding
_NEAR_A_RIVAL = 16  # how many branches are screened around an outage that is in doubt
# An outage that no PMU shows is unlikely, so it counts only if a contingency then fails by more than this.
_RIVAL_SHORT_MS = 5


def margins_at(
    case: Case,
    estimate: Estimate,
    site: Site,
    as_of: str | None = None,
    advance: Callable[[int], object] = lambda _: None,
    scheduler: str | None = None,
) -> Margins:
    """Every contingency timed afresh, with advice for each that would not hold."""
    estimate = estimate.with_loads(site.loads)
    point, blindness = estimate.point, estimate.blindness
    searches = time_all(
        case, point, site.contingencies(case, point), scan_with_protection, advance, scheduler
    )
    searches.sort(key=lambda search: search.rank)
    adviser = Adviser(case, estimate, site)
    others = guarded(searches)
    rows = [
        margin_of(
            case,
            search,
            adviser.back_off(search, others) if is_insecure(search) and not blindness else [],
            as_of,
        )
        for search in searches
    ]
    return summed_up(rows, len(rows), len(rows), as_of, doubt_of_rivals(case, estimate, site), blindness)


def doubt_of_rivals(case: Case, estimate: Estimate, site: Site) -> str | None:
    """Where another topology fits nearly as well, the grid is secure only if that one is too."""
    for rival in estimate.rivals:
        differing = np.flatnonzero(rival.in_service != estimate.point.in_service)
        hops = hops_from(case, tuple(case.ends[differing].ravel().tolist()))
        near = np.argsort(hops[case.ends].sum(axis=1), kind="stable")[:_NEAR_A_RIVAL].tolist()
        searches = [
            Search(replace(one, clearing_ms=max(one.clearing_ms - _RIVAL_SHORT_MS, 0)))
            for one in site.contingencies(case, rival, near)
            if not one.splits_grid
        ]
        run_searches(case, rival, [(one, at_protection(one)) for one in searches])
        if failing := next((one.contingency.name for one in searches if not one.holds), None):
            lines = listed([case.branch_name(branch) for branch in differing.tolist()])
            return f"The PMUs cannot tell whether {lines} is in service, and {failing} turns on that."
    return None


def is_insecure(search: Search) -> bool:
    return not (search.holds or search.contingency.splits_grid or search.failed)


def guarded(ranked: Sequence[Search]) -> list[Search]:
    """The worst of those that hold."""
    return [one for one in ranked if one.holds and not one.contingency.splits_grid][:MOST_GUARDED]


def margin_of(case: Case, search: Search, back_off: list[BackOff], as_of: str | None) -> Margin:
    return Margin(
        **asdict(criticality(case, search)),
        kind=search.contingency.kind,
        clearing_s=search.contingency.clearing_ms / 1e3,
        holds=search.holds,
        back_off=back_off,
        as_of=as_of,
    )


def summed_up(
    rows: list[Margin], screened: int, total: int, as_of: str | None, doubt: str | None, blindness: str | None
) -> Margins:
    """`rows` have the worst first. A `doubt` rules out `secure`, and `blindness` means `unknown`."""
    deciding = [row for row in rows if not row.splits_grid]
    failing = [row for row in deciding if not row.holds]
    state: State
    if blindness:
        state, reason = "unknown", blindness
    elif failing:
        more = (
            f" These would not hold either: {listed([row.name for row in failing[1:]], 3)}."
            if failing[1:]
            else ""
        )
        state, reason = "insecure", _would_not_hold(failing[0]) + more + _advice(failing[0])
    elif doubt:
        state, reason = "unknown", doubt
    else:
        state, reason = "secure", "Every contingency holds."
        if deciding and deciding[0].cct_s is not None:
            reason += f" The closest is {described(deciding[0])}, with {deciding[0].margin_ms} ms to spare."
        if splitting := [row.name for row in rows if row.splits_grid and not row.holds]:
            reason += f" Not counted, since their loss splits the grid: {listed(splitting, 4)}."
    return Margins(
        state=state, reason=reason, as_of=as_of, contingencies=rows, screened=screened, total=total
    )


def described(row: Margin) -> str:
    wordings = {"site": "the contingency {name}", "unit": "the loss of {name}"}
    return wordings.get(row.kind, "a fault on {kind} {name}").format(kind=row.kind, name=row.name)


def in_words(back_off: Sequence[BackOff]) -> str:
    return listed([f"{one.bus} by {one.mw} MW" for one in back_off], 4)


def _would_not_hold(row: Margin) -> str:
    text = f"The grid would not survive {described(row)}"
    if row.line is None:
        return f"{text}."
    if not row.cct_s:
        return f"{text}, however fast it cleared."
    cct_ms, clearing_ms = round(row.cct_s * 1e3), round(row.clearing_s * 1e3)
    return f"{text}: it must clear within {cct_ms} ms, and its protection takes {clearing_ms}."


def _advice(row: Margin) -> str:
    if not row.back_off:
        return f" No back-off was found that makes {row.name} hold and harms nothing else."
    return f" Advice: back off {'machines' if row.back_off[1:] else 'machine'} {in_words(row.back_off)}."
