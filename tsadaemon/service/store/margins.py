"""The margins' history: the state and the worst contingency, whenever they changed and once a minute."""

import sqlite3
from typing import NamedTuple

from tsadaemon.service.store.database import has_table
from tsadaemon.service.store.retention import store_time_s

MOST_POINTS = 1000
_STATES = ("insecure", "unknown", "secure")  # the worst first


class Point(NamedTuple):
    time_s: float  # the host's
    state: str
    name: str | None
    cct_ms: int | None
    clearing_ms: int | None


def add_point(database: sqlite3.Connection, point: Point, max_age_days: float) -> None:
    stored_s = store_time_s(database)
    database.execute("INSERT INTO margins VALUES (NULL, ?, ?, ?, ?, ?, ?)", (stored_s, *point))
    oldest = "SELECT seq, stored_s FROM margins ORDER BY seq LIMIT 1000"
    database.execute(
        f"DELETE FROM margins WHERE seq IN (SELECT seq FROM ({oldest}) WHERE stored_s < ?)",
        (stored_s - max_age_days * 86_400,),
    )


def points_between(database: sqlite3.Connection, from_s: float, to_s: float) -> list[Point]:
    """Oldest first. Past `MOST_POINTS`, the worst of each equal slice of time stands for the slice."""
    if not has_table(database, "margins"):
        return []
    span = {"from": from_s, "to": to_s, "slice": (to_s - from_s) / MOST_POINTS}
    within = "FROM margins WHERE time_s >= :from AND time_s < :to"
    (count,) = database.execute(f"SELECT count(*) {within}", span).fetchone()
    group = "seq" if count <= MOST_POINTS else "CAST((time_s - :from) / :slice AS INTEGER)"
    ranks = " ".join(f"WHEN '{state}' THEN {rank}e6" for rank, state in enumerate(_STATES))
    # With min(), SQLite takes the other columns from the row that has the minimum.
    worst = f"min(CASE state {ranks} END + ifnull(cct_ms - clearing_ms, 1e5))"
    rows = database.execute(
        f"SELECT time_s, state, name, cct_ms, clearing_ms, {worst} {within} GROUP BY {group} ORDER BY time_s",
        span,
    )
    return [Point(*row[:-1]) for row in rows]
