"""Two libraries load large optional ones that the daemon never uses: 16 MB, and a tenth of a second."""

import importlib
import sys
from typing import Any

_UNWANTED = {
    "structlog": "rich",  # for coloured tracebacks
    "numba.np.arraymath": "scipy.linalg.cython_blas",  # to choose how `np.convolve` is compiled
}


def import_libraries() -> None:
    """Call it before anything else imports them. What is hidden here can still be imported later."""
    modules: dict[str, Any] = sys.modules
    for library, unwanted in _UNWANTED.items():
        if unwanted not in modules:
            modules[unwanted] = None
            importlib.import_module(library)
            del modules[unwanted]
