"""The folder in which a bundle is made. The work can be resumed, and does not load until it is finished."""

import hashlib
import shutil
from pathlib import Path

import msgspec

from tsadaemon.assess.bundle import DYR, MANIFEST, RAW
from tsadaemon.errors import InputError

_UNFINISHED = "unfinished"


class Draft:
    """`job` is all that decides the result. Work left by the same job is taken up again."""

    def __init__(self, out: Path, grid_files: tuple[Path, Path], job: object) -> None:
        self.check(out)
        digest = hashlib.sha256(msgspec.json.encode([job, [path.read_bytes() for path in grid_files]]))
        self.out, self.work = out, out / _UNFINISHED / digest.hexdigest()[:16]
        self.bundle = self.work / "bundle"
        self.bundle.mkdir(parents=True, exist_ok=True)
        for path, name in zip(grid_files, (RAW, DYR), strict=True):
            shutil.copyfile(path, self.bundle / name)

    @staticmethod
    def check(out: Path) -> None:
        """Refuses a folder that holds anything but unfinished work."""
        if out.exists() and not out.is_dir():
            raise InputError(f"{out} is a file: --out names a new or empty folder")
        if (out / MANIFEST).exists():
            raise InputError(f"{out} already holds a bundle, which may be in use: name a new folder")
        others = {path.name for path in out.glob("*")} - {_UNFINISHED}
        # A delivery that was cut short leaves copies of these.
        moved = {path.name for path in out.glob(f"{_UNFINISHED}/*/bundle/*")}
        if others - moved or any(not (work / "bundle").is_dir() for work in out.glob(f"{_UNFINISHED}/*")):
            raise InputError(f"{out} is not empty: --out names a new or empty folder")

    def deliver(self) -> None:
        """The manifest goes last, since it is what makes a folder a bundle."""
        for path in self.bundle.iterdir():
            if path.name != MANIFEST:
                shutil.copyfile(path, self.out / path.name)
        (self.bundle / MANIFEST).replace(self.out / MANIFEST)
        shutil.rmtree(self.out / _UNFINISHED)
