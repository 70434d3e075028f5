"""Reads and writes Jobs and JobFlows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from pydantic_core import to_json

from rota.model.custom_object import Name
from rota.model.job import WAITING_FOR_SLOT, Job
from rota.model.loop_names import LoopName
from rota.model.run import Run
from rota.model.work_item import Subject, WorkItem
from rota.policy.batching import Scope
from rota.store import unpublished
from rota.store.due_rows import DueRows, in_scope, scope_parameters
from rota.store.leader import Tx
from rota.store.session import Session
from rota.store.table import NAMED, Table, named

JOBS = Table(
    "jobs",
    Job,
    key="id",
    renamed={
        "waiting_reason": "hold",
        "outdated_reasons_after": "explain_after",
        "trial_runs": "probes",
        "last_success_scheduled_time": "last_success_due",
        "latest_spec": "declared_spec",
        "accepted_spec": "proven_spec",
    },
)

DUE_FOR_DISPATCH = DueRows(table="jobs", subject=Subject.JOB, key="id", time="dispatch_at")
DUE_FOR_CHECK = DueRows(table="jobs", subject=Subject.JOB, key="id", time="check_at")
COUNTING_BATCH_JOBS = DueRows(table="jobs", subject=Subject.JOB, key="id", time="read_batch_jobs_at")
WITH_OUTDATED_QUEUE = DueRows(
    table="jobs",
    subject=Subject.JOB,
    key="id",
    condition="(explain_after IS NOT NULL OR cancel_through IS NOT NULL OR review_delayed_after IS NOT NULL)",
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
)
SPEC_FIELDS = ("latest_spec", "spec", "accepted_spec", "check_at", "problem")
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
    "sweep_at",
)


async def by_name(session: Session, kind: str, names: Collection[Name]) -> dict[Name, Job]:
    if not names:
        return {}
    statement = f"""SELECT jobs.* FROM {NAMED} JOIN jobs USING (namespace, name)
        WHERE kind = %(kind)s AND former_namespace_uid IS NULL"""
    return {job.key: job for job in await JOBS.select(session, statement, kind=kind, **named(names))}


async def ensure(tx: Tx, kind: str, names: Iterable[Name]) -> dict[Name, Job]:
    """Return the Job for each name. A missing row is added, whether or not such an object exists."""
    wanted = set(names)
    found = await by_name(tx, kind, wanted)
    if missing := wanted - found.keys():
        added = await JOBS.select(
            tx,
            f"""INSERT INTO jobs (namespace, name, kind, hold)
            SELECT *, %(kind)s, %(hold)s::jsonb FROM {NAMED} RETURNING *""",
            kind=kind,
            hold=to_json(WAITING_FOR_SLOT).decode(),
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
    rows = await tx.rows(
        """SELECT key, job_id FROM cycles JOIN jobs ON id = job_id
        WHERE key = ANY(%(keys)s) AND (suspended OR pause IS NOT NULL)""",
        keys=list(cycle_keys),
    )
    flows = await JOBS.get(tx, (row["job_id"] for row in rows))
    return {row["key"]: flows[row["job_id"]] for row in rows}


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
    if jobs:
        await tx.execute(
            """UPDATE jobs SET
                dispatch_at = CASE WHEN ready > 0 OR pool_wait IS NOT NULL THEN %(now)s ELSE dispatch_at END,
                sweep_at = CASE WHEN last_run IS NOT NULL OR sweep_at IS NOT NULL THEN %(now)s END
            WHERE id = ANY(%(ids)s)
                AND (ready > 0 OR pool_wait IS NOT NULL OR last_run IS NOT NULL OR sweep_at IS NOT NULL)""",
            ids=[job.id for job in jobs],
            now=tx.now,
        )
        await mark_unpublished(tx, jobs, publish_in)
        tx.wake(LoopName.DISPATCH, LoopName.QUEUE, LoopName.EXPIRE)


async def recheck_users_of_pools(tx: Tx, paths: Collection[str]) -> None:
    """Have the loops look again at the Jobs that name these pools or wait in their lines."""
    if paths:
        rows = await tx.rows(
            """WITH users AS (
                SELECT id, namespace FROM jobs WHERE pools <> '{}' AND pools && %(paths)s::text[]
                UNION SELECT job_id, namespace FROM pool_waiters WHERE pool = ANY(%(paths)s)
            ), due AS (
                UPDATE jobs SET dispatch_at = %(now)s FROM users WHERE jobs.id = users.id AND pool_wait IS NOT NULL
            ) SELECT * FROM users""",
            paths=list(paths),
            now=tx.now,
        )
        await unpublished.mark(tx, Subject.JOB, ((row["id"], row["namespace"]) for row in rows))


async def dispatch_with_priorities(tx: Tx, changed: Sequence[Run]) -> None:
    """Have dispatch look at the Jobs of these runs, whose priorities have changed."""
    highest = dict(sorted((run.job_id, run.priority) for run in changed))
    await tx.execute(
        """UPDATE jobs SET dispatch_at = %(now)s, front_priority = greatest(front_priority, given.priority)
        FROM unnest(%(ids)s::bigint[], %(priorities)s::integer[]) AS given (id, priority) WHERE jobs.id = given.id""",
        ids=list(highest),
        priorities=list(highest.values()),
        now=tx.now,
    )
    tx.wake(LoopName.DISPATCH)


async def mark_unpublished(tx: Tx, jobs: Iterable[Job], delay: timedelta = unpublished.SOON) -> None:
    await unpublished.mark(tx, Subject.JOB, ((job.id, job.namespace) for job in jobs), delay)


async def review_delayed_runs(tx: Tx, ids: Collection[int]) -> None:
    """Have the queue loop look at all the delayed runs of these Jobs again."""
    if ids:
        await tx.execute("UPDATE jobs SET review_delayed_after = 0 WHERE id = ANY(%(ids)s)", ids=list(ids))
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
            WHERE %(include_max_running)s AND hold ->> 'reason' = 'MaxRunning'
        ) AS waiting WHERE {in_scope(scope, "id")}
        ORDER BY round, namespace_turn NULLS FIRST, id LIMIT %(limit)s""",
        now=tx.now,
        limit=limit,
        include_max_running=include_max_running,
        **scope_parameters(scope),
    )
    return [WorkItem(Subject.JOB, str(row["id"]), row["namespace"]) for row in rows]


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
    """Record that pods of these Jobs were accepted: end the backoff, and double the number of runs that may
    try.
    """
    lifted = await tx.execute(
        """UPDATE jobs SET
            refusal = CASE WHEN ready > 0 AND probes < 64 THEN refusal END,
            probes = probes * 2, refusals = 0, refused_until = NULL, dispatch_at = %(now)s
        WHERE id = ANY(%(ids)s) AND refusal IS NOT NULL""",
        ids=list(ids),
        now=tx.now,
    )
    if lifted:
        tx.wake(LoopName.DISPATCH)


async def next_run_times(session: Session, ids: Collection[int]) -> dict[int, datetime | None]:
    rows = await session.rows(
        """SELECT id, (SELECT min(next_run) FROM triggers WHERE job_id = id AND delete_time IS NULL) AS next_run
        FROM unnest(%(ids)s::bigint[]) AS id""",
        ids=list(ids),
    )
    return {row["id"]: row["next_run"] for row in rows}
