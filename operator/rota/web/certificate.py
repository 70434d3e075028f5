"""Holds the certificate of the TLS port, and follows the changes to its files."""

import asyncio
import ssl
from datetime import datetime
from pathlib import Path

import structlog
from cryptography import x509

from rota.model.installation import AUTHORITY_FILE

log = structlog.get_logger()

_POLL_SECONDS = 2
_CHAIN_FILE, _KEY_FILE = "tls.crt", "tls.key"


class Certificate:
    authority: str
    expire_time: datetime

    def __init__(self, directory: Path) -> None:
        """The directory has the files of a Kubernetes TLS Secret. Raises OSError or ValueError."""
        self._directory = directory
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._loaded = b""
        self._load()

    async def follow_files(self) -> None:
        complaint = None
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                self._load()
                complaint = None
            except (OSError, ValueError) as error:
                if str(error) != complaint:
                    log.warning("The new certificate is unusable, so the earlier one stays", cause=str(error))
                complaint = str(error)

    def _load(self) -> None:
        chain_file, key_file = self._directory / _CHAIN_FILE, self._directory / _KEY_FILE
        chain = chain_file.read_bytes()
        self.authority = (self._directory / AUTHORITY_FILE).read_text(encoding="ascii")
        if chain != self._loaded:
            # A key that does not match would leave the context without any, so another context tries it first.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(chain_file, key_file)
            self.context.load_cert_chain(chain_file, key_file)
            self.expire_time = x509.load_pem_x509_certificate(chain).not_valid_after_utc
            self._loaded = chain
