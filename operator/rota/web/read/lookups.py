"""Finds the Job, the run or the attempt that a request names."""

from dataclasses import replace

from rota.store.reading import overview, runs
from rota.store.reading.scope import JobScope
from rota.store.session import Row
from rota.web.read.endpoint import ReadContext, RecordNotFoundError
from rota.web.read.queries import AttemptQuery


async def scope_for_job(context: ReadContext, job: str | None) -> JobScope:
    """Narrows the scope to one Job.

    An unknown name is an error, so that a misspelt name does not look like a Job that has never run.
    """
    scope = replace(context.scope, name=job)
    if job and not await overview.is_known(context.session, scope):
        raise not_found(scope, scope.kinds[0], job)
    return scope


async def find_run(context: ReadContext) -> Row:
    if (run := await runs.named(context.session, context.scope, context.name)) is None:
        raise not_found(context.scope, "cycle" if context.scope.kinds == ["JobFlow"] else "run", context.name)
    return run


async def find_attempt(context: ReadContext, query: AttemptQuery) -> Row:
    found = await runs.attempt_of(
        context.session, await find_run(context), attempt=query.attempt, shard=query.shard
    )
    if found is None:
        which = f" {query.attempt}" if query.attempt else ""
        shard = "" if query.shard is None else f" of shard {query.shard}"
        raise RecordNotFoundError(f"the run {context.name} has no attempt{which}{shard}")
    return found


def not_found(scope: JobScope, what: str, name: str) -> RecordNotFoundError:
    where = f"the namespace {scope.namespace}" if scope.namespace else "any namespace"
    return RecordNotFoundError(f'Rota knows no {what} "{name}" in {where}')
