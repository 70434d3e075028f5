"""Reads the figures for monitoring.

These queries do not use the leader's connection, so no launch waits for them.
"""

from datetime import datetime

from rota.model.figures import Backlog, JobFigures, Slots
from rota.resources.durations import parse_duration
from rota.store.problems import STILL_APPLIES
from rota.store.session import Session


async def of_jobs(session: Session, *, after: int, limit: int) -> list[JobFigures]:
    """Return the figures of up to `limit` Jobs whose ids are above `after`, ordered by id."""
    rows = await session.rows(
        """SELECT id, kind, namespace, name, uid IS NOT NULL AS declared, running, queued, failing,
            floor(date_part('epoch', last_success_time)) AS last_success,
            (
                SELECT date_part('epoch', min(next_run)) FROM schedules WHERE job_id = jobs.id AND delete_time IS NULL
            ) AS next_run,
            date_part('epoch', average_duration) AS average_duration,
            waiting_reason ->> 'reason' AS waiting_reason,
            CASE WHEN ready > 0 THEN (
                SELECT greatest(0, date_part('epoch', clock_timestamp() - earliest_start)) FROM runs
                WHERE job_id = jobs.id AND phase = 'Queued' AND wake_at IS NULL ORDER BY position LIMIT 1
            ) END AS wait,
            CASE WHEN ready > 0 THEN (SELECT max(priority) FROM queue_groups WHERE job_id = jobs.id) END AS priority,
            CASE WHEN ready > 0
                THEN date_part('epoch', clock_timestamp() - (last_run ->> 'finishTime')::timestamptz)
            END AS since_last_end
        FROM jobs WHERE id > %(after)s AND (uid IS NOT NULL OR running + queued > 0) ORDER BY id LIMIT %(limit)s""",
        after=after,
        limit=limit,
    )
    return [JobFigures(**row) for row in rows]


async def overdue_runs(session: Session, busy_job_ids: list[int]) -> dict[int, int]:
    """Count, by Job id, the unfinished runs that are past `finishWithin`.

    Jobs without that field are left out.
    """
    # PostgreSQL cannot parse JSON that has a NUL anywhere in it, and a template may have one.
    deadlines = await session.rows(
        r"""SELECT id, replace(body, '\u0000', '\u0020')::json ->> 'finishWithin' AS within
        FROM jobs JOIN specs ON digest = spec WHERE id = ANY(%(ids)s) AND strpos(body, '"finishWithin"') > 0""",
        ids=busy_job_ids,
    )
    within = {row["id"]: parse_duration(row["within"]) for row in deadlines if row["within"]}
    if not within:
        return {}
    rows = await session.rows(
        """SELECT id,
            (SELECT count(*) FROM runs WHERE job_id = id AND holds_slot AND earliest_start <= now() - within)
            + (SELECT count(*) FROM runs WHERE job_id = id AND phase = 'Queued' AND earliest_start <= now() - within)
            AS count
        FROM unnest(%(ids)s::bigint[], %(within)s::interval[]) AS deadline (id, within)""",
        ids=list(within),
        within=list(within.values()),
    )
    return {row["id"]: row["count"] for row in rows}


async def runs_on_unreachable_nodes(session: Session) -> dict[int, int]:
    """Count, by Job id, the runs that wait for a node that does not answer."""
    rows = await session.rows(
        "SELECT job_id, count(*) FROM runs WHERE holds_slot AND reason = 'NodeUnreachable' GROUP BY job_id"
    )
    return {row["job_id"]: row["count"] for row in rows}


async def backlog(session: Session) -> Backlog:
    (row,) = await session.rows(
        """SELECT (SELECT count(*) FROM outbox) AS notifications,
            pg_database_size(current_database()) AS database_bytes,
            coalesce((SELECT date_part('epoch', time) FROM last_backup), 0) AS last_backup,
            greatest(0, date_part('epoch', clock_timestamp() - (SELECT min(next_due_time) FROM schedules)))
                AS fire_lag"""
    )
    return Backlog(**row)


async def clock(session: Session) -> datetime:
    now: datetime = await session.value("SELECT clock_timestamp()")
    return now


async def slots(session: Session) -> Slots:
    """Count the running and queued runs of all Jobs.

    Cycles are left out, as ROTA_MAX_RUNNING does not count them.
    """
    (row,) = await session.rows(
        """SELECT coalesce(sum(running), 0) AS running, coalesce(sum(queued), 0) AS queued
        FROM jobs WHERE kind = 'Job'"""
    )
    return Slots(**row)


async def open_problems(session: Session) -> dict[int, list[str]]:
    """Return, by Job id, which of the events Skipped, Stuck, AtRisk and Late were raised and have not ended."""
    rows = await session.rows(
        f"""SELECT job_id, array_agg(DISTINCT event) AS events FROM open_problems
        WHERE event <> 'Invalid' AND {STILL_APPLIES} GROUP BY job_id"""
    )
    return {row["job_id"]: row["events"] for row in rows}
