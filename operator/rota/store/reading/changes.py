"""Reads what a run has run, and what has changed since the last success before it."""

import json
from collections.abc import Container
from dataclasses import replace
from itertools import islice

from rota.model.on_call_records import Changes, TemplateRecord
from rota.model.records import RunMark
from rota.model.run import CycleRun, Run
from rota.policy.launch.pod_builder import parameter_variables, template_of
from rota.policy.on_call.changes import Setup, changes
from rota.policy.runs.defaults import defaults_of
from rota.resources.job import JobSpec
from rota.resources.kinds import FLOW, JOB, Kind
from rota.store import specs
from rota.store.attempts import ATTEMPTS
from rota.store.cycles import CYCLES
from rota.store.jobs import JOBS
from rota.store.reading.run_records import RUN_MARK_COLUMNS
from rota.store.runs import RUNS
from rota.store.session import Row, Session

_SEARCHED_RUNS = 5000
_MOST_CHANGES = 50
_MOST_COUNTED = 10_000
_NOT_KEPT = "Rota no longer has the spec with which it ran"
_TASK = "request #>> '{task,variables,ROTA_TASK_NAME}'"


async def since_last_success(session: Session, row: Row, readable: Container[str]) -> Changes:
    """`readable` has the plurals of the kinds whose specs the caller may see."""
    (run,) = RUNS.from_rows([dict(row)])
    if (success := await _last_success(session, run)) is None:
        return Changes()
    (earlier,) = (await RUNS.get(session, [success["key"]])).values()
    old = await _setup_of(session, earlier)
    new = await _setup_of(session, run)
    not_compared = await _why_hidden(session, run, readable)
    if not_compared:
        new = replace(new, spec=None)
    elif old.spec is None or new.spec is None:
        not_compared = _NOT_KEPT if new.spec is None else "Rota no longer has the spec of that success"
    found = list(islice(changes(old, new), _MOST_COUNTED))
    return Changes(
        last_success=RunMark(**success),
        items=found[:_MOST_CHANGES],
        omitted=len(found[_MOST_CHANGES:]),
        not_compared=not_compared,
    )


async def template(session: Session, row: Row, attempt_name: str, readable: Container[str]) -> TemplateRecord:
    (run,) = RUNS.from_rows([dict(row)])
    if hidden := await _why_hidden(session, run, readable):
        return TemplateRecord(unavailable=hidden)
    attempt = (await ATTEMPTS.get(session, [attempt_name])).get(attempt_name)
    spec = (await specs.load(session, [attempt.spec])).get(attempt.spec) if attempt else None
    if attempt is None or not isinstance(spec, JobSpec):
        return TemplateRecord(unavailable=_NOT_KEPT)
    if spec.worker:
        return TemplateRecord(worker=spec.worker.as_written())
    return TemplateRecord(template=template_of(run, attempt, spec, parameter_variables(run, spec)))


async def _last_success(session: Session, run: Run) -> Row | None:
    """Prefer a success of the same schedule or task. A long series of failures since the Job's last is jumped over."""
    rows = await session.rows(
        f"""SELECT {RUN_MARK_COLUMNS} FROM (
            SELECT * FROM runs WHERE job_id = %(job_id)s AND finish_time <= (
                SELECT least(last_success_time, %(finish_time)s) FROM jobs WHERE id = %(job_id)s
            ) ORDER BY finish_time DESC LIMIT {_SEARCHED_RUNS}
        ) AS earlier WHERE successful AND key <> %(key)s
        ORDER BY (schedule_name, {_TASK}) IS DISTINCT FROM (%(schedule)s::text, %(task)s::text),
            finish_time DESC LIMIT 1""",
        job_id=run.job_id,
        key=run.key,
        finish_time=run.finish_time,
        schedule=run.schedule_name,
        task=run.request.task.variables.task_name if run.request.task else None,
    )
    return next(iter(rows), None)


async def _setup_of(session: Session, run: Run) -> Setup:
    attempt = (await ATTEMPTS.get(session, filter(None, [run.attempt_name]))).get(run.attempt_name)
    if isinstance(run, CycleRun):
        digest = (await CYCLES.get(session, [run.key]))[run.key].spec
    else:
        digest = attempt.spec if attempt else None
    if (body := (await specs.bodies(session, [digest])).get(digest)) is None:
        return Setup(run, attempt, None)
    if run.defaults is None:
        run = replace(run, defaults=defaults_of(run, specs.parsed(run.job_kind.name, body)))
    return Setup(run, attempt, json.loads(body))


async def _why_hidden(session: Session, run: Run, readable: Container[str]) -> str | None:
    """A template can hold values that the right to read history does not cover."""
    job = (await JOBS.get(session, [run.job_id]))[run.job_id]
    owner: Kind = FLOW if job.inline_flow or isinstance(run, CycleRun) else JOB
    return None if owner.plural in readable else f"you may not get {owner.plural} in this namespace"
