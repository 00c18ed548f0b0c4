"""Reading the store, from any thread or process, while the daemon writes it.

The imports are light on purpose: `tsadaemon events` must start at once.
"""

import contextlib
import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tsadaemon.errors import InputError
from tsadaemon.service.store.database import FILE_NAME, open_for_reading

if TYPE_CHECKING:
    from tsadaemon.assess.message import Forecast
    from tsadaemon.frames.recording import Recording
    from tsadaemon.service.store.margins import Point

HEADING = f"{'TIME':27} {'VERDICT':12} {'P':>5} {'LINE':11} {'OUTCOME':7} {'ID':22} REASON"
_LONGEST_WORD = 2000  # as long as a note may be; SQLite refuses a far longer pattern
# A replay of a live event on the live topics may share its id.
_SEQ_OF_ID = "(SELECT seq FROM events WHERE id = ? ORDER BY test LIMIT 1)"


class StoreError(InputError):
    """The store cannot be read."""


class History:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir

    def listing(self, as_json: bool) -> Iterator[bytes]:
        """A line for the latest revision of every event, oldest first, in blocks."""
        source = "message FROM events" if as_json else "CAST(summary AS BLOB) FROM events INDEXED BY listing"
        with self._cursor(f"SELECT {source} ORDER BY seq") as cursor:
            while cursor and (rows := cursor.fetchmany(200)):
                yield b"\n".join([line for (line,) in rows]) + b"\n"

    def search(
        self,
        text: str = "",
        *,
        verdict: str | None = None,
        test: bool | None = None,
        alarmed: bool | None = None,
        before: str | None = None,
        limit: int = 100,
    ) -> list[dict[str, Any]]:
        """Latest revisions, newest first, with every word of `text` in their listing line or a note.

        For the next page, pass the last one's id as `before`.
        """
        in_note = "seq IN (SELECT event FROM acknowledgements WHERE note LIKE ? ESCAPE '!')"
        patterns = [
            "%" + re.sub("[%_!]", r"!\g<0>", word[:_LONGEST_WORD]) + "%" for word in text.split()[:10]
        ]
        conditions = [(f"(summary LIKE ? ESCAPE '!' OR {in_note})", [one, one]) for one in patterns]
        chosen: dict[str, Any] = {
            "verdict = ?": verdict,
            "test = ?": test,
            "alarmed = ?": alarmed,
            f"seq < {_SEQ_OF_ID}": before,
        }
        conditions += [(sql, [value]) for sql, value in chosen.items() if value is not None]
        where = " AND ".join(sql for sql, _ in conditions) or "1"
        values = [value for _, group in conditions for value in group]
        found = f"SELECT seq FROM events INDEXED BY listing WHERE {where} ORDER BY seq DESC LIMIT ?"
        return self._described(f"seq IN ({found}) ORDER BY seq DESC", [*values, limit])

    def event(self, event_id: str) -> dict[str, Any] | None:
        """As `search` gives it, with all its `revisions`."""
        found = self._described(f"seq = {_SEQ_OF_ID}", [event_id])
        rows = self._rows(
            f"SELECT message FROM revisions WHERE event = {_SEQ_OF_ID} ORDER BY revision", [event_id]
        )
        return found[0] | {"revisions": [json.loads(message) for (message,) in rows]} if found else None

    def recording(self, event_id: str) -> "tuple[Recording, bool] | None":
        """From the lead-in to the latest revision, and whether a channel map has been applied to it."""
        from tsadaemon.service.store.packing import unpack_recording

        rows = self._rows(f"SELECT arrays, mapped FROM recordings WHERE event = {_SEQ_OF_ID}", [event_id])
        return (unpack_recording(rows[0][0]), bool(rows[0][1])) if rows else None

    def forecasts(self, event_id: str) -> "dict[int, Forecast]":
        """The predicted swing, by the number of each revision that has one."""
        from tsadaemon.service.store.packing import unpack_forecast

        sql = f"SELECT revision, forecast FROM revisions WHERE event = {_SEQ_OF_ID} AND forecast NOT NULL"
        return {revision: unpack_forecast(packed) for revision, packed in self._rows(sql, [event_id])}

    def margins(self, from_s: float, to_s: float) -> "list[Point]":
        from tsadaemon.service.store.margins import points_between

        with self._cursor("SELECT 1") as cursor:
            return points_between(cursor.connection, from_s, to_s) if cursor else []

    def _described(self, condition: str, values: Sequence[object]) -> list[dict[str, Any]]:
        notes = (
            "SELECT json_group_array(json_object('revision', revision, 'time', time, 'note', note)) "
            "FROM acknowledgements WHERE event = seq"
        )
        rows = self._rows(f"SELECT message, open, alarmed, ({notes}) FROM events WHERE {condition}", values)
        return [
            json.loads(message)
            | {"open": bool(is_open), "alarmed": bool(alarmed), "acknowledgements": json.loads(notes)}
            for message, is_open, alarmed, notes in rows
        ]

    def _rows(self, sql: str, values: Sequence[object]) -> list[Any]:
        with self._cursor(sql, values) as cursor:
            return cursor.fetchall() if cursor else []

    @contextlib.contextmanager
    def _cursor(self, sql: str, values: Sequence[object] = ()) -> Iterator[sqlite3.Cursor | None]:
        """Each query opens the file anew: the daemon may have replaced a damaged one."""
        try:
            database = open_for_reading(self._state_dir)
            with contextlib.closing(database) if database else contextlib.nullcontext():
                yield database.execute(sql, values) if database else None
        except sqlite3.Error as error:
            raise StoreError(f"cannot read {self._state_dir / FILE_NAME}: {error}") from error
