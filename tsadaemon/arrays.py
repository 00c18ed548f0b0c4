"""Array aliases, and the one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Phasors = NDArray[np.complexfloating[Any, Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Array = NDArray[Any]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile with numba: cached on disk, free of the GIL, and with NaN intact, since NaN means missing."""
    from tsadaemon.compiling import cached_jit

    relaxed = {"contract", "reassoc", "nsz", "arcp"}
    return cast(_Function, cached_jit(function, nogil=True, error_model="numpy", fastmath=relaxed))


def widened(array: Array, width: int, fill: float = np.nan) -> Array:
    """With its last axis filled up to `width`, as when channels join a stream."""
    wider = np.full((*array.shape[:-1], width), fill, array.dtype)
    wider[..., : array.shape[-1]] = array
    return wider
