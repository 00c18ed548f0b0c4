"""Progress on standard error: a bar on a terminal, and a plain line now and then in a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, ProgressColumn, SpinnerColumn, TimeElapsedColumn

_LOG_EVERY_S = 10.0


@contextlib.contextmanager
def progress(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with how many more are done."""
    if sys.stderr.isatty():
        with _display(*Progress.get_default_columns(), MofNCompleteColumn()) as bar:
            task = bar.add_task(doing, total=total)
            yield lambda more: bar.advance(task, more)
        return
    done, logged_s = 0, time.monotonic()

    def advance(more: int) -> None:
        nonlocal done, logged_s
        done += more
        if time.monotonic() - logged_s >= _LOG_EVERY_S:
            logged_s = time.monotonic()
            print(f"{doing}: {done:,} of {total:,}", file=sys.stderr)

    yield advance


@contextlib.contextmanager
def busy(doing: str) -> Iterator[None]:
    """For a wait of unknown length."""
    if not sys.stderr.isatty():
        with _heartbeat(doing):
            yield
        return
    with _display(SpinnerColumn(), "{task.description}", TimeElapsedColumn()) as spinner:
        spinner.add_task(doing, total=None)
        yield


@contextlib.contextmanager
def _heartbeat(doing: str) -> Iterator[None]:
    ended, began_s = threading.Event(), time.monotonic()

    def beat() -> None:
        while not ended.wait(_LOG_EVERY_S):
            print(f"{doing}: {time.monotonic() - began_s:.0f} s so far", file=sys.stderr)

    print(f"{doing} ...", file=sys.stderr)
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _display(*columns: ProgressColumn | str) -> Progress:
    # Results printed meanwhile may only be drawn above the bar if they were bound for the terminal.
    return Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    )
