"""Who may use the HTTP interface."""

import base64
import hmac

from aiohttp import web

from tsadaemon.errors import InputError
from tsadaemon.service.config import HttpSettings
from tsadaemon.service.host.addresses import host_and_port, is_loopback
from tsadaemon.service.host.paths import read_secret

MIN_TOKEN_CHARACTERS = 16


class Guard:
    def __init__(self, settings: HttpSettings) -> None:
        self._hosts = {host.lower() for host in (*settings.hosts, settings.address[0])} - {"0.0.0.0", "::"}
        self._token = settings.token_file and read_secret(settings.token_file, "http.token_file")
        if self._token and len(self._token) < MIN_TOKEN_CHARACTERS:
            raise InputError(f"http.token_file: a token needs at least {MIN_TOKEN_CHARACTERS} characters")

    def check(self, request: web.Request) -> None:
        """Raises the refusal."""
        if not self._is_our_host(request):  # another site's name can be made to resolve to this address
            raise web.HTTPForbidden(text="Unknown Host: list it in http.hosts.\n")
        if _is_cross_site(request):
            raise web.HTTPForbidden(text="Requests from other sites are refused.\n")
        if self._token and not hmac.compare_digest(_offered_token(request), self._token.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="tsadaemon", charset="UTF-8"'}
            raise web.HTTPUnauthorized(text="Give the token, as bearer or password.\n", headers=challenge)

    def _is_our_host(self, request: web.Request) -> bool:
        try:
            host, _ = host_and_port(request.headers.get("Host", ""), 0)
        except ValueError:
            return False
        return is_loopback(host) or host in self._hosts or host == request.get_extra_info("sockname", [""])[0]


def _is_cross_site(request: web.Request) -> bool:
    if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        return True
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != request.host.lower()


def _offered_token(request: web.Request) -> bytes:
    """Programs send a bearer token. A browser asks for a user and password, and any user will do."""
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return offered.encode(errors="replace")
    try:
        return base64.b64decode(offered).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
