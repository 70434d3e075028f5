"""/metrics. Every replica tells of its own process. Only the leader tells of Jobs, so no sum counts one twice."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from rota.kube.cache import Cache
from rota.model.custom_object import CustomObject
from rota.model.reasons import Reason
from rota.resources.kinds import CYCLE, RUN
from rota.store import figures
from rota.store.session import DatabaseError, Session
from rota.telemetry import metrics
from rota.telemetry.exposition import Exposition, Invalid
from rota.telemetry.tallies import TALLIES
from rota.web.services import SERVICES, Services

log = structlog.get_logger()

# A few milliseconds of work. The loops have their turn between pages.
_JOBS_PER_PAGE, _OBJECTS_PER_PAGE = 200, 2000
# Below Prometheus's own limit, so that the process's series arrive even when the database does not answer.
_TIMEOUT_SECONDS = 8

routes = web.RouteTableDef()


@routes.get("/metrics", allow_head=False)
async def scrape(request: web.Request) -> web.StreamResponse:
    services = request.app[SERVICES]
    about_jobs = await _try_jobs(services) if services.replica.leading() else ()
    about_process = await asyncio.to_thread(generate_latest)
    response = web.StreamResponse(headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
    with suppress(ConnectionError):  # the scraper has given up
        await response.prepare(request)
        await response.write(about_process)
        for chunk in about_jobs:
            await response.write(chunk)
            await asyncio.sleep(0)
    return response


async def _try_jobs(services: Services) -> Iterable[bytes]:
    exposition = Exposition(TALLIES, per_job=services.per_job_metrics)
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS), services.open_reads:
            await _add_resources(exposition, services.cache)
            async with services.pool.transaction() as session:
                await _add_jobs(exposition, session)
                return exposition.finish(await figures.backlog(session))
    except (DatabaseError, TimeoutError) as error:
        metrics.DATABASE_ERRORS.inc()
        log.warning("A scrape goes without the series about Jobs", cause=str(error) or "timed out")
        return ()


async def _add_jobs(exposition: Exposition, session: Session) -> None:
    gone, after = TALLIES.job_ids(), 0
    unreachable = await figures.runs_on_unreachable_nodes(session)
    while page := await figures.of_jobs(session, after=after, limit=_JOBS_PER_PAGE):
        busy = [job.id for job in page if job.running or job.queued]
        exposition.add_jobs(page, await figures.overdue_runs(session, busy) if busy else {}, unreachable)
        gone.difference_update(job.id for job in page if job.declared)
        after = page[-1].id
        await asyncio.sleep(0)  # a quick answer from the database suspends nothing
    TALLIES.forget(gone)


async def _add_resources(exposition: Exposition, cache: Cache) -> None:
    for kind, store in cache.custom_objects.items():
        if kind not in (RUN, CYCLE):
            objects = list(store.objects.values())
            for start in range(0, len(objects) + 1, _OBJECTS_PER_PAGE):
                page = objects[start : start + _OBJECTS_PER_PAGE]
                exposition.add_resources(kind.name, len(page), list(_invalid(page)))
                await asyncio.sleep(0)


def _invalid(objects: Iterable[CustomObject]) -> Iterator[Invalid]:
    # Searching the text first spares parsing the status of every sound object.
    for declared in (one for one in objects if '"False"' in one.status_json):
        for condition in declared.status.get("conditions", ()):
            if (condition["type"], condition["status"]) == ("Ready", "False"):
                with suppress(ValueError):  # written by a newer release
                    yield Invalid(declared, Reason(condition.get("reason")))
