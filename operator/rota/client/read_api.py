"""Sends requests to the read API, through the API server's service proxy or directly to a URL."""

import asyncio
import random
import time
from collections.abc import Mapping
from datetime import datetime
from typing import TypeVar

import aiohttp
from pydantic import ValidationError

from rota.client.discovery import DEFAULT_SERVICE, Service, find_service, named_namespace
from rota.client.errors import (
    ForbiddenError,
    InvalidError,
    RotaError,
    UnavailableError,
    as_client_errors,
    error_for_status,
)
from rota.client.viewer import ViewerTokens, viewer_account
from rota.kube.api import Api, ApiError
from rota.kube.connection import Connection
from rota.model.custom_object import Name
from rota.model.records import Record
from rota.model.target import Target
from rota.resources.values import format_instant

R = TypeVar("R", bound=Record)

_TIMEOUT = aiohttp.ClientTimeout(total=90, sock_connect=10)
_BUSY_SECONDS = 15


class _BusyError(Exception):
    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ReadApi:
    def __init__(self, connection: Connection, direct: aiohttp.ClientSession, target: Target) -> None:
        self._connection, self._direct, self._target = connection, direct, target
        self._api = Api(connection)
        self._viewer = ViewerTokens(self._api)
        self._service: Service | None = None
        self._setup_lock = asyncio.Lock()
        if target.server and not target.server.startswith(("http://", "https://")):
            raise InvalidError(f'the server "{target.server}" is not a URL such as http://localhost:8180')

    async def get(self, shape: type[R], path: str, **query: object) -> R:
        params = {name: _query_value(value) for name, value in query.items() if value is not None}
        token = await self._token()
        try:
            body = await self._send_patiently(path, params, token)
        except ForbiddenError as error:
            if error.status != 401 or not (fresh := await self._renew_token(token)):
                raise
            body = await self._send_patiently(path, params, fresh)
        try:
            return shape.model_validate_json(body)
        except ValidationError as error:
            raise RotaError(
                f"{self._target.server or self._service} does not answer as Rota does; check the address"
            ) from error

    async def _send_patiently(self, path: str, params: Mapping[str, str], token: str) -> bytes:
        """Sends a request, and repeats it for a while if Rota says that it is past a limit."""
        give_up = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                return await self._send(path, params, token)
            except _BusyError as busy:
                # The jitter keeps callers that were refused together from coming back together.
                delay = max(busy.retry_after, 1) * random.uniform(1, 1.5)
                if time.monotonic() + delay > give_up:
                    raise UnavailableError(f"Rota is busy: {busy}; try again later", status=429) from None
                await asyncio.sleep(delay)

    async def _send(self, path: str, params: Mapping[str, str], token: str) -> bytes:
        if server := self._target.server:
            return await self._send_direct(server.rstrip("/") + path, params, token)
        service = await self._find_service()
        try:
            async with self._api.stream(
                "GET", service.proxy + path, params=params, headers={"X-Rota-Token": token}, timeout=_TIMEOUT
            ) as response:
                return await response.read()
        except ApiError as error:
            if error.status == 429:
                raise _BusyError(str(error), error.retry_after) from error
            where = f"Rota does not answer at the Service {service}: " if error.status > 500 else ""
            raise error_for_status(error.status, f"{where}{error}") from error

    async def _send_direct(self, url: str, params: Mapping[str, str], token: str) -> bytes:
        headers = {"Authorization": f"Bearer {token}"}
        try:
            async with self._direct.get(
                url, params=params, headers=headers, timeout=_TIMEOUT, allow_redirects=False
            ) as response:
                if response.status == 200:
                    return await response.read()
                error_body = await response.json() if response.content_type == "application/json" else {}
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = str(error) or "timed out"
            raise UnavailableError(f"no answer from Rota at {self._target.server}: {cause}") from error
        if isinstance(error_body, dict) and "message" in error_body:
            if response.status == 429:
                delay = response.headers.get("Retry-After", "")
                raise _BusyError(str(error_body["message"]), int(delay) if delay.isdecimal() else 0)
            raise error_for_status(response.status, str(error_body["message"]))
        raise UnavailableError(f"{self._target.server} does not answer as Rota does: HTTP {response.status}")

    async def _find_service(self) -> Service:
        async with self._setup_lock:
            if self._service is None:
                self._service = await find_service(self._api, self._target, self._connection.namespace)
            return self._service

    async def _token(self) -> str:
        """Returns the caller's own token if the Service is trusted with it, and otherwise a viewer token."""
        service = None if self._target.server else await self._find_service()
        own_token = await self._connection.bearer_token()
        if own_token and (service is None or service.trusted):
            return own_token
        candidates = [service.name] if service else await self._likely_services()
        async with self._setup_lock:
            for candidate in candidates:
                if token := await self._viewer.token(candidate):
                    return token
        raise ForbiddenError(_why_no_token(candidates[0], has_own=bool(own_token)), status=403)

    async def _likely_services(self) -> list[Name]:
        named = await named_namespace(self._api, self._target)
        namespaces = [named] if named else [DEFAULT_SERVICE.namespace, self._connection.namespace]
        return [
            Name(namespace, self._target.rota_service or DEFAULT_SERVICE.name) for namespace in namespaces
        ]

    async def _renew_token(self, refused: str) -> str | None:
        """Returns a new token to replace one that was refused, or None if only the same one is available."""
        self._viewer.forget()
        with as_client_errors():
            await self._connection.renewed_token(refused)
        fresh = await self._token()
        return None if fresh == refused else fresh


def _why_no_token(service: Name, *, has_own: bool) -> str:
    if has_own:
        return (
            f"the Service {'/'.join(service)} looks like Rota's, but anyone in that namespace could have made it,"
            f" so it is not shown your token; if it is Rota's, give --rota-namespace {service.namespace}"
        )
    return (
        "Rota's read API needs a token, your kubeconfig has none, and you cannot get one of the service account"
        f" {'/'.join(viewer_account(service))} (create on serviceaccounts/token); ask for that right, or use a"
        " kubeconfig with a token"
    )


def _query_value(value: object) -> str:
    return format_instant(value) if isinstance(value, datetime) else str(value)
