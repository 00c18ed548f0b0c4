"""Turns the shared options into objects. Import it inside a command's function: it is not light."""

from pathlib import Path

from tsadaemon.service.config import Config, load_config
from tsadaemon.service.model import open_bundle, require_bundle

__all__ = ["open_bundle", "require_bundle", "settings"]


def settings(
    config: Path | None,
    *,
    bundle: str | None = None,
    broker: str | None = None,
    state_dir: Path | None = None,
    http: str | None = None,
    instance: str | None = None,
) -> Config:
    """The configuration, with the command line's options in place of the file's."""
    overrides = {
        "bundle": bundle if bundle in (None, "none") else Path(str(bundle)).absolute(),
        "broker.url": broker,
        "state_dir": state_dir and state_dir.absolute(),
        "http.listen": http,
        "instance": instance,
    }
    return load_config(config, overrides)
