"""Network addresses as users write them."""

import ipaddress
import socket
from urllib.parse import urlsplit


def host_and_port(address: str, default_port: int) -> tuple[str, int]:
    """Split `host`, `host:port` or `[::1]:port`. Raises ValueError."""
    parts = urlsplit(f"//{address}")
    if not parts.hostname or parts.netloc != address or address.isdigit() or {"@", " "} & set(address):
        raise ValueError("expected HOST:PORT")
    return parts.hostname, default_port if parts.port is None else parts.port


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def free_port() -> int:
    """A loopback port that nothing listens on just now."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
