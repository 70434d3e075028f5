"""Reads and writes Jobs and JobFlows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from pydantic_core import to_json

from rota.model.copying import replace
from rota.model.custom_object import Name
from rota.model.job import WAITING_FOR_SLOT, Job
from rota.model.loop_names import LoopName
from rota.model.reasons import WORKER_REASONS
from rota.model.run import Run
from rota.model.work_item import Subject, WorkItem
from rota.policy.batching import Scope
from rota.policy.dispatch import waiting
from rota.store import unpublished
from rota.store.cached_table import CachedTable
from rota.store.due_rows import DueRows, in_scope, scope_parameters
from rota.store.session import Session
from rota.store.table import NAMED, named
from rota.store.transaction import Tx

JOBS = CachedTable(
    "jobs",
    Job,
    key="id",
    wakes={
        "dispatch_at": LoopName.DISPATCH,
        "check_at": LoopName.VALIDATE,
        "sweep_at": LoopName.CLEANUP,
        "read_batch_jobs_at": LoopName.QUEUE,
    },
)

DUE_FOR_CHECK = DueRows(table="jobs", subject=Subject.JOB, key="id", time="check_at")
COUNTING_BATCH_JOBS = DueRows(table="jobs", subject=Subject.JOB, key="id", time="read_batch_jobs_at")
WITH_OUTDATED_QUEUE = DueRows(
    table="jobs",
    subject=Subject.JOB,
    key="id",
    condition="(outdated_reasons_after IS NOT NULL OR cancel_through IS NOT NULL OR review_delayed_after IS NOT NULL)",
    order="id",
)

# Several loops write to a Job's row. Each saves only its own group of fields.
DECLARATION_FIELDS = (
    "uid",
    "version",
    "generation",
    "inline_flow",
    "suspended",
    "pause",
    "calendars",
    "pools",
    "cancel_through",
    "orphaned",
    "learned_memory",
)
SPEC_FIELDS = ("latest_spec", "spec", "accepted_spec", "check_at", "problem")
COUNT_FIELDS = ("running", "queued", "ready", "waiting_ticks", "retrying_ticks", "waiting_pods")
BATCH_JOB_FIELDS = ("running_batch_jobs", "read_batch_jobs_at")
DISPATCH_FIELDS = (
    "turn",
    "turns_by_priority",
    "front_priority",
    "pool_wait",
    "dispatch_at",
    "waiting_reason",
    "outdated_reasons_after",
)
REFUSAL_FIELDS = ("refusal", "refusals", "trial_runs", "refused_until")
RESULT_FIELDS = (
    "last_run",
    "failing",
    "last_success_time",
    "last_success_scheduled_time",
    "average_duration",
    "recent_seconds",
)


async def by_name(tx: Tx, kind: str, names: Collection[Name]) -> dict[Name, Job]:
    ids = JOBS.aliases(tx)
    known = await JOBS.get(tx, [ids[kind, name] for name in names if (kind, name) in ids])
    found = {job.key: job for job in known.values()}
    if others := [name for name in names if name not in found]:
        statement = f"""SELECT jobs.* FROM {NAMED} JOIN jobs USING (namespace, name)
            WHERE kind = %(kind)s AND former_namespace_uid IS NULL"""
        for job in await JOBS.select(tx, statement, kind=kind, **named(others)):
            found[job.key] = job
            ids[kind, job.key] = job.id
    return found


async def ensure(tx: Tx, kind: str, names: Iterable[Name]) -> dict[Name, Job]:
    """Return the Job for each name. A missing row is added, whether or not such an object exists."""
    wanted = set(names)
    found = await by_name(tx, kind, wanted)
    if missing := wanted - found.keys():
        added = await JOBS.select(
            tx,
            f"""INSERT INTO jobs (namespace, name, kind, waiting_reason)
            SELECT *, %(kind)s, %(reason)s::jsonb FROM {NAMED} RETURNING *""",
            kind=kind,
            reason=to_json(WAITING_FOR_SLOT).decode(),
            **named(missing),
        )
        found |= {job.key: job for job in added}
    return found


async def inline_jobs_of(tx: Tx, flows: Collection[Name]) -> list[Job]:
    """Return the Jobs that stand for the inline templates that these flows have, or had before an edit."""
    statement = f"""SELECT jobs.* FROM {NAMED}
        JOIN jobs ON (jobs.namespace, inline_flow) = (wanted.namespace, wanted.name)
        WHERE uid IS NOT NULL AND former_namespace_uid IS NULL"""
    return await JOBS.select(tx, statement, **named(flows)) if flows else []


async def paused_or_suspended_flows(tx: Tx, cycle_keys: Collection[str]) -> dict[str, Job]:
    """Return, by cycle key, the flows of these cycles that are suspended or have a pause."""
    if not cycle_keys:
        return {}
    rows = await tx.rows("SELECT key, job_id FROM cycles WHERE key = ANY(%(keys)s)", keys=list(cycle_keys))
    flows = await JOBS.get(tx, (row["job_id"] for row in rows))
    by_cycle = {row["key"]: flows[row["job_id"]] for row in rows}
    return {key: flow for key, flow in by_cycle.items() if flow.suspended or flow.pause}


async def waiting_for_workers(tx: Tx) -> list[Job]:
    statement = "SELECT * FROM jobs WHERE pool_wait ->> 'reason' = ANY(%(reasons)s)"
    return await JOBS.select(tx, statement, reasons=[reason.value for reason in WORKER_REASONS])


async def using_calendar(tx: Tx, calendar: Name) -> list[Job]:
    return await JOBS.select(
        tx,
        "SELECT * FROM jobs WHERE namespace = %(namespace)s AND calendars <> '{}' AND %(name)s = ANY(calendars)",
        **calendar._asdict(),
    )


async def recheck_after_change(tx: Tx, jobs: Sequence[Job], publish_in: timedelta = unpublished.NOW) -> None:
    """Have the loops look at these Jobs again after a change.

    Their queues, history and status may all be affected.
    """
    due = [
        replace(
            job,
            dispatch_at=tx.now if job.ready or job.pool_wait else job.dispatch_at,
            sweep_at=tx.now if job.last_run or job.sweep_at else None,
        )
        for job in (await JOBS.get(tx, (job.id for job in jobs))).values()
    ]
    await JOBS.update(tx, due, "dispatch_at", "sweep_at")
    mark_unpublished(tx, jobs, publish_in)
    if jobs:
        tx.wake(LoopName.QUEUE)


async def recheck_users_of_pools(tx: Tx, paths: Collection[str]) -> None:
    """Have the loops look again at the Jobs that name these pools or wait in their queues."""
    if paths:
        ids = await tx.column(
            """SELECT id FROM jobs WHERE pools <> '{}' AND pools && %(paths)s::text[]
            UNION SELECT job_id FROM pool_entries WHERE pool = ANY(%(paths)s)""",
            paths=list(paths),
        )
        users = (await JOBS.get(tx, ids)).values()
        await JOBS.update(
            tx, [replace(job, dispatch_at=tx.now) for job in users if job.pool_wait], "dispatch_at"
        )
        mark_unpublished(tx, users, unpublished.NOW)


async def dispatch_with_priorities(tx: Tx, changed: Sequence[Run]) -> None:
    """Have dispatch look at the Jobs of these runs, whose priorities have changed."""
    highest = dict(sorted((run.job_id, run.priority) for run in changed))
    due = [
        replace(job, dispatch_at=tx.now, front_priority=max(job.front_priority, highest[job.id]))
        for job in (await JOBS.get(tx, highest)).values()
    ]
    await JOBS.update(tx, due, "dispatch_at", "front_priority")


def mark_unpublished(tx: Tx, jobs: Iterable[Job], delay: timedelta = unpublished.SOON) -> None:
    unpublished.mark(tx, Subject.JOB, ((job.id, job.namespace) for job in jobs), delay)


async def review_delayed_runs(tx: Tx, ids: Collection[int]) -> None:
    """Have the queue loop look at all the delayed runs of these Jobs again."""
    if ids:
        outdated = [replace(job, review_delayed_after=0) for job in (await JOBS.get(tx, ids)).values()]
        await JOBS.update(tx, outdated, "review_delayed_after")
        tx.wake(LoopName.QUEUE)


async def due_for_dispatch(tx: Tx, scope: Scope, limit: int, *, include_max_running: bool) -> list[WorkItem]:
    """Return the Jobs that may have runs to start. If there are too many, return the first of each namespace.

    With `include_max_running`, the Jobs that wait for ROTA_MAX_RUNNING are included.
    """
    rows = await tx.rows(
        f"""SELECT id, namespace,
            row_number() OVER (PARTITION BY namespace ORDER BY front_priority DESC, turn, id) AS round,
            (SELECT turn FROM namespace_turns WHERE namespace = waiting.namespace) AS namespace_turn
        FROM (
            SELECT id, namespace, front_priority, turn FROM jobs WHERE dispatch_at <= %(now)s
            UNION
            SELECT id, namespace, front_priority, turn FROM jobs
            WHERE %(include_max_running)s AND waiting_reason ->> 'reason' = 'MaxRunning'
        ) AS waiting WHERE {in_scope(scope, "id")}
        ORDER BY round, namespace_turn NULLS FIRST, id LIMIT %(limit)s""",
        now=tx.now,
        limit=limit,
        include_max_running=include_max_running,
        **scope_parameters(scope),
    )
    return [WorkItem(Subject.JOB, str(row["id"]), row["namespace"]) for row in rows]


async def next_dispatch_time(tx: Tx) -> datetime | None:
    time: datetime | None = await tx.value(
        "SELECT min(dispatch_at) FROM jobs WHERE dispatch_at > %(now)s", now=tx.now
    )
    return time


async def namespace_turns(tx: Tx, namespaces: Collection[str]) -> dict[str, int]:
    """Return when each namespace was last served. One namespace alone needs no order, so nothing is read for it."""
    statement = "SELECT * FROM namespace_turns WHERE namespace = ANY(%(namespaces)s)"
    rows = await tx.rows(statement, namespaces=list(namespaces)) if len(namespaces) > 1 else []
    return {row["namespace"]: row["turn"] for row in rows}


async def save_namespace_turns(tx: Tx, turns: Mapping[str, int]) -> None:
    if turns:
        await tx.execute(
            """INSERT INTO namespace_turns SELECT * FROM unnest(%(namespaces)s::text[], %(turns)s::bigint[])
            ON CONFLICT (namespace) DO UPDATE SET turn = excluded.turn""",
            namespaces=list(turns),
            turns=list(turns.values()),
        )


async def note_pods_accepted(tx: Tx, ids: Collection[int]) -> None:
    refused = [job for job in (await JOBS.get(tx, ids)).values() if job.refusal]
    await JOBS.update(
        tx, [waiting.after_acceptance(job, tx.now) for job in refused], *REFUSAL_FIELDS, "dispatch_at"
    )


async def next_run_times(session: Session, ids: Collection[int]) -> dict[int, datetime | None]:
    rows = await session.rows(
        """SELECT id, (SELECT min(next_run) FROM schedules WHERE job_id = id AND delete_time IS NULL) AS next_run
        FROM unnest(%(ids)s::bigint[]) AS id""",
        ids=list(ids),
    )
    return {row["id"]: row["next_run"] for row in rows}
