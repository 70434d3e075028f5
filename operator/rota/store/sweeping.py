"""Finds and deletes what is no longer needed: finished pods, run objects and expired history."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic_core import to_json

from rota.model.attempt import Attempt
from rota.model.job import Job
from rota.model.loop_names import LoopName
from rota.model.run import Run
from rota.store.attempts import ATTEMPTS
from rota.store.jobs import JOBS
from rota.store.leader import Tx
from rota.store.runs import RUNS

# True once the cluster shows the run's result, and its cycle's and schedule's progress. Only then may the
# run's pod or object be deleted, because an emptied database would otherwise run it again.
_PUBLISHED = """
    NOT EXISTS (SELECT FROM unpublished WHERE subject = 'run' AND key = runs.key)
    AND NOT EXISTS (SELECT FROM unpublished WHERE subject = 'run' AND key = runs.cycle_key)
    AND NOT EXISTS (SELECT FROM cycles WHERE key = runs.cycle_key AND step_at <= %(now)s)
    AND NOT EXISTS (
        SELECT FROM triggers WHERE uid = runs.schedule_uid AND delete_time IS NULL AND NOT runs.skipped_tick
            AND coalesce(published_time < last_schedule_time AND published_time < runs.scheduled_time,
                last_schedule_time IS NOT NULL)
    )"""
_RULES = """json_to_recordset(%(rules)s::json)
    AS rule (job_id bigint, keep_succeeded integer, keep_failed integer, retention interval)"""
_EXPIRING = "job_id = rule.job_id AND finish_time IS NOT NULL AND NOT kept AND delete_at IS NULL"


@dataclass(frozen=True, slots=True)
class RetentionRule:
    """How much history one Job keeps."""

    job_id: int
    keep_succeeded: int
    keep_failed: int
    retention: timedelta


async def due_jobs(tx: Tx, limit: int) -> list[Job]:
    statement = "SELECT * FROM jobs WHERE sweep_at <= %(now)s ORDER BY sweep_at LIMIT %(limit)s"
    return await JOBS.select(tx, statement, now=tx.now, limit=limit)


async def schedule_surplus_deletion(
    tx: Tx, rules: Sequence[RetentionRule], linger: timedelta, limit: int
) -> bool:
    """Set a deletion time on the pods and objects of finished runs beyond the number that their Job keeps.

    Returns whether all such runs were handled within `limit`.
    """
    keys = await tx.column(
        f"""UPDATE runs SET
            kept = false,
            delete_at = CASE WHEN origin <> 'Request' AND listed THEN finish_time + %(linger)s ELSE delete_at END
        WHERE key = ANY(ARRAY(
            SELECT surplus.key FROM {_RULES},
            LATERAL (VALUES (true, keep_succeeded), (false, keep_failed)) AS kind (successful, keep),
            LATERAL (
                SELECT key FROM runs WHERE job_id = rule.job_id AND successful = kind.successful AND kept
                    AND NOT (is_cycle AND EXISTS (SELECT FROM cycles WHERE key = runs.key AND holding))
                ORDER BY finish_time DESC OFFSET kind.keep
            ) AS surplus LIMIT %(limit)s
        )) RETURNING key""",
        rules=to_json(rules).decode(),
        linger=linger,
        limit=limit,
    )
    await tx.execute(
        """UPDATE attempts SET delete_at = finish_time + %(linger)s
        WHERE run_key = ANY(%(keys)s) AND delete_at IS NULL AND pod_uid IS NOT NULL""",
        keys=keys,
        linger=linger,
    )
    return len(keys) < limit


async def expire_history(tx: Tx, rules: Sequence[RetentionRule], limit: int) -> bool:
    """Delete the runs and skips that are past their retention. A run stays for as long as it has a pod.

    Returns whether all were deleted within `limit`.
    """
    parameters = {"rules": to_json(rules).decode(), "now": tx.now, "limit": limit}
    deleted_runs = await tx.execute(
        f"""DELETE FROM runs WHERE key = ANY(ARRAY(
            SELECT old.key FROM {_RULES}, LATERAL (
                SELECT key FROM runs WHERE {_EXPIRING} AND finish_time <= %(now)s - rule.retention AND {_PUBLISHED}
                    AND NOT EXISTS (SELECT FROM attempts WHERE run_key = runs.key AND in_cluster)
                ORDER BY finish_time LIMIT %(limit)s
            ) AS old LIMIT %(limit)s
        ))""",
        **parameters,
    )
    deleted_skips = await tx.execute(
        f"""DELETE FROM skips USING (
            SELECT old.* FROM {_RULES}, LATERAL (
                SELECT schedule_uid, first_time FROM skips
                WHERE job_id = rule.job_id AND last_time <= %(now)s - rule.retention ORDER BY last_time LIMIT %(limit)s
            ) AS old LIMIT %(limit)s
        ) AS old WHERE (skips.schedule_uid, skips.first_time) = (old.schedule_uid, old.first_time)""",
        **parameters,
    )
    return max(deleted_runs, deleted_skips) < limit


async def schedule_next_sweep(tx: Tx, rules: Sequence[RetentionRule], soonest: datetime) -> None:
    """Set each Job's next sweep to when its oldest run or skip expires, but not before `soonest`."""
    await tx.execute(
        f"""UPDATE jobs SET sweep_at = (
            SELECT greatest(oldest + rule.retention, %(soonest)s) FROM least(
                (SELECT min(finish_time) FROM runs WHERE {_EXPIRING}),
                (SELECT min(last_time) FROM skips WHERE job_id = rule.job_id)
            ) AS oldest WHERE oldest IS NOT NULL
        ) FROM {_RULES} WHERE id = rule.job_id""",
        rules=to_json(rules).decode(),
        soonest=soonest,
    )


