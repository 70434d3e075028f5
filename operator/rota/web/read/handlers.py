"""The handlers of the read API, one for each route."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import replace

from pydantic import NonNegativeInt, TypeAdapter

from rota.kube.pod_logs import read_positions, select_containers
from rota.model.custom_object import Name
from rota.model.cycle_records import AllowedActionRecord, CycleDetail, ItemRecord
from rota.model.job_records import (
    DeliveryRecord,
    GroupRecord,
    JobRecord,
    NameRecord,
    OperatorRecord,
    PoolRecord,
    ProblemRecord,
    ReceiverRecord,
    ReceiversRecord,
    SkipRecord,
    Statistics,
)
from rota.model.records import LogRecord, MessageRecord, Page, RunDetail, RunRecord
from rota.model.worker import LOG_NAME
from rota.resources.kinds import SCHEDULE, Kind
from rota.resources.values import JOB_DESTINATION
from rota.store import notification_tests, outbox
from rota.store.reading import cycles, history, items, logs, overview, pools, queue, runs
from rota.store.reading.scope import read_cursor, write_cursor
from rota.web.leader_desk import NotLeaderError
from rota.web.read import conditions
from rota.web.read.endpoint import CacheContext, ReadContext, RecordNotFoundError
from rota.web.read.live_log import LiveLogResponse
from rota.web.read.log_response import LogResponse
from rota.web.read.lookups import find_attempt, find_run, not_found, scope_for_job
from rota.web.read.queries import (
    DeliveriesQuery,
    ItemsQuery,
    JobQuery,
    JobsQuery,
    LiveLogQuery,
    LogQuery,
    MessagesQuery,
    PagedQuery,
    PoolsQuery,
    ProblemsQuery,
    Query,
    QueueQuery,
    RunsQuery,
    SearchQuery,
    SkipsQuery,
    TaskQuery,
)

_MOST_NAMES = 100
_OFFSET: TypeAdapter[int] = TypeAdapter(NonNegativeInt)


async def get_operator(context: CacheContext, _: Query) -> OperatorRecord:
    services = context.services
    stopping = (str(mistake) for mistake in services.mistakes() if mistake.stops_work)
    problem = next(stopping, None) or await services.operator_state.problem()
    return OperatorRecord(problem=problem, gateway_url=services.gateway_url)


async def list_receivers(context: ReadContext, _: Query) -> ReceiversRecord:
    namespace = context.scope.namespace or ""
    failing = await outbox.failing_by_receiver(context.session, namespace)
    names = [
        *context.receivers.serving(namespace),
        *(name for name in failing if name.startswith(JOB_DESTINATION)),
    ]
    return ReceiversRecord(
        items=[ReceiverRecord(name=name, failing=failing.get(name, 0)) for name in names],
        file_is_valid=context.receivers.file_is_valid,
    )


async def list_jobs(context: ReadContext, query: JobsQuery) -> Page[JobRecord]:
    kinds = (*context.scope.kinds, SCHEDULE.name) if query.state == "invalid" else ()
    not_ready = [
        f"{kind}/{cached.namespace}/{cached.name}"
        for kind in kinds
        for cached in conditions.not_ready(context.cache, kind, context.scope.namespace)
    ]
    return await overview.jobs(
        context.session,
        context.scope,
        _recent(query),
        search=query.search,
        state=query.state,
        not_ready=not_ready,
        sort=query.sort,
        reverse=query.reverse,
        limit=query.page_size,
        after=query.after,
    )


async def get_job(context: ReadContext, query: JobQuery) -> JobRecord:
    scope = replace(context.scope, name=context.name)
    found = await overview.job(context.session, scope, _recent(query))
    if found is None:
        raise not_found(scope, scope.kinds[0], context.name)
    return found


def _recent(query: JobQuery) -> overview.Recent:
    return overview.Recent(query.recent, query.since, query.until, query.started_late, query.waiting)


async def list_problems(context: CacheContext, query: ProblemsQuery) -> Page[ProblemRecord]:
    found = [
        cached
        for kind in context.kinds
        for cached in conditions.not_ready(context.services.cache, kind, context.namespace)
    ]
    found.sort(key=lambda cached: (cached.key, cached.kind))
    start = read_cursor(query.after, _OFFSET) if query.after else 0
    end = start + query.limit
    return Page(
        items=list(map(conditions.problem_record, found[start:end])),
        next=write_cursor(end) if end < len(found) else None,
        previous=write_cursor(max(start - query.limit, 0)) if start else None,
        total=len(found),
    )


async def list_groups(context: ReadContext, query: PagedQuery) -> Page[GroupRecord]:
    return await queue.groups(
        context.session, await scope_for_job(context, context.name), **query.arguments()
    )


async def list_waiting(context: ReadContext, query: QueueQuery) -> Page[RunRecord]:
    return await queue.waiting(
        context.session, await scope_for_job(context, context.name), **query.arguments()
    )


async def list_pools(context: ReadContext, query: PoolsQuery) -> Page[PoolRecord]:
    return await pools.used_by(context.session, await scope_for_job(context, query.job))


async def get_statistics(context: ReadContext, _: Query) -> Statistics:
    return await history.statistics(context.session, await scope_for_job(context, context.name))


async def list_runs(context: ReadContext, query: RunsQuery) -> Page[RunRecord]:
    filters = query.arguments("job", "phase")
    return await history.runs(
        context.session, await scope_for_job(context, query.job), phases=query.phase, **filters
    )


async def list_skips(context: ReadContext, query: SkipsQuery) -> Page[SkipRecord]:
    filters = query.arguments("job", "kind")
    return await history.skips(context.session, await scope_for_job(context, query.job), **filters)


async def get_run(context: ReadContext, _: Query) -> RunDetail:
    return await runs.detail(context.session, await find_run(context))


async def get_cycle(context: ReadContext, _: Query) -> CycleDetail:
    return await cycles.detail(context.session, await find_run(context))


async def list_items(context: ReadContext, query: ItemsQuery) -> Page[ItemRecord]:
    return await items.page(context.session, await find_run(context), **query.arguments())


async def list_allowed(context: ReadContext, query: TaskQuery) -> Page[AllowedActionRecord]:
    working = await cycles.working_cycle(context.session, await find_run(context))
    if working and query.task not in working.graph.tasks:
        raise RecordNotFoundError(f'the cycle {context.name} has no task "{query.task}"')
    return Page(items=cycles.allowed_records(working, query.task))


async def list_messages(context: ReadContext, query: MessagesQuery) -> Page[MessageRecord]:
    attempt = await find_attempt(context, query)
    return await runs.messages(context.session, attempt["name"], query.after)


async def list_deliveries(context: ReadContext, query: DeliveriesQuery) -> Page[DeliveryRecord]:
    scope = await scope_for_job(context, context.name)
    return Page(items=await notification_tests.deliveries(context.session, scope, query.test))


def search_in(kind: Kind) -> Callable[[CacheContext, SearchQuery], Awaitable[Page[NameRecord]]]:
    async def search(context: CacheContext, query: SearchQuery) -> Page[NameRecord]:
        names = sorted(
            cached.name
            for cached in context.services.cache.custom_objects[kind].objects.values()
            if cached.namespace == context.namespace
            and (query.text in cached.spec_json or query.text in cached.status_json)
        )
        return Page(items=[NameRecord(name=name) for name in names[:_MOST_NAMES]], total=len(names))

    return search


async def get_log(context: ReadContext, query: LogQuery) -> LogResponse:
    attempt = await find_attempt(context, query)
    return LogResponse(await logs.of_attempt(context.session, attempt["name"]), query.tail)


async def get_live_log(context: ReadContext, query: LiveLogQuery) -> LiveLogResponse:
    attempt = await find_attempt(context, query)
    # Only the UID proves that a pod of this name is the attempt's, and not someone else's.
    if attempt["pod_uid"] is None:
        raise RecordNotFoundError(f"the pod {attempt['name']} has not been created")
    return LiveLogResponse(
        pod=Name(attempt["namespace"], attempt["name"]),
        pod_uid=attempt["pod_uid"],
        failed_container=runs.failed_container(attempt),
        query=query,
        of_worker=_live_log_of_worker(context, attempt["name"], query) if attempt["worker_pod"] else None,
    )


def _live_log_of_worker(context: ReadContext, name: str, query: LiveLogQuery) -> AsyncGenerator[LogRecord]:
    select_containers([LOG_NAME], query.container)
    if context.desk is None:
        raise NotLeaderError
    after = read_positions(query.after).get(LOG_NAME) if query.after else None
    log = context.desk.live_log(name, follow=query.follow, tail=query.tail, after=after)
    if log is None:
        raise RecordNotFoundError(f"the attempt {name} has ended, so only its stored log is left")
    return log
