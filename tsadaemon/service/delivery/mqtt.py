"""The alarm and event topics."""

from collections.abc import Awaitable

from tsadaemon.service.broker.link import Link
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.outputs.base import Output
from tsadaemon.service.outputs.entry import OutboxEntry


class MqttOutput(Output):
    def __init__(self, prefix: str, link: Link, *, alarms: bool, runs: bool, window: int) -> None:
        self.name = "mqtt " + ("test " if runs else "") + ("alarms" if alarms else "events")
        self.window = window
        self._prefix, self._link, self._alarms, self._runs = prefix, link, alarms, runs

    def wants(self, entry: OutboxEntry) -> bool:
        return (entry.run is not None) == self._runs and (entry.alarm or not self._alarms)

    def send(self, entry: OutboxEntry, payload: bytes) -> Awaitable[None]:
        topics = Topics(self._prefix, entry.run)
        topic = topics.alarms if self._alarms else topics.events
        return self._link.publish(topic, payload)


def mqtt_outputs(prefix: str, live: Link, tests: Link) -> list[Output]:
    """A connection sends in order, and `window` is how many messages an output may have queued on it.

    The live windows are small, so that no alarm waits behind a backlog of events. The test windows are large,
    so that a run's events are all sent before the answer to the mark that follows them.
    """
    return [
        MqttOutput(prefix, live, alarms=True, runs=False, window=10),
        MqttOutput(prefix, live, alarms=False, runs=False, window=6),
        MqttOutput(prefix, tests, alarms=True, runs=True, window=1000),
        MqttOutput(prefix, tests, alarms=False, runs=True, window=1000),
    ]
