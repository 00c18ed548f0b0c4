"""One lasting connection: aiomqtt, plus what it hides (reason codes) or defers (the write)."""

import array
import asyncio
import fcntl
import termios
from typing import Any

import aiomqtt
from aiomqtt.exceptions import MqttConnectError

from tsadaemon.service.broker.mqtt import BAD_CREDENTIALS, Client, HungUp, client_options
from tsadaemon.service.config import BrokerSettings
from tsadaemon.service.outputs.base import Refused, Unreachable

KEEPALIVE_S = 10
CONNECT_TIMEOUT_S = 5.0


class Session(Client):
    def __init__(self, **options: Any) -> None:
        super().__init__(keepalive=KEEPALIVE_S, timeout=CONNECT_TIMEOUT_S, **options)
        self.has_reason_codes = options["protocol"] == aiomqtt.ProtocolVersion.V5
        self._unacknowledged: dict[int, asyncio.Future[None]] = {}

    @classmethod
    async def open(cls, broker: BrokerSettings, will: aiomqtt.Will | None) -> "Session":
        """Speak MQTT 5 if the broker does, else 3.1.1."""
        # Reading the system's certificate authorities takes too long for the event loop.
        options = await asyncio.to_thread(client_options, broker) | {"will": will}
        try:
            return await cls(protocol=aiomqtt.ProtocolVersion.V5, **options)._connect()
        except MqttConnectError as error:
            if error.rc in BAD_CREDENTIALS:
                raise
        except aiomqtt.MqttError as error:
            if not isinstance(error, HungUp) and "Operation timed out" not in str(error):
                raise
        return await cls(protocol=aiomqtt.ProtocolVersion.V311, **options)._connect()

    def send(self, topic: str, payload: bytes, retain: bool) -> asyncio.Future[None]:
        """Write a QoS 1 message to the socket now. The future is the broker's answer."""
        answer: asyncio.Future[None] = self._loop.create_future()
        self._unacknowledged[self._client.publish(topic, payload, 1, retain).mid] = answer
        self._client.loop_write()
        return answer

    def unread_bytes(self) -> int:
        count = array.array("i", [0])
        if connection := self._client.socket():
            fcntl.ioctl(connection.fileno(), termios.FIONREAD, count)
        return count[0]

    async def last(self, timeout_s: float) -> None:
        """Wait that long, or raise why the connection ended sooner."""
        await asyncio.wait([self._disconnected], timeout=timeout_s)
        if self._disconnected.done():
            raise self._disconnected.exception() or aiomqtt.MqttError("it closed the connection")

    def abandon(self) -> None:
        """Close the socket with no goodbye, so that the broker publishes the last will."""
        self._client._sock_close()
        if self._disconnected.done():
            self._disconnected.exception()  # else asyncio logs it as never retrieved
        for answer in self._unacknowledged.values():
            if not answer.done():
                answer.set_exception(Unreachable("the connection to the broker was lost"))
        self._unacknowledged.clear()

    async def _connect(self) -> "Session":
        try:
            await self.__aenter__()
        except aiomqtt.MqttError:
            self.abandon()
            raise
        # aiomqtt starts watching the socket a turn of the loop later, by when `send` has emptied the queue.
        self._client.on_socket_register_write = lambda paho, _, connection: self._loop.add_writer(
            connection.fileno(), paho.loop_write
        )
        return self

    def _on_publish(self, client: Any, userdata: Any, mid: int, reason_code: Any, properties: Any) -> None:
        answer = self._unacknowledged.pop(mid, None)
        if answer is None:  # aiomqtt's own `publish`
            super()._on_publish(client, userdata, mid, reason_code, properties)
            return
        if answer.done():
            return
        if reason_code.is_failure:
            answer.set_exception(Refused(f"the broker refused it ({reason_code}); check its access rules"))
        else:
            answer.set_result(None)
