"""The `tsadaemon` entry point."""

import gc
import importlib
import io
import logging
import pkgutil
import sys
import traceback
from types import ModuleType
from typing import Annotated

import typer

from tsadaemon.cli import commands
from tsadaemon.errors import InputError
from tsadaemon.words import printable


def new_app(summary: str, commands: ModuleType) -> typer.Typer:
    """Each module of the package `commands` defines a `command`, which takes the module's name."""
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

    for module in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{module.name}").command
        app.command(module.name, short_help=command.__doc__.partition("\n")[0])(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("tsadaemon"))
        raise typer.Exit


def build_app() -> typer.Typer:
    return new_app("Watch PMU streams for faults, and say if the generators will lose synchronism.", commands)


class _Notes(logging.Handler):
    """Plain notes and warnings, for every command but the services, which set up their own log."""

    def emit(self, record: logging.LogRecord) -> None:
        label = "note" if record.levelno < logging.WARNING else "warning"
        print(f"{label}: {printable(record.getMessage())}", file=sys.stderr)
        if record.exc_info:
            traceback.print_exception(*record.exc_info)


def run_app(app: typer.Typer) -> None:
    """Run a command; bad input ends it with one line and status 2."""
    gc.set_threshold(20_000, 5, 10)  # imports, rows and frames are many objects, with few cycles among them
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that has no degree sign
    logging.basicConfig(handlers=[_Notes()])
    logging.getLogger("tsadaemon").setLevel(logging.INFO)
    try:
        app()
    except (InputError, OSError) as error:
        show_error(error)
        sys.exit(2)


def show_error(error: Exception) -> None:
    """Control characters are escaped, since it may quote a file. Only its indented lines stay lines."""
    print("error:", "\n  ".join(map(printable, str(error).split("\n  "))), file=sys.stderr)


def main() -> None:
    run_app(build_app())
