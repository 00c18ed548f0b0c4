"""The margins' history: the state and the worst contingency, at each change and at least once a minute."""

import sqlite3
from typing import NamedTuple

from tsadaemon.service.store.database import has_table
from tsadaemon.service.store.retention import store_time_s

MOST_POINTS = 1000
STORE_EVERY_S = 60.0
_CHANGES_APART_S, _CHANGE_MS = 2.0, 2

_POINTS = "SELECT time_s, state, name, cct_ms, clearing_ms FROM margins"
_EVERY_POINT = f"{_POINTS} WHERE time_s >= :from AND time_s < :to ORDER BY time_s LIMIT {MOST_POINTS + 1}"
# A query for each slice walks the index once, where GROUP BY would sort every point of the span.
_WORST_OF_EACH_SLICE = f"""
WITH RECURSIVE slices (k) AS (SELECT 0 UNION ALL SELECT k + 1 FROM slices LIMIT {MOST_POINTS})
{_POINTS} WHERE seq IN (
    SELECT (
        SELECT seq FROM margins WHERE time_s >= :from + k * :slice AND time_s < :from + (k + 1) * :slice
        ORDER BY CASE state WHEN 'secure' THEN 2e6 WHEN 'unknown' THEN 1e6 ELSE 0 END
            + ifnull(cct_ms - clearing_ms, 1e5)
        LIMIT 1
    ) FROM slices
) ORDER BY time_s
"""


class Point(NamedTuple):
    time_s: float  # the host's
    state: str
    name: str | None
    cct_ms: int | None
    clearing_ms: int | None


def is_worth_keeping(point: Point, last_kept: Point | None) -> bool:
    if not last_kept or last_kept.state != point.state:
        return True
    has_moved = abs((last_kept.cct_ms or 0) - (point.cct_ms or 0)) >= _CHANGE_MS
    return abs(point.time_s - last_kept.time_s) >= (_CHANGES_APART_S if has_moved else STORE_EVERY_S)


def add_point(database: sqlite3.Connection, point: Point) -> None:
    database.execute("INSERT INTO margins VALUES (NULL, ?, ?, ?, ?, ?, ?)", (store_time_s(database), *point))


def points_between(database: sqlite3.Connection, from_s: float, to_s: float) -> list[Point]:
    """Oldest first. If there are over `MOST_POINTS`, the span is cut into that many slices of equal length,
    and the worst point of each is given."""
    if not has_table(database, "margins"):
        return []
    span = {"from": from_s, "to": to_s, "slice": (to_s - from_s) / MOST_POINTS}
    rows = database.execute(_EVERY_POINT, span).fetchall()
    if len(rows) > MOST_POINTS:
        rows = database.execute(_WORST_OF_EACH_SLICE, span).fetchall()
    return [Point(*row) for row in rows]
