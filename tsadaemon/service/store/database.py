"""The file, its tables, and the migrations from earlier formats."""

import sqlite3
from pathlib import Path

from tsadaemon.errors import InputError
from tsadaemon.service.store import search

FILE_NAME = "events.db"

_FORMAT_1 = """
CREATE TABLE events (
    seq INTEGER PRIMARY KEY,        -- order of arrival
    id TEXT NOT NULL,
    test INTEGER NOT NULL,          -- part of the key: replaying an event must not overwrite it
    run TEXT,                       -- the test run, where it came on the topics of one
    stored_s REAL NOT NULL,         -- by the store's clock (retention.py); data time can be anything
    bytes INTEGER NOT NULL,         -- of all its rows
    open INTEGER NOT NULL,          -- still being followed
    alarmed INTEGER NOT NULL,       -- in any revision
    verdict TEXT NOT NULL,          -- from here on, of the latest revision
    summary TEXT NOT NULL,
    message BLOB NOT NULL,
    UNIQUE (id, test)
);
CREATE INDEX events_by_age ON events (test, seq, stored_s, bytes);
CREATE INDEX listing ON events (seq, test, alarmed, verdict, summary);  -- so no message is read
CREATE INDEX open_events ON events (seq) WHERE open;
CREATE TABLE revisions (
    event INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    revision INTEGER NOT NULL,
    message BLOB NOT NULL,
    forecast BLOB,
    UNIQUE (event, revision)
);
CREATE TABLE recordings (
    event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    revision INTEGER NOT NULL,
    mapped INTEGER NOT NULL,        -- a channel map has been applied
    arrays BLOB NOT NULL
);
CREATE TABLE acknowledgements (
    event INTEGER NOT NULL REFERENCES events ON DELETE CASCADE,
    revision INTEGER NOT NULL,      -- the one that the operator saw
    time TEXT NOT NULL,
    note TEXT NOT NULL
);
CREATE INDEX acknowledgements_by_event ON acknowledgements (event);
CREATE TABLE outbox (
    output TEXT NOT NULL,
    key INTEGER NOT NULL,           -- about the host's time of posting, in ns
    alarm INTEGER NOT NULL,
    run TEXT,
    message BLOB NOT NULL,
    PRIMARY KEY (output, key)
);
"""
_FORMAT_2 = f"""
CREATE TABLE clock (
    host_s REAL NOT NULL,           -- the host's time when it was last read
    store_s REAL NOT NULL           -- the store's time then
);
INSERT INTO clock SELECT stored_s, stored_s FROM events ORDER BY seq DESC LIMIT 1;
CREATE TABLE outputs (
    name TEXT PRIMARY KEY,
    added_after INTEGER NOT NULL    -- the last key in the outbox before it was configured
);
CREATE TABLE margins (
    seq INTEGER PRIMARY KEY,
    stored_s REAL NOT NULL,         -- by the store's clock
    time_s REAL NOT NULL,           -- by the host's
    state TEXT NOT NULL,
    name TEXT,                      -- from here on, of the worst contingency
    cct_ms INTEGER,
    clearing_ms INTEGER
);
CREATE INDEX margins_by_time ON margins (time_s);
{search.INDEX.format(schema="main")}
CREATE TRIGGER unindex AFTER DELETE ON events BEGIN DELETE FROM search WHERE rowid = old.seq; END;
CREATE TABLE scores (
    event INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    bundle TEXT NOT NULL,           -- that was loaded then; under another, the event is scored again
    score BLOB NOT NULL
);
"""
# Each script makes its format from the one before. For a new table, append one; never edit a released one.
# Readers do not migrate, so they must also work on a file that lacks the later tables.
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)
FORMAT_VERSION = len(_MIGRATIONS)


def open_for_writing(state_dir: Path) -> sqlite3.Connection:
    state_dir.mkdir(0o750, parents=True, exist_ok=True)
    database = sqlite3.connect(state_dir / FILE_NAME, timeout=1)
    try:
        found = _format_of(database, state_dir)
        if not found:
            database.executescript(
                "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
            )
        database.executescript(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF;"
            "PRAGMA journal_size_limit = 16777216;"
        )
        database.create_function("terms_of_event", 2, search.terms_of_event)
        for version, script in enumerate(_MIGRATIONS[found:], found + 1):
            database.executescript(f"BEGIN; {script} PRAGMA user_version = {version}; COMMIT;")
    except BaseException:
        database.close()
        raise
    return database


def open_for_reading(state_dir: Path) -> sqlite3.Connection | None:
    """None where nothing has been stored yet."""
    path = state_dir.absolute() / FILE_NAME
    if not path.exists():
        return None
    database = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    try:
        if _format_of(database, state_dir):
            return database
    except BaseException:
        database.close()
        raise
    database.close()
    return None


def index_for_reading(database: sqlite3.Connection) -> None:
    """A file that no daemon has migrated yet has no search index, so this connection gets its own."""
    if not has_table(database, "search"):
        database.create_function("terms_of_event", 2, search.terms_of_event)
        database.executescript(search.INDEX.format(schema="temp"))


def has_table(database: sqlite3.Connection, name: str) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (name,)).fetchone())


def is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _format_of(database: sqlite3.Connection, state_dir: Path) -> int:
    """Zero for a file with no tables yet."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if not 0 <= version <= FORMAT_VERSION:
        raise InputError(
            f"{state_dir / FILE_NAME} has format {version} and this tsadaemon reads formats up to "
            f"{FORMAT_VERSION}: use the release that wrote it"
        )
    return int(version)
