"""Machine, exciter, governor and stabiliser models. Each is a file here that defines a `MODEL`."""

import importlib
import pkgutil

from tsadaemon.grid.engine.unit import Model

_MODULES = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
MODELS: dict[str, Model] = {
    module.MODEL.name: module.MODEL for module in _MODULES if hasattr(module, "MODEL")
}
