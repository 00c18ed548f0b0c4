"""Where state and secrets are kept."""

import os
from pathlib import Path

from tsadaemon.errors import InputError


def default_state_dir() -> Path:
    """The unit's StateDirectory under systemd, else the user's own."""
    if folder := os.environ.get("STATE_DIRECTORY"):
        return Path(folder)
    try:
        return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "tsadaemon"
    except RuntimeError:  # a user with no home, as in a container or under DynamicUser=
        return Path("/var/lib/tsadaemon")


def credential(name: str) -> Path:
    """A systemd credential: the service's private copy or, for commands run by hand, the original."""
    return Path(os.environ.get("CREDENTIALS_DIRECTORY") or "/etc/credstore") / name


def read_secret(path: Path, key: str) -> str:
    try:
        secret = path.read_text("utf-8-sig").strip("\r\n")
    except OSError as error:
        raise InputError(f"{key}: cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{key}: {path} is not UTF-8 text") from None
    if not secret or not secret.isprintable():
        raise InputError(f"{key}: {path} must hold the secret alone, on one line")
    return secret
