"""The sd_notify protocol. Outside systemd it does nothing."""

import contextlib
import os
import socket
import time


def notify(**fields: str | int) -> None:
    """For instance `notify(ready=1, status="running")`."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    lines = [f"{key.upper()}={' '.join(str(value).split())}" for key, value in fields.items()]
    kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
    with socket.socket(socket.AF_UNIX, kind) as manager, contextlib.suppress(OSError):
        # A leading @ names a socket in the abstract namespace.
        manager.sendto("\n".join(lines).encode(), "\0" + address[1:] if address[0] == "@" else address)


def notify_reloading() -> None:
    notify(reloading=1, monotonic_usec=time.monotonic_ns() // 1000)


def watchdog_period_s() -> float | None:
    """How long systemd waits for a sign of life."""
    period_us = os.environ.get("WATCHDOG_USEC")
    return int(period_us) / 1e6 if period_us else None
