"""Compiling takes a minute or two after installing. This keeps the result, and says why there is a wait."""

import logging
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import event

_SAY_EVERY_S = 5.0
_log = logging.getLogger(__name__)


def cached_jit(function: Callable[..., Any], **options: Any) -> object:
    """numba's cache is in NUMBA_CACHE_DIR, or else beside the source, or else in the user's cache folder."""
    compiled = numba.njit(**options)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # it can write to none of them
        _warn_of_no_cache()
    return compiled


@cache
def _warn_of_no_cache() -> None:
    _log.warning("every start must compile anew: set NUMBA_CACHE_DIR to a folder that this user can write to")


class _Progress(event.Listener):  # type: ignore[misc]
    """numba calls this only for what is not in its cache."""

    def __init__(self) -> None:
        self._done, self._said_s = 0, 0.0

    def on_start(self, _: object) -> None:
        now_s = time.monotonic()
        if not self._said_s:
            _log.info("compiling for this processor, which is needed once and takes a minute or two")
        elif now_s - self._said_s > _SAY_EVERY_S:
            _log.info("still compiling: %d functions done", self._done)
        else:
            return
        self._said_s = now_s

    def on_end(self, _: object) -> None:
        self._done += 1


event.register("numba:compile", _Progress())
