"""Tables keyed by names from outside, which a flood of new names must not be able to grow for ever."""

from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

MAX_SOURCES = 4096


def remember(known: dict[_Key, _Value], key: _Key, value: _Value, most: int = MAX_SOURCES) -> _Value:
    """Store `value` and return it. Past `most` entries, the one stored longest ago goes."""
    known.pop(key, None)
    known[key] = value
    if len(known) > most:
        del known[next(iter(known))]
    return value
