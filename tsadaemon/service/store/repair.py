"""What to do about a damaged or deleted file, and a full disk."""

import contextlib
import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from tsadaemon.errors import InputError
from tsadaemon.service.store import changes
from tsadaemon.service.store.database import FILE_NAME, is_damage, open_for_reading, open_for_writing
from tsadaemon.words import in_plain_words

RESERVE_BYTES = 8 << 20
_RESERVE = "reserve"
_SUFFIXES = ("-shm", "-wal", "")  # a database in write-ahead mode is three files


@contextlib.contextmanager
def sole_use(state_dir: Path) -> Iterator[None]:
    """Lock the state directory: two daemons would send, and then delete, each other's messages."""
    with contextlib.ExitStack() as held:
        try:
            state_dir.mkdir(0o750, parents=True, exist_ok=True)
            folder = os.open(state_dir, os.O_RDONLY | os.O_DIRECTORY)
            held.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another daemon is using {state_dir}: give each its own --state-dir") from None
        except OSError:
            pass  # the daemon must watch the grid even with no disk; the writer reports the problem
        yield


def find_damage(state_dir: Path) -> str | None:
    """Reads every page, so that damage is found before an event needs the file."""
    try:
        if database := open_for_reading(state_dir):
            with contextlib.closing(database):
                (finding,) = database.execute("PRAGMA quick_check(1)").fetchone()
                return None if finding == "ok" else str(finding)
    except (sqlite3.Error, OSError, InputError) as error:
        return str(error) if is_damage(error) else None
    return None


def set_aside(state_dir: Path, why: str = "damaged") -> Path:
    """Rename the database, with its write-ahead log, for `sqlite3 .recover`."""
    kept_as = state_dir / f"{why}-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.db"
    for suffix in _SUFFIXES:
        with contextlib.suppress(FileNotFoundError):
            (state_dir / f"{FILE_NAME}{suffix}").rename(f"{kept_as}{suffix}")
    return kept_as


def set_aside_files(state_dir: Path) -> list[Path]:
    return sorted(state_dir.glob("damaged-*.db"))


def rescue_outbox(damaged: Path, database: sqlite3.Connection) -> None:
    """Copy over whatever undelivered messages can still be read."""
    with (
        database,
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect(f"{damaged.as_uri()}?mode=ro", uri=True)) as source,
    ):
        changes.add_outbox_rows(database, source.execute("SELECT * FROM outbox"))


def inodes(state_dir: Path) -> dict[str, int]:
    """By suffix. They show a deleted or replaced file, to which SQLite would go on writing with no error."""
    found = {}
    for suffix in _SUFFIXES:
        with contextlib.suppress(FileNotFoundError):
            found[suffix] = (state_dir / f"{FILE_NAME}{suffix}").stat().st_ino
    return found


def put_back(database: sqlite3.Connection, opened: dict[str, int], state_dir: Path) -> str:
    """Copy an open database back into `state_dir`, after its files were deleted or moved, and close it.

    `opened` is what `inodes` gave when it was opened. Returns what was done, in words.
    """
    state_dir.mkdir(0o750, parents=True, exist_ok=True)
    path, copy = state_dir / FILE_NAME, state_dir / f"{FILE_NAME}.copy"
    undelivered = database.execute("SELECT * FROM outbox").fetchall()
    copy.unlink(missing_ok=True)
    try:
        with contextlib.closing(sqlite3.connect(copy)) as target:
            database.backup(target)
    except sqlite3.OperationalError:  # it may have been deleted to make room
        copy.unlink(missing_ok=True)
    database.close()
    now = inodes(state_dir)
    for suffix in ("-shm", "-wal"):
        if now.get(suffix) == opened.get(suffix):  # SQLite would apply our log to someone else's file
            Path(f"{path}{suffix}").unlink(missing_ok=True)
    other = ""
    if "" in now and now[""] != opened.get(""):
        other = f"; the file that took its place is now {set_aside(state_dir, 'displaced').name}"
    if copy.exists():
        copy.replace(path)
        return f"it has been put back whole{other}"
    with contextlib.closing(open_for_writing(state_dir)) as new, new:
        changes.add_outbox_rows(new, undelivered)
    return f"there was no room to put it back, so only its undelivered messages were kept{other}"


def hold_reserve(state_dir: Path) -> None:
    """Keep some disk space in hand, so that a stop on a full disk can still write what is in memory."""
    with contextlib.suppress(OSError), (state_dir / _RESERVE).open("ab") as file:
        if shutil.disk_usage(state_dir).free > 2 * RESERVE_BYTES:
            os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)


def release_reserve(state_dir: Path) -> None:
    with contextlib.suppress(OSError):
        (state_dir / _RESERVE).unlink()


def make_room(database: sqlite3.Connection, error: Exception) -> None:
    """On a full disk, delete the test events to make room for live ones."""
    if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
        with contextlib.suppress(sqlite3.Error):
            database.execute("PRAGMA wal_checkpoint(RESTART)")  # lets the log's own space be reused
        with contextlib.suppress(sqlite3.Error), database:
            changes.drop_tests(database)


def return_space(database: sqlite3.Connection) -> None:
    """Give the disk back what pruning freed, beyond a little that the next events will reuse."""
    (free_pages,) = database.execute("PRAGMA freelist_count").fetchone()
    if free_pages > 256:
        database.executescript("PRAGMA incremental_vacuum(2000)")


def cause_of(error: Exception, state_dir: Path) -> str:
    if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_IOERR:
        return f"the disk of {state_dir} is full or failing ({error})"
    return str(error) if isinstance(error, InputError) else f"{in_plain_words(error)} (in {state_dir})"
