"""Deleting old events and margins, by a clock that a wrong date on the host cannot move.

The store's clock advances with the host's, but it skips any step backwards and any gap of over a day. A gap
may be a wrong date or a long stop, and the two cannot be told apart, so neither makes an event older.
"""

import sqlite3
import time

import structlog

from tsadaemon.service.config import StoreSettings

_DAY_S = 86_400

log = structlog.get_logger()


def store_time_s(database: sqlite3.Connection) -> float:
    """Bring the store's clock up to date, and read it."""
    now_s = time.time()
    host_s, store_s = database.execute("SELECT host_s, store_s FROM clock").fetchone() or (now_s, now_s)
    gap_s = now_s - host_s
    if abs(gap_s) > _DAY_S:
        days = round(gap_s / _DAY_S, 1)
        log.warning("the host's clock jumped, or the daemon was off; events do not age by that", days=days)
    elif gap_s > 0:
        store_s += gap_s
    database.execute("REPLACE INTO clock (rowid, host_s, store_s) VALUES (1, ?, ?)", (now_s, store_s))
    return float(store_s)


def prune(database: sqlite3.Connection, settings: StoreSettings) -> int:
    """Delete what is past the age or size limit. Returns the bytes of the events that remain.

    Undelivered messages stay in the outbox, however old they are.
    """
    since_s = store_time_s(database) - settings.max_age_days * _DAY_S
    too_old = database.execute(
        "DELETE FROM events WHERE seq IN (SELECT seq FROM events WHERE test IN (0, 1) AND stored_s < ?)",
        (since_s,),
    )
    if too_old.rowcount:
        log.info("deleted old events", count=too_old.rowcount, limit="store.max_age_days")
    # The points are in order of age, so the search ends at the first one that is kept.
    first_kept = "SELECT seq FROM margins WHERE stored_s >= ? ORDER BY seq LIMIT 1"
    database.execute(f"DELETE FROM margins WHERE seq < ifnull(({first_kept}), 1e18)", (since_s,))
    live_bytes = _trim(database, False, settings.max_size_mb * 1e6)
    return live_bytes + _trim(database, True, settings.test_size_mb * 1e6)


def _trim(database: sqlite3.Connection, test: bool, max_bytes: float) -> int:
    """Delete the oldest events until the rest fit.

    A day of routine switching can fill the whole budget. So the events that raised no alarm go first, for as
    long as they take over half of it.
    """
    (total,) = database.execute("SELECT total(bytes) FROM events WHERE test = ?", (test,)).fetchone()
    if total <= max_bytes:
        return int(total)
    events = database.execute(
        "SELECT seq, bytes, alarmed FROM events WHERE test = ? ORDER BY seq", (test,)
    ).fetchall()
    routine_bytes, deleted = sum(size for _, size, alarmed in events if not alarmed), set()
    for seq, size, alarmed in events:
        if not alarmed and total > max_bytes and routine_bytes > max_bytes / 2:
            deleted.add(seq)
            total, routine_bytes = total - size, routine_bytes - size
    for seq, size, _ in events:
        if total > max_bytes and seq not in deleted:
            deleted.add(seq)
            total -= size
    database.executemany("DELETE FROM events WHERE seq = ?", [(seq,) for seq in deleted])
    if not test:
        log.info("deleted old events", count=len(deleted), limit="store.max_size_mb")
    return int(total)
