"""The charts of graded results, and the report that `evaluate` writes."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from tsadaemon.arrays import Floats
from tsadaemon.grading.page import AMBER, BLUE, GREY, INK, Json, chart, line, render
from tsadaemon.grading.table import COLUMNS, Result

_EDGE = 1e-4  # the reliability chart's axes are logit, which has no 0 or 1
_TICKS = (0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999)
# Open markers of several sizes, since the series often coincide.
_SERIES: dict[str, tuple[str, str, Json]] = {
    "accuracy": ("verdict right", INK, {"size": 7}),
    "ensemble": ("networks alone", BLUE, {"size": 11, "symbol": "circle-open"}),
    "decided": ("decided", AMBER, {"size": 13, "symbol": "diamond-open"}),
}


def evaluation_report(results: Sequence[Result], facts: Mapping[str, object]) -> str:
    return render(
        "evaluation.html",
        results=results,
        columns=COLUMNS,
        facts=facts,
        accuracy=_by_condition([result for result in results if result.marks.accuracy] or results),
        reliability=reliability_chart(results),
    )


def share_series(results: Sequence[Result], x: Sequence[object], column: str, **trace: object) -> Json:
    """`accuracy`, `ensemble` or `decided`, in percent against `x`, with its confidence intervals."""
    name, colour, marker = _SERIES[column]
    if column == "decided":
        shares = [round(100 - (result.summary.undecided or 0), 2) for result in results]
    else:
        shares = [getattr(result.summary, column) for result in results]
    intervals = [result.summary.intervals[column] for result in results] if column == "accuracy" else None
    stroke = {"color": colour, "width": 2 if column == "accuracy" else 1}
    return line(name, x, shares, intervals, marker=marker | {"color": colour}, line=stroke, **trace)


def reliability_chart(results: Sequence[Result]) -> Json:
    """The first result is drawn; a click on the legend adds any other."""
    ends = _logit([0, 1])
    series = [line("perfect", ends, ends, line={"color": GREY, "dash": "dot", "width": 1}, showlegend=False)]
    for result in results:
        bins = result.summary.reliability
        series.append(
            line(
                result.name,
                _logit([point.p_unstable for point in bins]),
                _logit([point.unstable for point in bins]),
                _logit([point.interval for point in bins]),
                mode="markers",
                marker={"size": 8},
                visible=result is results[0] or "legendonly",
                text=[f"{b.events:,} faults: said {b.p_unstable:.2%}, were {b.unstable:.2%}" for b in bins],
                hoverinfo="text",
            )
        )
    axis = {"tickvals": _logit(_TICKS), "ticktext": [f"{100 * tick:g}%" for tick in _TICKS]}
    return chart(series, "p_unstable", "share that were unstable", xaxis=axis, yaxis=axis, height=420)


def _by_condition(results: Sequence[Result]) -> Json:
    names = [result.name for result in results]
    marks = [result.marks.accuracy for result in results]
    target = {"symbol": "line-ew", "size": 20, "line": {"color": GREY, "width": 2}}
    series = [share_series(results, names, column, mode="markers") for column in ("accuracy", "ensemble")]
    return chart(
        [*series, line("target", names, marks, mode="markers", marker=target)], "", "% right", height=420
    )


def _logit(shares: ArrayLike) -> Floats:
    return np.asarray(logit(np.clip(shares, _EDGE, 1 - _EDGE)))
