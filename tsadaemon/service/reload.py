"""What a reload can change."""

from collections.abc import Callable
from operator import attrgetter

from tsadaemon.service.config import Config

# Changing one of these means a new socket or a new pipeline, which would lose frames.
_NEED_RESTART = (
    "broker",
    "prefix",
    "instance",
    "state_dir",
    "http.listen",
    "http.cert_file",
    "http.key_file",
    "limits.payload_kb",
    "limits.pmus",
)

ReadConfig = Callable[[], Config]


def without_restart(running: Config, wanted: Config) -> tuple[Config, list[str]]:
    """As much of `wanted` as a running daemon can take, and the changed keys that it cannot."""
    held = [key for key in _NEED_RESTART if attrgetter(key)(running) != attrgetter(key)(wanted)]
    # A whole section stays, since its keys were validated together: an address with its token, for one.
    sections = {key.partition(".")[0] for key in held}
    return wanted.model_copy(update={name: getattr(running, name) for name in sections}), held
