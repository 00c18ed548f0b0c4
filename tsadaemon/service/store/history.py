"""Reading the store, from any thread or process, while the daemon writes it.

The imports are light on purpose: `tsadaemon events` must start at once.
"""

import contextlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tsadaemon.errors import InputError
from tsadaemon.service.store.database import FILE_NAME, has_table, index_for_reading, open_for_reading
from tsadaemon.service.store.search import Matcher, match_expression, wanted_by
from tsadaemon.words import printable

if TYPE_CHECKING:
    from tsadaemon.assess.message import Forecast
    from tsadaemon.frames.recording import Recording
    from tsadaemon.service.store.margins import Point

HEADING = f"{'TIME':27} {'VERDICT':12} {'P':>5} {'LINE':11} {'OUTCOME':7} {'ID':22} REASON"
MOST_SCORED = 200  # the latest events, on a scorecard
_EVENTS_A_STEP, _LINES_A_BLOCK = 60, 200
_INDEXED = "search CROSS JOIN events INDEXED BY listing ON seq = search.rowid"
# A replay of a live event on the live topics may share its id.
_SEQ_OF_ID = "(SELECT seq FROM events WHERE id = ? ORDER BY test LIMIT 1)"
_NOTES = (
    "(SELECT json_group_array(json_object('revision', revision, 'time', time, 'note', note)) "
    "FROM acknowledgements WHERE event = seq)"
)
_REVISIONS = "(SELECT group_concat(CAST(message AS TEXT)) FROM revisions WHERE event = seq)"


class StoreError(InputError):
    """The store cannot be read."""


class KeptScore(NamedTuple):
    id: str
    bundle: str | None  # these two are None until the event has been scored
    score: bytes | None


