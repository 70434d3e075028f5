"""The read API, which serves history, logs, queues and statistics to callers that Kubernetes RBAC allows."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from typing import get_args

from aiohttp import web

from rota.kube.reviews import LOG_PERMISSION, Permission
from rota.model.job_records import ProblemKind
from rota.resources.kinds import FLOW, JOB, JOB_TRIGGER, SCHEDULE, Kind
from rota.web.read import handlers, on_call
from rota.web.read.endpoint import Endpoint
from rota.web.read.openapi import describe

_ROOT = "/api/v1"
_FLOWS = ("JobFlow",)
_SPECS = (JOB.plural, FLOW.plural)

_history_endpoint = partial(Endpoint, shows_former_namespaces=True)

_LIST_ENDPOINTS = (
    Endpoint("/jobs", "Jobs and JobFlows, with their latest results", handlers.list_jobs, ("Job", *_FLOWS)),
    _history_endpoint("/runs", "Runs, newest first", handlers.list_runs),
    _history_endpoint("/cycles", "Cycles, newest first", handlers.list_runs, _FLOWS),
    _history_endpoint(
        "/skips", "Due times that did not run, newest first", handlers.list_skips, ("Job", *_FLOWS)
    ),
    Endpoint(
        "/report",
        "What needs a person: failures by cause, waiting cycles, and stuck, skipped, late and slower work",
        on_call.get_report,
        ("Job", *_FLOWS),
        details=("logs",),
        shares=attrgetter("reports"),
    ),
    Endpoint(
        "/failures",
        "Failed runs and cycles by their finish times, with what it takes to run each again",
        on_call.list_failures,
        ("Job", *_FLOWS),
        details=("logs",),
    ),
    _history_endpoint("/audit", "Who did what, newest first", on_call.list_audit, ("Job", *_FLOWS)),
    Endpoint(
        "/logs",
        "The lines of stored logs that match a pattern, those of the newest runs first",
        on_call.search_logs,
        permission=LOG_PERMISSION,
        shares=attrgetter("log_searches"),
    ),
    Endpoint(
        "/problems",
        "The schedules, triggers, pools and calendars that are not ready",
        handlers.list_problems,
        get_args(ProblemKind),
        uses_database=False,
    ),
)
_RUN_ENDPOINTS = (
    _history_endpoint("/runs/{name}", "A run, with its attempts", handlers.get_run),
    _history_endpoint("/runs/{name}/messages", "An attempt's dated messages", handlers.list_messages),
    _history_endpoint(
        "/runs/{name}/log",
        "An attempt's stored log, by container",
        handlers.get_log,
        permission=LOG_PERMISSION,
    ),
    _history_endpoint("/cycles/{name}", "A cycle, with its tasks' revisions", handlers.get_cycle, _FLOWS),
    _history_endpoint(
        "/runs/{name}/livelog",
        "The log of an attempt's pod, as it grows",
        handlers.get_live_log,
        permission=LOG_PERMISSION,
    ),
    _history_endpoint(
        "/runs/{name}/template", "What an attempt has run", on_call.get_template, details=_SPECS
    ),
    _history_endpoint(
        "/runs/{name}/changes", "How a run differs from the last success", on_call.get_changes, details=_SPECS
    ),
    _history_endpoint(
        "/cycles/{name}/changes",
        "How a cycle differs from the last success",
        on_call.get_changes,
        _FLOWS,
        details=_SPECS,
    ),
    Endpoint("/runs/{name}/rerun", "What it takes to run a run again", on_call.get_rerun),
    Endpoint("/cycles/{name}/rerun", "What it takes to run a cycle again", on_call.get_rerun, _FLOWS),
    _history_endpoint("/cycles/{name}/items", "The items of a task", handlers.list_items, _FLOWS),
    _history_endpoint(
        "/cycles/{name}/allowed", "The actions that a task allows", handlers.list_allowed, _FLOWS
    ),
)


def _job_endpoints(kind: str, path: str) -> Iterator[Endpoint]:
    yield Endpoint(path, f"A {kind}, with its latest results", handlers.get_job, (kind,))
    yield Endpoint(
        f"{path}/groups", f"A {kind}'s queue groups, in serving order", handlers.list_groups, (kind,)
    )
    yield Endpoint(f"{path}/queue", f"A {kind}'s waiting runs, oldest first", handlers.list_waiting, (kind,))
    yield Endpoint(
        f"{path}/statistics", f"A {kind}'s results and durations", handlers.get_statistics, (kind,)
    )
    yield Endpoint(
        f"{path}/deliveries",
        f"What became of a {kind}'s test notification",
        handlers.list_deliveries,
        (kind,),
    )


def _search_endpoint(kind: Kind) -> Endpoint:
    return Endpoint(
        f"/search/{kind.plural}",
        f"The names of the first 100 {kind.name}s that have a text",
        handlers.search_in(kind),
        permission=Permission("list", kind.plural),
        uses_database=False,
    )


_NAMESPACED = (
    *_LIST_ENDPOINTS,
    *_job_endpoints("Job", "/jobs/{name}"),
    *_job_endpoints("JobFlow", "/flows/{name}"),
    Endpoint("/pools", "The pools that the namespace owns or uses", handlers.list_pools),
    Endpoint("/receivers", "The receivers that serve the namespace", handlers.list_receivers),
    Endpoint(
        "/operator", "Whether Rota is acting", handlers.get_operator, ("Job", *_FLOWS), uses_database=False
    ),
    *map(_search_endpoint, (JOB, FLOW, SCHEDULE, JOB_TRIGGER)),
    *_RUN_ENDPOINTS,
)
ENDPOINTS = (
    *(replace(endpoint, path=f"{_ROOT}/namespaces/{{namespace}}{endpoint.path}") for endpoint in _NAMESPACED),
    *(
        replace(endpoint, path=_ROOT + endpoint.path, summary=f"{endpoint.summary}, in all namespaces")
        for endpoint in _LIST_ENDPOINTS
    ),
)


@cache
def _openapi_document() -> dict[str, object]:
    return describe(ENDPOINTS)


async def _serve_openapi(_: web.Request) -> web.Response:
    return web.json_response(await asyncio.to_thread(_openapi_document))


routes = [
    web.get(f"{_ROOT}/openapi.json", _serve_openapi),
    *(web.get(endpoint.path, endpoint.handle) for endpoint in ENDPOINTS),
]
