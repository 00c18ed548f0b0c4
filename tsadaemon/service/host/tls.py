"""TLS. Verification of a server cannot be turned off."""

import ssl
from pathlib import Path

from tsadaemon.errors import InputError


def client_context(
    section: str, ca_file: Path | None, cert_file: Path | None = None, key_file: Path | None = None
) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"{section}.ca_file: cannot use {ca_file}: {error.strerror}") from None
    if cert_file:
        _load_identity(context, section, cert_file, key_file)
    return context


def server_context(cert_file: Path, key_file: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _load_identity(context, "http", cert_file, key_file)
    return context


def _load_identity(context: ssl.SSLContext, section: str, cert_file: Path, key_file: Path | None) -> None:
    try:
        # With no password at all, OpenSSL would prompt for an encrypted key's and hang the service.
        context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        raise InputError(
            f"{section}.cert_file, {section}.key_file: expected a PEM certificate and its unencrypted "
            f"key: {error.strerror}"
        ) from None
