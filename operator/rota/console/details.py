"""The routes that read about one Job, run or cycle.

A page polls each route separately, so a denied request empties only that part of the page.
"""

import asyncio
from contextlib import suppress
from datetime import UTC
from typing import Literal

from pydantic import Field

from rota.client import (
    AllowedActionRecord,
    AsyncClient,
    CycleDetail,
    Explanation,
    ForbiddenError,
    GroupRecord,
    ItemRecord,
    JobRecord,
    MessageRecord,
    NotFoundError,
    Page,
    RunDetail,
    RunRecord,
    SkipRecord,
    Statistics,
)
from rota.console.params import JobParams, RunParams
from rota.console.routing import Routes
from rota.console.specs import ShownSpec
from rota.model.cycle_records import ItemState
from rota.model.job_records import ProblemKind
from rota.model.phases import Phase
from rota.model.records import WorkKind

_RUNS_PER_CHART = 60
_ROWS_PER_TABLE = 20
_MAX_SUMMARIES = 20

routes = Routes()


class PagedJobParams(JobParams):
    after: str | None = None


class WhyParams(RunParams):
    kind: WorkKind | ProblemKind | Literal["JobRun", "JobFlowRun"]


class AttemptParams(RunParams):
    attempt: int | None = None
    shard: int | None = None


class TaskParams(RunParams):
    task: str


class ItemsParams(TaskParams):
    revision: int | None = None
    state: ItemState | None = None
    search: str = Field("", max_length=253)
    after: str | None = None


@routes.get("/job")
async def job(rota: AsyncClient, params: JobParams) -> JobRecord:
    return await rota.job(**dict(params), recent=_RUNS_PER_CHART)


@routes.get("/spec")
async def spec(rota: AsyncClient, params: JobParams) -> ShownSpec:
    return ShownSpec.model_validate((await rota.get(**dict(params)))["spec"])


@routes.get("/summaries")
async def summaries(rota: AsyncClient, params: JobParams) -> dict[str, str | None]:
    """Returns a plain-English summary of each of a Job's schedules."""
    schedules = (await rota.job(**dict(params), recent=0)).schedules
    names = [schedule.name for schedule in schedules[:_MAX_SUMMARIES]]
    found = await asyncio.gather(*(_summary(rota, params.namespace, name) for name in names))
    return dict(zip(names, found, strict=True))


async def _summary(rota: AsyncClient, namespace: str, name: str) -> str | None:
    summary: str | None = None
    with suppress(NotFoundError, ForbiddenError):
        summary = (await rota.get("JobSchedule", name, namespace=namespace)).get("status", {}).get("summary")
    return summary


@routes.get("/statistics")
async def statistics(rota: AsyncClient, params: JobParams) -> Statistics:
    return await rota.statistics(params.name, **params.without_name())


@routes.get("/groups")
async def groups(rota: AsyncClient, params: PagedJobParams) -> Page[GroupRecord]:
    return await rota.groups(params.name, **params.without_name(), limit=_ROWS_PER_TABLE)


@routes.get("/active")
async def active(rota: AsyncClient, params: PagedJobParams) -> Page[RunRecord]:
    """Lists the runs in progress. A long queue would push them off the first page of history."""
    phases = [phase for phase in Phase if phase.holds_slot]
    return await rota.history(params.name, **params.without_name(), phases=phases, limit=_ROWS_PER_TABLE)


@routes.get("/skips")
async def skips(rota: AsyncClient, params: PagedJobParams) -> Page[SkipRecord]:
    return await rota.skips(params.name, **params.without_name(), limit=_ROWS_PER_TABLE)


@routes.get("/why")
async def why(rota: AsyncClient, params: WhyParams) -> Explanation:
    """The times are in UTC, so that the page can find them and show them in the zone that the user has chosen."""
    return await rota.why(**dict(params), zone=UTC)


@routes.get("/run")
async def run(rota: AsyncClient, params: RunParams) -> RunDetail:
    return await rota.run(**dict(params))


@routes.get("/messages")
async def messages(rota: AsyncClient, params: AttemptParams) -> list[MessageRecord]:
    return await rota.messages(params.name, **params.without_name())


@routes.get("/cycles")
async def cycles(rota: AsyncClient, params: JobParams) -> Page[RunRecord]:
    """Lists the cycles for the cycle picker on a flow's page."""
    return await rota.history(params.name, **params.without_name())


@routes.get("/cycle")
async def cycle(rota: AsyncClient, params: RunParams) -> CycleDetail:
    return await rota.cycle(**dict(params))


@routes.get("/allowed")
async def allowed(rota: AsyncClient, params: TaskParams) -> list[AllowedActionRecord]:
    return await rota.allowed_actions(params.name, **params.without_name())


@routes.get("/items")
async def items(rota: AsyncClient, params: ItemsParams) -> Page[ItemRecord]:
    return await rota.items(params.name, **params.without_name(), limit=_ROWS_PER_TABLE)
