"""The `tsadaemon` entry point."""

import importlib
import pkgutil
import sys
from typing import Annotated

import typer

from tsadaemon.cli import commands
from tsadaemon.errors import InputError


def new_app(summary: str) -> typer.Typer:
    # Plain help: rendering it with Rich would double the start-up time.
    app = typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )

    @app.callback()
    def options(
        _: Annotated[
            bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
        ] = False,
    ) -> None:
        pass

    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("tsadaemon"))
        raise typer.Exit


def build_app() -> typer.Typer:
    app = new_app("Watch PMU streams for faults, and say whether the generators will lose synchronism.")
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)
    return app


def run_app(app: typer.Typer) -> None:
    """Run a command; bad input ends it with one line and status 2."""
    try:
        app()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def main() -> None:
    run_app(build_app())
