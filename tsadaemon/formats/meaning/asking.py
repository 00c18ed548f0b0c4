"""Errors for what a file leaves open, each with the entry of the channel map that would settle it."""

import json

from tsadaemon.errors import InputError


def ask_for(problem: str, *lines: str, table: str = "channel_map") -> InputError:
    entry = "".join(f"\n  {line}" for line in (f"[{table}]", *lines))
    return InputError(f"{problem}. Say what is meant in the file given to --config, for example:{entry}")


def ask_for_columns(problem: str, meanings: dict[str, str]) -> InputError:
    """`meanings` has a likely one for each heading."""
    lines = [f"{_quoted(heading)} = {_quoted(meaning)}" for heading, meaning in meanings.items()]
    return ask_for(problem, *lines, table="channel_map.columns")


def _quoted(text: str) -> str:
    return json.dumps(text[:200], ensure_ascii=False)
