"""Cut a text file into blocks of whole rows, so that memory does not grow with its length."""

import codecs
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO, TypeVar

import numpy as np

from tsadaemon.errors import InputError
from tsadaemon.frames.channel_map import KEEP_BYTES

MAX_LINE_BYTES = 8 * 2**20
_BLOCK_BYTES = 2**20  # and up to four times that
_MAX_LINES_IN_A_CELL = 100
_THREADS = 2

_Result = TypeVar("_Result")


@dataclass(frozen=True, slots=True)
class Block:
    first_line: int  # counted from 1
    data: bytes  # UTF-8

    def lines(self, which: slice = slice(None)) -> Iterator[str]:
        return map(decoded, self.data.splitlines(keepends=True)[which])

    def from_line(self, line: int) -> "Block":
        if line <= self.first_line:
            return self
        start = sum(map(len, self.data.splitlines(keepends=True)[: line - self.first_line]))
        return Block(line, self.data[start:])


def decoded(data: bytes) -> str:
    return data.decode("utf-8", KEEP_BYTES)


def read_blocks(file: BinaryIO, encoding: str, least_lines: int = 1000) -> Iterator[Block]:
    """A wide table gets larger blocks, to repay what pyarrow does for each column of each."""
    # pyarrow reads UTF-8 as it is, so only other encodings are decoded here.
    is_utf8, decoder = (
        codecs.lookup(encoding).name == "utf-8",
        codecs.getincrementaldecoder(encoding)(KEEP_BYTES),
    )
    line, size, held = 1, _BLOCK_BYTES, b""
    while piece := file.read(size) + file.readline(size):
        held += piece if is_utf8 else decoder.decode(piece).encode(errors=KEEP_BYTES)
        held = held.removeprefix(codecs.BOM_UTF8)
        if b"\n" not in held:
            held = held.replace(b"\r", b"\n")
        if end := _end_of_rows(held):
            yield Block(line, held[:end])
            count = int(np.count_nonzero(np.frombuffer(held, np.uint8, end) == ord("\n")))
            line, size = line + count, min(max(least_lines * end // count, _BLOCK_BYTES), 4 * _BLOCK_BYTES)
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


def with_results(
    work: Callable[[Block], _Result], blocks: Iterator[Block]
) -> Iterator[tuple[Block, _Result]]:
    """In order. After the first block, which may be all that is wanted, threads work a little ahead."""
    for block in islice(blocks, 1):
        yield block, work(block)
    pending: deque[tuple[Block, Future[_Result]]] = deque()

    def finished(leaving: int) -> Iterator[tuple[Block, _Result]]:
        while len(pending) > leaving:
            block, future = pending.popleft()
            yield block, future.result()

    with ThreadPoolExecutor(_THREADS) as pool:
        try:
            for block in blocks:
                pending.append((block, pool.submit(work, block)))
                yield from finished(leaving=_THREADS)
        except Exception:
            yield from finished(leaving=0)  # the rows before a damaged part still count
            raise
        yield from finished(leaving=0)
