"""Many grades as one row of figures, and the pass marks that a row is held to."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
import numpy as np
from scipy.special import betaincinv

from tsadaemon.grading.grade import Grade

Interval = tuple[float, float]

# Most probabilities lie near 0 or 1, and an error matters most there.
_BIN_EDGES = (0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999)


class Bin(msgspec.Struct, frozen=True):
    """A point of the reliability curve: what was said of some events, and the share that were unstable."""

    events: int
    p_unstable: float
    unstable: float
    interval: Interval


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """Shares are in percent, and None where there was nothing to count."""

    events: int
    unstable: int
    accuracy: float | None
    ensemble: float | None
    lookahead: float | None
    missed: int
    false_alarms: int
    undecided: float | None
    needless_alarms: float | None
    spurious: int
    clear_ms_p95: float | None
    line: float | None
    machines: float | None
    slip_ms_p50: float | None
    right: float | None = None
    named: float | None = None
    intervals: dict[str, Interval]  # 95%, in percent; for a count, of its share of all events
    reliability: list[Bin]


Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]
Count = Annotated[int, msgspec.Meta(ge=0)]
Milliseconds = Annotated[float, msgspec.Meta(ge=0)]


class Marks(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Limits on the columns of a summary. `false_alarms` is a percentage of all events here."""

    accuracy: Percent | None = None
    ensemble: Percent | None = None
    missed: Count | None = None
    false_alarms: Percent | None = None
    undecided: Percent | None = None
    needless_alarms: Percent | None = None
    spurious: Count | None = None
    clear_ms_p95: Milliseconds | None = None
    line: Percent | None = None
    machines: Percent | None = None
    slip_ms_p50: Milliseconds | None = None
    right: Percent | None = None
    named: Percent | None = None

    def overridden(self, others: "Marks") -> "Marks":
        return msgspec.structs.replace(self, **msgspec.to_builtins(others))

    def in_words(self) -> str:
        return ", ".join(
            f"{column} {_limit(column, mark)}" for column, mark in msgspec.to_builtins(self).items()
        )

    def in_symbols(self, column: str) -> str:
        """One column's limit, or nothing where it has none."""
        if (mark := getattr(self, column, None)) is None:
            return ""
        return f"{'≥' if column in _MORE_IS_BETTER else '≤'} {_amount(column, mark)}"

    def unmet(self, summary: Summary) -> dict[str, str]:
        """Column: how it falls short."""
        shortfalls = {}
        for column, mark in msgspec.to_builtins(self).items():
            value = getattr(summary, column)
            if value is None:
                continue
            if column == "false_alarms":
                value = 100 * value / summary.events
            if value < mark if column in _MORE_IS_BETTER else value > mark:
                shortfall = f"{column} is {_amount(column, value)}, and should be {_limit(column, mark)}"
                low, high = summary.intervals.get(column, (value, value))
                luck = column not in _PLAIN_NUMBERS and low < mark < high
                shortfalls[column] = shortfall + " (within luck for so few faults)" * luck
        return shortfalls


_MORE_IS_BETTER = {"accuracy", "ensemble", "line", "machines", "right", "named"}
_PLAIN_NUMBERS = {"missed", "spurious", "clear_ms_p95", "slip_ms_p50"}


def _limit(column: str, mark: float) -> str:
    return f"at {'least' if column in _MORE_IS_BETTER else 'most'} {_amount(column, mark)}"


def _amount(column: str, value: float) -> str:
    return f"{round(value, 3):g}{'' if column in _PLAIN_NUMBERS else '%'}"


def summarise(grades: Sequence[Grade]) -> Summary:
    """An event with no verdict, or no probability, counts as wrong."""
    flags = {
        "accuracy": [grade.right(grade.p_unstable) for grade in grades],
        "ensemble": [grade.right(grade.ensemble) for grade in grades],
        "lookahead": [grade.right(grade.lookahead) for grade in grades],
        "missed": [grade.missed for grade in grades],
        "false_alarms": [grade.false_alarm for grade in grades],
        "undecided": [grade.undecided for grade in grades],
        "needless_alarms": [grade.alarmed for grade in grades if not grade.unstable],
        "line": [grade.line_right for grade in grades if grade.line_right is not None],
        "machines": [grade.machines_right for grade in grades if grade.machines_right is not None],
        "right": [grade.verdict == ("unstable" if grade.unstable else "stable") for grade in grades],
        "named": [grade.named for grade in grades if grade.named is not None],
    }

    def percent(column: str) -> float | None:
        return round(100 * float(np.mean(flags[column])), 2) if flags[column] else None

    return Summary(
        events=len(grades),
        unstable=sum(grade.unstable for grade in grades),
        accuracy=percent("accuracy"),
        ensemble=percent("ensemble"),
        lookahead=percent("lookahead"),
        missed=sum(flags["missed"]),
        false_alarms=sum(flags["false_alarms"]),
        undecided=percent("undecided"),
        needless_alarms=percent("needless_alarms"),
        spurious=sum(grade.spurious for grade in grades),
        clear_ms_p95=_percentile(95, (grade.clear_error_ms for grade in grades)),
        line=percent("line"),
        machines=percent("machines"),
        slip_ms_p50=_percentile(50, (grade.slip_error_ms for grade in grades)),
        right=percent("right"),
        named=percent("named"),
        intervals={name: interval(sum(hits), len(hits), scale=100) for name, hits in flags.items() if hits},
        reliability=_reliability(grades),
    )


def interval(hits: int, tries: int, scale: float = 1.0) -> Interval:
    """The exact (Clopper-Pearson) 95% interval of a share, which is valid at 0 and at 100% too."""
    low = betaincinv(hits, tries - hits + 1, 0.025) if hits else 0.0
    high = betaincinv(hits + 1, tries - hits, 0.975) if hits < tries else 1.0
    return round(scale * float(low), 5), round(scale * float(high), 5)


def _percentile(rank: float, errors: Iterable[float | None]) -> float | None:
    sizes = [abs(error) for error in errors if error is not None]
    return round(float(np.percentile(sizes, rank)), 1) if sizes else None


def _reliability(grades: Sequence[Grade]) -> list[Bin]:
    pairs = [(grade.p_unstable, grade.unstable) for grade in grades if grade.p_unstable is not None]
    said, happened = np.array(pairs, float).reshape(-1, 2).T
    bin_of = np.digitize(said, _BIN_EDGES)
    bins = []
    for members in (bin_of == index for index in np.unique(bin_of)):
        events, hits = int(members.sum()), int(happened[members].sum())
        bins.append(Bin(events, float(said[members].mean()), hits / events, interval(hits, events)))
    return bins
