"""POSTs each message, as JSON, to a URL."""

import hashlib
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from http.client import responses
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator

from tsadaemon.service.host.addresses import is_loopback
from tsadaemon.service.host.paths import read_secret
from tsadaemon.service.host.tls import client_context
from tsadaemon.service.outputs.base import Output, OutputSettings, Refused, Unreachable
from tsadaemon.service.outputs.entry import OutboxEntry
from tsadaemon.service.section import Location
from tsadaemon.words import in_plain_words

TIMEOUT_S = 10.0
LONGEST_RETRY_AFTER_S = 3600.0
_ABOUT_THIS_MESSAGE = {400, 409, 413, 422, 500}


class WebhookSettings(OutputSettings):
    url: str
    token_file: Location | None = None
    ca_file: Location | None = None
    send: Literal["alarms", "events", "margins"] = "alarms"
    tests: bool = False

    @field_validator("url")
    @classmethod
    def _is_http_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("expected an http:// or https:// URL")
        if parts.username:
            raise ValueError("keep credentials out of the URL: set token_file")
        return url

    @model_validator(mode="after")
    def _keeps_its_token(self) -> Self:
        parts = urlsplit(self.url)
        if self.token_file and parts.scheme == "http" and not is_loopback(parts.hostname or ""):
            raise ValueError("the token would cross the network unencrypted: use https://")
        return self

    @property
    def name(self) -> str:
        # The path of a chat service's webhook is its secret.
        kind = "margins-webhook" if self.send == "margins" else "webhook"
        return f"{kind} {urlsplit(self.url).netloc} {hashlib.sha256(self.url.encode()).hexdigest()[:6]}"

    def open(self) -> Output:
        return Webhook(self)


class Webhook(Output):
    def __init__(self, settings: WebhookSettings) -> None:
        self.name, self.settings = settings.name, settings
        is_https = urlsplit(settings.url).scheme == "https"
        self._tls = client_context("webhooks", settings.ca_file) if is_https else None
        self._headers = {"Content-Type": "application/json"}
        if settings.token_file:
            token = read_secret(settings.token_file, "webhooks.token_file")
            self._headers["Authorization"] = f"Bearer {token}"

    def wants(self, entry: OutboxEntry) -> bool:
        wanted_kind = self.settings.send == "events" or (entry.alarm and self.settings.send == "alarms")
        return wanted_kind and (self.settings.tests or not entry.message.test)

    async def send(self, entry: OutboxEntry, payload: bytes) -> None:
        await self.post(payload)

    async def post(self, payload: bytes) -> None:
        import aiohttp

        try:
            async with aiohttp.request(
                "POST",
                self.settings.url,
                data=payload,
                headers=self._headers,
                ssl=self._tls or True,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=TIMEOUT_S),
            ) as response:
                status, wait_s = response.status, retry_after_s(response.headers)
        except TimeoutError:
            raise Unreachable(f"no answer in {TIMEOUT_S:.0f} s") from None
        except aiohttp.ClientConnectorError as error:
            raise Unreachable(in_plain_words(error.os_error)) from None
        except aiohttp.ClientError:  # its text may hold the URL
            raise Unreachable("it hung up, or its answer is not HTTP") from None
        if 200 <= status < 300:
            return
        answer = f"it answers '{responses.get(status, 'Error')}' (HTTP {status})"
        if wait_s:
            raise Unreachable(f"{answer}, with a Retry-After of {wait_s:.0f} s", wait_s)
        raise Refused(answer) if status in _ABOUT_THIS_MESSAGE else Unreachable(answer)


def retry_after_s(headers: Mapping[str, str]) -> float:
    """The wait that `Retry-After` asks for, in seconds or as a date (RFC 9110). Zero if it is unreadable."""
    asked = headers.get("Retry-After", "").strip()
    if asked.isascii() and asked.isdigit():
        wait_s = float(asked)
    else:  # by the receiver's own clock, where it gives that
        wait_s = _epoch_s(asked) - (_epoch_s(headers.get("Date", "")) or time.time())
    return min(max(wait_s, 0.0), LONGEST_RETRY_AFTER_S)


def _epoch_s(http_date: str) -> float:
    try:
        return float(mktime_tz(parts)) if (parts := parsedate_tz(http_date)) else 0.0
    except (ValueError, OverflowError):
        return 0.0
