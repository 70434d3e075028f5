"""The routes that read about many Jobs. Each replies with one page, so its size does not grow with the cluster."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, get_args

from aiohttp import web
from pydantic import AwareDatetime, Field

from rota.client import ForbiddenError, JobRecord, Page
from rota.console.params import CLIENT, NamespaceOrAll, RequestParams, ValidName
from rota.console.replies import reply
from rota.model.phases import Phase
from rota.model.records import JobState, WorkKind

_RESULTS_PER_JOB = 20
_MAX_TIMELINE_MARKS = 200

routes = web.RouteTableDef()


class SearchParams(RequestParams):
    namespace: NamespaceOrAll
    search: str = ""


class JobListParams(SearchParams):
    state: JobState | None = None
    after: str | None = None
    limit: Annotated[int, Field(ge=1, le=100)] = 50


class TimelineParams(JobListParams):
    since: AwareDatetime
    until: AwareDatetime
    shown_since: AwareDatetime | None = None
    """The start of the visible period. `since` is earlier, for the runs that reach into it."""


class PoolParams(RequestParams):
    namespace: ValidName
    job: ValidName | None = None


class HistoryParams(RequestParams):
    namespace: NamespaceOrAll
    job: ValidName | None = None
    kind: WorkKind = "Job"
    phase: Phase | None = None
    group: str | None = None
    after: str | None = None
    limit: Annotated[int, Field(ge=1, le=200)] = 50


@routes.get("/jobs")
async def jobs(request: web.Request) -> web.Response:
    params = JobListParams.from_query(request)
    return reply(await request[CLIENT].jobs(**dict(params), recent=_RESULTS_PER_JOB))


@routes.get("/counts")
async def counts(request: web.Request) -> web.Response:
    params, states = SearchParams.from_query(request), (None, *get_args(JobState))
    pages = await asyncio.gather(
        *(request[CLIENT].jobs(**dict(params), state=state, recent=0, limit=1) for state in states)
    )
    return reply({state or "all": page.total for state, page in zip(states, pages, strict=True)})


@routes.get("/pools")
async def pools(request: web.Request) -> web.Response:
    return reply(await request[CLIENT].pools(**dict(PoolParams.from_query(request))))


@routes.get("/timeline")
async def timeline(request: web.Request) -> web.Response:
    params = TimelineParams.from_query(request)
    page = await request[CLIENT].jobs(
        **params.model_dump(exclude={"shown_since"}), recent=_MAX_TIMELINE_MARKS, started_late=True
    )
    coming = await _upcoming_runs(request, page, params.shown_since or params.since, params.until)
    return reply({**dict(page), "coming": coming, "mostMarks": _MAX_TIMELINE_MARKS})


async def _upcoming_runs(
    request: web.Request, page: Page[JobRecord], since: datetime, until: datetime
) -> object:
    if until <= datetime.now(UTC):
        return [[] for _ in page.items]
    try:
        return await request[CLIENT].coming(page.items, since=since, until=until, limit=_MAX_TIMELINE_MARKS)
    except ForbiddenError:
        # The user may not read JobSchedules, so fall back on the next run time that each Job reports.
        return [[{"time": job.next_run_time}] if job.next_run_time else [] for job in page.items]


@routes.get("/history")
async def history(request: web.Request) -> web.Response:
    params = dict(HistoryParams.from_query(request))
    phase = params.pop("phase")
    return reply(await request[CLIENT].history(**params, phases=[phase] if phase else []))
