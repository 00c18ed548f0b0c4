"""Each change that the daemon makes to the store, as a function of the open database."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from tsadaemon.assess.message import EventMessage, Forecast
from tsadaemon.frames.recording import Recording
from tsadaemon.service.outputs.entry import OutboxEntry
from tsadaemon.service.store.packing import pack_forecast, pack_recording
from tsadaemon.service.store.retention import store_time_s
from tsadaemon.service.store.search import add_to_index, passages_of
from tsadaemon.words import printable

_SEQ = "(SELECT seq FROM events WHERE id = :id AND test = :test)"
_decode = msgspec.json.Decoder(EventMessage).decode


class StoredOutbox(NamedTuple):
    entries: dict[tuple[str, int], OutboxEntry]  # by output and key
    added_after: dict[str, int]  # for each output of the last run, the last key before it was configured


def summary(message: EventMessage) -> str:
    """The event's line in a listing, under `history.HEADING`."""
    p_unstable = "-" if message.p_unstable is None else f"{message.p_unstable:.3f}"
    line = "{}-{}".format(*message.line) if message.line else "-"
    text = (
        f"{message.start_time or '-':27} {message.verdict:12} {p_unstable:>5} {line:11} "
        f"{message.outcome or '-':7} {message.id:22} {'[test] ' if message.test else ''}{message.reason}"
    )
    return printable(text)  # a reason may quote a PMU's name


def add_revision(
    database: sqlite3.Connection,
    entry: OutboxEntry,
    outputs: Sequence[str],
    forecast: Forecast | None,
    final: bool,
) -> None:
    """Store a revision and queue it for `outputs`, in one transaction."""
    message = entry.message
    encoded = msgspec.json.encode(message)
    enqueue(database, entry, outputs)
    packed = pack_forecast(forecast) if forecast else None
    row = {
        "id": message.id,
        "test": message.test,
        "revision": message.revision,
        "run": entry.run,
        "now_s": store_time_s(database),
        "bytes": 2 * len(encoded) + len(packed or b""),
        "open": not final,
        "alarmed": message.severity is not None,
        "verdict": message.verdict,
        "summary": summary(message),
        "message": encoded,
        "forecast": packed,
    }
    if message.test and message.revision == 1:  # a test may be run again; a live record is never rewritten
        database.execute("DELETE FROM events WHERE id = :id AND test", row)
    database.execute(
        "INSERT OR IGNORE INTO events VALUES (NULL, :id, :test, :run, :now_s, 0, 0, 0, '', '', x'')", row
    )
    added = database.execute(
        f"INSERT OR IGNORE INTO revisions VALUES ({_SEQ}, :revision, :message, :forecast)", row
    )
    if added.rowcount:
        database.execute(
            "UPDATE events SET bytes = bytes + :bytes, open = :open, alarmed = alarmed OR :alarmed, "
            "verdict = :verdict, summary = :summary, message = :message WHERE id = :id AND test = :test",
            row,
        )
        (seq,) = database.execute(f"SELECT {_SEQ}", row).fetchone()
        add_to_index(database, seq, "\n".join(passages_of(msgspec.json.decode(encoded)).values()))


def put_recording(
    database: sqlite3.Connection, message: EventMessage, recording: Recording, mapped: bool
) -> None:
    row = {"id": message.id, "test": message.test, "revision": message.revision, "mapped": mapped}
    found = database.execute(
        "SELECT seq, ifnull(revision, 0), ifnull(length(arrays), 0) "
        f"FROM events LEFT JOIN recordings ON event = seq WHERE seq = {_SEQ}",
        row,
    ).fetchone()
    if found is None or found[1] >= message.revision:
        return
    seq, _, old_bytes = found
    packed = pack_recording(recording)
    database.execute("REPLACE INTO recordings VALUES (?, ?, ?, ?)", (seq, message.revision, mapped, packed))
    database.execute("UPDATE events SET bytes = bytes + ? WHERE seq = ?", (len(packed) - old_bytes, seq))


def put_score(database: sqlite3.Connection, test: bool, bundle: str, score: bytes) -> None:
    row = {"id": msgspec.json.decode(score)["id"], "test": test, "bundle": bundle, "score": score}
    database.execute(
        "UPDATE events SET bytes = bytes + length(:score) - "
        f"ifnull((SELECT length(score) FROM scores WHERE event = seq), 0) WHERE seq = {_SEQ}",
        row,
    )
    database.execute(f"REPLACE INTO scores SELECT seq, :bundle, :score FROM events WHERE seq = {_SEQ}", row)


def acknowledge(database: sqlite3.Connection, event_id: str, revision: int, time: str, note: str) -> bool:
    """Store the note. Returns whether there is such a revision."""
    added = database.execute(
        "INSERT INTO acknowledgements SELECT seq, revision, ?, ? FROM events JOIN revisions ON event = seq "
        "WHERE id = ? AND revision = ? ORDER BY test LIMIT 1 RETURNING event",
        (time, note, event_id, revision),
    ).fetchall()
    for (seq,) in added:
        add_to_index(database, seq, note)
    return bool(added)


def still_open(database: sqlite3.Connection) -> list[tuple[EventMessage, bool, str | None]]:
    """The latest revision of each event with no outcome, whether it ever alarmed, and its test run."""
    rows = database.execute("SELECT message, alarmed, run FROM events WHERE open ORDER BY seq")
    return [(_decode(message), bool(alarmed), run) for message, alarmed, run in rows]


def enqueue(database: sqlite3.Connection, entry: OutboxEntry, outputs: Sequence[str]) -> None:
    row = entry.key, entry.alarm, entry.run, msgspec.json.encode(entry.message)
    add_outbox_rows(database, [(output, *row) for output in outputs])


def add_outbox_rows(database: sqlite3.Connection, rows: Iterable[Sequence[Any]]) -> None:
    database.executemany("INSERT OR IGNORE INTO outbox VALUES (?, ?, ?, ?, ?)", rows)


def settle(database: sqlite3.Connection, output: str, key: int) -> None:
    database.execute("DELETE FROM outbox WHERE output = ? AND key = ?", (output, key))


def stored_outbox(database: sqlite3.Connection) -> StoredOutbox:
    rows = database.execute("SELECT output, key, message, alarm, run FROM outbox")
    entries = {
        (output, key): OutboxEntry(key, _decode(message), bool(alarm), run)
        for output, key, message, alarm, run in rows
    }
    return StoredOutbox(entries, dict(database.execute("SELECT name, added_after FROM outputs")))


def remember_outputs(database: sqlite3.Connection, added_after: Mapping[str, int]) -> None:
    database.execute("DELETE FROM outputs")
    database.executemany("INSERT INTO outputs VALUES (?, ?)", added_after.items())


def drop_tests(database: sqlite3.Connection) -> None:
    database.execute("DELETE FROM events WHERE test = 1")
