"""The thread that writes the store. Nothing waits for it, and it survives a full disk and a lost file."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import structlog

from tsadaemon.assess.message import EventMessage
from tsadaemon.service import backoff
from tsadaemon.service.config import StoreSettings
from tsadaemon.service.logs import Throttle
from tsadaemon.service.store import repair, retention
from tsadaemon.service.store.database import is_damage, open_for_writing

MAX_CHANGES = 20_000
MAX_RECORDING_BYTES = 64 << 20
SLOW_AFTER_S = 5.0
REPORT_DELETION_S = 900.0
LOOK_AT_FILES_S = 2.0
_BATCH = 500
_PRUNE_IDLE_S = 60.0

_Result = TypeVar("_Result")
Change = Callable[[sqlite3.Connection], _Result]
log = structlog.get_logger()


@dataclass(slots=True)
class _Waiting:
    change: Change[Any]
    result: Future[Any]
    revision: EventMessage | None

    @property
    def test(self) -> bool:
        return self.revision is not None and self.revision.test


class Writer:
    def __init__(self, state_dir: Path, settings: StoreSettings) -> None:
        self.settings = settings
        self.dropped = 0  # changes and recordings that there was no room to hold
        self.stored_bytes = 0
        self._state_dir = state_dir
        self._wake = threading.Condition()
        self._changes: deque[_Waiting] = deque()
        # Recordings are large and each supersedes the last, so they queue apart and never delay a revision.
        self._recordings: dict[tuple[bool, str], tuple[Change[None], int]] = {}
        self._committing: list[_Waiting] = []
        self._stopping = False
        self._damage: str | None = None  # found by another thread, and not yet dealt with
        self._error: str | None = None
        self._set_aside: list[Path] = []
        self._busy_since_s: float | None = None
        self._prune_at_s = 0.0
        self._database: sqlite3.Connection | None = None
        self._inodes: dict[str, int] = {}
        self._deletion: tuple[str, float] | None = None  # what became of a deleted file, and when
        self._log = Throttle("cannot write the store")
        self._thread = threading.Thread(target=self._run, name="store", daemon=True)
        self._thread.start()

    def submit(self, change: Change[_Result], revision: EventMessage | None = None) -> Future[_Result]:
        """The future is done once committed, or cancelled if the queue overflowed. Changes commit in order.

        `revision` is the one that the change stores, which goes to the log if it never reaches the disk.
        """
        waiting = _Waiting(change, Future(), revision)
        with self._wake:
            self._changes.append(waiting)
            if len(self._changes) > MAX_CHANGES:
                self._shed_changes()
            self._wake.notify()
        return waiting.result

    def submit_recording(self, event_id: str, test: bool, change: Change[None], size: int) -> None:
        with self._wake:
            self._recordings[test, event_id] = change, size
            sizes = {key: size for key, (_, size) in self._recordings.items()}
            while len(sizes) > 1 and sum(sizes.values()) > MAX_RECORDING_BYTES:
                victim = max(sizes, key=lambda key: key[0])  # the oldest test, else the oldest
                del sizes[victim], self._recordings[victim]
                self.dropped += 1
                if not victim[0]:
                    log.error("a recording was not stored", id=victim[1])
            self._wake.notify()

    def report_damage(self, cause: str) -> None:
        with self._wake:
            self._damage = cause
            self._wake.notify()

    def problem(self, now_s: float) -> str | None:
        deleted = None
        if self._deletion and now_s - self._deletion[1] < REPORT_DELETION_S:
            deleted = f"The event database was deleted or replaced under the daemon: {self._deletion[0]}"
        if self._error:
            return ". ".join(filter(None, [f"Events are not being stored: {self._error}", deleted]))
        if (since_s := self._busy_since_s) is not None and now_s - since_s > SLOW_AFTER_S:
            return "Events are being stored late: the disk is slow"
        if deleted:
            return deleted
        if set_aside := self._set_aside:
            return (
                f"The event database was damaged and a new one begun; move {set_aside[-1].name} out of the "
                "state directory to clear this"
            )
        return None

    @property
    def waiting(self) -> int:
        return len(self._changes) + len(self._committing) + len(self._recordings)

    def close(self, timeout_s: float = 10.0) -> int:
        """Write what is waiting, if the disk allows. Returns the number of live items that are lost."""
        with self._wake:
            self._stopping = True
            self._wake.notify()
        self._thread.join(timeout_s)
        with self._wake:
            lost = _log_unstored([*self._committing, *self._changes])
            recordings = [event_id for test, event_id in self._recordings if not test]
            self._changes.clear()
            self._recordings.clear()
        for event_id in recordings:
            log.error("a recording was not stored", id=event_id)
        return lost + len(recordings)

    def _shed_changes(self) -> None:
        """Drop a hundredth of the queue: tests first, and then the oldest."""
        shed = sorted(self._changes, key=lambda waiting: not waiting.test)[: max(MAX_CHANGES // 100, 1)]
        self.dropped += sum(waiting.result.cancel() for waiting in shed)
        self._changes = deque(waiting for waiting in self._changes if not waiting.result.cancelled())
        _log_unstored(shed)

    def _run(self) -> None:
        failures, last_tries = 0, 0
        while True:
            self._busy_since_s = time.monotonic()
            try:
                self._step()
                failures, self._error = 0, None
            except Exception as error:  # whatever it is, it is reported and the write is tried again
                failures += 1
                self._recover(error)
            self._busy_since_s = None
            with self._wake:
                if self._stopping and failures:
                    repair.release_reserve(self._state_dir)
                    last_tries += 1
                if self._stopping and (last_tries > 2 or not (self.waiting or failures)):
                    break
                if failures > 1:
                    self._wake.wait_for(lambda: self._stopping, backoff.delay_s(failures, 0.1, 5))
                elif not failures:
                    self._wake.wait_for(
                        lambda: self.waiting or self._stopping or self._damage, LOOK_AT_FILES_S
                    )
        if self._database:
            self._database.close()

    def _step(self) -> None:
        if self._damage:
            self._start_afresh(self._damage)
        if self._database and repair.inodes(self._state_dir) != self._inodes:
            self._put_back(self._database)
        database = self._database or self._open()
        self._set_aside = repair.set_aside_files(self._state_dir)
        if self.waiting:
            self._prune_at_s = min(self._prune_at_s, time.monotonic() + 1)
        self._commit_changes(database)
        self._commit_recording(database)
        if time.monotonic() >= self._prune_at_s or self._stopping:
            with database:
                self.stored_bytes = retention.prune(database, self.settings)
            repair.return_space(database)
            if not self._stopping:
                repair.hold_reserve(self._state_dir)
            self._prune_at_s = time.monotonic() + _PRUNE_IDLE_S

    def _open(self) -> sqlite3.Connection:
        self._database = open_for_writing(self._state_dir)
        self._inodes = repair.inodes(self._state_dir)
        return self._database

    def _put_back(self, database: sqlite3.Connection) -> None:
        try:
            done = repair.put_back(database, self._inodes, self._state_dir)
        except sqlite3.ProgrammingError:  # an earlier attempt failed after closing it
            done = "a new one has been begun"
        self._database, self._deletion = None, (done, time.monotonic())
        log.error("the event database was deleted or replaced under the daemon", result=done)

    def _commit_changes(self, database: sqlite3.Connection) -> None:
        with self._wake:
            batch = [self._changes.popleft() for _ in range(min(len(self._changes), _BATCH))]
            self._committing = batch
        try:
            with database:
                results = [_applied(waiting.change, database) for waiting in batch]
        except sqlite3.Error:
            with self._wake:
                self._changes.extendleft(reversed(batch))
            raise
        finally:
            self._committing = []
        for waiting, result in zip(batch, results, strict=True):
            if waiting.result.set_running_or_notify_cancel():
                waiting.result.set_result(result)

    def _commit_recording(self, database: sqlite3.Connection) -> None:
        with self._wake:
            if self._changes or not self._recordings:  # its event may be among the changes
                return
            key = min(self._recordings, key=lambda key: key[0])
            entry = self._recordings[key]
        with database:
            _applied(entry[0], database)
        with self._wake:
            if self._recordings.get(key) is entry:
                del self._recordings[key]

    def _recover(self, error: Exception) -> None:
        if is_damage(error):
            self._damage = str(error)
            return
        self._error = repair.cause_of(error, self._state_dir)
        self._log.warn(cause=self._error)
        live_waits = any(one.revision and not one.test for one in list(self._changes)) or any(
            not test for test, _ in list(self._recordings)
        )
        if self._database and live_waits:
            repair.make_room(self._database, error)

    def _start_afresh(self, cause: str) -> None:
        if self._database:
            self._database.close()
            self._database = None
        kept_as = repair.set_aside(self._state_dir)
        self._damage = None
        log.error("the event database is damaged; beginning a new one", cause=cause, kept_as=str(kept_as))
        repair.rescue_outbox(kept_as, self._open())


def _log_unstored(changes: list[_Waiting]) -> int:
    """Log each live revision in full, as it will have no other record. Returns how many there were."""
    revisions = [one.revision for one in changes if one.revision and not one.test]
    for revision in revisions:
        log.error("a revision was not stored", message=msgspec.json.encode(revision).decode())
    return len(revisions)


def _applied(change: Change[Any], database: sqlite3.Connection) -> Any:
    """Disk errors are raised, to be retried. Any other is logged, so that it cannot block later changes."""
    try:
        return change(database)
    except Exception as error:
        if isinstance(error, sqlite3.OperationalError) or is_damage(error):
            raise
        log.exception("a change to the store failed")
        return None
