"""POSTs each message, as JSON, to a URL."""

import hashlib
from urllib.parse import urlsplit

import aiohttp

from tsadaemon.service.config import WebhookSettings
from tsadaemon.service.host.paths import read_secret
from tsadaemon.service.host.tls import client_context
from tsadaemon.service.outputs.base import Output, Refused, Unreachable
from tsadaemon.service.outputs.parcel import Parcel

TIMEOUT_S = 10.0
_ABOUT_THIS_MESSAGE = {400, 409, 413, 422, 500}


class Webhook(Output):
    def __init__(self, settings: WebhookSettings) -> None:
        parts = urlsplit(settings.url)
        # The path of a chat service's webhook is its secret.
        self.name = f"webhook {parts.netloc} {hashlib.sha256(settings.url.encode()).hexdigest()[:6]}"
        self._settings = settings
        self._tls = client_context("webhooks", settings.ca_file) if parts.scheme == "https" else None
        self._headers = {"Content-Type": "application/json"}
        if settings.token_file:
            token = read_secret(settings.token_file, "webhooks.token_file")
            self._headers["Authorization"] = f"Bearer {token}"

    def wants(self, parcel: Parcel) -> bool:
        wanted_kind = parcel.alarm or self._settings.send == "events"
        return wanted_kind and (self._settings.tests or not parcel.message.test)

    async def send(self, parcel: Parcel, payload: bytes) -> None:
        try:
            async with aiohttp.request(
                "POST",
                self._settings.url,
                data=payload,
                headers=self._headers,
                ssl=self._tls or True,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=TIMEOUT_S),
            ) as response:
                status = response.status
        except TimeoutError:
            raise Unreachable(f"no answer in {TIMEOUT_S:.0f} s") from None
        except aiohttp.ClientConnectorError as error:
            raise Unreachable(str(error.os_error)) from None
        except aiohttp.ClientError as error:
            raise Unreachable(type(error).__name__) from None  # its text may hold the URL
        if status in _ABOUT_THIS_MESSAGE:
            raise Refused(f"HTTP {status}")
        if not 200 <= status < 300:
            raise Unreachable(f"HTTP {status}")