async def sweep_soon(tx: Tx, job_ids: Collection[int]) -> None:
    if job_ids:
        await tx.execute(
            "UPDATE jobs SET sweep_at = %(now)s WHERE id = ANY(%(ids)s) AND coalesce(sweep_at > %(now)s, true)",
            ids=list(job_ids),
            now=tx.now,
        )


async def cap_pods(tx: Tx, cap: int) -> None:
    """Mark all but the newest `cap` finished pods for deletion."""
    await tx.execute(
        """UPDATE attempts SET delete_at = %(now)s WHERE pod_name = ANY(ARRAY(
            SELECT pod_name FROM attempts WHERE in_cluster AND state = 'Ended' ORDER BY finish_time DESC OFFSET %(cap)s
        )) AND coalesce(delete_at > %(now)s, true)""",
        now=tx.now,
        cap=cap,
    )


async def free_quota(tx: Tx, namespaces: Collection[str]) -> None:
    """Mark all finished pods in these namespaces for deletion, so that they stop counting against a quota."""
    await tx.execute(
        """UPDATE attempts SET delete_at = %(now)s
        WHERE in_cluster AND state = 'Ended' AND namespace = ANY(%(namespaces)s)
            AND coalesce(delete_at > %(now)s, true)""",
        now=tx.now,
        namespaces=list(namespaces),
    )
    tx.wake(LoopName.SWEEP)


async def due_pods(
    tx: Tx, limit: int, *, in_flight: Collection[str], skip_namespaces: Collection[str]
) -> list[Attempt]:
    """Return the attempts whose pods may be deleted now: their logs are stored and their results are
    published.
    """
    return await ATTEMPTS.select(
        tx,
        f"""SELECT * FROM attempts
        WHERE in_cluster AND delete_at <= %(now)s AND log = 'Done'
            AND pod_name <> ALL(%(in_flight)s) AND namespace <> ALL(%(skip_namespaces)s)
            AND (SELECT finish_time IS NULL OR {_PUBLISHED} FROM runs WHERE key = run_key)
        ORDER BY delete_at LIMIT %(limit)s""",
        now=tx.now,
        in_flight=list(in_flight),
        skip_namespaces=list(skip_namespaces),
        limit=limit,
    )


async def due_objects(
    tx: Tx, limit: int, *, in_flight: Collection[str], skip_namespaces: Collection[str]
) -> list[Run]:
    """Return the runs whose JobRun or JobFlowRun may be deleted now."""
    return await RUNS.select(
        tx,
        f"""SELECT * FROM runs
        WHERE delete_at <= %(now)s AND key <> ALL(%(in_flight)s) AND namespace <> ALL(%(skip_namespaces)s)
            AND {_PUBLISHED}
        ORDER BY delete_at LIMIT %(limit)s""",
        now=tx.now,
        in_flight=list(in_flight),
        skip_namespaces=list(skip_namespaces),
        limit=limit,
    )


async def purge_deleted(tx: Tx, before: datetime) -> None:
    """Delete the rows of schedules that were deleted before then, and of deleted Jobs that have no history
    left.
    """
    await tx.execute("DELETE FROM triggers WHERE delete_time < %(before)s", before=before)
    await tx.execute(
        """DELETE FROM jobs WHERE uid IS NULL
            AND NOT EXISTS (SELECT FROM runs WHERE job_id = jobs.id)
            AND NOT EXISTS (SELECT FROM skips WHERE job_id = jobs.id)
            AND NOT EXISTS (SELECT FROM triggers WHERE job_id = jobs.id AND delete_time IS NULL)"""
    )
    await tx.execute(
        "DELETE FROM namespace_turns WHERE NOT EXISTS (SELECT FROM jobs WHERE namespace = namespace_turns.namespace)"
    )


async def next_deletion(tx: Tx) -> datetime | None:
    time: datetime | None = await tx.value(
        """SELECT least(
            (SELECT min(delete_at) FROM attempts WHERE in_cluster AND delete_at > %(now)s),
            (SELECT min(delete_at) FROM runs WHERE delete_at > %(now)s)
        )""",
        now=tx.now,
    )
    return time
