"""The routes that read about one Job, run or cycle.

A page polls each route separately, so a denied request empties only that part of the page.
"""

import asyncio
from contextlib import suppress
from typing import Literal

from aiohttp import web

from rota.client import AsyncClient, ForbiddenError, NotFoundError
from rota.client.objects import not_ready_condition, target_of
from rota.console.params import CLIENT, JobParams, ObjectParams
from rota.console.replies import reply
from rota.kube.api import Json
from rota.model.phases import Phase

_RUNS_PER_CHART = 60
_ROWS_PER_TABLE = 20
_MAX_SUMMARIES = 20

routes = web.RouteTableDef()


class PagedJobParams(JobParams):
    after: str | None = None


class WhyParams(ObjectParams):
    kind: Literal["Job", "JobFlow", "JobRun", "JobFlowRun"]


class AttemptParams(ObjectParams):
    attempt: int | None = None
    shard: int | None = None


@routes.get("/job")
async def job(request: web.Request) -> web.Response:
    return reply(await request[CLIENT].job(**dict(JobParams.from_query(request)), recent=_RUNS_PER_CHART))


@routes.get("/spec")
async def spec(request: web.Request) -> web.Response:
    full_spec = (await request[CLIENT].get(**dict(JobParams.from_query(request))))["spec"]
    # Leave out the pod template. No page shows it, and its environment variables may be confidential.
    return reply({name: value for name, value in full_spec.items() if name != "template"})


@routes.get("/summaries")
async def summaries(request: web.Request) -> web.Response:
    """Returns a plain-English summary of each of a Job's schedules."""
    rota, params = request[CLIENT], JobParams.from_query(request)
    names = [
        schedule.name for schedule in (await rota.job(**dict(params), recent=0)).schedules[:_MAX_SUMMARIES]
    ]
    found = await asyncio.gather(*(_summary(rota, params.namespace, name) for name in names))
    return reply(dict(zip(names, found, strict=True)))


async def _summary(rota: AsyncClient, namespace: str, name: str) -> object:
    with suppress(NotFoundError, ForbiddenError):
        return (await rota.get("JobSchedule", name, namespace=namespace)).get("status", {}).get("summary")
    return None


@routes.get("/triggers")
async def triggers(request: web.Request) -> web.Response:
    params, found = JobParams.from_query(request), []
    with suppress(NotFoundError, ForbiddenError):
        found = await request[CLIENT].find("JobTrigger", namespace=params.namespace)
    return reply([_trigger_summary(body) for body in found if target_of(body) == (params.kind, params.name)])


def _trigger_summary(body: Json) -> Json:
    after, status = body["spec"].get("after", {}), body.get("status", {})
    return {field: status[field] for field in ("lastEvent", "lastRefusal", "counts") if field in status} | {
        "name": body["metadata"]["name"],
        "after": after.get("jobName") or after.get("flowName"),
        "problem": (not_ready_condition(body) or {}).get("message"),
    }


@routes.get("/statistics")
async def statistics(request: web.Request) -> web.Response:
    params = JobParams.from_query(request)
    return reply(await request[CLIENT].statistics(params.name, kind=params.kind, namespace=params.namespace))


@routes.get("/groups")
async def groups(request: web.Request) -> web.Response:
    params = PagedJobParams.from_query(request).model_dump()
    return reply(await request[CLIENT].groups(params.pop("name"), **params, limit=_ROWS_PER_TABLE))


@routes.get("/active")
async def active(request: web.Request) -> web.Response:
    """Lists the runs in progress. A long queue would push them off the first page of history."""
    params, phases = (
        PagedJobParams.from_query(request).model_dump(),
        [phase for phase in Phase if phase.holds_slot],
    )
    return reply(
        await request[CLIENT].history(params.pop("name"), **params, phases=phases, limit=_ROWS_PER_TABLE)
    )


@routes.get("/skips")
async def skips(request: web.Request) -> web.Response:
    params = PagedJobParams.from_query(request).model_dump()
    return reply(await request[CLIENT].skips(params.pop("name"), **params, limit=_ROWS_PER_TABLE))


@routes.get("/why")
async def why(request: web.Request) -> web.Response:
    return reply(await request[CLIENT].why(**dict(WhyParams.from_query(request))))


@routes.get("/run")
async def run(request: web.Request) -> web.Response:
    return reply(await request[CLIENT].run(**dict(ObjectParams.from_query(request))))


@routes.get("/messages")
async def messages(request: web.Request) -> web.Response:
    params = AttemptParams.from_query(request).model_dump()
    return reply(await request[CLIENT].messages(params.pop("name"), **params))


@routes.get("/cycles")
async def cycles(request: web.Request) -> web.Response:
    """Lists the cycles for the cycle picker on a flow's page."""
    params = JobParams.from_query(request).model_dump()
    return reply(await request[CLIENT].history(params.pop("name"), **params))


@routes.get("/cycle")
async def cycle(request: web.Request) -> web.Response:
    return reply(await request[CLIENT].cycle(**dict(ObjectParams.from_query(request))))
