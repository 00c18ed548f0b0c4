from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tsadaemon.cli.training import say
from tsadaemon.errors import InputError

Name = Literal["fl-cnn", "active-transfer", "ddpm", "de-elm", "stgcn", "compare"]


def command(
    name: Annotated[Name, Argument(help="A paper's method, or `compare` for all five on equal terms.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where results.json, tables.md and the figures go.")],
    quick: Annotated[
        bool, Option("--quick", help="Seconds, on little data: only shows that it runs.")
    ] = False,
) -> None:
    """Reproduce a published method on simulated faults. Takes several minutes."""
    try:
        from tsadaemon.studies.runner import run_study
    except ModuleNotFoundError as error:
        raise InputError(f"studies need {error.name}: pip install 'tsadaemon[train]'") from None

    print(run_study(name, out, quick, say).markdown(), end="")
