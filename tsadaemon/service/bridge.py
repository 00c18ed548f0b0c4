"""Forward a C37.118 device's frames to MQTT as they are, and reconnect to either side for ever."""

import asyncio
import contextlib
import re
import signal
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import structlog

from tsadaemon.errors import InputError
from tsadaemon.formats.c37118.framing import CONFIGURATION_LEVEL, Command, Splitter, command_frame
from tsadaemon.formats.c37118.session import SILENCE_S, Described, Session
from tsadaemon.service import backoff
from tsadaemon.service.broker import mqtt
from tsadaemon.service.broker.connection import BrokerError, Connection
from tsadaemon.service.broker.topics import Topics
from tsadaemon.service.config import BrokerSettings
from tsadaemon.service.host.addresses import host_and_port
from tsadaemon.service.logs import Throttle
from tsadaemon.service.outputs.base import Refused
from tsadaemon.service.tasks import end
from tsadaemon.words import in_plain_words

_DEFAULT_PORTS = {"tcp": 4712, "udp": 4713}
_TICK_S = 0.1
_LONGEST_WAIT_S = 2.0  # before trying again
_BACKLOG_FRAMES = 1200
# In case a daemon missed it: a broker drops messages for a subscriber that is behind.
_REPEAT_CONFIGURATION_S = 10.0
log = structlog.get_logger()


@dataclass(frozen=True)
class Device:
    transport: str
    host: str
    port: int
    idcode: int
    data_port: int | None = None  # a UDP port of ours that it sends to

    @classmethod
    def at(cls, url: str, idcode: int, data_port: int | None = None) -> "Device":
        transport, _, address = url.lower().removesuffix("/").partition("://")
        try:
            host, port = host_and_port(address, _DEFAULT_PORTS[transport])
            host.encode("idna")
        except (KeyError, ValueError):
            raise InputError(f"{url!r} should be tcp://HOST:PORT or udp://HOST:PORT") from None
        return cls(transport, host, port, idcode, data_port)

    def topic(self, topics: Topics) -> str:
        """With the address in it, since many devices are left with the same ID code."""
        return f"{topics.frames}/c37118/{re.sub(r'[^a-z0-9.-]', '_', self.host)}_{self.port}/{self.idcode}"


class _Backlog(asyncio.Queue[Described]):
    def put_newest(self, frame: Described) -> None:
        """A slow broker costs the oldest frames, and never holds up the device."""
        if self.full():
            self.get_nowait()
        self.put_nowait(frame)

    def clear(self) -> None:
        while not self.empty():
            self.get_nowait()


async def run(device: Device, broker: BrokerSettings, topics: Topics) -> None:
    """Until SIGTERM or SIGINT."""
    mqtt.read_login(broker)  # an unreadable secret or certificate is bad input, not an outage
    frames, stopping = _Backlog(_BACKLOG_FRAMES), asyncio.Event()
    for stop in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop, stopping.set)
    work = (_publish(frames, broker, device.topic(topics)), _read(device, frames), stopping.wait())
    tasks = [asyncio.create_task(one) for one in work]
    ended, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    await end(*running)
    for task in ended:
        task.result()


@lru_cache(maxsize=32)
def _throttle(event: str, reason: str) -> Throttle:
    return Throttle(event, burst=1)


def _warn(event: str, reason: str) -> None:
    """Once a minute for each reason, so that a new one shows at once."""
    _throttle(event, reason).warn(reason=reason)


async def _publish(frames: _Backlog, broker: BrokerSettings, topic: str) -> None:
    failures = 0
    while True:
        frames.clear()  # after an outage they are too old to be of use
        began_s = time.monotonic()
        try:
            connection = await mqtt.connect(broker)
            log.info("publishing", broker=broker.url, topic=topic)
            if not connection.limits.retain_available:
                _warn("a daemon that starts must wait for the configuration", "the broker retains nothing")
            try:
                await _pass_on(frames, connection, topic)
            finally:
                connection.abort()
        except (BrokerError, InputError) as error:
            _warn("no broker", str(error))
        failures = 1 if time.monotonic() - began_s > _LONGEST_WAIT_S else failures + 1
        await asyncio.sleep(backoff.delay_s(failures, 0.1, _LONGEST_WAIT_S))


