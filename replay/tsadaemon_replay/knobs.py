"""The degradations of a replay's data, under the names that options and drill files share."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from tsadaemon.errors import InputError

Setting = str | int | float | bool
_Kind = Literal["pmus", "share", "time", "whole", "number", "switch"]

_UNITS: dict[_Kind, dict[str, float]] = {
    "pmus": {"%": 0.01},
    "share": {"%": 0.01},
    "time": {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "s": 1},
}
_EXAMPLES = {"pmus": "6 or 15%", "share": "0.1 or 10%", "time": "0.02 (seconds) or 20ms"}


@dataclass(frozen=True)
class Knob:
    """One setting that a user can vary: its kind of value, and its limits."""

    kind: _Kind
    label: str  # of a chart's axis
    help: str = ""
    most: float = 1.0
    least: float = 0.0

    def read(self, name: str, setting: Setting, pmus: int = 0) -> float:
        """The number that `setting` spells, in seconds, shares or PMUs."""
        if (self.kind == "switch") != isinstance(setting, bool):
            raise InputError(f"{name} should be {'true or false' if self.kind == 'switch' else 'a number'}")
        text = str(float(setting) if self.kind == "switch" else setting).strip().lower()
        unit = next((unit for unit in _UNITS.get(self.kind, {}) if text.endswith(unit)), "")
        try:
            value = float(text.removesuffix(unit)) * (_UNITS[self.kind][unit] if unit else 1)
        except ValueError:
            value = math.nan
        most = pmus if self.kind == "pmus" else self.most
        if self.kind == "pmus" and unit and 0 < value <= 1:
            value = max(round(value * pmus), 1)
        whole = self.kind in ("pmus", "whole")
        if not self.least <= value <= most or (whole and value % 1):
            limits = f"{self.least:g} to {most:g}{' s' if self.kind == 'time' else ''}"
            like = f", written like {_EXAMPLES[self.kind]}" if self.kind in _EXAMPLES else ""
            raise InputError(f"{name} is {setting}: give a {'whole ' * whole}number from {limits}{like}")
        return value


DATA_KNOBS = {
    "missing_pmus": Knob("pmus", "silent PMUs", "Silence this many PMUs, or this share of them."),
    "packet_loss": Knob("share", "frames lost", "Lose this share of frames."),
    "time_offset": Knob(
        "time", "age of some PMUs' values", "Some PMUs report values this old under current stamps.", 10
    ),
    "clock_error": Knob(
        "time",
        "largest clock error",
        "Some PMUs' clocks are off by up to this, which turns their angles.",
        0.1,
    ),
    "affected_pmus": Knob(
        "pmus", "late or off-clock PMUs", "How many PMUs each of those two strikes; 6 in 39 by default."
    ),
    "frozen_pmus": Knob("pmus", "frozen PMUs", "This many PMUs repeat their values from the onset on."),
    "dead_vts": Knob(
        "pmus", "dead voltage transformers", "This many PMUs read no voltage from the onset on."
    ),
    "dropouts": Knob("pmus", "PMUs dropping out", "This many PMUs fall silent at the onset."),
    "flipped_pmus": Knob(
        "pmus", "flipped PMUs", "This many PMUs read the opposite for a moment, at the onset."
    ),
    "halved_pmus": Knob("pmus", "halved PMUs", "This many PMUs read half for a moment, at the onset."),
    "held_pmus": Knob("pmus", "held PMUs", "This many PMUs repeat their values for a moment, at the onset."),
    "glitch": Knob("time", "length of a glitch", "How long that moment is; 50 ms by default.", 10),
    "one_channel": Knob("switch", "one channel a PMU", "Flip, halve or hold one channel of each such PMU."),
    "clock_step": Knob("time", "clock step", "One PMU's clock jumps by this at the onset, for good.", 0.1),
    "gap": Knob("time", "gap", "Every PMU is silent for this long, from the onset.", 1e6),
    "onset": Knob("time", "onset", "When those begin, after the first frame; 0.55 s by default.", 1e6),
    "decimate": Knob("whole", "frame rate divided by", "Keep one instant in this many.", 120, 1),
    "m_class": Knob("switch", "M-class filtering", "Filter as M-class PMUs do."),
    "jitter": Knob("time", "largest delay", "Delay each frame by up to this.", 2),
    "duplicates": Knob("share", "frames sent twice", "Send this share of frames twice."),
    "reordering": Knob("share", "frames overtaken", "Hold this share of frames back by 20 to 50 ms."),
}


def refuse_unknown(name: str, known: Iterable[str], where: str) -> None:
    names = list(known)
    if name not in names:
        close = difflib.get_close_matches(name, names, 1)
        advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}"
        raise InputError(f"{where} has no setting called {name!r}: {advice}")


def spelt(settings: Mapping[str, object]) -> str:
    return ",".join(f"{name}={spelt_value(value)}" for name, value in settings.items())


def spelt_value(value: object) -> str:
    if isinstance(value, list):
        return "..".join(map(spelt_value, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
