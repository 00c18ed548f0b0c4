"""Listen to the broker for a moment, and survey what came."""

import asyncio
import contextlib
import sys
import time

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.health import Finding
from tsadaemon.checks.survey import Message, Survey, message_source, survey
from tsadaemon.errors import InputError
from tsadaemon.formats.decoder import is_configuration, subscriptions
from tsadaemon.frames.recording import NS
from tsadaemon.service.broker import mqtt
from tsadaemon.service.broker.splitter import Inbox
from tsadaemon.service.config import Config

_MOST_BYTES = 256 * 2**20
_OLD_S = 2.0


def survey_of_stream(config: Config, bundle: Bundle | None, seconds: float) -> Survey:
    filters = subscriptions(config.channel_map, config.prefix, shared=False)
    print(f"Listening on {', '.join(filters)} for {seconds:g} s", file=sys.stderr, flush=True)
    messages, oversized = asyncio.run(_listen(config, filters, seconds))
    ended_ns = time.time_ns() - round((time.monotonic() - messages[-1][2]) * NS) if messages else 0
    if not messages and not oversized:
        text = f"Nothing arrived on {', '.join(filters)}: check the topics, and the broker's access rules."
        return Survey(0, None, {}, [Finding("silent", text)])
    malformed: dict[int, str] = {}
    found = survey(message_source(messages, config.prefix, malformed), config.channel_map, bundle, seconds)
    of_the_stream = []
    if malformed:
        text = f"{len(malformed):,} of {len(messages):,} payloads are malformed; {malformed[min(malformed)]}."
        of_the_stream.append(Finding("malformed", text))
    if oversized:
        text = f"{oversized:,} payloads are over limits.payload_kb ({config.limits.payload_kb})."
        of_the_stream.append(Finding("malformed", text))
    if found.newest_ns is not None and abs(age_s := (ended_ns - found.newest_ns) / NS) > _OLD_S:
        text = f"Stamps are {abs(age_s):,.0f} s {'behind' if age_s > 0 else 'ahead of'} this host's clock"
        of_the_stream.append(Finding("age", f"{text}, so `age_ms` and `late` will be wrong."))
    found.findings += of_the_stream
    if found.remaining is not None:
        found.remaining += of_the_stream
    return found


async def _listen(config: Config, filters: list[str], seconds: float) -> tuple[list[Message], int]:
    """Wait up to `seconds` for a first message, and then listen for `seconds`."""
    messages: list[Message] = []
    oversized: list[int] = []
    started, room = asyncio.Event(), _MOST_BYTES

    def keep(topic: str, payload: bytes, retained: bool, now_s: float) -> None:
        nonlocal room
        room -= len(payload) + len(topic) + 200
        if room > 0 and (not retained or is_configuration(payload)):
            messages.append((topic, payload, now_s))
        if not retained:
            started.set()

    async with mqtt.connected(config.broker) as connection:
        connection.deliver_to(Inbox(keep, oversized.append, config.limits.payload_kb << 10))
        await connection.subscribe(filters)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(started.wait(), seconds)
            await asyncio.sleep(seconds)
        if connection.ended.done():
            raise InputError(connection.ended.result())
    return messages, len(oversized)
