"""A client that uses the gateway's credentials, but only for what RBAC allows the signed-in user.

The checks sit below the client's methods, where the requests are sent. So no page can forget one, and a request of
a kind that is not known here is refused.
"""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any, TypeVar, cast, get_args
from urllib.parse import unquote

import aiohttp

from rota.client import AsyncClient, ForbiddenError
from rota.client.errors import as_client_errors
from rota.client.read_api import ReadApi
from rota.gateway.client import GatewayClient
from rota.gateway.sign_in.namespaces import KnownNamespaces
from rota.kube.api import Api, ApiError, Json
from rota.kube.reviews import DETAIL_PERMISSIONS, LIST_PERMISSIONS, LOG_PERMISSION, Permission, Reviews
from rota.model.custom_object import Name
from rota.model.job_records import ProblemKind
from rota.model.records import Record, WorkKind
from rota.model.run_references import split_reference
from rota.model.submission import RunChange
from rota.resources.base import API_VERSION, GROUP
from rota.resources.flow import APPROVE_PERMISSION, DECISIONS
from rota.resources.kinds import CYCLE, FLOW

R = TypeVar("R", bound=Record)

_OBJECT_PATH = re.compile(rf"/apis/{re.escape(API_VERSION)}(?:/namespaces/([^/]+))?/(\w+)(?:/([^/]+))?")
_READ_PATH = re.compile(r"/api/v1(?:/namespaces/([^/]+))?/(\w+)(?:/([^/]+)(?:/(\w+))?)?")
_VERBS = {"POST": "create", "PATCH": "patch"}
_READ_SECONDS = 10
_LOG_PARTS = ("log", "livelog")
_KIND_OF_ROUTE = {"jobs": "Job", "runs": "Job", "pools": "Job", "flows": "JobFlow", "cycles": "JobFlow"}
_ROUTES_OF_BOTH_KINDS = ("jobs", "skips", "operator", "report", "failures", "audit")
_WITH_DETAILS = ("report", "failures", "changes", "template")


class Rights:
    """Asks the API server what one user may do. Nothing is cached, so a revoked right ends at once."""

    def __init__(self, api: Api, user: Json) -> None:
        self._reviews, self._user = Reviews(api), user
        self.username: str = user["username"]

    async def allow(self, permission: Permission, namespace: str | None, name: str | None = None) -> bool:
        return await self._reviews.allows(self._user, permission, namespace, name or "")

    def refusal(self, permission: Permission, namespace: str | None) -> str:
        where = f"in the namespace {namespace}" if namespace else "in all namespaces"
        return f"{self._user['username']} may not {permission} {where}"

    async def readable(self, kinds: Sequence[str], namespace: str | None) -> list[str]:
        """Return those of the kinds that the user may read. Raises ApiError if there is none."""
        allowed = [kind for kind in kinds if await self.allow(LIST_PERMISSIONS[kind], namespace)]
        if not allowed:
            raise ApiError(403, self.refusal(LIST_PERMISSIONS[kinds[0]], namespace))
        return allowed


class _UserApi(Api):
    def __init__(self, api: Api, rights: Rights, *, serves_all: bool) -> None:
        self._gateway_api, self._rights, self._serves_all = api, rights, serves_all

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, body: object = None, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if not (match := _OBJECT_PATH.fullmatch(path)) or method not in ("GET", *_VERBS):
            raise ApiError(403, f"the gateway does not send {method} {path}")
        namespace, resource, name = (part and unquote(part) for part in match.groups())
        permission = Permission(_VERBS.get(method, "get" if name else "list"), resource)
        if not await self._rights.allow(permission, namespace, name):
            raise ApiError(403, self._rights.refusal(permission, namespace))
        if resource == CYCLE.plural and _has_decision(body):
            await self._check_approver(method, path, namespace)
        async with self._gateway_api.stream(method, path, body, **options) as response:
            yield response

    async def _check_approver(self, method: str, path: str, namespace: str | None) -> None:
        """The admission policy sees only the gateway's own account, so the user's right is checked here."""
        if method != "PATCH":
            raise ApiError(403, "a new JobFlowRun cannot have an Approve or a Reject")
        timeout = aiohttp.ClientTimeout(total=_READ_SECONDS)
        async with self._gateway_api.stream("GET", path, timeout=timeout) as response:
            flow = (await response.json())["spec"]["flowName"]
        permission = Permission(APPROVE_PERMISSION, FLOW.plural)
        if not await self._rights.allow(permission, namespace, flow):
            raise ApiError(403, self._rights.refusal(permission, namespace))

    async def allows(
        self, verb: str, resource: str, *, group: str, namespace: str | None, name: str | None = None
    ) -> bool:
        if namespace is None and not self._serves_all:
            # A gateway that serves only some namespaces may not ask for all itself.
            return False
        return group == GROUP and await self._rights.allow(
            Permission(verb, *resource.split("/")), namespace, name
        )