class History:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir

    def listing(self, as_json: bool, text: str = "") -> Iterator[bytes]:
        """A line for the latest revision of every event that `text` finds, oldest first, in blocks.

        As text, each is followed by the matches that its line does not show.
        """
        if text.strip():
            yield from self._found_lines(as_json, text)
            return
        source = "message FROM events" if as_json else "CAST(summary AS BLOB) FROM events INDEXED BY listing"
        with self._cursor(f"SELECT {source} ORDER BY seq") as cursor:
            while cursor and (rows := cursor.fetchmany(_LINES_A_BLOCK)):
                yield b"\n".join([line for (line,) in rows]) + b"\n"

    def search(
        self,
        text: str = "",
        *,
        verdict: str | None = None,
        test: bool | None = None,
        alarmed: bool | None = None,
        before: str | None = None,
        after: str | None = None,
        limit: int = 100,
        pause: Callable[[], None] = lambda: None,
    ) -> list[dict[str, Any]]:
        """Latest revisions, newest first. With `text`, those of the events that it finds, with `matches`.

        For the older page, pass the last one's id as `before`; for the newer, the first one's as `after`.
        `pause` is called every few milliseconds of a long answer.
        """
        wanted, is_search = wanted_by(text), bool(text.strip())
        key = "search.rowid" if is_search else "seq"  # the order in which the index gives its rows
        chosen: dict[str, Any] = {
            "search MATCH ?": match_expression(wanted) if is_search else None,
            "verdict = ?": verdict,
            "test = ?": test,
            "alarmed = ?": alarmed,
            f"{key} < {_SEQ_OF_ID}": before,
            f"{key} > {_SEQ_OF_ID}": after,
        }
        conditions = {sql: value for sql, value in chosen.items() if value is not None}
        found = (
            f"SELECT seq FROM {_INDEXED if is_search else 'events INDEXED BY listing'} "
            f"WHERE {' AND '.join(conditions) or 1} ORDER BY {key} {'ASC' if after else 'DESC'} LIMIT ?"
        )
        sql = f"SELECT {_whole(is_search)} FROM events WHERE seq IN ({found}) ORDER BY seq DESC"
        events, matcher = [], Matcher(wanted)
        for row in self._rows(sql, [*conditions.values(), limit]):
            events.append(event := _described(*row))
            if is_search:
                event["matches"] = matcher.matches(event.pop("revisions"), event["acknowledgements"])
            if len(events) % _EVENTS_A_STEP == 0:
                pause()
        return events

    def event(self, event_id: str) -> dict[str, Any] | None:
        """As `search` gives it, with all its `revisions`."""
        rows = self._rows(f"SELECT {_whole(True)} FROM events WHERE seq = {_SEQ_OF_ID}", [event_id])
        return _described(*rows[0]) if rows else None

    def recording(self, event_id: str) -> "tuple[Recording, bool] | None":
        """The frames up to the latest revision, and whether a channel map has been applied to them."""
        from tsadaemon.service.store.packing import unpack_recording

        rows = self._rows(f"SELECT arrays, mapped FROM recordings WHERE event = {_SEQ_OF_ID}", [event_id])
        return (unpack_recording(rows[0][0]), bool(rows[0][1])) if rows else None

    def forecasts(self, event_id: str) -> "dict[int, Forecast]":
        """The predicted swing, by the number of each revision that has one."""
        from tsadaemon.service.store.packing import unpack_forecast

        sql = f"SELECT revision, forecast FROM revisions WHERE event = {_SEQ_OF_ID} AND forecast NOT NULL"
        return {revision: unpack_forecast(packed) for revision, packed in self._rows(sql, [event_id])}

    def scores(self, test: bool, limit: int | None = None, text: str = "") -> list[KeptScore]:
        """The latest events that are over and that `text` finds, oldest first."""
        with self._opened() as database:
            is_migrated = database and has_table(database, "scores")
        scores = "scores" if is_migrated else "(SELECT NULL AS event, NULL AS bundle, NULL AS score)"
        words = [match_expression(wanted_by(text))] if text.strip() else []
        sql = (
            f"SELECT id, bundle, score FROM {_INDEXED if words else 'events'} "
            f"LEFT JOIN {scores} ON event = seq WHERE {'search MATCH ? AND ' * len(words)}"
            "test = ? AND NOT open ORDER BY seq DESC LIMIT ?"
        )
        return [KeptScore(*row) for row in self._rows(sql, [*words, test, limit or MOST_SCORED])[::-1]]

    def margins(self, from_s: float, to_s: float) -> "list[Point]":
        from tsadaemon.service.store.margins import points_between

        with self._opened() as database:
            return points_between(database, from_s, to_s) if database else []

    def last_margins_state(self) -> str:
        # A store of 0.1.0 has no such table, and the writer reports damage.
        with contextlib.suppress(StoreError):
            for (state,) in self._rows("SELECT state FROM margins ORDER BY seq DESC LIMIT 1", ()):
                return str(state)
        return "unknown"

    def _found_lines(self, as_json: bool, text: str) -> Iterator[bytes]:
        wanted = wanted_by(text)
        matcher, columns = Matcher(wanted), "message" if as_json else "seq, summary"
        sql = f"SELECT {columns} FROM {_INDEXED} WHERE search MATCH ? ORDER BY search.rowid"
        with self._cursor(sql, [match_expression(wanted)]) as cursor:
            while cursor and (rows := cursor.fetchmany(_LINES_A_BLOCK)):
                if as_json:
                    yield b"\n".join([message for (message,) in rows]) + b"\n"
                else:
                    yield "".join(_lines_with_matches(cursor.connection, dict(rows), matcher)).encode()

    def _rows(self, sql: str, values: Sequence[object]) -> list[Any]:
        with self._cursor(sql, values) as cursor:
            return cursor.fetchall() if cursor else []

    @contextlib.contextmanager
    def _cursor(self, sql: str, values: Sequence[object] = ()) -> Iterator[sqlite3.Cursor | None]:
        with self._opened() as database:
            if database and _INDEXED in sql:
                index_for_reading(database)
            yield database.execute(sql, values) if database else None

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection | None]:
        """Each query opens the file anew: the daemon may have replaced a damaged one."""
        try:
            database = open_for_reading(self._state_dir)
            with contextlib.closing(database) if database else contextlib.nullcontext():
                yield database
        except sqlite3.Error as error:
            raise StoreError(f"cannot read {self._state_dir / FILE_NAME}: {error}") from error


def _lines_with_matches(
    database: sqlite3.Connection, lines: dict[int, str], matcher: Matcher
) -> Iterator[str]:
    """`lines` are by `seq`. An event's revisions are read only if its line does not show all the words."""
    unclear = [seq for seq, line in lines.items() if not matcher.holds_all(line)]
    sql = f"SELECT seq, {_REVISIONS}, {_NOTES} FROM (SELECT value AS seq FROM json_each(?))"
    matches = {
        seq: matcher.matches(_in_order(revisions), json.loads(notes))
        for seq, revisions, notes in database.execute(sql, [json.dumps(unclear)])
        if revisions  # the daemon may have pruned the event since its line was read
    }
    for seq, line in lines.items():
        yield f"{line}\n"
        for one in matches.get(seq, ()):
            if (passage := "".join(one["parts"])) not in line:
                yield f"    revision {one['revision']}, {one['field']}: {printable(passage)}\n"


def _in_order(revisions: str) -> list[dict[str, Any]]:
    return sorted(json.loads(f"[{revisions}]"), key=lambda one: one["revision"])


def _whole(with_revisions: bool) -> str:
    """The columns that `_described` takes."""
    return f"message, open, alarmed, {_NOTES}, {_REVISIONS if with_revisions else 'NULL'}"


def _described(
    message: bytes, is_open: int, alarmed: int, notes: str, revisions: str | None
) -> dict[str, Any]:
    event: dict[str, Any] = json.loads(message)
    event |= {"open": bool(is_open), "alarmed": bool(alarmed), "acknowledgements": json.loads(notes)}
    if revisions:
        event["revisions"] = _in_order(revisions)
    return event
