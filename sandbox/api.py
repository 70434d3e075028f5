"""Makes the few API requests that the sandbox itself needs. kubectl is too slow for polling."""

import http.client
import json
import ssl
from contextlib import closing
from pathlib import Path
from typing import Any

from sandbox.addresses import LOOPBACK
from sandbox.errors import SandboxError


class Api:
    def __init__(self, certificates: Path, port: int, *, host: str = LOOPBACK) -> None:
        self._host, self._port = host, port
        self._tls = ssl.create_default_context(cafile=certificates / "ca.crt")
        self._tls.load_cert_chain(certificates / "admin.crt", certificates / "admin.key")

    def get(self, path: str) -> Any:
        """Return the object, or None if it does not exist or the server is down."""
        body = self._try(path)
        return body and json.loads(body)

    def answers(self, path: str) -> bool:
        return self._try(path) is not None

    def create(self, path: str, resource: object) -> None:
        self._request("POST", path, json.dumps(resource))

    def delete(self, path: str) -> None:
        self._request("DELETE", path)

    def _try(self, path: str) -> bytes | None:
        try:
            return self._request("GET", path, timeout=2)
        except (OSError, http.client.HTTPException, SandboxError):
            return None

    def _request(self, method: str, path: str, body: str | None = None, timeout: float = 60) -> bytes:
        server = http.client.HTTPSConnection(self._host, self._port, timeout=timeout, context=self._tls)
        with closing(server):
            server.request(method, path, body, {"Content-Type": "application/json"})
            response = server.getresponse()
            content = response.read()
        if response.status >= 300:
            raise SandboxError(f"{method} {path} gave {response.status}: {content.decode()}")
        return content
