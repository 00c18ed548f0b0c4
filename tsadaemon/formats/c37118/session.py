"""A client's side of the conversation with a PMU or concentrator. Time is passed in."""

from collections import deque
from typing import NamedTuple

from tsadaemon.errors import InputError
from tsadaemon.formats.c37118.configuration import Assembler, Configuration
from tsadaemon.formats.c37118.framing import CONFIGURATIONS, Command, Kind, idcode_of, kind_of

SILENCE_S = 5.0
_ASK_AGAIN_S = 1.0
# How long data waits for a configuration that may have changed, before it is taken to be the same.
_HOLD_S = 0.5
_MAX_HELD = 240
_BAD_DATA, _CONFIGURATION_CHANGE = 0x80, 0x04  # in the first byte of STAT


class Described(NamedTuple):
    """A data frame, and the frame or frames of the configuration that describes it."""

    configuration: bytes
    data: bytes


class Session:
    """One connection. After each call, send `commands` and empty it."""

    def __init__(self, idcode: int, now_s: float) -> None:
        self.commands = [Command.SEND_CONFIGURATION_2]
        self.configuration: Configuration | None = None
        self._idcode, self._other_idcode = idcode, idcode
        self._assembler, self._configuration_frames = Assembler(), b""
        self._asked_s: float | None = now_s  # while an answer is awaited
        self._unanswered = 0
        self._heard_s, self._hold_until_s = now_s, 0.0
        self._held: deque[bytes] = deque(maxlen=_MAX_HELD)
        self._size, self._status_at = 0, list[int]()
        self._flagged: set[int] = set()

    def receive(self, frame: bytes, now_s: float) -> list[Described]:
        """Take an intact frame, and return the data frames that can now be forwarded."""
        if idcode_of(frame) != self._idcode:
            self._other_idcode = idcode_of(frame)
        elif kind_of(frame) in CONFIGURATIONS and (configuration := self._assembler.add(frame)):
            self._adopt(configuration, now_s)
        elif kind_of(frame) == Kind.DATA:
            self._held.append(frame)
            if (len(frame) != self._size or self._flags_changed(frame)) and self._asked_s is None:
                self._ask(now_s)
                self._hold_until_s = now_s + _HOLD_S
        return self._release(now_s)

    def tick(self, now_s: float) -> list[Described]:
        """Raises `InputError` once the device has been silent for too long."""
        interval_s = max(-self.configuration.rate_fps, 0) if self.configuration else 0
        if now_s - self._heard_s > SILENCE_S + 2 * interval_s:
            raise InputError(self._why_silent())
        if self._asked_s is not None and now_s - self._asked_s > _ASK_AGAIN_S:
            self._unanswered += 1
            self._ask(now_s)
        return self._release(now_s)

    def _ask(self, now_s: float) -> None:
        # Every device should know configuration 2, but a large concentrator's does not fit in a frame.
        self.commands.append(
            Command.SEND_CONFIGURATION_3 if self._unanswered % 2 else Command.SEND_CONFIGURATION_2
        )
        self._asked_s = now_s

    def _adopt(self, configuration: Configuration, now_s: float) -> None:
        if self.configuration is None:
            self.commands.append(Command.START)
            self._heard_s = now_s
        if configuration != self.configuration:
            self.configuration, self._configuration_frames = configuration, b"".join(self._assembler.frames)
            self._size = configuration.data_frame_bytes
            self._status_at = configuration.block_starts
        self._asked_s, self._hold_until_s = None, 0.0

    def _flags_changed(self, frame: bytes) -> bool:
        """STAT's bit 10 marks a new configuration: by rising in the 2005 edition, by falling in 2011's."""
        flagged = {
            at
            for at in self._status_at
            if (at in self._flagged if frame[at] & _BAD_DATA else frame[at] & _CONFIGURATION_CHANGE)
        }
        changed, self._flagged = flagged != self._flagged, flagged
        return changed

    def _release(self, now_s: float) -> list[Described]:
        if not self._size or now_s < self._hold_until_s:
            return []
        released = [
            Described(self._configuration_frames, data) for data in self._held if len(data) == self._size
        ]
        self._held.clear()
        if released:
            self._heard_s = now_s
        return released

    def _why_silent(self) -> str:
        if self.configuration:
            return f"no data that fits the configuration for {SILENCE_S:g} s"
        if self._other_idcode != self._idcode:
            return f"its frames have the ID code {self._other_idcode}, not {self._idcode}: check --id"
        return f"it does not answer, which is what a device does if its ID code is not {self._idcode}"
