"""What an output is. Queueing, retries and the outbox on disk are done for it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable

from tsadaemon.service.outputs.parcel import Parcel


class Unreachable(Exception):
    """Nothing can be delivered just now."""


class Refused(Exception):
    """The receiver will not take this message, though it may take others."""


class Output(ABC):
    name: str  # unique, the same after a restart, and free of secrets: it is stored, logged and published
    window = 1  # how many messages may be on their way at once

    @abstractmethod
    def wants(self, parcel: Parcel) -> bool: ...

    @abstractmethod
    def send(self, parcel: Parcel, payload: bytes) -> Awaitable[None]:
        """Done once the receiver has the payload. Fails with Unreachable or Refused, and never blocks."""
