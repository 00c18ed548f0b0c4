"""Lets a replay onto the live topics only while nothing else is there."""

import msgspec

from tsadaemon.errors import InputError
from tsadaemon.formats.decoder import matches, subscriptions
from tsadaemon.formats.msgpack import encode
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.config import Config
from tsadaemon_replay.link import Run

_LISTEN_S = 1.5  # long enough to hear a PMU at one frame a second
_STATUS_LAG_S = 10.0  # a daemon's status may still count the PMUs of the replay before
_ADVICE = "and --live would mix with them. Leave it out to replay in a test run of its own"


class _Status(msgspec.Struct):
    pmus_reporting: int = 0


class LiveGuard:
    def __init__(self, config: Config) -> None:
        self._frame_filters = subscriptions(config.channel_map, config.prefix, shared=False)
        self._status_filter = f"{Topics(config.prefix).status(None)}/#"
        self._busy_daemons: set[str] = set()  # by status topic; they may hear topics that are not known here
        self._other_topic: str | None = None
        self._echoed = False

    @classmethod
    async def take_over(cls, run: Run, config: Config) -> "LiveGuard":
        """Move `run` onto the live topics, or refuse."""
        guard, link, live = cls(config), run.link, Topics(config.prefix)
        run.frames_topic = f"{live.frames}/{run.name}"
        link.handlers |= {live.events: run.take_event, run.frames_topic: guard._hear_echo}
        link.on_other = guard._hear
        await link.client.subscribe([live.events], qos=1)
        await link.client.subscribe([guard._status_filter, *guard._frame_filters])
        # A broker may grant a subscription and deliver nothing, so silence counts only after an echo.
        await link.client.stream(run.frames_topic, encode([]))
        if not await link.until(lambda: guard._echoed or guard._other_topic, link.patience_s / 3):
            raise InputError(
                "--live cannot tell whether other frames flow: the broker does not let this user both read "
                f"and write {live.frames}/#"
            )
        await link.until(lambda: guard._other_topic, _LISTEN_S)
        await link.until(lambda: guard._other_topic or not guard._busy_daemons, _STATUS_LAG_S)
        guard.refuse_beside_others()
        for topic in guard._busy_daemons:
            raise InputError(f"{topic!r} says that live PMUs are reporting, {_ADVICE}")
        return guard

    def refuse_beside_others(self) -> None:
        if self._other_topic:
            raise InputError(f"other frames flow on the live topics ({self._other_topic!r}), {_ADVICE}")

    def _hear_echo(self, _: bytes) -> None:
        self._echoed = True

    def _hear(self, topic: str, payload: bytes, retained: bool) -> None:
        if matches(self._status_filter, topic):
            self._busy_daemons.discard(topic)
            if msgspec.json.decode(payload, type=_Status).pmus_reporting:
                self._busy_daemons.add(topic)
        elif not retained and any(matches(one, topic) for one in self._frame_filters):
            self._other_topic = topic
