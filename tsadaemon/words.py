"""Names in sentences."""

from collections.abc import Sequence

MOST_NAMED = 6  # machines in one sentence


def listed(names: Sequence[object], most: int = 6) -> str:
    """`a, b, c`, or `a, b and 7 more`."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def printable(text: str) -> str:
    """Names come from outside, and must not drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def name_machines(buses: list[int]) -> str:
    if len(buses) > MOST_NAMED:
        return f"machines {listed(buses, MOST_NAMED)}"
    *others, last = map(str, buses)
    return f"machines {', '.join(others)} and {last}" if others else f"machine {last}"
