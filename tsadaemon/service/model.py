"""The bundle that a configuration names."""

from typing import TYPE_CHECKING

from tsadaemon.errors import InputError
from tsadaemon.service.config import Config

if TYPE_CHECKING:
    from tsadaemon.assess.bundle import Bundle


def open_bundle(config: Config) -> "Bundle | None":
    """None for `--bundle none`."""
    return None if config.bundle == "none" else require_bundle(config)


def require_bundle(config: Config) -> "Bundle":
    from tsadaemon.assess.bundle import load_bundle

    if config.bundle == "none":
        raise InputError("this command needs a bundle: `--bundle none` has no grid or networks")
    return load_bundle(config.bundle)
