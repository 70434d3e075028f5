"""Finds the value of ROTA_LAST_SUCCESS_TIME: the latest earlier scheduled time for which the same work succeeded.

For a tick or a backfill, only the runs of the same schedule count. For a task in a schedule's cycle, only the same
task in that schedule's cycles does. Triggers in the database keep the latest of those times in `last_successes`,
so history is searched only for a run that stands for an earlier time than that.
"""

from collections.abc import Collection, Sequence
from datetime import datetime

from rota.model.run import Run
from rota.store.session import Session

_EARLIER_RUN = """SELECT scheduled_time FROM runs AS earlier
    WHERE job_id = owner.job_id AND scheduled_time < owner.scheduled_time
        AND (owner.schedule_name IS NULL OR schedule_name = owner.schedule_name)
        AND CASE WHEN owner.task = '' THEN successful ELSE EXISTS (
            SELECT FROM revisions
            WHERE cycle_key = earlier.key AND task = owner.task AND result IN ('Succeeded', 'Warning')
        ) END
    ORDER BY scheduled_time DESC LIMIT 1"""
_OWNER = """SELECT coalesce(cycle.job_id, run.job_id) AS job_id, run.scheduled_time,
    coalesce(cycle.schedule_name, run.schedule_name) AS schedule_name,
    CASE WHEN cycle.key IS NULL THEN '' ELSE run.request #>> '{task,variables,ROTA_TASK_NAME}' END AS task
    FROM runs AS run LEFT JOIN runs AS cycle ON cycle.key = run.cycle_key AND cycle.schedule_name IS NOT NULL
    WHERE run.key = given.key"""


async def before(session: Session, new_runs: Sequence[Run]) -> dict[str, datetime | None]:
    """Return the last success before each of these stored runs, by the run's key."""
    if not new_runs:
        return {}
    rows = await session.rows(
        f"""SELECT given.key, CASE WHEN latest.time >= owner.scheduled_time THEN ({_EARLIER_RUN})
            ELSE latest.time END AS time
        FROM unnest(%(keys)s::text[]) AS given (key), LATERAL ({_OWNER} OFFSET 0) AS owner, LATERAL (
            SELECT CASE WHEN owner.schedule_name IS NULL
                THEN (SELECT last_success_due FROM jobs WHERE id = owner.job_id)
                ELSE (
                    SELECT scheduled_time FROM last_successes
                    WHERE (job_id, schedule_name, task) = (owner.job_id, owner.schedule_name, owner.task)
                ) END AS time OFFSET 0
        ) AS latest""",
        keys=[run.key for run in new_runs],
    )
    return {row["key"]: row["time"] for row in rows}


async def of_schedules(session: Session, uids: Collection[str]) -> dict[str, datetime]:
    """Return the latest success of each schedule that has one, by the schedule's UID."""
    if not uids:
        return {}
    rows = await session.rows(
        """SELECT uid, scheduled_time FROM triggers JOIN last_successes USING (job_id)
        WHERE uid = ANY(%(uids)s) AND schedule_name = name AND task = ''""",
        uids=list(uids),
    )
    return {row["uid"]: row["scheduled_time"] for row in rows}


async def purge(session: Session) -> None:
    """Forget the last success of each schedule that is gone, once that run has left history too."""
    await session.execute(
        """DELETE FROM last_successes AS known
        WHERE NOT EXISTS (SELECT FROM triggers WHERE job_id = known.job_id AND name = known.schedule_name)
            AND NOT EXISTS (SELECT FROM runs WHERE job_id = known.job_id AND scheduled_time = known.scheduled_time)"""
    )
