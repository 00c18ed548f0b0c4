"""Sends each revision to its outputs, and keeps it on disk until they all have it."""

import asyncio
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec
import structlog

from tsadaemon.assess.message import EventMessage, Forecast
from tsadaemon.service.delivery.courier import Courier
from tsadaemon.service.outputs.base import Output
from tsadaemon.service.outputs.parcel import Parcel, aged
from tsadaemon.service.store import changes
from tsadaemon.service.store.writer import Writer


class Outbox:
    def __init__(self, store: Writer) -> None:
        self.couriers: dict[str, Courier] = {}
        self._store = store
        self._last_key = 0

    def close_interrupted(self, outputs: Sequence[Output]) -> None:
        """Give an outcome to each event that a killed daemon left open. `use` then finds them on disk."""
        self._store.submit(partial(_close_interrupted, outputs=outputs))

    def use(self, outputs: Sequence[Output]) -> None:
        """An output that stays keeps its queue; a new one takes up what the disk holds for it."""
        previous = self.couriers
        self.couriers = {
            one.name: previous[one.name] if one.name in previous else self._new_courier(one)
            for one in outputs
        }
        for output in outputs:
            self.couriers[output.name].output = output
        for name in previous.keys() - self.couriers.keys():
            previous[name].close()

    def post(
        self, message: EventMessage, alarm: bool, run: str | None, forecast: Forecast | None, final: bool
    ) -> None:
        """Send first and store second: no alarm waits for the disk."""
        self._last_key = max(time.time_ns(), self._last_key + 1)
        parcel = Parcel(self._last_key, message, alarm, run)
        takers = [name for name, courier in self.couriers.items() if courier.output.wants(parcel)]
        for name in takers:
            self.couriers[name].post(replace(parcel))
        add = partial(
            changes.add_revision,
            parcel=parcel,
            outputs=takers,
            forecast=forecast,
            final=final,
            now_s=time.time(),
        )
        self._store.submit(add, message.test)

    def retry_now(self) -> None:
        for courier in self.couriers.values():
            courier.retry_now()

    async def close(self, timeout_s: float) -> None:
        """Give what is on its way a moment to arrive."""
        deadline_s = time.monotonic() + timeout_s
        while time.monotonic() < deadline_s and any(one.busy for one in self.couriers.values()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        for courier in self.couriers.values():
            courier.close()

    def _new_courier(self, output: Output) -> Courier:
        def take_up(found: asyncio.Future[list[Parcel]]) -> None:
            for parcel in [] if found.cancelled() else found.result() or []:
                courier.post(parcel)

        courier = Courier(output, self._settle)
        stored = self._store.submit(partial(changes.undelivered, output=output.name))
        asyncio.wrap_future(stored).add_done_callback(take_up)
        return courier

    def _settle(self, output: str, parcel: Parcel) -> None:
        self._store.submit(partial(changes.settle, output=output, key=parcel.key))


def _close_interrupted(database: sqlite3.Connection, outputs: Sequence[Output]) -> None:
    """Only the outcome and the reason change, so an alarm stands."""
    now_ns = time.time_ns()
    for key, (last, alarmed, run) in enumerate(changes.still_open(database), now_ns):
        reason = f"{last.reason.removesuffix('.')}; the outcome is unknown, because the daemon was cut off."
        message = msgspec.structs.replace(
            last, revision=last.revision + 1, outcome="unknown", reason=reason, latency_ms=None
        )
        parcel = Parcel(key, aged(message, now_ns), alarmed, run)
        takers = [output.name for output in outputs if output.wants(parcel)]
        changes.add_revision(database, parcel, takers, None, True, now_ns / 1e9)
        structlog.get_logger().warning("closed an event that was left open", id=message.id)
