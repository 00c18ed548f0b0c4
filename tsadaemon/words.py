"""Put lists of names, and errors, into sentences for people."""

import os
import re
from collections.abc import Sequence

MOST_NAMED = 6  # in one sentence


def listed(names: Sequence[object], most: int = MOST_NAMED) -> str:
    """`a, b, c`, or `a, b and 7 more`."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def printable(text: str) -> str:
    """Names come from outside, and must not drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def joined(names: Sequence[object], most: int = MOST_NAMED) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    if len(names) > most:
        return listed(names, most)
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def name_machines(buses: list[int], noun: str = "machine") -> str:
    return f"{noun}{'s' * (len(buses) > 1)} {joined(buses)}"


def in_plain_words(error: BaseException) -> str:
    """What went wrong, without `[Errno 111]` or the place in OpenSSL's source. It may be empty."""
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there"
    if isinstance(error, OSError) and error.errno and type(error).__module__ == "builtins":
        text = os.strerror(error.errno)  # asyncio's own text is `Connect call failed`, whatever the cause
    else:
        text = re.sub(r"\[(Errno|SSL)[^]]*\] | \(_ssl\.c:\d+\)", "", str(error))
    return text[:1].lower() + text[1:] if text[1:2].islower() else text