def _has_decision(body: object) -> bool:
    """Whether an object or a patch holds an Approve or a Reject."""
    if isinstance(body, dict):
        return body.get("action") in DECISIONS or _has_decision(list(body.values()))
    return isinstance(body, list | tuple) and any(map(_has_decision, body))


class _UserReadApi:
    def __init__(self, read_api: ReadApi, rights: Rights) -> None:
        self._read_api, self._rights = read_api, rights

    async def get(self, shape: type[R], path: str, **query: object) -> R:
        return await self._read_api.get(shape, path, **await self._narrowed(path, query))

    async def lines(self, shape: type[R], path: str, **query: object) -> AsyncGenerator[R]:
        async with aclosing(self._read_api.lines(shape, path, **await self._narrowed(path, query))) as lines:
            async for line in lines:
                yield line

    async def change_run(self, run: Name, change: RunChange) -> bool:
        permission = Permission("patch", "jobruns")
        with as_client_errors():
            if not await self._rights.allow(permission, *run):
                raise ApiError(403, self._rights.refusal(permission, run.namespace))
        return await self._read_api.change_run(
            run, change.model_copy(update={"on_behalf_of": self._rights.username})
        )

    async def _narrowed(self, path: str, query: Mapping[str, object]) -> dict[str, object]:
        with as_client_errors():
            kind_filter = await self._authorize(path, query.get("kind"))
            withheld = await self._withheld_details(path)
        # The gateway itself may read what a deleted namespace of the same name has left, but this user may not.
        return {**query, **kind_filter, "withhold": withheld, "formerNamespaces": False}

    async def _withheld_details(self, path: str) -> str | None:
        """Name the lines of logs and the parts of specs that the gateway may see, but that the user may not."""
        match = _READ_PATH.fullmatch(path)
        if match is None or (match[4] or match[2]) not in _WITH_DETAILS:
            return None
        names = [
            name
            for name, needed in DETAIL_PERMISSIONS.items()
            if not await self._rights.allow(needed, match[1])
        ]
        return ",".join(names) or None

    async def _authorize(self, path: str, wanted_kind: object) -> Mapping[str, str]:
        """Apply the read API's own rules, and return the filter that hides the kinds that the user may not read."""
        match = _READ_PATH.fullmatch(path)
        namespace, route, name, part = match.groups() if match else (None, "", None, None)
        if route == "logs":
            if not await self._rights.allow(LOG_PERMISSION, namespace):
                raise ApiError(403, self._rights.refusal(LOG_PERMISSION, namespace))
            return {}
        if route == "problems":
            return {"kinds": ",".join(await self._rights.readable(get_args(ProblemKind), namespace))}
        if route in _ROUTES_OF_BOTH_KINDS and name is None and wanted_kind is None:
            kinds = await self._rights.readable(get_args(WorkKind), namespace)
            return {"kind": kinds[0]} if len(kinds) == 1 and route != "operator" else {}
        kind = (
            str(wanted_kind) if route in _ROUTES_OF_BOTH_KINDS and name is None else _KIND_OF_ROUTE.get(route)
        )
        if kind is None or kind not in get_args(WorkKind):
            raise ForbiddenError(f"the gateway does not read {path}", status=403)
        if part not in _LOG_PARTS:
            await self._rights.readable([kind], namespace)
        elif not await self._rights.allow(LOG_PERMISSION, namespace, split_reference(name or "")[0]):
            raise ApiError(403, self._rights.refusal(LOG_PERMISSION, namespace))
        return {}


class UserClient(AsyncClient):
    def __init__(self, gateway: GatewayClient, namespaces: KnownNamespaces, user: Json) -> None:
        rights = Rights(gateway.api, user)
        api = _UserApi(gateway.api, rights, serves_all=namespaces.serves_all)
        super().__init__(
            api, cast(ReadApi, _UserReadApi(gateway.read_api, rights)), "default", "", user["username"]
        )
        self._namespaces = namespaces

    # The names that these two return are only candidates. The user gets to see those that a review allows.

    async def namespaces(self) -> list[str]:
        return await self._namespaces.all()

    async def namespaces_with_jobs(self) -> list[str]:
        return await self._namespaces.with_jobs()
