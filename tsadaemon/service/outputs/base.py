"""What an output is. Queueing, retries and the outbox on disk are done for it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field

from tsadaemon.service.outputs.entry import OutboxEntry
from tsadaemon.service.section import Section


class Unreachable(Exception):
    """Nothing can be delivered just now."""

    def __init__(self, cause: str, retry_after_s: float = 0.0) -> None:
        super().__init__(cause)
        self.retry_after_s = retry_after_s  # how long the receiver asked to be left alone


class Refused(Exception):
    """The receiver will not take this message, though it may take others."""


class Output(ABC):
    # Unique, the same after a restart, and free of secrets: it is stored, logged and published. Its first
    # word is its kind, such as `webhook`.
    name: str
    window = 1  # how many messages may be on their way at once

    @abstractmethod
    def wants(self, entry: OutboxEntry) -> bool: ...

    @abstractmethod
    def send(self, entry: OutboxEntry, payload: bytes) -> Awaitable[None]:
        """Done once the receiver has the payload. Fails with Unreachable or Refused, and never blocks."""


class OutputSettings(Section):
    """One `[[table]]` of the configuration. Every command reads these, so import heavy libraries late."""

    @property
    @abstractmethod
    def name(self) -> str:
        """For `Output.name`."""

    @abstractmethod
    def open(self) -> Output:
        """Called at the start and on each reload. Raises `InputError`, as for an unreadable secret."""


_Settings = TypeVar("_Settings", bound=OutputSettings)


def _distinct(tables: tuple[_Settings, ...]) -> tuple[_Settings, ...]:
    if len({one.name for one in tables}) < len(tables):
        raise ValueError("two have the same receiver")
    return tables


Outputs = Annotated[tuple[_Settings, ...], Field(max_length=32), AfterValidator(_distinct)]
