"""Everything between the broker and a revision: two connections, the live stream and the test runs.

Test runs have a connection of their own, so that no live frame queues behind a drill, however fast.
"""

import asyncio
import time

import msgspec

from tsadaemon.assess.bundle import Bundle
from tsadaemon.formats.decoder import subscriptions
from tsadaemon.service.broker.link import Link, unawaited
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.config import Config
from tsadaemon.service.intake.counts import MessageCounts
from tsadaemon.service.intake.processor import OnRevisions, StreamProcessor
from tsadaemon.service.intake.runs import Runs

TICK_S = 0.1  # only matters when frames stop, since each frame also checks the waits
_IDLE_TICK_S = 1.0  # between ticks while nothing is waited for, since a tick costs as much as an instant
BEHIND_AFTER_S = 0.5
_BACKLOG_BYTES = 32 << 10
_MOST_TICKS_PUT_OFF = 5
_STALLED_AFTER_S = 5.0


class Intake:
    def __init__(self, config: Config, bundle: Bundle | None, on_revisions: OnRevisions) -> None:
        self.config, self.bundle = config, bundle
        self.counts = MessageCounts()
        self.live = StreamProcessor(config, bundle, None, self.counts, on_revisions)
        self.runs = Runs(
            config.prefix,
            config.limits.test_runs,
            self.counts,
            lambda run: StreamProcessor(self.config, _for_tests(self.bundle), run, self.counts, on_revisions),
            self._answer_mark,
        )
        filters = subscriptions(config.channel_map, config.prefix)
        limit = config.limits.payload_kb << 10
        self.live_link = Link("live", config.broker, filters, self._receive_live, self._oversized, limit)
        self.test_link = Link(
            "tests", config.broker, self.runs.filters, self._receive_test, self._oversized, limit
        )
        self.behind_s = 0.0  # for how long live frames have been arriving faster than they are taken
        self._progress_s = time.monotonic()
        self._is_idle = False
        self._woken = asyncio.Event()

    @property
    def bundle_label(self) -> str | None:
        return self.bundle.label if self.bundle else None

    @property
    def snapshot_age_s(self) -> float | None:
        written_s = self.bundle.snapshot.written_s if self.bundle and self.bundle.snapshot else None
        return None if written_s is None else round(time.time() - written_s, 1)

    def working(self, now_s: float) -> bool:
        """Whether the live pipeline is getting through its work. Having no data is not a failure."""
        return now_s - self._progress_s < _STALLED_AFTER_S and not self.live.failing(now_s)

    async def swap(self, config: Config, bundle: Bundle | None) -> None:
        """Runs under way finish with the bundle that they began with."""
        self.config, self.bundle = config, bundle
        self.runs.limit = config.limits.test_runs
        self.live.swap(config, bundle)
        await self.live_link.use_filters(subscriptions(config.channel_map, config.prefix))

    async def keep_time(self) -> None:
        """Tick the pipelines, so that waits run out when no frame comes, and notice overload."""
        caught_up_s, messages = time.monotonic(), 0
        put_off = {self.live_link: 0, self.test_link: 0}
        while True:
            if not (self.live.pipeline.is_waiting or len(self.runs) or self.behind_s):
                await self._idle()
                caught_up_s = time.monotonic()
            await asyncio.sleep(TICK_S)
            now_s = time.monotonic()
            unread = self.live_link.unread_bytes()
            if unread < _BACKLOG_BYTES:
                caught_up_s = now_s
            if unread < _BACKLOG_BYTES or self.counts.messages > messages:
                self._progress_s, messages = now_s, self.counts.messages
            self.behind_s = now_s - caught_up_s
            self.runs.shedding = self.behind_s > BEHIND_AFTER_S
            # A frame that has arrived but is still unread is not late, even if this process was frozen.
            for link, tick in (self.live_link, self.live.tick), (self.test_link, self.runs.tick):
                put_off[link] += 1
                if not link.unread_bytes() or put_off[link] > _MOST_TICKS_PUT_OFF:
                    put_off[link] = 0
                    tick(now_s)

    def finish(self) -> None:
        self.live.finish()
        self.runs.finish()

    async def _idle(self) -> None:
        self._is_idle = True
        self._woken.clear()
        timer = asyncio.get_running_loop().call_later(_IDLE_TICK_S, self._wake)
        await self._woken.wait()
        timer.cancel()

    def _wake(self) -> None:
        self._is_idle = False
        self._woken.set()

    def _receive_live(self, topic: str, payload: bytes, retained: bool, now_s: float) -> None:
        self.live.receive(topic, payload, retained, now_s)
        if self._is_idle and self.live.pipeline.is_waiting:
            self._wake()

    def _receive_test(self, topic: str, payload: bytes, retained: bool, now_s: float) -> None:
        self._wake()
        self.runs.receive(topic, payload, retained, now_s)

    def _oversized(self, size: int) -> None:
        limit = self.config.limits.payload_kb
        self.counts.drop("oversized", f"a payload of {size >> 10} kB is over limits.payload_kb ({limit})")

    def _answer_mark(self, run: str, answer: dict[str, object]) -> None:
        answer |= {"instance": self.config.instance, "bundle": self.bundle_label}
        topic = Topics(self.config.prefix, run).marked
        unawaited(self.test_link.publish(topic, msgspec.json.encode(answer)))


def _for_tests(bundle: Bundle | None) -> Bundle | None:
    """Leave out the site's snapshot: a replayed fault has an operating point of its own."""
    return bundle.as_trained if bundle else None
