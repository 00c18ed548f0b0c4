"""Self-contained HTML reports: one page style, and charts drawn by the script in Plotly's wheel."""

import html
import os
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np

from tsadaemon.arrays import Array
from tsadaemon.errors import InputError
from tsadaemon.files import write_atomically

Json = dict[str, Any]
Values = Sequence[Any] | Array

# Red and amber are used only for what is wrong.
INK, GREY, BLUE, RED, AMBER = "#22303c", "#7d8893", "#2563a8", "#b3261e", "#a86400"
PALETTE = (INK, BLUE, "#2a8a7a", "#7a55a3", GREY, "#8a6a3b", "#4d9bd6", "#b0578d", "#6b8e23", "#555f9e")
_GRID = "#e4e8ec"


def render(template: str, package: str = "tsadaemon.grading", **context: Any) -> str:
    """Fill one of `package`'s templates, which may extend `page.html` and import `parts.html`."""
    return _environment(package).get_template(template).render(context)


def require_writable(path: Path) -> None:
    """Call this before the work, so that a long run does not end with nowhere to write its report."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(
            f"cannot write {path}: name a file, in a folder that exists and that you may write to"
        )


def write_page(path: Path, page: str) -> None:
    with write_atomically(path) as file:
        file.write(page.encode())


@cache
def plotly_script() -> str:
    return (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def line(name: str, x: Values, y: Values, intervals: Values | None = None, **trace: Any) -> Json:
    """A series of a chart, with a (low, high) error bar on each point if given. `trace` is Plotly's."""
    # Plotly reads tags in its labels, and a name may come from a user's file.
    series: Json = {
        "type": "scatter",
        "mode": "lines",
        "name": html.escape(name, quote=False),
        "x": x,
        "y": y,
    }
    if intervals is not None:
        below, above = np.abs(np.array(intervals, float).reshape(-1, 2).T - np.array(y, float))
        series["error_y"] = {"array": above, "arrayminus": below, "thickness": 1, "width": 3}
    return series | trace


def chart(series: Sequence[Json], x_title: str, y_title: str, **layout: Any) -> Json:
    """A figure for the `chart` macro of `parts.html`. `layout` is Plotly's; its axes add to the defaults."""

    def axis(name: str, title: str) -> Json:
        text = html.escape(title, quote=False)
        style = {"title": {"text": text, "standoff": 8}, "gridcolor": _GRID, "zeroline": False}
        return style | {"automargin": True} | dict(layout.pop(name, {}))

    defaults = {
        "xaxis": axis("xaxis", x_title),
        "yaxis": axis("yaxis", y_title),
        "height": 260,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "colorway": PALETTE,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
    }
    return {"data": list(series), "layout": defaults | layout}


@cache
def _environment(package: str) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(name) for name in (package, "tsadaemon.grading")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["plotly_script"] = plotly_script
    # msgspec writes NaN as null, which a browser can parse and Plotly draws as a gap.
    encoder = msgspec.json.Encoder(enc_hook=lambda array: array.tolist())
    environment.policies["json.dumps_function"] = lambda value, **_: encoder.encode(value).decode()
    return environment
