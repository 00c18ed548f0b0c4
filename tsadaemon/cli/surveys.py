"""For `check`: listen to the broker for a moment, and print what was found."""

import asyncio
import contextlib
import sys
import textwrap
import time

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.checks.survey import Arriving, Message, Survey, message_source, survey
from tsadaemon.assess.health import Finding
from tsadaemon.formats.decoder import is_configuration, subscriptions
from tsadaemon.formats.headings import is_voltage
from tsadaemon.frames.recording import NS
from tsadaemon.service import fast_receive, mqtt
from tsadaemon.service.config import Config
from tsadaemon.words import listed, printable

_MOST_BYTES = 256 * 2**20
_OLD_S = 2.0
_WIDTH = 110


def survey_of_stream(config: Config, bundle: Bundle | None, seconds: float) -> Survey:
    filters = subscriptions(config.channel_map, config.prefix)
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
    """From the first message on, which is waited for as long again."""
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

    async with mqtt.connected(config.broker) as client:
        fast_receive.attach(client, keep, config.limits.payload_kb << 10, oversized.append)
        await client.subscribe([(topic_filter, 0) for topic_filter in filters])
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(started.wait(), seconds)
            await asyncio.sleep(seconds)
    return messages, len(oversized)


def show(found: Survey, bundle: Bundle | None) -> None:
    if found.pmus:
        print(f"In {found.seconds:.1f} s of data:\n")
        width = min(40, max(3, *map(len, found.pmus)))
        print(f"{'PMU':{width}}   FPS  LOSS    DELAY  CLOCK     CHANNELS")
        for name, pmu in found.pmus.items():
            print(printable(f"{name:{width}} {_described(pmu)}"))
        print()
    if not found.findings:
        print(
            f"Nothing is wrong: the data suits {bundle.label}."
            if bundle
            else "Nothing is wrong with the data."
        )
        return
    print("Found (! stops confident verdicts):\n")
    _show_findings(found.findings)
    if found.proposed_map:
        print("\nProposed, in place of the configuration's [channel_map]:\n")
        print(found.proposed_map)
        print("With that map, there remains:\n" if found.remaining else "With that map, nothing is wrong.")
        _show_findings(found.remaining or [])
    if bundle and any(
        one.kind == "unknown" for one in found.remaining or found.findings * (not found.proposed_map)
    ):
        print('\nName a PMU with [channel_map.pmus."its name"] and name = "BUS16", or use --bundle none.')


def _described(pmu: Arriving) -> str:
    health = pmu.health
    rate = f"{health.rate_fps:.0f}" if health.rate_fps else "-"
    delay = "-" if health.delay_ms is None else f"{health.delay_ms:.0f} ms"
    channels = [
        f"{name} {_size(value, 'V' if is_voltage(name) else 'A')}" for name, value in pmu.magnitudes.items()
    ]
    return f"{rate:>5} {health.loss:5.0%} {delay:>8}  {health.clock:9} {listed(channels, most=8)}"


def _size(value: float | None, unit: str) -> str:
    if value is None:
        return "-"
    return f"{value / 1e3:.4g} k{unit}" if value >= 1e3 else f"{value:.4g} {unit}"


def _show_findings(findings: list[Finding]) -> None:
    for finding in findings:
        label = f"{'!' if finding.doubt else ' '} {finding.kind:18}"
        text = printable(finding.text)
        print(
            textwrap.fill(
                text,
                _WIDTH,
                initial_indent=label,
                subsequent_indent=" " * len(label),
                break_on_hyphens=False,
                break_long_words=False,
            )
        )
