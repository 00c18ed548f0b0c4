"""Streams one source to the broker, and shows what the daemon says of it."""

import sys
from dataclasses import replace

import msgspec
import numpy as np

from tsadaemon.assess.message import EventMessage
from tsadaemon.service.config import Config
from tsadaemon.words import printable
from tsadaemon_replay.link import DaemonSilent, Run, open_link
from tsadaemon_replay.live import LiveGuard
from tsadaemon_replay.pace import paced
from tsadaemon_replay.source import Source

_PROBE_S = 2.0  # a daemon that answers later is still heard
_LIVE_SETTLING_S = 3.0  # the live pipeline has no end mark: it settles its events once the frames stop


async def stream(
    config: Config,
    source: Source,
    rng: np.random.Generator,
    speed: float,
    *,
    live: bool = False,
    as_json: bool = False,
) -> bool:
    """False if a daemon began to take the frames and did not take them all."""
    async with open_link(config) as link:
        with link.run("replay") as run:
            run.on_message = _print_json if as_json else _print_text
            guard = await LiveGuard.take_over(run, config) if live else None
            if not await link.find_daemon(_PROBE_S):
                _say(f"{link.absent_daemon(config.broker.url)}. Publishing all the same.")
            if live:
                source = source.as_of_now()
                source = replace(source, chunks=(replace(chunk, test=True) for chunk in source.chunks))
            _say(f"Publishing {source.description} to {run.frames_topic}")
            try:
                async for frames in paced(source.chunks, source.delivery, rng, speed):
                    if guard:
                        guard.refuse_beside_others()
                    await run.send(frames)
                await run.end()
            except DaemonSilent as error:
                _say(f"Stopped after {run.frames_sent:,} frames: {error}.")
                return False
            if live and link.daemons:
                await link.until(lambda: run.messages and run.messages[-1].outcome, _LIVE_SETTLING_S)
    _conclude(source, run, as_json)
    return not run.shed


def _conclude(source: Source, run: Run, as_json: bool) -> None:
    sent = f"Sent {run.frames_sent:,} frames"
    if not run.link.daemons and not run.messages:
        _say(f"{sent}, and no daemon answered.")
    elif run.shed:
        _say(f"{sent}, but the daemon dropped some: {printable(run.shed)}")
    elif not run.messages:
        _say(f"{sent}. The daemon took them all and found no fault.")
    if source.truth and as_json:
        print(msgspec.json.encode({"truth": source.truth}).decode())
    elif source.truth:
        print(f"In truth, {source.truth.story}.")


def _print_json(message: EventMessage) -> None:
    print(msgspec.json.encode(message).decode(), flush=True)


def _print_text(message: EventMessage) -> None:
    details = [f"revision {message.revision}: {message.verdict}"]
    if message.p_unstable is not None:
        details.append(f"p_unstable {message.p_unstable:.3f}")
    if message.severity:
        details.append(f"{message.severity} alarm")
    if message.outcome:
        details.append(f"outcome {message.outcome}")
    heading = " ".join(filter(None, [message.instance, message.start_time, ", ".join(details)]))
    print(f"{printable(heading)}\n    {printable(message.reason)}", flush=True)


def _say(text: str) -> None:
    print(text, file=sys.stderr)
