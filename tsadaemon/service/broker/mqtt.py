"""One way to reach the broker, for every command: TLS, credentials, the version of MQTT, and plain errors."""

import asyncio
import contextlib
import secrets
import ssl
from collections.abc import AsyncIterator
from typing import NamedTuple

import mqtt5
from mqtt5 import ConnAckReasonCode as Answer

from tsadaemon.errors import InputError
from tsadaemon.service.broker.connection import KEEPALIVE_S, BrokerError, Connection
from tsadaemon.service.broker.packets import in_words
from tsadaemon.service.config import BrokerSettings
from tsadaemon.service.host.paths import read_secret
from tsadaemon.service.host.tls import client_context
from tsadaemon.service.outputs.base import Refused
from tsadaemon.words import in_plain_words

CONNECT_TIMEOUT_S = 5.0
# How a broker may meet a version that it does not know. None is a hang-up, or silence.
_MAY_LACK_VERSION_5 = (
    None,
    Answer.UNSUPPORTED_PROTOCOL_VERSION,
    Answer.MALFORMED_PACKET,
    Answer.PROTOCOL_ERROR,
)


class Will(NamedTuple):
    """What the broker publishes if the connection ends with no goodbye: retained and at QoS 1, if it can."""

    topic: str
    payload: bytes


class Login(NamedTuple):
    password: bytes | None
    tls: ssl.SSLContext | None


def read_login(broker: BrokerSettings) -> Login:
    """Read for each connection, so that a rotated secret is picked up."""
    file = broker.password_file
    password = read_secret(file, "broker.password_file").encode() if file else None
    if max(len(password or b""), len((broker.username or "").encode())) >= 2**16:
        raise InputError("broker.username and broker.password_file: MQTT takes at most 65,535 bytes")
    tls = client_context("broker", broker.ca_file, broker.cert_file, broker.key_file) if broker.tls else None
    return Login(password, tls)


async def connect(broker: BrokerSettings, will: Will | None = None) -> Connection:
    """Speak MQTT 5 if the broker does, else 3.1.1. Raises BrokerError or InputError."""
    login = await asyncio.to_thread(read_login, broker)  # loading the system's authorities is slow
    version_5, qos, retain = True, 1, True
    while True:
        greeting = mqtt5.ConnectPacket(
            f"tsa-{secrets.token_hex(8)}",  # a broker drops the older of two clients with one identifier
            username=broker.username,
            password=login.password,
            clean_start=True,
            will=will and mqtt5.Will(will.topic, payload=will.payload, qos=mqtt5.QoS(qos), retain=retain),
            keep_alive=KEEPALIVE_S,
        )
        connection = await _open(broker, login.tls, version_5)
        answer = None
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CONNECT_TIMEOUT_S):
                    accepted = await connection.greet(greeting)
                    answer = accepted.reason_code if accepted else None
            hung_up = connection.ended.done()
        finally:
            if answer != Answer.SUCCESS:
                connection.abort()
        if answer == Answer.SUCCESS:
            return connection
        if answer == Answer.QUALITY_NOT_SUPPORTED and qos:
            qos = 0
        elif answer == Answer.RETAIN_NOT_SUPPORTED and retain:
            retain = False
        elif answer in _MAY_LACK_VERSION_5 and version_5:
            version_5 = False
        else:
            raise BrokerError(f"the broker at {broker.url} {_refusal(broker, answer, hung_up)}")


@contextlib.asynccontextmanager
async def connected(broker: BrokerSettings) -> AsyncIterator[Connection]:
    """For commands that do not reconnect: any trouble with the broker ends them with its cause."""
    try:
        connection = await connect(broker)
        try:
            yield connection
        finally:
            await connection.say_goodbye()
    except (BrokerError, Refused) as error:
        raise InputError(str(error)) from None


async def _open(broker: BrokerSettings, tls: ssl.SSLContext | None, version_5: bool) -> Connection:
    connection = Connection(broker.url, version_5)
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            await asyncio.get_running_loop().create_connection(lambda: connection, *broker.address, ssl=tls)
    except ssl.SSLCertVerificationError as error:
        raise BrokerError(
            f"the broker at {broker.url} has a certificate that cannot be trusted; check broker.ca_file and "
            f"the host: {error.verify_message}"
        ) from None
    except (OSError, UnicodeError) as error:
        raise BrokerError(f"no connection to the broker at {broker.url}: {_cause(error)}") from None
    return connection


def _cause(error: Exception) -> str:
    return in_plain_words(error) or (
        "it does not answer" if isinstance(error, TimeoutError) else "it hung up"
    )


def _refusal(broker: BrokerSettings, answer: Answer | None, hung_up: bool) -> str:
    if answer is None:
        wants = "a client certificate that it trusts (broker.cert_file)" if broker.tls else "TLS (mqtts://)"
        return f"hung up without an answer; it may need {wants}" if hung_up else "does not answer"
    if answer not in (Answer.BAD_USER_NAME_OR_PASSWORD, Answer.NOT_AUTHORIZED):
        return f"refused the connection: {in_words(int(answer))}"
    if broker.username:
        return f"refused the user {broker.username}: wrong user name or password"
    return "needs a user name and password: set broker.username and broker.password_file"
