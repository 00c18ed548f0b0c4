"""Each change that the daemon makes to the store, as a function of the open database."""

import sqlite3
from collections.abc import Sequence

import msgspec

from tsadaemon.assess.message import EventMessage, Forecast
from tsadaemon.frames.recording import Recording
from tsadaemon.service.config import StoreSettings
from tsadaemon.service.outputs.parcel import Parcel
from tsadaemon.service.store.packing import pack_forecast, pack_recording
from tsadaemon.words import printable

_DAY_S = 86_400
_SEQ = "(SELECT seq FROM events WHERE id = :id AND test = :test)"
_decode = msgspec.json.Decoder(EventMessage).decode


def summary(message: EventMessage) -> str:
    """The event's line in a listing, under `history.HEADING`."""
    p_unstable = "-" if message.p_unstable is None else f"{message.p_unstable:.3f}"
    line = "{}-{}".format(*message.line) if message.line else "-"
    text = (
        f"{message.fault_time or message.slip_time or '-':27} {message.verdict:12} {p_unstable:>5} {line:11} "
        f"{message.outcome or '-':7} {message.id:22} {'[test] ' if message.test else ''}{message.reason}"
    )
    return printable(text)  # a reason may quote a PMU's name


def add_revision(
    database: sqlite3.Connection,
    parcel: Parcel,
    outputs: Sequence[str],
    forecast: Forecast | None,
    final: bool,
    now_s: float,
) -> None:
    """The revision and its places in the outbox, which commit together."""
    message = parcel.message
    encoded = msgspec.json.encode(message)
    database.executemany(
        "INSERT OR IGNORE INTO outbox VALUES (?, ?, ?, ?, ?)",
        [(output, parcel.key, parcel.alarm, parcel.run, encoded) for output in outputs],
    )
    packed = pack_forecast(forecast) if forecast else None
    row = {
        "id": message.id,
        "test": message.test,
        "revision": message.revision,
        "run": parcel.run,
        "now_s": now_s,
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


def acknowledge(database: sqlite3.Connection, event_id: str, revision: int, time: str, note: str) -> bool:
    """Whether there is such a revision."""
    added = database.execute(
        "INSERT INTO acknowledgements SELECT seq, revision, ?, ? FROM events JOIN revisions ON event = seq "
        "WHERE id = ? AND revision = ? ORDER BY test LIMIT 1",
        (time, note, event_id, revision),
    )
    return bool(added.rowcount)


def still_open(database: sqlite3.Connection) -> list[tuple[EventMessage, bool, str | None]]:
    """The latest revision of each event with no outcome, whether it ever alarmed, and its test run."""
    rows = database.execute("SELECT message, alarmed, run FROM events WHERE open ORDER BY seq")
    return [(_decode(message), bool(alarmed), run) for message, alarmed, run in rows]


def settle(database: sqlite3.Connection, output: str, key: int) -> None:
    database.execute("DELETE FROM outbox WHERE output = ? AND key = ?", (output, key))


def undelivered(database: sqlite3.Connection, output: str) -> list[Parcel]:
    rows = database.execute(
        "SELECT key, message, alarm, run FROM outbox WHERE output = ? ORDER BY key", (output,)
    )
    return [Parcel(key, _decode(message), bool(alarm), run) for key, message, alarm, run in rows]


def prune(database: sqlite3.Connection, settings: StoreSettings, now_s: float) -> int:
    """Remove the oldest events past the age or size limit. Returns the bytes that remain."""
    oldest_s = now_s - settings.max_age_days * _DAY_S
    database.execute(
        "DELETE FROM events WHERE seq IN (SELECT seq FROM events WHERE test IN (0, 1) AND stored_s < ?)",
        (oldest_s,),
    )
    database.execute("DELETE FROM outbox WHERE key / 1e9 < ?", (oldest_s,))
    live_bytes = _trim(database, False, settings.max_size_mb * 1e6)
    return live_bytes + _trim(database, True, settings.test_size_mb * 1e6)


def drop_tests(database: sqlite3.Connection) -> None:
    database.execute("DELETE FROM events WHERE test = 1")


def _trim(database: sqlite3.Connection, test: bool, max_bytes: float) -> int:
    (total,) = database.execute("SELECT total(bytes) FROM events WHERE test = ?", (test,)).fetchone()
    while total > max_bytes:
        seq, size = database.execute(
            "SELECT seq, bytes FROM events WHERE test = ? ORDER BY seq LIMIT 1", (test,)
        ).fetchone()
        database.execute("DELETE FROM events WHERE seq = ?", (seq,))
        total -= size
    return int(total)
