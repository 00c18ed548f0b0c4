"""Uses a second core, where one is free, for work whose kernels release the GIL."""

import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_First = TypeVar("_First")
_Second = TypeVar("_Second")
_SECOND_CORE = ThreadPoolExecutor(1, "verdict")


def side_by_side(first: Callable[[], _First], second: Callable[[], _Second]) -> tuple[_First, _Second]:
    """Where no other core has taken up `second` by the time that `first` is done, it is run here."""
    offered = _SECOND_CORE.submit(contextvars.copy_context().run, second)  # numpy's error state is a context
    return first(), second() if offered.cancel() else offered.result()
