"""The bundle that a configuration names."""

from dataclasses import replace
from functools import lru_cache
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
    from tsadaemon.assess.bundle import SHIPPED

    if config.bundle == "none":
        raise InputError("this command needs a bundle: `--bundle none` has no grid or networks")
    folder = config.bundle or SHIPPED
    stats = (file.stat() for file in sorted(folder.glob("*")) if file.is_file())
    bundle = _loaded(folder, tuple((one.st_ino, one.st_size, one.st_ctime_ns) for one in stats))
    return _with_snapshot(bundle, config.snapshot) if config.snapshot else bundle


@lru_cache(maxsize=1)
def _loaded(folder: Path, versions_of_files: object) -> "Bundle":
    """A daemon that is reloaded every few minutes for its snapshot keeps one copy of an unchanged bundle."""
    from tsadaemon.assess.bundle import load_bundle

    return load_bundle(folder)


def _with_snapshot(bundle: "Bundle", raw: Path) -> "Bundle":
    from tsadaemon.estimation.snapshot import snapshot_of
    from tsadaemon.grid.psse import read_case

    try:
        latest = read_case(raw, bundle.grid_files[1], bundle.simplify)
        return replace(bundle, snapshot=snapshot_of(bundle.case, latest))
    except (InputError, OSError) as error:
        raise InputError(f"snapshot: {error}") from None
