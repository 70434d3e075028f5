"""Lists the history of deleted namespaces, and attaches it to the namespace that now has their name.

An administrator does this while the leader runs. So each step is a short transaction between two of the leader's.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rota.model.namespace import FormerNamespace, Namespace
from rota.store import namespaces
from rota.store.session import Connection, Row, Session, translated_errors

_JOBS_PER_STEP = 200
_ROWS_PER_STEP = 500
# The leader marks the rows only when it sees an object in the new namespace. Until then, the recorded owner counts.
_FORMER_UID = f"""coalesce(former_namespace_uid, CASE WHEN {namespaces.OWNED_BY_ANOTHER} THEN (
    SELECT coalesce(uid, '{namespaces.UNKNOWN_UID}') FROM namespaces WHERE name = %(namespace)s
) END)"""
_PAIR = "FROM jobs AS former WHERE former.id = %(former)s AND jobs.id = %(current)s"
_MERGE_JOB_ROWS = (
    f"""UPDATE jobs SET
        last_run = coalesce(jobs.last_run, former.last_run),
        failing = CASE WHEN jobs.last_run IS NULL THEN former.failing ELSE jobs.failing END,
        last_success_time = greatest(jobs.last_success_time, former.last_success_time),
        last_success_scheduled_time = greatest(jobs.last_success_scheduled_time, former.last_success_scheduled_time),
        average_duration = coalesce(jobs.average_duration, former.average_duration),
        spec = CASE WHEN jobs.uid IS NULL THEN coalesce(jobs.spec, former.spec) ELSE jobs.spec END,
        sweep_at = now()
    {_PAIR}""",
    """INSERT INTO flows AS known (job_id, last_cycle)
    SELECT %(current)s, last_cycle FROM flows WHERE job_id = %(former)s
    ON CONFLICT (job_id) DO UPDATE SET last_cycle = greatest(known.last_cycle, excluded.last_cycle)""",
    """INSERT INTO last_successes AS known
    SELECT %(current)s, schedule_name, task, scheduled_time FROM last_successes WHERE job_id = %(former)s
    ON CONFLICT (job_id, schedule_name, task)
    DO UPDATE SET scheduled_time = greatest(known.scheduled_time, excluded.scheduled_time)""",
    """INSERT INTO unpublished AS known (subject, key, namespace, due)
    SELECT 'job', id, namespace, now() FROM jobs WHERE id = %(current)s
    ON CONFLICT (key, subject) DO UPDATE SET revision = known.revision + 1""",
    "UPDATE schedules SET job_id = %(current)s WHERE job_id = %(former)s AND delete_time IS NULL",
    "UPDATE audit_entries SET job_id = %(current)s WHERE job_id = %(former)s",
    """INSERT INTO former_specs
    SELECT %(current)s::bigint, digest, replace_time FROM former_specs WHERE job_id = %(former)s
    ON CONFLICT DO NOTHING""",
    "DELETE FROM jobs WHERE id = %(former)s",
)


class CannotAttachError(Exception):
    """The history cannot be attached, and the message says why."""


async def listed(connection: Connection, namespace: Namespace) -> list[FormerNamespace]:
    """Return the earlier namespaces of this name that have stored data, the most recently active first."""
    with translated_errors():
        rows = await Session(connection).rows(
            f"""SELECT uid, count(*) AS jobs, max(last_run_time) AS last_run_time FROM (
                SELECT {_FORMER_UID} AS uid, (SELECT max(create_time) FROM (
                    SELECT create_time FROM runs WHERE job_id = jobs.id ORDER BY scheduled_time DESC LIMIT 1
                ) AS latest) AS last_run_time
                FROM jobs WHERE namespace = %(namespace)s
            ) AS stored WHERE uid IS NOT NULL GROUP BY uid ORDER BY last_run_time DESC NULLS LAST, uid""",
            **namespaces.parameters_of(namespace),
        )
    return [FormerNamespace(**row) for row in rows]


async def attach(connection: Connection, namespace: Namespace, former_uid: str) -> None:
    """Give the namespace the data of the former one. After an interruption, another call finishes the work.

    Raises CannotAttachError or DatabaseError.
    """
    async with _between_leaders_transactions(connection) as session:
        if await namespaces.is_owned_by_another(session, namespace):
            await _take_unmarked_rows(session, namespace, former_uid)
            await _end_term(session)
    while pairs := await _jobs_to_attach(Session(connection), namespace.name, former_uid):
        for pair in pairs:
            has_more = pair["current"] is not None
            while has_more:
                async with _between_leaders_transactions(connection) as session:
                    has_more = await _move_history(session, "past_runs", **pair)
        async with _between_leaders_transactions(connection) as session:
            for pair in await _jobs_to_attach(session, namespace.name, former_uid):
                await _merge_jobs(session, pair)
            await _end_term(session)


async def _end_term(session: Session) -> None:
    """Make the leader begin a new term, because it keeps Jobs and live runs in memory."""
    await session.execute("UPDATE leadership SET term = term + 1")


@asynccontextmanager
async def _between_leaders_transactions(connection: Connection) -> AsyncIterator[Session]:
    with translated_errors():
        async with connection.transaction():
            session = Session(connection)
            # The leader waits for this transaction, so it must end even if this process is frozen.
            await session.execute(
                "SET LOCAL idle_in_transaction_session_timeout = '2s'; LOCK TABLE leadership IN EXCLUSIVE MODE"
            )
            yield session


async def _take_unmarked_rows(session: Session, namespace: Namespace, former_uid: str) -> None:
    """Make the namespace the recorded owner. The unmarked rows go with it only if they are the ones asked for."""
    owner = await session.value("SELECT uid FROM namespaces WHERE name = %(name)s", name=namespace.name)
    if (owner or namespaces.UNKNOWN_UID) != former_uid:
        if await namespaces.undeleted_jobs(session, namespace.name, 1):
            raise CannotAttachError("Rota has not seen the deletion of the namespace yet; wait for a leader")
        await namespaces.mark_as_former(session, namespace.name)
    await namespaces.set_owner(session, namespace)


async def _jobs_to_attach(session: Session, name: str, former_uid: str) -> list[Row]:
    """Return the ids of some former Jobs, each with that of the current Job of the same name, if there is one."""
    with translated_errors():
        rows = await session.rows(
            """SELECT id AS former, name, running + queued AS unfinished, (
                SELECT id FROM jobs WHERE (namespace, name, kind) = (former.namespace, former.name, former.kind)
                    AND former_namespace_uid IS NULL
            ) AS current
            FROM jobs AS former WHERE namespace = %(name)s AND former_namespace_uid = %(uid)s
            ORDER BY id LIMIT %(limit)s""",
            name=name,
            uid=former_uid,
            limit=_JOBS_PER_STEP,
        )
    for job in rows:
        if job["unfinished"]:
            raise CannotAttachError(
                f"Rota is still ending the old runs of {job['name']}; try again in a minute"
            )
    return [{"former": job["former"], "current": job["current"]} for job in rows]


async def _merge_jobs(session: Session, pair: Row) -> None:
    if pair["current"] is None:
        await session.execute("UPDATE jobs SET former_namespace_uid = NULL WHERE id = %(former)s", **pair)
        return
    for table in ("live_runs", "past_runs"):
        while await _move_history(session, table, **pair):
            pass
    for statement in _MERGE_JOB_ROWS:
        await session.execute(statement, **pair)


async def _move_history(session: Session, table: str, **job_ids: int) -> bool:
    """Move some runs and skips from one row of `jobs` to the other, and return whether there were any."""
    keys = await session.column(
        f"""UPDATE {table} SET job_id = %(current)s
        WHERE key = ANY(ARRAY(SELECT key FROM {table} WHERE job_id = %(former)s LIMIT %(limit)s)) RETURNING key""",
        **job_ids,
        limit=_ROWS_PER_STEP,
    )
    await session.execute(
        "UPDATE cycles SET job_id = %(current)s WHERE key = ANY(%(keys)s)", **job_ids, keys=keys
    )
    moved_skips = await session.column(
        """UPDATE skips SET job_id = %(current)s WHERE (schedule_uid, first_time) IN (
            SELECT schedule_uid, first_time FROM skips WHERE job_id = %(former)s LIMIT %(limit)s
        ) RETURNING job_id""",
        **job_ids,
        limit=_ROWS_PER_STEP,
    )
    return bool(keys or moved_skips)
