"""The bundle that a configuration names."""

from dataclasses import replace
from pathlib import Path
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
    bundle = load_bundle(config.bundle)
    return _with_snapshot(bundle, config.snapshot) if config.snapshot else bundle


def _with_snapshot(bundle: "Bundle", raw: Path) -> "Bundle":
    from tsadaemon.assess.estimate.snapshot import snapshot_of
    from tsadaemon.grid.psse import read_case

    try:
        latest = read_case(raw, bundle.grid_files[1], bundle.simplify)
        return replace(bundle, snapshot=snapshot_of(bundle.case, latest))
    except (InputError, OSError) as error:
        raise InputError(f"snapshot: {error}") from None
