"""The routes that read about many Jobs. Each replies with one page, so its size does not grow with the cluster."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, get_args

from pydantic import AwareDatetime, Field

from rota.client import AsyncClient, ForbiddenError, JobRecord, Page, PoolRecord, ProblemRecord, RunRecord
from rota.console.params import NamespaceOrAll, RequestParams, ValidName
from rota.console.routing import Routes
from rota.model.job_records import JobOrder, JobState
from rota.model.phases import Phase
from rota.model.records import Record, WorkKind

_RESULTS_PER_JOB = 20
_MAX_TIMELINE_MARKS = 200
_PROBLEMS_PER_PAGE = 5

routes = Routes()


class SearchParams(RequestParams):
    namespace: NamespaceOrAll
    search: str = ""


class JobListParams(SearchParams):
    state: JobState | None = None
    sort: JobOrder | None = None
    reverse: bool = False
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


class ProblemParams(RequestParams):
    namespace: NamespaceOrAll
    after: str | None = None


class ComingMark(Record):
    time: datetime
    schedule: str | None = None


class Timeline(Page[JobRecord]):
    coming: list[list[ComingMark]]
    """The coming runs of each Job in `items`."""
    most_marks: int


@routes.get("/jobs")
async def jobs(rota: AsyncClient, params: JobListParams) -> Page[JobRecord]:
    return await rota.jobs(**dict(params), recent=_RESULTS_PER_JOB)


@routes.get("/counts")
async def counts(rota: AsyncClient, params: SearchParams) -> dict[str, int | None]:
    states = (None, *get_args(JobState))
    pages = await asyncio.gather(
        *(rota.jobs(**dict(params), state=state, recent=0, limit=1) for state in states)
    )
    return {state or "all": page.total for state, page in zip(states, pages, strict=True)}


@routes.get("/problems")
async def problems(rota: AsyncClient, params: ProblemParams) -> Page[ProblemRecord]:
    return await rota.problems(**dict(params), limit=_PROBLEMS_PER_PAGE)


@routes.get("/pools")
async def pools(rota: AsyncClient, params: PoolParams) -> Page[PoolRecord]:
    return await rota.pools(**dict(params))


@routes.get("/timeline")
async def timeline(rota: AsyncClient, params: TimelineParams) -> Timeline:
    page = await rota.jobs(
        **params.model_dump(exclude={"shown_since"}),
        recent=_MAX_TIMELINE_MARKS,
        started_late=True,
        waiting=True,
    )
    coming = await _upcoming_runs(rota, page, params.shown_since or params.since, params.until)
    return Timeline(**dict(page), coming=coming, most_marks=_MAX_TIMELINE_MARKS)


async def _upcoming_runs(
    rota: AsyncClient, page: Page[JobRecord], since: datetime, until: datetime
) -> list[list[ComingMark]]:
    if until <= datetime.now(UTC):
        return [[] for _ in page.items]
    try:
        coming = await rota.coming(page.items, since=since, until=until, limit=_MAX_TIMELINE_MARKS)
    except ForbiddenError:
        # The user may not read JobSchedules, so fall back on the next run time that each Job reports.
        return [[ComingMark(time=job.next_run_time)] if job.next_run_time else [] for job in page.items]
    return [[ComingMark(time=run.time, schedule=run.schedule) for run in of_job] for of_job in coming]


@routes.get("/history")
async def history(rota: AsyncClient, params: HistoryParams) -> Page[RunRecord]:
    phases = [params.phase] if params.phase else []
    return await rota.history(**params.model_dump(exclude={"phase"}), phases=phases, then_by_start=True)
