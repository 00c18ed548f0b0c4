"""The service. It builds the parts, runs them until a stop, and reloads their settings.

Frames come in through `Intake`. Each revision that they cause goes to `_publish`, which hands it to the
`Outbox` to send and store, and then to the margins and the other observers.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from functools import partial

import msgspec
import structlog

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.message import EventMessage, iso_time
from tsadaemon.assess.monitor import Revision
from tsadaemon.errors import InputError
from tsadaemon.service import logs
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.config import Config
from tsadaemon.service.delivery.mqtt import mqtt_outputs
from tsadaemon.service.delivery.outbox import Outbox
from tsadaemon.service.guard import Guard
from tsadaemon.service.host import systemd
from tsadaemon.service.intake.intake import Intake
from tsadaemon.service.intake.snapshots import SnapshotWatch
from tsadaemon.service.intake.warm_up import warm_bundle
from tsadaemon.service.margins.publisher import Publisher
from tsadaemon.service.margins.service import MarginsService
from tsadaemon.service.model import site_of
from tsadaemon.service.outputs.base import Output
from tsadaemon.service.outputs.entry import aged
from tsadaemon.service.reload import ReadConfig, without_restart
from tsadaemon.service.scoring.keeper import Scorekeeper
from tsadaemon.service.status.probe import Probe
from tsadaemon.service.status.reporter import StatusReporter
from tsadaemon.service.store import changes, repair
from tsadaemon.service.store.history import History
from tsadaemon.service.store.writer import Writer
from tsadaemon.service.tasks import end

MAX_NOTE_CHARACTERS = 2000
_GRACE_S = 2.0
_CHECK_STORE_EVERY_S = 86_400

log = structlog.get_logger()


class Daemon:
    def __init__(self, config: Config, bundle: Bundle | None, read_config: ReadConfig) -> None:
        self.observers: list[Callable[[EventMessage], None]] = []  # called with each revision, after sending
        self.guard = Guard(config.http)
        self.intake = Intake(config, bundle, self._publish)
        self._links = live_link, _ = self.intake.live_link, self.intake.test_link
        outputs = self._outputs(config)
        self.history = History(config.state_dir)
        self.store = Writer(config.state_dir, config.store)
        self.intake.live.ids.load(self.history)
        self.outbox = Outbox(self.store, outputs)
        publisher = Publisher(config, self.intake.test_link, self.store, self.history.last_margins_state())
        publisher.use(config, outputs)
        self.margins = MarginsService(
            self.intake, publisher, site_of(config, bundle), lambda: self.status.health
        )
        self.scorekeeper = Scorekeeper(self.intake, self.history, self.store)
        self.observers.append(self.scorekeeper.observe)
        self._swapping = asyncio.Lock()
        self._snapshots = SnapshotWatch(self.intake, self._swapping)
        topics = Topics(config.prefix)
        live_link.confirm_by_echo(topics.alarms)
        live_link.on_up = self._announce
        # A broker acknowledges a message before it saves it, so a killed one may have forgotten it.
        live_link.on_down = partial(self.outbox.send_again, "mqtt alarms", "mqtt events")
        self.intake.test_link.on_up = self._resend
        self.probe = Probe(live_link, topics.probe(config.instance))
        self._unstored = 0
        self._read_config = read_config
        self._reload_problem: str | None = None
        self._reload_wanted = asyncio.Event()
        self._stop_wanted = asyncio.Event()
        others = {
            "store": self.store.problem,
            "outbox": self.outbox.problem,
            "probe": self.probe.problem,
            "margins": self.margins.problem,
            "snapshot": self._snapshots.problem,
            "reload": lambda now_s: self._reload_problem,
        }
        self.status = StatusReporter(self.intake, self.outbox, others, self._dropped)

    @property
    def config(self) -> Config:
        return self.intake.config

    @property
    def bundle(self) -> Bundle | None:
        return self.intake.bundle

    @property
    def can_assess(self) -> bool:
        watching = self.intake.live_link.up.is_set() and not self.intake.live.pipeline.slipping
        return watching and self.status.health.can_assess and self.intake.working(time.monotonic())

    def _outputs(self, config: Config) -> list[Output]:
        """MQTT comes first, so that a revision is sent there before any webhook."""
        return [*mqtt_outputs(config.prefix, *self._links), *(one.open() for one in config.outputs)]

    def _dropped(self) -> dict[str, int]:
        """How many messages and store changes were dropped since the start, by reason."""
        return {
            **{f"{reason} messages": count for reason, count in self.intake.counts.dropped.items()},
            "unstored changes": self.store.dropped,
            "undelivered messages": self.outbox.dropped,
        }

    async def acknowledge(self, event_id: str, revision: int, note: str, at: str | None = None) -> bool:
        """Record that an operator has seen a revision. False if there is none such; returns once on disk."""
        if len(note) > MAX_NOTE_CHARACTERS:
            raise InputError(f"a note may have at most {MAX_NOTE_CHARACTERS} characters")
        at = at or iso_time(time.time_ns())
        change = partial(changes.acknowledge, event_id=event_id, revision=revision, time=at, note=note)
        return await asyncio.wrap_future(self.store.submit(change))

    def reload(self) -> None:
        self._reload_wanted.set()

    def stop(self) -> None:
        self._stop_wanted.set()

    async def run(self) -> int:
        """Run until `stop`. If any part fails, the daemon ends, and the broker publishes the last will.

        Returns the exit status: 1 if events were lost because the store could not be written.
        """
        try:
            async with asyncio.TaskGroup() as group:
                parts = [self.intake.keep_time(), self.status.run(), self.probe.run(), self._feed_watchdog()]
                parts += [
                    self._reload_when_asked(),
                    self._check_store(),
                    self._snapshots.run(),
                    self.margins.run(),
                    self.scorekeeper.run(),
                ]
                tasks = [group.create_task(part) for part in parts]
                links = [group.create_task(link.run()) for link in self._links]
                await self._stop_wanted.wait()
                await end(*tasks)
                await self._wind_down()
                await end(*links)
        finally:
            await asyncio.to_thread(self.store.close)
        return 1 if self._unstored else 0

    def _publish(self, revisions: list[tuple[Revision, float | None]], run: str | None) -> None:
        messages = []
        for revision, arrival_s in revisions:
            latency_ms = None if arrival_s is None else round((time.monotonic() - arrival_s) * 1e3, 3)
            message = msgspec.structs.replace(
                revision.message, instance=self.config.instance, latency_ms=latency_ms
            )
            messages.append(message := aged(message, time.time_ns()))
            self.outbox.post(message, revision.alarm, run, revision.forecast, revision.final)
        for (revision, _), message in zip(revisions, messages, strict=True):
            self._record(revision, message)
            if run is None:
                self.margins.observe(message)

    def _record(self, revision: Revision, message: EventMessage) -> None:
        recording = revision.recording
        mapped = self.config.channel_map.changes_frames
        change = partial(changes.put_recording, message=message, recording=recording, mapped=mapped)
        self.store.submit_recording(message.id, message.test, change, recording.phasors.nbytes)
        for observe in self.observers:
            observe(message)
        report = log.debug if message.test else log.warning if message.severity else log.info
        report("event", id=message.id, revision=message.revision, verdict=message.verdict, why=message.reason)

    async def _announce(self) -> None:
        """Publish the status on connecting. Whoever sees it may start a test run, so wait for their link."""
        self.outbox.retry_now()
        self.intake.test_link.hurry()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.intake.test_link.up.wait(), _GRACE_S)
        self.status.update(announce=True)
        if not self.intake.live_link.problem:
            systemd.notify(ready=1)

    async def _resend(self) -> None:
        self.outbox.retry_now()
        self.margins.publisher.repeat()

    async def _feed_watchdog(self) -> None:
        while period_s := systemd.watchdog_period_s():
            if self.intake.working(time.monotonic()):
                systemd.notify(watchdog=1)
            await asyncio.sleep(period_s / 4)

    async def _check_store(self) -> None:
        while True:
            if damage := await asyncio.to_thread(repair.find_damage, self.config.state_dir):
                self.store.report_damage(damage)
            await asyncio.sleep(_CHECK_STORE_EVERY_S)

    async def _reload_when_asked(self) -> None:
        while await self._reload_wanted.wait():
            self._reload_wanted.clear()
            systemd.notify_reloading()
            try:
                async with self._swapping:
                    await self._reload()
            except Exception as error:  # the earlier settings stay in use
                cause = str(error) if isinstance(error, InputError) else repr(error)
                self._reload_problem = f"The reload failed, so the earlier settings are still in use: {cause}"
                log.error("reload failed", cause=cause)
            if self.intake.live_link.connections:  # else systemd is still waiting for the first start
                systemd.notify(ready=1)

    async def _reload(self) -> None:
        """All that can fail is done before anything changes, and in a thread so that frames keep flowing."""
        config, held = without_restart(self.config, await asyncio.to_thread(self._read_config))
        guard = await asyncio.to_thread(Guard, config.http)
        outputs = await asyncio.to_thread(self._outputs, config)
        bundle = await asyncio.to_thread(warm_bundle, config)
        site = await asyncio.to_thread(site_of, config, bundle)
        logs.configure(config.log)
        self.guard, self.store.settings = guard, config.store
        self.outbox.use(outputs)
        self.margins.publisher.use(config, outputs)
        self.margins.site = site
        await self.intake.swap(config, bundle)
        self._reload_problem = f"A restart is needed to change {', '.join(held)}" if held else None
        log.info("reloaded", bundle=self.intake.bundle_label, needs_restart=held)

    async def _wind_down(self) -> None:
        systemd.notify(stopping=1)
        self.intake.finish()
        closing = (
            self.outbox.close(_GRACE_S),
            self.margins.publisher.close("The daemon was stopped.", _GRACE_S),
        )
        if (await asyncio.gather(*closing))[1]:
            await self.intake.test_link.say_goodbye()
        self._unstored = await asyncio.to_thread(self.store.close)
        reason = "The daemon was stopped."
        if self._unstored:
            reason += (
                f" It could not store {self._unstored} revisions and recordings; its log has the revisions."
            )
            log.error("stopping with events unstored", count=self._unstored, cause=self.store.problem(0.0))
        if await self.status.say_stopped(reason, _GRACE_S):
            await self.intake.live_link.say_goodbye()
        log.info("stopped")
