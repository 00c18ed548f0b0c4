"""Dictionaries of limited size, for keys that come from outside, such as topics and PMU names."""

from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

MAX_SOURCES = 4096


def remember(known: dict[_Key, _Value], key: _Key, value: _Value, most: int = MAX_SOURCES) -> _Value:
    """Store `value` and return it. Past `most` entries, the oldest is removed."""
    known.pop(key, None)
    known[key] = value
    if len(known) > most:
        del known[next(iter(known))]
    return value
