"""The options that say what to replay, shared by every command that streams."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tsadaemon.cli import options
from tsadaemon.errors import InputError
from tsadaemon_replay.knobs import DATA_KNOBS, Knob, Setting

if TYPE_CHECKING:
    import numpy as np

    from tsadaemon.service.config import Config
    from tsadaemon_replay.source import Source

_REACTANCE = Knob("number", "", most=10)
_UNTIMED = ("never-clears", "line-switching", "load-step")  # no clearing, so no duration
_METAVARS = {"pmus": "N", "share": "SHARE", "time": "SECONDS", "whole": "N"}
_SEQUENCES = (
    "In place of a plain line fault: ends-apart, reclose, good-reclose, second-fault, bus-fault, "
    "stuck-breaker, never-clears, line-switching, load-step, two-lines, late-trip, unit-trip, load-loss, "
    "motors or controls-off."
)


@dataclass(frozen=True)
class ReplayOptions:
    """Each annotated field is an option; `knobs` holds the degradations that were given."""

    files: Annotated[
        list[Path] | None, Argument(metavar="FILE", help="A recording; several files merge by time.")
    ] = None
    line: Annotated[str | None, Option(metavar="A-B", help="Simulate a fault on this line.")] = None
    duration: Annotated[float | None, Option(metavar="SECONDS", help="How long the fault lasts.")] = None
    position: Annotated[float, Option(metavar="SHARE", help="How far along the line it is, from A.")] = 0.5
    reactance: Annotated[float, Option(metavar="PU", help="Of the fault; 0 is bolted.")] = 0.0
    sequence: Annotated[str, Option(metavar="NAME", help=_SEQUENCES, show_default=False)] = "line-fault"
    opens: options.Open = None
    trips: options.Trip = None
    grid: options.Grid = None
    simplify: options.Simplify = None
    loads: options.Loads = None
    speed: Annotated[float, Option(metavar="X", help="Times real time; inf is as fast as it is taken.")] = 1.0
    seed: options.Seed = 0
    config: options.Config = None
    bundle: options.Bundle = None
    knobs: dict[str, Setting] = field(default_factory=dict)

    def source(self, config: "Config", rng: "np.random.Generator") -> "Source":
        from tsadaemon_replay.source import recorded

        if not self.speed > 0:
            raise InputError(f"--speed is {self.speed:g}: give a number above 0, or inf")
        if bool(self.files) == bool(self.line or self.opens or self.trips):
            raise InputError(
                "give either a recording, or a fault to simulate, like --line 16-17 --duration 0.1, "
                "or a switching, like --open 16-17@0.5"
            )
        if not self.files:
            return self._simulated(config, rng).degraded(self.knobs, rng, _option).as_of_now()
        for name in ("duration", "position", "reactance", "sequence", "grid", "simplify", "loads"):
            if getattr(self, name) != getattr(ReplayOptions, name):
                raise InputError(f"--{name} is for a simulated fault, and cannot change a recording")
        return recorded(self.files, config.channel_map).degraded(self.knobs, rng, _option)

    def _simulated(self, config: "Config", rng: "np.random.Generator") -> "Source":
        from tsadaemon.cli.grids import chosen_grid
        from tsadaemon.grid.loads import parse_load_mix
        from tsadaemon.grid.scenarios import named_fault, own_point
        from tsadaemon.grid.scripted import with_switchings
        from tsadaemon.grid.sequences import as_sequence
        from tsadaemon.grid.switching import BOLTED_PU
        from tsadaemon_replay.source import simulated

        timed = self.sequence not in _UNTIMED
        if not self.line and (self.duration is not None or self.sequence != ReplayOptions.sequence):
            raise InputError("--duration and --sequence describe a fault: name its line with --line")
        if self.line and self.duration is None and timed:
            raise InputError("--line needs --duration: how long the fault lasts, in seconds")
        bundled = (None, None) if config.bundle == "none" else (self.config, self.bundle)
        site = chosen_grid(self.grid, self.simplify, *bundled)
        x_fault = max(_REACTANCE.read("--reactance", self.reactance), BOLTED_PU)
        duration_s = 0.1 if self.duration is None else self.duration
        case, loads, parts = site.case, parse_load_mix(self.loads), []
        scenario = own_point(case).with_loads(loads)
        if self.line:
            fault = named_fault(case, self.line, duration_s, self.position, x_fault)
            scenario = as_sequence(case, fault.with_loads(loads), self.sequence, rng)
            what = "a fault" if self.sequence == "line-fault" else self.sequence
            parts.append(f"{what} on line {self.line}" + f" ({duration_s * 1e3:g} ms)" * timed)
        scenario = with_switchings(case, scenario, self.opens, self.trips)
        parts += [f"the opening of {one}" for one in self.opens or ()]
        parts += [f"the trip of {one}" for one in self.trips or ()]
        return simulated(" and ".join(parts), site.placement, site.rate_fps, scenario, rng)


def takes_replay_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the options of `ReplayOptions` and the knobs, in place of the command's first parameter."""
    shared = list(inspect.signature(ReplayOptions).parameters.values())[:-1]
    own = list(inspect.signature(command).parameters.values())[1:]
    knobs = [_parameter(name, knob) for name, knob in DATA_KNOBS.items()]

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        settings = {name: setting for name in DATA_KNOBS if (setting := given.pop(name))}
        chosen = {parameter.name: given.pop(parameter.name) for parameter in shared}
        command(ReplayOptions(**chosen, knobs=settings), **given)

    parameters = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in (*shared, *own, *knobs)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _parameter(name: str, knob: Knob) -> inspect.Parameter:
    option = Option(_option(name), metavar=_METAVARS.get(knob.kind), help=knob.help)
    default, annotation = (False, bool) if knob.kind == "switch" else (None, str | None)
    annotated = Annotated[annotation, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotated)


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")
