"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

Config = Annotated[
    Path | None, Option("--config", metavar="FILE", help="The TOML configuration, with the channel map.")
]
Bundle = Annotated[
    str | None,
    Option("--bundle", metavar="DIR", help="A bundle's folder, or `none` for only sags, slips and hazards."),
]
RequiredBundle = Annotated[
    str | None, Option("--bundle", metavar="DIR", help="A bundle's folder, in place of the shipped ieee39.")
]
Broker = Annotated[
    str | None, Option("--broker", metavar="URL", help="mqtt://host:port or mqtts://host:port.")
]
Grid = Annotated[
    tuple[Path, Path] | None,
    Option("--grid", metavar="RAW DYR", help="PSS/E files, in place of the bundle's grid."),
]
Simplify = Annotated[
    list[str] | None,
    Option(
        metavar="MODEL=OTHER",
        help="Replace MODEL by another model, `load` or `none`. `nearest` chooses for all.",
    ),
]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, each object on one line.")]
Loads = Annotated[
    str | None,
    Option(
        metavar="Z:I:P[:M]",
        help="Shares of constant impedance, current and power, and of motors; then ,Z:I:P for Q apart.",
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Simulate on this Dask scheduler's cluster.")
]
Open = Annotated[
    list[str] | None, Option("--open", metavar="A-B[:ID]@S", help="Open a branch at that time; repeatable.")
]
Trip = Annotated[
    list[str] | None, Option("--trip", metavar="BUS[:ID]@S", help="Trip a plant at that time; repeatable.")
]
