"""What a search finds: the terms of an event's revisions and notes, and of a query.

Both are cut into terms in the same way, ignoring case, accents and the kind of dash. A line is one term, with
its buses in order. A word, a date or a time matches from its start, and a number only whole. SQLite's
full-text index (FTS5) holds one row of terms for each event.
"""

import json
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

MOST_TERMS = 20  # of one query
_MOST_REMEMBERED = 4096  # texts, in one search
_Json = Mapping[str, Any]
INDEX = """
CREATE VIRTUAL TABLE {schema}.search USING fts5 (
    terms, tokenize = "ascii tokenchars '-:._'", detail = none, columnsize = 0
);
INSERT INTO search (rowid, terms) SELECT seq, terms_of_event(
    (SELECT group_concat(CAST(message AS TEXT)) FROM revisions WHERE event = seq),
    (SELECT group_concat(note, char(10)) FROM acknowledgements WHERE event = seq)
) FROM events;
"""

# Letters that Unicode does not take apart into a plain one and an accent, and the minus sign.
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "æ": "ae", "œ": "oe", "\u0131": "i", "\u2212": "-"}
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese: each character counts as a word
_TERM = re.compile(
    r"(?P<moment>\d{4}-\d\d-\d?\d?|\d{4}-0\d?\b|\d{8}(t[\d.]*z?|\b)|\d\d:[\d:.]*\d)"
    r"|(?P<line>(?P<start>\d{1,7}) ?- ?(?P<end>\d{1,7})(?P<circuit>:\w+)?\b)"
    rf"|\d+\.\d+|[{_UNSPACED}]|[^\W{_UNSPACED}]+"
)
_ISO_TIME = re.compile(r"(-\d\d)t([\d:.]*)z?")
_MONTH = re.compile(r"\d{4}-1[0-2]")


class Wanted(NamedTuple):
    """One term of a query: any of `whole`, or anything that begins with one of `starts`."""

    whole: tuple[str, ...]
    starts: tuple[str, ...]

    def is_among(self, terms: Sequence[str]) -> bool:
        return any(term in self.whole or term.startswith(self.starts) for term in terms)


def wanted_by(query: str) -> list[Wanted]:
    wanted = []
    for found in _TERM.finditer(_ISO_TIME.sub(r"\1 \2", _folded(query))):
        text = found[0]
        if found["line"]:  # 2026-10 could be a line or a month
            wanted.append(Wanted((_terms(found)[0],), (f"{text}-",) if _MONTH.fullmatch(text) else ()))
        elif text[-1].isdigit() and not found["moment"]:
            wanted.append(Wanted((text,), ()))
        else:
            wanted.append(Wanted((), (text,)))
    return wanted[:MOST_TERMS]


def match_expression(wanted: Sequence[Wanted]) -> str:
    """For FTS5. A term never holds a quotation mark. A query with no terms finds nothing."""
    choices = [[*(f'"{t}"' for t in one.whole), *(f'"{t}"*' for t in one.starts)] for one in wanted]
    return " AND ".join(f"({' OR '.join(each)})" for each in choices) or '""'


def passages_of(message: Mapping[str, Any]) -> dict[str, str]:
    """What is searched in one revision, by field. The first that holds a term is shown as its match."""
    disturbances = message.get("disturbances", [])
    start = disturbances[0]["time"] if disturbances else message["fault_time"] or message["slip_time"]
    passages = {
        "verdict": message["verdict"],
        "reason": message["reason"],
        "outcome": message["outcome"],
        "severity": message["severity"],
        "line": message["line"] and _branch(message["line"], message["circuit"]),
        "disturbances": ", ".join(map(_disturbance, disturbances)),
        "hazards": ", ".join(hazard["kind"] for hazard in message.get("hazards", [])),
        "machines": ", ".join(map(str, message["machines"] or [])),
        "time": (start or message.get("as_of") or "").replace("T", " ").removesuffix("Z"),
        "id": message["id"],
        "test": message["test"] and "test",
    }
    return {field: text for field, text in passages.items() if text}


