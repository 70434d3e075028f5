"""Gives a test's servers certificates of their own."""

import ssl
from datetime import UTC, datetime

from rota.setup.issuing import current_authority, current_server


def write_certificate(directory, *, made=None):
    """Write the files of a TLS Secret for `localhost`, from a new authority. Return the directory."""
    made = made or datetime.now(UTC)
    directory.mkdir(exist_ok=True)
    for name, text in (
        current_server(None, ["localhost"], current_authority(None, made), made).as_files().items()
    ):
        (directory / name).write_text(text)
    return directory


def server_context(directory):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(directory / "tls.crt", directory / "tls.key")
    return context


def with_tls(directory, host="127.0.0.1", **options):
    """Return the arguments for `Space.start_operator` that give it a TLS port and a plain one."""
    return {
        "host": host,
        "tls_directory": write_certificate(directory / "tls", **options),
        "plain_listen": f"{host}:0",
    }
