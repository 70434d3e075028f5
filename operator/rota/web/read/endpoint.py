"""The steps that all routes of the read API share: authenticate, parse the query, and authorize."""

import re
from collections.abc import Awaitable, Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from aiohttp import web

from rota.kube.api import ApiError
from rota.kube.cache import Cache
from rota.kube.reviews import DETAIL_PERMISSIONS, LIST_PERMISSIONS, Permission
from rota.model.records import LiveLogLine, LogRecord, Page, Record
from rota.model.run_references import split_reference
from rota.receivers import Receivers
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.store.reading.scope import JobScope
from rota.store.session import Session
from rota.web.callers import tenant_of
from rota.web.leader_desk import LeaderDesk
from rota.web.read.conditions import with_conditions
from rota.web.read.live_log import LiveLogResponse
from rota.web.read.log_response import LogResponse
from rota.web.read.queries import Query
from rota.web.services import SERVICES, Services, authenticated_user, refusal
from rota.web.shares import Shares
from rota.web.streaming import streaming

Result = Record | LogResponse | LiveLogResponse

LINES_OF_JSON = "application/x-ndjson"

_VALID_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class RecordNotFoundError(Exception):
    pass


@dataclass(frozen=True)
class ReadContext:
    session: Session
    scope: JobScope
    """The namespace and kinds that the caller may see."""
    name: str
    """The name in the URL path, or "" if the route has none. That of a run may be NAME@ID."""
    receivers: Receivers
    cache: Cache
    desk: LeaderDesk | None
    details: Container[str] = ()
    """Those of the endpoint's `details` that the caller may see."""


@dataclass(frozen=True)
class CacheContext:
    services: Services
    namespace: str | None
    kinds: Sequence[str]
    """The kinds that the caller may see."""


