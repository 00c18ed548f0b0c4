"""One way to reach the broker, for every command: TLS, credentials, no Nagle, and plain errors."""

import contextlib
import secrets
import socket
import ssl
from collections.abc import AsyncIterator
from typing import Any

import aiomqtt
from aiomqtt.exceptions import MqttConnectError
from paho.mqtt.client import Client as Paho

from tsadaemon.errors import InputError
from tsadaemon.service.config import BrokerSettings
from tsadaemon.service.host.paths import read_secret
from tsadaemon.service.host.tls import client_context

BAD_CREDENTIALS = (0x86, 0x87)  # brokers answer a wrong password with either
# What this folder overrides or calls of the libraries' private parts. An override whose name has gone would
# just never be called, and the others would be missed only when a connection is lost.
_PRIVATE_PARTS = {
    aiomqtt.Client: ("_on_disconnect", "_on_publish"),
    Paho: ("_sock_recv", "_sock_close", "_loop_rc_handle"),
}


class HungUp(aiomqtt.MqttError):
    """The broker closed the connection without an answer."""


class Client(aiomqtt.Client):
    def _on_disconnect(self, *arguments: Any, **named: Any) -> None:
        # aiomqtt would sit out its whole time-out.
        if not self._connected.done():
            self._connected.set_exception(HungUp())
        super()._on_disconnect(*arguments, **named)


def client_options(broker: BrokerSettings) -> dict[str, Any]:
    """aiomqtt's arguments. Reads the secrets afresh, so that rotated ones are picked up."""
    _check_libraries()
    host, port = broker.address
    tls: ssl.SSLContext | None = None
    if broker.tls:
        tls = client_context("broker", broker.ca_file, broker.cert_file, broker.key_file)
    return {
        "hostname": host,
        "port": port,
        # A broker drops the older of two clients with one identifier.
        "identifier": f"tsa-{secrets.token_hex(8)}",
        "username": broker.username,
        "password": broker.password_file and read_secret(broker.password_file, "broker.password_file"),
        "tls_context": tls,
        "socket_options": [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    }


def _check_libraries() -> None:
    for owner, names in _PRIVATE_PARTS.items():
        if gone := [name for name in names if not hasattr(owner, name)]:
            raise InputError(
                f"the installed {owner.__module__} has no `{gone[0]}`: install tsadaemon again, so that it "
                "gets the versions of aiomqtt and paho-mqtt that it asks for"
            )


def client(broker: BrokerSettings, **options: Any) -> aiomqtt.Client:
    """An MQTT 3.1.1 client, not yet connected. `options` go to aiomqtt."""
    return Client(**client_options(broker) | options)


@contextlib.asynccontextmanager
async def connected(broker: BrokerSettings, **options: Any) -> AsyncIterator[aiomqtt.Client]:
    """For commands that do not reconnect: any trouble with the broker ends them with its cause."""
    try:
        async with client(broker, **options) as connection:
            yield connection
    except aiomqtt.MqttError as error:
        raise InputError(explain(error, broker)) from None


def explain(error: aiomqtt.MqttError, broker: BrokerSettings) -> str:
    """Why the connection failed, and what to look at."""
    who = f"the broker at {broker.url}"
    if isinstance(error, MqttConnectError):
        if error.rc not in BAD_CREDENTIALS:
            return f"{who} refused the connection: {error}"
        if broker.username:
            return f"{who} refused the user {broker.username}: wrong user name or password"
        return f"{who} needs a user name and password: set broker.username and broker.password_file"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return f"{who} has a certificate that cannot be trusted; check broker.ca_file and the host: {error}"
    if isinstance(error, HungUp):
        wants = "a client certificate that it trusts (broker.cert_file)" if broker.tls else "TLS (mqtts://)"
        return f"{who} hung up without an answer; it may need {wants}"
    return f"no connection to {who}: {error}"
