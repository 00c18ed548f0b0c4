"""Names in sentences."""

from collections.abc import Sequence


def listed(names: Sequence[object], most: int = 6) -> str:
    """`a, b, c`, or `a, b and 7 more`."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def printable(text: str) -> str:
    """Names come from outside, and must not drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)
