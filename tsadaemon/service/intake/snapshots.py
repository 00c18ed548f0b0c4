"""Follows the state estimator's file: takes up each new one, and stops trusting one that has grown old."""

import asyncio
from pathlib import Path

import structlog

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.monitor import warm_up
from tsadaemon.errors import InputError
from tsadaemon.service.intake.intake import Intake
from tsadaemon.service.model import as_trusted, with_snapshot

LOOK_EVERY_S = 1.0
_Version = tuple[float, int, int]  # a file's time, inode and size

log = structlog.get_logger()


class SnapshotWatch:
    """`swapping` is held by whoever else changes the bundle."""

    def __init__(self, intake: Intake, swapping: asyncio.Lock) -> None:
        self._intake, self._swapping = intake, swapping
        self._failure: str | None = None

    def problem(self, now_s: float) -> str | None:
        bundle, most_s = self._intake.bundle, self._intake.config.snapshot_max_age_s
        if not (bundle and bundle.snapshot):
            return None
        if self._failure:
            return f"The new snapshot cannot be used, so the last one still is: {self._failure}"
        return (
            f"The snapshot is over {most_s:g} s old, and no longer trusted"
            if bundle.snapshot.is_old
            else None
        )

    async def run(self) -> None:
        seen: _Version | None = None
        taken = seen
        while True:
            async with self._swapping:
                path, bundle = self._intake.config.snapshot, self._intake.bundle
                if path and bundle and bundle.snapshot:
                    last, seen = seen, await asyncio.to_thread(_version, path)
                    if last is None and seen and seen[0] == bundle.snapshot.written_s:
                        taken = seen
                    # A file that is still being written has changed again by the next look.
                    if seen and seen == last != taken:
                        taken, bundle = seen, await self._read(bundle, path)
                    if (bundle := as_trusted(bundle, self._intake.config)) is not self._intake.bundle:
                        await self._intake.swap(self._intake.config, bundle)
            await asyncio.sleep(LOOK_EVERY_S)

    async def _read(self, bundle: Bundle, path: Path) -> Bundle:
        try:
            new = await asyncio.to_thread(with_snapshot, bundle.as_trained, path)
            if new.placement is not bundle.placement:
                await asyncio.to_thread(warm_up, new)
        except Exception as error:  # whatever is in the file, the daemon goes on with the last
            self._failure = (
                str(error).removeprefix("snapshot: ") if isinstance(error, InputError) else repr(error)
            )
            log.error("the snapshot was not taken up", cause=self._failure)
            return bundle
        self._failure = None
        log.info("took up a snapshot", file=str(path), networks_fit=new.networks_fit)
        return new


def _version(path: Path) -> _Version | None:
    try:
        found = path.stat()
    except OSError:  # it may be between two versions; if it stays away, the last one grows old
        return None
    return found.st_mtime, found.st_ino, found.st_size
