"""Finds the finished pods and run objects that may be deleted, and deletes rows that nothing refers to."""

from collections.abc import Collection
from datetime import datetime

from rota.model.loop_names import LoopName
from rota.model.work_item import Subject
from rota.store import last_successes
from rota.store.due_rows import DueRows
from rota.store.leader import Tx

# True once the cluster shows the run's result, and its cycle's and schedule's progress. Only then may the
# run's pod or object be deleted, because an emptied database would otherwise run it again.
PUBLISHED = """
    NOT EXISTS (SELECT FROM unpublished WHERE subject = 'run' AND key = runs.key)
    AND NOT EXISTS (
        SELECT FROM cycles WHERE key = runs.cycle_key AND NOT coalesce(runs.finish_time < results_shown_until, false)
            AND (step_at <= %(now)s OR EXISTS (SELECT FROM unpublished WHERE subject = 'run' AND key = cycles.key))
    )
    AND NOT EXISTS (
        SELECT FROM triggers WHERE uid = runs.schedule_uid AND delete_time IS NULL AND NOT runs.skipped_tick
            AND coalesce(published_time < last_schedule_time AND published_time < runs.scheduled_time,
                last_schedule_time IS NOT NULL)
    )"""

DUE_PODS = DueRows(
    table="attempts",
    subject=Subject.ATTEMPT,
    key="pod_name",
    time="delete_at",
    condition=f"""in_cluster AND log = 'Done'
        AND (SELECT finish_time IS NULL OR {PUBLISHED} FROM runs WHERE key = run_key)""",
)
# To delete such a cycle would let the later ones run, which only a person may decide.
HOLDS_LATER_CYCLES = "(is_cycle AND EXISTS (SELECT FROM cycles WHERE key = runs.key AND holding))"
DUE_OBJECTS = DueRows(
    table="runs",
    subject=Subject.RUN,
    key="key",
    time="delete_at",
    condition=f"{PUBLISHED} AND NOT {HOLDS_LATER_CYCLES}",
)
# Up to half of the cap is kept free for the pods that have yet to finish.
FINISHED_PODS_KEPT = "%(cap)s - least(%(cap)s / 2, (SELECT count(*) FROM attempts WHERE state <> 'Ended'))"


async def sweep_soon(tx: Tx, job_ids: Collection[int]) -> None:
    if job_ids:
        await tx.execute(
            "UPDATE jobs SET sweep_at = %(now)s WHERE id = ANY(%(ids)s) AND coalesce(sweep_at > %(now)s, true)",
            ids=list(job_ids),
            now=tx.now,
        )


async def cap_pods(tx: Tx, cap: int) -> None:
    """Mark the finished pods beyond the cap for deletion. The namespaces that have the most lose their oldest."""
    await tx.execute(
        f"""UPDATE attempts SET delete_at = %(now)s WHERE pod_name = ANY(ARRAY(
            SELECT pod_name FROM attempts WHERE in_cluster AND state = 'Ended'
            ORDER BY row_number() OVER (PARTITION BY namespace ORDER BY finish_time DESC), finish_time DESC
            OFFSET {FINISHED_PODS_KEPT}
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


async def free_oldest_cycle(tx: Tx, flow_id: int) -> None:
    """Mark the oldest successful cycle that a schedule or a trigger has created for deletion, with its pods.

    Its volumes go with its object, but a claim stays for as long as a finished pod names it.
    """
    await tx.execute(
        """WITH oldest AS (
            UPDATE runs SET kept = false, delete_at = %(now)s WHERE key = (
                SELECT key FROM runs WHERE job_id = %(id)s AND listed AND successful
                    AND (origin = 'Schedule' OR request ->> 'requestedBy' LIKE 'trigger/%%' AND delete_at IS NOT NULL)
                ORDER BY finish_time LIMIT 1
            ) RETURNING key
        )
        UPDATE attempts SET delete_at = %(now)s FROM oldest JOIN runs ON runs.cycle_key = oldest.key
        WHERE run_key = runs.key AND in_cluster AND state = 'Ended'""",
        id=flow_id,
        now=tx.now,
    )
    tx.wake(LoopName.SWEEP)


async def purge_deleted(tx: Tx, before: datetime) -> None:
    """Delete the rows of schedules that were deleted before then, and of deleted Jobs that have no history
    left.
    """
    await tx.execute("DELETE FROM triggers WHERE delete_time < %(before)s", before=before)
    await last_successes.purge(tx)
    # An inline template that was removed from its flow stays while a cycle of an earlier version can be repaired.
    await tx.execute(
        """DELETE FROM jobs WHERE (uid IS NULL OR inline_flow IS NOT NULL AND generation = 0 AND NOT EXISTS (
                SELECT FROM jobs AS flow JOIN cycles ON cycles.job_id = flow.id JOIN runs USING (key)
                WHERE (flow.namespace, flow.name, flow.kind) = (jobs.namespace, jobs.inline_flow, 'JobFlow')
                    AND cycles.spec <> flow.spec AND (listed OR finish_time IS NULL)
            ))
            AND NOT EXISTS (SELECT FROM runs WHERE job_id = jobs.id)
            AND NOT EXISTS (SELECT FROM skips WHERE job_id = jobs.id)
            AND NOT EXISTS (SELECT FROM job_triggers WHERE source_id = jobs.id)
            AND NOT EXISTS (SELECT FROM triggers WHERE job_id = jobs.id AND delete_time IS NULL)"""
    )
    await tx.execute(
        "DELETE FROM namespace_turns WHERE NOT EXISTS (SELECT FROM jobs WHERE namespace = namespace_turns.namespace)"
    )
    await tx.execute(
        "DELETE FROM namespaces WHERE NOT EXISTS (SELECT FROM jobs WHERE namespace = namespaces.name)"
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
