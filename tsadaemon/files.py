"""Reading a TOML file, and writing any file so that it is there whole or not at all."""

import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from tsadaemon.errors import InputError


def read_toml(path: Path, what: str, most_mib: int) -> dict[str, Any]:
    """`what` names the kind of file in messages."""
    try:
        with path.open("rb") as file:
            content = file.read((most_mib << 20) + 1)
        if len(content) > most_mib << 20:
            raise InputError(f"{path}: a {what} may have at most {most_mib} MB")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}, so it is not valid TOML") from None


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """A link is followed. A pipe or a device cannot be replaced, so it is simply written to."""
    if path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()
    partial = target.with_name(f"{target.name}.partial")
    try:
        with partial.open("wb") as file:
            if target.exists():
                shutil.copymode(target, partial)  # a private file stays private
            yield file
        partial.replace(target)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        partial.unlink(missing_ok=True)