@dataclass(frozen=True)
class Endpoint:
    path: str
    summary: str
    handler: Callable[[Any, Any], Awaitable[Result]]
    """Its type annotations define the route's query parameters and its response.

    It gets a ReadContext, or a CacheContext if it must answer without the database.
    """
    uses_database: bool = field(default=True, kw_only=True)
    kinds: tuple[str, ...] = ("Job",)
    """The kinds that the route can return. The query parameter `kind` or `kinds` may choose among them."""
    permission: Permission | None = None
    """If set, the caller needs this permission, on the named run if there is one, instead of the right to list runs."""
    details: tuple[str, ...] = field(default=(), kw_only=True)
    """The names in DETAIL_PERMISSIONS of what the answer includes only for a caller who has that right too."""
    shares: Callable[[Services], Shares] | None = field(default=None, kw_only=True)
    """What limits its requests, if that is not what limits others with the same kind of answer."""
    shows_former_namespaces: bool = False
    """Whether a cluster-wide reader also gets the records of deleted namespaces that had the same name."""

    @property
    def names_a_run(self) -> bool:
        return "/runs/{name}" in self.path or "/cycles/{name}" in self.path

    @property
    def query_type(self) -> type[Query]:
        _, query, _ = self.handler.__annotations__.values()
        return cast(type[Query], query)

    @property
    def returns_log(self) -> bool:
        return self.handler.__annotations__["return"] is LogResponse

    @property
    def returns_live_log(self) -> bool:
        return self.handler.__annotations__["return"] is LiveLogResponse

    @property
    def response_type(self) -> type[Record]:
        if self.returns_live_log:
            return LiveLogLine
        if self.returns_log:
            return Page[LogRecord]
        return cast(type[Record], self.handler.__annotations__["return"])

    async def handle(self, request: web.Request) -> web.StreamResponse:
        services = request.app[SERVICES]
        user = await authenticated_user(request)
        try:
            query = parse(self.query_type, self._query_parameters(request))
            scope = await self._authorize(request, user, query.requested_kinds)
            # The share is the namespace's, because a tenant can create any number of service accounts.
            owner = scope.namespace or ("all namespaces", tenant_of(user))
            if not self.uses_database:
                return await _respond(
                    request,
                    owner,
                    await self.handler(CacheContext(services, scope.namespace, scope.kinds), query),
                )
            async with self._readers(services).place(owner):
                scope = await self._limit_to_readable_owners(services, user, scope, query.former_namespaces)
                details = [
                    name
                    for name in self.details
                    if name not in query.withheld_details
                    and await services.callers.allows(user, DETAIL_PERMISSIONS[name], scope.namespace)
                ]
                async with services.read_connections.place(owner), services.pool.transaction() as session:
                    name = request.match_info.get("name", "")
                    context = ReadContext(
                        session, scope, name, services.receivers, services.cache, services.desk(), details
                    )
                    result = await self.handler(context, query)
                if isinstance(result, Record):
                    result = with_conditions(result, services.cache)
                return await _respond(request, owner, result)
        except SpecError as error:
            raise refusal(web.HTTPBadRequest, str(error)) from None
        except RecordNotFoundError as error:
            raise refusal(web.HTTPNotFound, str(error)) from None

    def _readers(self, services: Services) -> Shares:
        if self.shares:
            return self.shares(services)
        if self.returns_live_log:
            return services.live_logs
        return services.log_readers if self.returns_log else services.readers

    def _query_parameters(self, request: web.Request) -> dict[str, str]:
        for part, value in request.match_info.items():
            may_have_id = part == "name" and self.names_a_run
            if not _VALID_NAME.fullmatch(split_reference(value)[0] if may_have_id else value):
                raise SpecError(part, "must be lower-case letters, digits, - and ., at most 253")
        # Ignore `timeout`. It is meant for the API server, whose proxy passes it on.
        return {name: ",".join(request.query.getall(name)) for name in request.query if name != "timeout"}

    async def _authorize(
        self, request: web.Request, user: dict[str, Any], requested_kinds: Sequence[str]
    ) -> JobScope:
        """Returns the scope that RBAC lets the user read, or raises 403 if that is empty."""
        callers, namespace = request.app[SERVICES].callers, request.match_info.get("namespace")
        needed = {kind: self.permission or LIST_PERMISSIONS[kind] for kind in requested_kinds or self.kinds}
        name = split_reference(request.match_info.get("name", ""))[0] if self.permission else ""
        kinds = [
            kind
            for kind, permission in needed.items()
            if await callers.allows(user, permission, namespace, name)
        ]
        if not kinds:
            where = f"in the namespace {namespace}" if namespace else "in all namespaces"
            raise refusal(
                web.HTTPForbidden, f"{user['username']} may not {next(iter(needed.values()))} {where}"
            )
        return JobScope(namespace, kinds)

    async def _limit_to_readable_owners(
        self, services: Services, user: dict[str, Any], scope: JobScope, wants_former: bool
    ) -> JobScope:
        """A right in one namespace covers only that namespace's data, and not that of an earlier one of its name."""
        permissions = (self.permission or LIST_PERMISSIONS[kind] for kind in scope.kinds)
        if scope.namespace is None or (
            wants_former
            and all(
                [await services.callers.allows_everywhere(user, permission) for permission in permissions]
            )
        ):
            return replace(scope, with_former_namespaces=self.shows_former_namespaces and wants_former)
        try:
            namespace = await services.namespaces.get(scope.namespace)
        except ApiError as error:
            if error.status != 403:
                raise
            raise refusal(
                web.HTTPForbidden,
                f"Rota may not get the namespace {scope.namespace}, so only cluster-wide readers can read its"
                " history; ask an administrator to update the operator's role",
            ) from None
        if namespace is None:
            raise RecordNotFoundError(f"there is no namespace {scope.namespace}")
        return replace(scope, owned_by=namespace)


async def _respond(request: web.Request, owner: Hashable, result: Result) -> web.StreamResponse:
    response = web.StreamResponse(headers=_HEADERS)
    response.content_type = LINES_OF_JSON if isinstance(result, LiveLogResponse) else "application/json"
    response.charset = "utf-8"
    if isinstance(result, LogResponse | LiveLogResponse):
        async with streaming(request, response) as write:
            await result.send(write, request.app[SERVICES], owner)
    else:
        body = result.model_dump_json(exclude_none=True).encode()
        response.content_length = len(body)
        async with streaming(request, response) as write:
            await write(body)
    return response
