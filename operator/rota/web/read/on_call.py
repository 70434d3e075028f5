"""The handlers of the routes that answer the questions of someone who is on call."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from rota.model.on_call_records import AuditRecord, Changes, LogMatch, Report, RerunRecord, TemplateRecord
from rota.model.records import Page
from rota.policy.on_call import report as wording
from rota.policy.on_call.log_search import LogPattern
from rota.resources.errors import SpecError
from rota.resources.kinds import SCHEDULE
from rota.store.reading import audit, changes, failures, log_search, report
from rota.web.read import conditions
from rota.web.read.endpoint import ReadContext
from rota.web.read.lookups import find_attempt, find_run, scope_for_job
from rota.web.read.queries import (
    AuditQuery,
    DetailQuery,
    FailuresQuery,
    LogSearchQuery,
    Query,
    ReportQuery,
    TemplateQuery,
)

_DEFAULT_SPAN = timedelta(hours=12)


async def get_report(context: ReadContext, query: ReportQuery) -> Report:
    session = context.session
    scope = context.scope
    since = (query.since or datetime.now(UTC) - _DEFAULT_SPAN).replace(microsecond=0)
    # The planner takes every Job to be of average size, and would read all of a large one's history.
    await session.execute("SET LOCAL enable_bitmapscan = off")
    rows, omitted = await report.open_matters(session, scope, since)
    failed, unread = await failures.latest(session, scope, since, with_logs="logs" in context.details)
    rows += await asyncio.to_thread(wording.failure_rows, failed, unread, since)
    not_ready = [
        cached
        for kind in (*scope.kinds, SCHEDULE.name)
        for cached in conditions.not_ready(context.cache, kind, scope.namespace)
    ]
    rows += wording.not_ready(not_ready[: wording.ROWS_PER_TOPIC])
    omitted += len(not_ready[wording.ROWS_PER_TOPIC :])
    return wording.report(since, rows, omitted_rows=omitted, unread_failures=sum(unread.values()))


async def list_failures(context: ReadContext, query: FailuresQuery) -> Page[RerunRecord]:
    filters = query.arguments("kind", "withhold")
    return await failures.listed(
        context.session, context.scope, **filters, with_logs="logs" in context.details
    )


async def get_rerun(context: ReadContext, _: Query) -> RerunRecord:
    run = await find_run(context)
    if run["finish_time"] is None:
        raise SpecError("name", f"{run['name']} has not finished")
    return await failures.of_run(context.session, run)


async def get_changes(context: ReadContext, _: DetailQuery) -> Changes:
    return await changes.since_last_success(context.session, await find_run(context), context.details)


async def get_template(context: ReadContext, query: TemplateQuery) -> TemplateRecord:
    attempt = await find_attempt(context, query)
    return await changes.template(context.session, await find_run(context), attempt["name"], context.details)


async def list_audit(context: ReadContext, query: AuditQuery) -> Page[AuditRecord]:
    scope = await scope_for_job(context, query.job)
    return await audit.entries(context.session, scope, **query.arguments("kind", "job"))


async def search_logs(context: ReadContext, query: LogSearchQuery) -> Page[LogMatch]:
    if query.run and context.scope.namespace is None:
        raise SpecError("run", "needs a namespace")
    search = log_search.Search(
        pattern=LogPattern(query.pattern),
        scope=await scope_for_job(context, query.job),
        run=await find_run(replace(context, name=query.run)) if query.run else None,
        **query.arguments("pattern", "job", "run", "after"),
    )
    return await log_search.matching_lines(context.session, search, query.after)