async def _pass_on(frames: _Backlog, connection: Connection, topic: str) -> None:
    published, repeat_s = b"", 0.0
    while True:
        configuration, data = await frames.get()
        try:
            if configuration != published:
                # It has to be at the broker before the data, and only its answer can show a refusal.
                await connection.publish(topic + CONFIGURATION_LEVEL, configuration, retain=True)
                published, repeat_s = configuration, time.monotonic() + _REPEAT_CONFIGURATION_S
            elif time.monotonic() > repeat_s:  # not retained, which would make the broker write its disk
                await connection.stream(topic + CONFIGURATION_LEVEL, configuration)
                repeat_s = time.monotonic() + _REPEAT_CONFIGURATION_S
            await connection.stream(topic, data)
        except Refused as error:
            _warn(f"cannot publish on {topic}", str(error))
            await asyncio.sleep(_LONGEST_WAIT_S)
            frames.clear()


async def _read(device: Device, frames: _Backlog) -> None:
    failures = 0
    while True:
        connection = _DeviceConnection(device, frames)
        try:
            await connection.run()
        except (OSError, InputError) as error:
            _warn(f"no data from {device.host}:{device.port}", in_plain_words(error) or "timed out")
        failures = 1 if connection.has_forwarded else failures + 1
        await asyncio.sleep(backoff.delay_s(failures, 0.1, _LONGEST_WAIT_S))


class _DeviceConnection(asyncio.Protocol, asyncio.DatagramProtocol):
    def __init__(self, device: Device, frames: _Backlog) -> None:
        self.has_forwarded = False
        self._device, self._frames, self._splitter = device, frames, Splitter()
        self._session = Session(device.idcode, time.monotonic())
        self._send: Callable[[bytes], None] | None = None
        self._device_address = ""
        self._failure: Exception | None = None

    async def run(self) -> None:
        async with self._opened() as self._send:
            try:
                while self._failure is None:
                    self._forward(self._session.tick(time.monotonic()))
                    await asyncio.sleep(_TICK_S)
                raise self._failure
            finally:  # over UDP, a device would go on sending
                self._session.commands = [Command.STOP] * (self._failure is None)
                self._forward([])

    @contextlib.asynccontextmanager
    async def _opened(self) -> AsyncIterator[Callable[[bytes], None]]:
        loop, device = asyncio.get_running_loop(), self._device
        with contextlib.ExitStack() as transports:
            async with asyncio.timeout(SILENCE_S):
                link: Any
                if device.transport == "tcp":
                    link, _ = await loop.create_connection(lambda: self, device.host, device.port)
                else:
                    link, _ = await loop.create_datagram_endpoint(
                        lambda: self, remote_addr=(device.host, device.port)
                    )
            transports.callback(link.close)
            if (peer := link.get_extra_info("peername")) is None:
                raise ConnectionError("it closed the connection")
            self._device_address, own_address = peer[0], link.get_extra_info("sockname")[0]
            if device.data_port:
                data, _ = await loop.create_datagram_endpoint(lambda: self, (own_address, device.data_port))
                transports.callback(data.close)
            yield link.write if device.transport == "tcp" else link.sendto

    def data_received(self, data: bytes) -> None:
        self._receive(self._splitter.feed(data))

    def datagram_received(self, data: bytes, addr: tuple[Any, ...]) -> None:
        if addr[0] == self._device_address:
            self._receive(Splitter().feed(data))

    def error_received(self, exc: Exception) -> None:
        self._failure = self._failure or exc

    def connection_lost(self, exc: Exception | None) -> None:
        self.error_received(exc or ConnectionError("it closed the connection"))

    def _receive(self, frames: list[bytes]) -> None:
        try:
            for frame in frames:
                self._forward(self._session.receive(frame, time.monotonic()))
        except InputError as error:
            self.error_received(error)

    def _forward(self, frames: list[Described]) -> None:
        for frame in frames:
            self._frames.put_newest(frame)
        if frames and not self.has_forwarded and (configuration := self._session.configuration):
            self.has_forwarded = True
            log.info("receiving", pmus=len(configuration.stations), rate_fps=configuration.rate_fps)
        while self._send and self._session.commands:
            self._send(command_frame(self._device.idcode, self._session.commands.pop(0), int(time.time())))
