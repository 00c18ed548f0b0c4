"""What every frame has: a header, a length and a check word."""

import re
import struct
from binascii import crc_hqx
from enum import IntEnum

from tsadaemon.errors import InputError

SYNC = 0xAA
HEADER = struct.Struct(">BBHHII")  # sync, kind and version, size, IDCODE, SOC, time quality and fraction
SOC = slice(6, 10)
OVERHEAD_BYTES = HEADER.size + 2
MAX_FRAME_BYTES = 0xFFFF
CONFIGURATION_LEVEL = "/config"  # added to a stream's MQTT topic, for its configuration
_FRAME_START = re.compile(rb"\xaa[\x01\x02\x11\x12\x21\x22\x31\x32\x41\x42\x51\x52]")
# Garbage can be made to look like the start of a long frame at every byte. This much checking is allowed for
# each byte received, which keeps the time linear.
_CHECKS_PER_BYTE = 32


class Kind(IntEnum):
    DATA, HEADER, CONFIGURATION_1, CONFIGURATION_2, COMMAND, CONFIGURATION_3 = range(6)


class Command(IntEnum):
    STOP, START, SEND_HEADER, SEND_CONFIGURATION_1, SEND_CONFIGURATION_2, SEND_CONFIGURATION_3 = range(1, 7)


# Configuration 1 lists what a device could send, not what it does.
CONFIGURATIONS = (Kind.CONFIGURATION_2, Kind.CONFIGURATION_3)


def kind_of(frame: bytes) -> int:
    return frame[1] >> 4


def idcode_of(frame: bytes) -> int:
    return frame[4] << 8 | frame[5]


def body_of(frame: bytes) -> bytes:
    return frame[HEADER.size : -2]


def is_intact(frame: bytes | bytearray) -> bool:
    return crc_hqx(frame, 0xFFFF) == 0


def build(kind: Kind, idcode: int, body: bytes, soc: int = 0, fraction: int = 0) -> bytes:
    if len(body) + OVERHEAD_BYTES > MAX_FRAME_BYTES:
        raise InputError(
            f"a C37.118 frame holds at most {MAX_FRAME_BYTES:,} bytes: use fewer PMUs in a stream"
        )
    # Devices of the 2005 edition ignore frames marked 2011, and only configuration 3 needs that mark.
    version = 2 if kind is Kind.CONFIGURATION_3 else 1
    frame = HEADER.pack(SYNC, kind << 4 | version, len(body) + OVERHEAD_BYTES, idcode, soc, fraction) + body
    return frame + crc_hqx(frame, 0xFFFF).to_bytes(2)


def command_frame(idcode: int, command: Command, soc: int) -> bytes:
    return build(Kind.COMMAND, idcode, command.to_bytes(2), soc)


def command_of(frame: bytes) -> int:
    return int.from_bytes(body_of(frame)[:2])


def whole_frames(payload: bytes) -> list[bytes]:
    """The frames of a message that must hold nothing else."""
    frames, start = [], 0
    while start < len(payload):
        size = int.from_bytes(payload[start + 2 : start + 4])
        frame = payload[start : start + size]
        if len(frame) != size or size < OVERHEAD_BYTES or not _FRAME_START.match(frame):
            raise InputError("not a whole C37.118 frame")
        if not is_intact(frame):
            raise InputError("a C37.118 frame fails its CRC")
        frames.append(frame)
        start += size
    return frames


def _is_one_frame(data: bytes) -> bool:
    is_whole = len(data) >= OVERHEAD_BYTES and len(data) == data[2] << 8 | data[3]
    return is_whole and _FRAME_START.match(data) is not None and is_intact(data)


class Splitter:
    """Cuts a byte stream into intact frames, however it arrives, and resynchronises after garbage."""

    def __init__(self) -> None:
        self.skipped_bytes = 0
        self._buffer = bytearray()
        self._check_budget = 16 * MAX_FRAME_BYTES

    def feed(self, data: bytes) -> list[bytes]:
        buffer, frames = self._buffer, []
        if not buffer and _is_one_frame(data):
            return [data]
        buffer += data
        self._check_budget = min(self._check_budget, 16 * MAX_FRAME_BYTES) + _CHECKS_PER_BYTE * len(data)
        # A frame that has not all arrived may be a false start, so the search goes on past it: waiting for
        # the length that it claims could hold good frames back for many seconds.
        position, unfinished = 0, None
        while (found := _FRAME_START.search(buffer, position)) and (
            unfinished is None or self._check_budget > 0
        ):
            start = found.start()
            size = int.from_bytes(buffer[start + 2 : start + 4])
            position = start + 1
            if start + max(size, 4) > len(buffer):
                unfinished = start if unfinished is None else unfinished
                self._check_budget -= _CHECKS_PER_BYTE
            elif OVERHEAD_BYTES <= size <= self._check_budget and is_intact(
                frame := buffer[start : start + size]
            ):
                frames.append(bytes(frame))
                position, unfinished = start + size, None
            elif size <= self._check_budget:
                self._check_budget -= size
        # The last byte may be half of a sync word.
        keep_from = (
            max(position, len(buffer) - buffer.endswith(b"\xaa")) if unfinished is None else unfinished
        )
        self.skipped_bytes += keep_from - sum(map(len, frames))
        del buffer[:keep_from]
        return frames
