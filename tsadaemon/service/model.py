"""The bundle, the snapshot and the contingencies that a configuration names."""

import math
import time
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from tsadaemon.errors import InputError
from tsadaemon.service.config import Config

if TYPE_CHECKING:
    from tsadaemon.assess.bundle import Bundle
    from tsadaemon.stability.margins.site import Site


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
    return with_snapshot(bundle, config.snapshot) if config.snapshot else bundle


@lru_cache(maxsize=1)
def _loaded(folder: Path, versions_of_files: object) -> "Bundle":
    """Cached, so that a reload does not load an unchanged bundle again."""
    from tsadaemon.assess.bundle import load_bundle

    return load_bundle(folder)


def with_snapshot(bundle: "Bundle", raw: Path) -> "Bundle":
    from tsadaemon.estimation.reconfiguration import reconfigured
    from tsadaemon.estimation.snapshot import snapshot_of
    from tsadaemon.grid.psse import read_case

    try:
        written_s = raw.stat().st_mtime
        placement, latest = reconfigured(
            bundle.placement, read_case(raw, bundle.grid_files[1], bundle.simplify)
        )
        snapshot = replace(snapshot_of(placement.case, latest), written_s=written_s)
    except (InputError, OSError) as error:
        raise InputError(f"snapshot: {error}") from None
    return replace(bundle, case=placement.case, placement=placement, snapshot=snapshot, trained=bundle)


def as_trusted(bundle: "Bundle", config: Config) -> "Bundle":
    """With its snapshot marked as old or not. It is the same object if that has not changed."""
    if not (snapshot := bundle.snapshot):
        return bundle
    # A file from the future would otherwise be trusted for as long as its date is wrong.
    is_old = abs(time.time() - (snapshot.written_s or 0.0)) > config.snapshot_max_age_s
    return bundle if is_old == snapshot.is_old else replace(bundle, snapshot=replace(snapshot, is_old=is_old))


def site_of(config: Config, bundle: "Bundle | None") -> "Site":
    """The settings of the margins, with the site's file read and checked against the bundle's grid."""
    from tsadaemon.grid.loads import parse_load_mix
    from tsadaemon.stability.margins.site import Site, read_entries

    settings = config.margins
    entries = read_entries(settings.contingencies) if settings.contingencies else ()
    try:
        loads = parse_load_mix(settings.loads)
    except InputError as error:
        raise InputError(f"margins.loads: {error}") from None
    site = Site(math.ceil(settings.clearing_ms), entries, tuple(map(str, settings.pick_up)), loads)
    if bundle:
        site.check(bundle.as_trained.case)
    return site
