"""What may stand in for equipment that the simulator has no model of. Only the user chooses."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from tsadaemon.errors import InputError
from tsadaemon.grid.models import MODELS
from tsadaemon.words import listed

AS_LOAD = "load"  # the equipment's stored power flow, as a negative load
LEFT_OUT = "none"  # a control that holds its output, or a record that is passed over

# Equipment in the RAW file, under the names that `--simplify` knows it by.
NO_GENERATOR_MODEL = "MISSING"
_EQUIPMENT = {
    NO_GENERATOR_MODEL: "machines with no known generator model in the DYR file",
    "DC": "DC lines",
    "FACTS": "FACTS devices",
    "MOTOR": "induction machines",
}
# The record starts with the values of its relative, in the same order and with the same meaning.
_RELATIVES = {"WSIEG1": "IEEEG1", "GENROE": "GENROU", "GENSAE": "GENSAL", "ESDC1A": "IEEEX1"}
_PLANTS = ("GEN", "REG", "WT1G", "WT2G", "WT3G", "WT4G", "PVGU", "CIMTR", "CSV", "CSTAT", "CBEST")
_BUSES_LISTED = 12


def parse_simplify(choices: Iterable[str] | None) -> dict[str, str]:
    """From the command line's `MODEL=OTHER`s."""
    pairs = [pair.partition("=") for choice in choices or () for pair in choice.split(",")]
    for model, _, other in pairs:
        if not (model.strip() and other.strip()):
            raise InputError(f"--simplify takes MODEL=OTHER, like WSIEG1=IEEEG1, not {model + other!r}")
    return {model: other for model, _, other in pairs}


class Simplifier:
    """Holds the user's choices, notes those that were used, and gathers all that still lacks one."""

    def __init__(self, choices: Mapping[str, str]) -> None:
        self.used: dict[str, str] = {}
        self._choices: dict[str, str] = {}
        self._unsupported: defaultdict[str, set[str]] = defaultdict(set)
        for model, other in choices.items():
            model = model.strip().upper()
            allowed = [AS_LOAD] if model in _EQUIPMENT else [_RELATIVES.get(model), AS_LOAD, LEFT_OUT]
            options = {option.upper(): option for option in allowed if option}
            if other.strip().upper() not in options:
                raise InputError(
                    f"{other} cannot stand in for {model}: choose {' or '.join(options.values())}"
                )
            self._choices[model] = options[other.strip().upper()]

    def stand_in(self, model: str) -> str | None:
        if model in self._choices:
            self.used[model] = self._choices[model]
        return self._choices.get(model)

    def unsupported(self, model: str, bus: object) -> None:
        self._unsupported[model].add(str(bus))

    def raise_unsupported(self, case_name: str) -> None:
        if not self._unsupported:
            return
        lines = [f"{case_name} has equipment with no supported model. Name a simplification for each:"]
        for model, found in sorted(self._unsupported.items()):
            buses = sorted(found, key=lambda bus: (len(bus), bus))
            plant = model in _EQUIPMENT or is_plant(model)
            advice = _RELATIVES.get(model, AS_LOAD if plant else LEFT_OUT)
            where = f"bus{'es' * (len(buses) > 1)} {listed(buses, _BUSES_LISTED)}"
            lines.append(f"  {_EQUIPMENT.get(model, model)} at {where}: --simplify {model}={advice}")
        raise InputError("\n".join(lines))


def is_plant(model: str) -> bool:
    """Whether a model is a source of power, not a control of one. An unknown one goes by its name."""
    return MODELS[model].role == "generator" if model in MODELS else model.startswith(_PLANTS)