class Matcher:
    """Finds where a query's terms stand. Events share most of their words, so each text is examined once."""

    def __init__(self, wanted: Sequence[Wanted]) -> None:
        self._wanted = wanted
        self._all = frozenset(range(len(wanted)))
        self._held_by = lru_cache(_MOST_REMEMBERED)(self._find_held_by)
        self._parts = lru_cache(_MOST_REMEMBERED)(lambda text: tuple(_cut(text, wanted)))

    def holds_all(self, line: str) -> bool:
        """For a line of a listing. It is read from the end, since its time and its id are never repeated."""
        missing = self._all
        for held in filter(None, map(self._held_by, reversed(line.split()))):
            if not (missing := missing - held):
                return True
        return False

    def matches(self, revisions: Sequence[_Json], notes: Sequence[_Json]) -> list[dict[str, Any]]:
        """For each term, the newest passage that holds it. Every second of its `parts` is what matched."""
        passages = chain(
            ((one, field, text) for one in revisions[::-1] for field, text in passages_of(one).items()),
            ((one, "note", one["note"]) for one in notes[::-1]),
        )
        matches, missing = [], self._all
        for source, field, text in passages:
            if found := missing & self._held_by(text):
                matches.append(
                    {"revision": source["revision"], "field": field, "parts": [*self._parts(text)]}
                )
                if not (missing := missing - found):
                    break
        return matches

    def _find_held_by(self, text: str) -> frozenset[int]:
        """The places in the query of the terms that `text` holds."""
        terms = _terms_in(text)
        return frozenset(place for place, one in enumerate(self._wanted) if one.is_among(terms))


def add_to_index(database: sqlite3.Connection, seq: int, text: str) -> None:
    (known,) = database.execute("SELECT terms FROM search WHERE rowid = ?", (seq,)).fetchone() or ("",)
    if new := set(_terms_in(text)).difference(known.split()):
        database.execute("REPLACE INTO search (rowid, terms) VALUES (?, ?)", (seq, " ".join([known, *new])))


def terms_of_event(messages: str | None, notes: str | None) -> str:
    """For `INDEX`, from an event's revisions as JSON with commas between, and its notes."""
    try:
        texts = {text for one in json.loads(f"[{messages or ''}]") for text in passages_of(one).values()}
    except (ValueError, KeyError):  # one damaged event must not keep the store from opening
        texts = set()
    return " ".join({term for text in (*texts, notes or "") for term in _terms_in(text)})


def _disturbance(one: Mapping[str, Any]) -> str:
    is_branch = one["kind"] in ("fault", "branch-open", "branch-close") and len(one["buses"]) == 2
    place = _branch(one["buses"], one.get("circuit")) if is_branch else " ".join(map(str, one["buses"]))
    return f"{one['kind']} {place}".strip()


def _branch(buses: Sequence[int], circuit: str | None) -> str:
    return f"{buses[0]}-{buses[1]}" + (f":{circuit}" if circuit else "")


def _terms_in(text: str) -> list[str]:
    terms = []
    for found in _TERM.finditer(_folded(text)):
        terms += _terms(found) if found.lastgroup else [found[0]]
    return terms


def _terms(found: re.Match[str]) -> list[str]:
    """The most exact first: a line is also found with no circuit or by one bus, and a date by its year."""
    if not found["line"]:
        return [found[0], found[0][:4]] if found["moment"] and "-" in found[0] else [found[0]]
    buses = sorted((found["start"], found["end"]), key=int)
    line = "{}_{}".format(*buses)
    return [line + (found["circuit"] or ""), line, *buses]


def _cut(text: str, wanted: Sequence[Wanted]) -> Iterator[str]:
    """`text` in parts, of which every second is one of the terms."""
    places: Sequence[int] = range(len(text) + 1)  # in `text`, of each letter of its folded form
    if not text.isascii():
        places = [index for index, letter in enumerate(text) for _ in _plain(letter)] + [len(text)]
    done = 0
    for found in _TERM.finditer(_folded(text)):
        if any(one.is_among(_terms(found)) for one in wanted):
            start, end = places[found.start()], places[found.end()]
            yield from (text[done:start], text[start:end])
            done = end
    yield text[done:]


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else "".join(map(_plain, text))


@lru_cache(maxsize=4096)
def _plain(letter: str) -> str:
    parts = unicodedata.normalize("NFKD", letter).casefold()
    return "".join(
        "-" if unicodedata.category(part) == "Pd" else _PLAIN.get(part, part)
        for part in parts
        if not unicodedata.combining(part)
    )
