"""A client that uses the gateway's credentials, but only for what RBAC allows the signed-in user.

The checks sit below the client's methods, where the requests are sent. So no page can forget one, and a request of
a kind that is not known here is refused.
"""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar, cast
from urllib.parse import unquote

import aiohttp

from rota.client import AsyncClient, ForbiddenError
from rota.client.errors import as_client_errors
from rota.client.read_api import ReadApi
from rota.gateway.client import GatewayClient
from rota.kube.api import Api, ApiError, Json
from rota.kube.reviews import Permission, Reviews
from rota.model.records import Record
from rota.resources.base import API_VERSION, GROUP

R = TypeVar("R", bound=Record)

_OBJECT_PATH = re.compile(rf"/apis/{re.escape(API_VERSION)}(?:/namespaces/([^/]+))?/(\w+)(?:/([^/]+))?")
_READ_PATH = re.compile(r"/api/v1(?:/namespaces/([^/]+))?/(\w+)(?:/([^/]+)(?:/(\w+))?)?")
_VERBS = {"POST": "create", "PATCH": "patch"}
_HISTORY = {"Job": Permission("list", "jobruns"), "JobFlow": Permission("list", "jobflowruns")}
_KIND_OF_ROUTE = {"jobs": "Job", "runs": "Job", "pools": "Job", "flows": "JobFlow", "cycles": "JobFlow"}
_ROUTES_OF_BOTH_KINDS = ("jobs", "skips", "operator")
WHY_NO_LIVE_LOGS = "The shared console cannot read the logs of running pods"


class Rights:
    """Asks the API server what one user may do. Nothing is cached, so a revoked right ends at once."""

    def __init__(self, api: Api, user: Json) -> None:
        self._reviews, self._user = Reviews(api), user

    async def allow(self, permission: Permission, namespace: str | None, name: str | None = None) -> bool:
        return await self._reviews.allows(self._user, permission, namespace, name or "")

    def refusal(self, permission: Permission, namespace: str | None) -> str:
        where = f"in the namespace {namespace}" if namespace else "in all namespaces"
        return f"{self._user['username']} may not {permission} {where}"

    async def readable_kinds(self, namespace: str | None) -> list[str]:
        return [kind for kind, permission in _HISTORY.items() if await self.allow(permission, namespace)]


class _UserApi(Api):
    def __init__(self, api: Api, rights: Rights) -> None:
        self._gateway_api, self._rights = api, rights

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, body: object = None, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if not (match := _OBJECT_PATH.fullmatch(path)) or method not in ("GET", *_VERBS):
            raise ApiError(
                403, WHY_NO_LIVE_LOGS if "/pods/" in path else f"the gateway does not send {method} {path}"
            )
        namespace, resource, name = (part and unquote(part) for part in match.groups())
        permission = Permission(_VERBS.get(method, "get" if name else "list"), resource)
        if not await self._rights.allow(permission, namespace, name):
            raise ApiError(403, self._rights.refusal(permission, namespace))
        async with self._gateway_api.stream(method, path, body, **options) as response:
            yield response

    async def allows(
        self, verb: str, resource: str, *, group: str, namespace: str | None, name: str | None = None
    ) -> bool:
        return group == GROUP and await self._rights.allow(
            Permission(verb, *resource.split("/")), namespace, name
        )


class _UserReadApi:
    def __init__(self, read_api: ReadApi, rights: Rights) -> None:
        self._read_api, self._rights = read_api, rights

    async def get(self, shape: type[R], path: str, **query: object) -> R:
        with as_client_errors():
            query |= await self._authorize(path, query.get("kind"))
        # The gateway itself may read what a deleted namespace of the same name has left, but this user may not.
        return await self._read_api.get(shape, path, formerNamespaces=False, **query)

    async def _authorize(self, path: str, wanted_kind: object) -> Mapping[str, str]:
        """Apply the read API's own rules, and return the filter that hides a kind that the user may not read."""
        match = _READ_PATH.fullmatch(path)
        namespace, route, name, part = match.groups() if match else (None, "", None, None)
        if route in _ROUTES_OF_BOTH_KINDS and name is None and wanted_kind is None:
            if not (kinds := await self._rights.readable_kinds(namespace)):
                raise ApiError(403, self._rights.refusal(_HISTORY["Job"], namespace))
            return {"kind": kinds[0]} if len(kinds) == 1 and route != "operator" else {}
        kind = (
            str(wanted_kind) if route in _ROUTES_OF_BOTH_KINDS and name is None else _KIND_OF_ROUTE.get(route)
        )
        if kind not in _HISTORY:
            raise ForbiddenError(f"the gateway does not read {path}", status=403)
        permission = Permission("get", "jobruns", "log") if part == "log" else _HISTORY[kind]
        if not await self._rights.allow(permission, namespace, name if part == "log" else None):
            raise ApiError(403, self._rights.refusal(permission, namespace))
        return {}


class UserClient(AsyncClient):
    def __init__(self, gateway: GatewayClient, user: Json) -> None:
        self.rights = Rights(gateway.api, user)
        read_api = cast(ReadApi, _UserReadApi(gateway.read_api, self.rights))
        super().__init__(_UserApi(gateway.api, self.rights), read_api, "default", "")
        self._username = user["username"]
