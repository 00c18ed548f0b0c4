"""One stream, live or a test run: payloads in, revisions out. An error costs only the payload in hand."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.health import Health
from tsadaemon.assess.monitor import Revision
from tsadaemon.assess.pipeline import Pipeline
from tsadaemon.bounded import remember
from tsadaemon.errors import InputError
from tsadaemon.formats import msgpack
from tsadaemon.formats.decoder import Decoder, is_configuration
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.config import Config
from tsadaemon.service.intake.counts import MessageCounts
from tsadaemon.service.intake.event_ids import UniqueEventIds

# The revisions that one step gave, each with the arrival of the frame behind it, and their test run.
OnRevisions = Callable[[list[tuple[Revision, float | None]], str | None], None]

_ERRORS_APART_S = 2.0
FAILING_AFTER_S = 5.0


class StreamProcessor:
    def __init__(
        self,
        config: Config,
        bundle: Bundle | None,
        run: str | None,
        counts: MessageCounts,
        on_revisions: OnRevisions,
    ) -> None:
        self.pipeline = Pipeline(bundle, run, config.stream.wait_s, config.limits.pmus, config.hazards)
        self.ids = UniqueEventIds()
        self._skipped = partial(counts.drop, "malformed")
        self._decoder = Decoder(config.channel_map, config.prefix, self._skipped)
        self._channel_map = config.channel_map
        self._configurations: dict[str, bytes] = {}  # of concentrators, by topic
        self._run, self._counts, self._on_revisions = run, counts, on_revisions
        self._not_frames = Topics(config.prefix).not_live_frames if run is None else ()
        self._first_error_s = self._last_error_s = -float("inf")

    def receive(self, topic: str, payload: bytes, retained: bool, now_s: float) -> None:
        if topic.startswith(self._not_frames):  # a wide filter in the channel map takes these in too
            return
        self._counts.messages += 1
        if retained and not is_configuration(payload):
            self._counts.drop("retained", "a retained frame is from the past", topic=topic)
        elif len(payload) > msgpack.LONG_BYTES:
            for piece in msgpack.in_pieces(payload):
                self._take(topic, piece, retained, now_s)
        else:
            self._take(topic, payload, retained, now_s)

    def _take(self, topic: str, payload: bytes, retained: bool, now_s: float) -> None:
        try:
            if frames := self._decoder.decode(topic, payload):
                if not retained and (revisions := self.pipeline.push(frames, now_s)):
                    self._pass_on(revisions)
            elif is_configuration(payload):
                remember(self._configurations, topic, payload)
        except InputError as error:
            self._counts.drop("malformed", str(error), topic=topic)
        except Exception as error:
            self._failed(error)

    def tick(self, now_s: float) -> None:
        self._guarded(lambda: self.pipeline.tick(now_s))

    def finish(self) -> None:
        self._guarded(self.pipeline.finish)

    def health(self, now_s: float) -> Health | None:
        try:
            return self.pipeline.health(now_s)
        except Exception as error:
            self._failed(error)
            return None

    def swap(self, config: Config, bundle: Bundle | None) -> None:
        if config.channel_map != self._channel_map:
            self._channel_map = config.channel_map
            self._decoder = Decoder(config.channel_map, config.prefix, self._skipped)
            # A concentrator describes its frames once, and they cannot be read without that.
            for topic, payload in list(self._configurations.items()):
                self._take(topic, payload, True, 0.0)
        self.pipeline.set_wait(config.stream.wait_s)
        self.pipeline.set_hazard_limits(config.hazards)
        self._guarded(lambda: self.pipeline.swap(bundle))

    def failing(self, now_s: float) -> bool:
        """Whether internal errors keep coming, so that only a restart may help."""
        ongoing = now_s - self._last_error_s < _ERRORS_APART_S
        return ongoing and self._last_error_s - self._first_error_s > FAILING_AFTER_S

    def _guarded(self, step: Callable[[], list[Revision] | None]) -> None:
        try:
            if revisions := step():
                self._pass_on(revisions)
        except Exception as error:
            self._failed(error)

    def _pass_on(self, revisions: list[Revision]) -> None:
        arrival_s = self.pipeline.arrival_s
        named = [(replace(one, message=self.ids.named(one.message)), arrival_s(one)) for one in revisions]
        self._on_revisions(named, self._run)

    def _failed(self, error: Exception) -> None:
        now_s = time.monotonic()
        if now_s - self._last_error_s >= _ERRORS_APART_S:
            self._first_error_s = now_s
        self._last_error_s = now_s
        self._counts.drop("error", repr(error), run=self._run, exc_info=error)
