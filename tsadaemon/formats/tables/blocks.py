"""Cut a text file into blocks of whole rows, so that memory does not grow with its length.

pyarrow's own streaming reader fixes each column's type, and cannot go on after a cell of another. Given a
block at a time, it can parse that one block again as text.
"""

import codecs
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.frames.channel_map import KEEP_BYTES

MAX_LINE_BYTES = 8 * 2**20
_BLOCK_BYTES = 4 * 2**20
_MAX_LINES_IN_A_CELL = 100


class Block(NamedTuple):
    first_line: int  # counted from 1
    data: bytes  # UTF-8

    def lines(self, count: int) -> list[str]:
        return [line.decode() + "\n" for line in self.data.split(b"\n", count)[:count]]

    def from_line(self, line: int) -> "Block":
        if (skipped := line - self.first_line) <= 0:
            return self
        return Block(line, b"".join(self.data.split(b"\n", skipped)[skipped:]))


def read_blocks(file: BinaryIO, encoding: str) -> Iterator[Block]:
    decoder, line, held = codecs.getincrementaldecoder(encoding)(KEEP_BYTES), 1, b""
    while piece := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
        if not (encoding == "utf-8" and piece.isascii()):  # ASCII is UTF-8 already
            piece = decoder.decode(piece).encode(errors=KEEP_BYTES)
        held = (held + piece).removeprefix(codecs.BOM_UTF8)
        if b"\n" not in held:  # lines end in CR alone
            held = held.replace(b"\r", b"\n")
        if end := _end_of_rows(held):
            yield Block(line, held[:end])
            line += int(np.count_nonzero(np.frombuffer(held, np.uint8, end) == ord("\n")))
        if len(held := held[end:]) > MAX_LINE_BYTES:
            raise InputError(f"a line is longer than {MAX_LINE_BYTES:,} bytes")
    if held:
        yield Block(line, held)


def _end_of_rows(data: bytes) -> int:
    """Where the last whole row ends. A quoted cell may hold line breaks."""
    end = last_end = data.rfind(b"\n") + 1
    is_in_cell = b'"' in data and data.count(b'"', 0, end) % 2 == 1
    for _ in range(_MAX_LINES_IN_A_CELL):
        if not is_in_cell:
            return end
        start = data.rfind(b"\n", 0, end - 1) + 1
        is_in_cell, end = data.count(b'"', start, end) % 2 == 0, start
    return last_end  # it was a stray quote
