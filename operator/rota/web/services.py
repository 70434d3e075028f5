"""The dependencies that HTTP handlers share, and helpers for reading tokens and refusing requests."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from aiohttp import web

from rota.kube.api import Api, Json
from rota.kube.cache import Cache
from rota.kube.gates import Gates
from rota.model.installation import Mistake
from rota.receivers import Receivers
from rota.store.pool import Pool
from rota.web import limits
from rota.web.callers import Callers, Source
from rota.web.leader_desk import LeaderDesk
from rota.web.namespaces import CurrentNamespaces
from rota.web.operator_state import OperatorState
from rota.web.relay import Relay
from rota.web.shares import Shares


@dataclass(frozen=True, kw_only=True)
class Replica:
    identity: str
    start_time: datetime
    leading: Callable[[], bool]
    leader: Callable[[], str | None]
    """Who holds the Lease, as this replica last saw it."""


@dataclass(frozen=True, kw_only=True)
class Services:
    api: Api
    pool: Pool
    desk: Callable[[], LeaderDesk | None]
    """Returns None unless this replica leads."""
    relay: Relay
    callers: Callers
    namespaces: CurrentNamespaces
    why_not_live: Callable[[], str | None]
    why_not_ready: Callable[[], str | None]
    mistakes: Callable[[], list[Mistake]]
    replica: Replica
    operator_state: OperatorState
    cache: Cache
    gates: Gates
    receivers: Receivers
    gateway_url: str | None
    max_running: int | None
    per_job_metrics: bool
    metrics_objects_per_namespace: int
    anonymous_read_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Limits the pages that need no token to one database connection, so that the rest stay free."""
    report_connections: Shares = field(default_factory=lambda: Shares(limits.REPORT_CONNECTIONS))
    read_connections: Shares = field(default_factory=lambda: Shares(limits.READ_CONNECTIONS))
    report_bodies: Shares = field(default_factory=lambda: Shares(limits.REPORT_BODIES))
    large_report_bodies: Shares = field(default_factory=lambda: Shares(limits.LARGE_REPORT_BODIES))
    readers: Shares = field(default_factory=lambda: Shares(limits.READERS))
    log_readers: Shares = field(default_factory=lambda: Shares(limits.LOG_READERS))
    log_searches: Shares = field(default_factory=lambda: Shares(limits.LOG_SEARCHES))
    reports: Shares = field(default_factory=lambda: Shares(limits.REPORTS))
    live_logs: Shares = field(default_factory=lambda: Shares(limits.LIVE_LOGS))
    live_log_turns: Shares = field(default_factory=lambda: Shares(limits.LIVE_LOG_TURNS))
    waiting_gates: Shares = field(default_factory=lambda: Shares(limits.WAITING_GATES))
    worker_polls: Shares = field(default_factory=lambda: Shares(limits.WORKER_POLLS))
    worker_updates: Shares = field(default_factory=lambda: Shares(limits.WORKER_UPDATES))
    large_worker_updates: Shares = field(default_factory=lambda: Shares(limits.LARGE_WORKER_UPDATES))
    submissions: Shares = field(default_factory=lambda: Shares(limits.SUBMISSIONS))
    waiting_calls: Shares = field(default_factory=lambda: Shares(limits.WAITING_CALLS))
    long_waits: Shares = field(default_factory=lambda: Shares(limits.LONG_WAITS))
    run_changes: Shares = field(default_factory=lambda: Shares(limits.RUN_CHANGES))
    relayed: Shares = field(default_factory=lambda: Shares(limits.RELAYED))
    scrapes: Shares = field(default_factory=lambda: Shares(limits.SCRAPES))


SERVICES = web.AppKey("services", Services)


def refusal(kind: type[web.HTTPError], message: str, **headers: str) -> web.HTTPError:
    """Build an HTTP error with the message in a JSON body."""
    return kind(text=json.dumps({"message": message}), content_type="application/json", headers=headers)


def has_token(request: web.Request) -> bool:
    return "Authorization" in request.headers or "X-Rota-Token" in request.headers


async def authenticated_user(request: web.Request) -> Json:
    """Return the owner of the request's Kubernetes token, or raise a 401."""
    # The API server's proxy appends the address of its own caller.
    behind_proxy = ",".join(request.headers.getall("X-Forwarded-For", ())).rpartition(",")[2].strip()
    user = await request.app[SERVICES].callers.user(
        bearer_token(request), Source(request.remote, behind_proxy)
    )
    if user is None:
        raise refusal(web.HTTPUnauthorized, "the API server does not accept this token; get a new one")
    return user


def bearer_token(request: web.Request) -> str:
    """Return the request's token, or raise a 401.

    X-Rota-Token is accepted too, because the API server's service proxy strips the Authorization header.
    """
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    token = request.headers.get("X-Rota-Token") or (token if scheme.lower() == "bearer" else "")
    if not token.strip() or not token.isascii():
        raise refusal(web.HTTPUnauthorized, "send a Kubernetes token: Authorization: Bearer TOKEN")
    return token.strip()
