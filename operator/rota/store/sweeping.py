"""Finds the finished pods and run objects that may be deleted, and deletes rows that nothing refers to."""

from collections.abc import Collection
from datetime import datetime, timedelta

from rota.model.copying import replace
from rota.model.work_item import Subject
from rota.store import last_successes
from rota.store.attempts import ATTEMPTS
from rota.store.due_rows import DueRows
from rota.store.jobs import JOBS
from rota.store.runs import RUNS
from rota.store.transaction import Tx

_SWEEP_DELAY = timedelta(milliseconds=200)
_LATE_SWEEP_DELAY = timedelta(seconds=30)

# True once the cluster shows the run's result, and its cycle's and schedule's progress. Only then may the
# run's pod or object be deleted, because an emptied database would otherwise run it again.
PUBLISHED = """
    NOT EXISTS (SELECT FROM unpublished WHERE subject = 'run' AND key = runs.key)
    AND NOT EXISTS (
        SELECT FROM cycles WHERE key = runs.cycle_key AND NOT coalesce(runs.finish_time < results_shown_until, false)
            AND (step_at <= %(now)s OR EXISTS (SELECT FROM unpublished WHERE subject = 'run' AND key = cycles.key))
    )
    AND NOT EXISTS (
        SELECT FROM schedules WHERE uid = runs.schedule_uid AND delete_time IS NULL AND NOT runs.skipped_tick
            AND coalesce(published_time < last_schedule_time AND published_time < runs.scheduled_time,
                last_schedule_time IS NOT NULL)
    )"""

DUE_PODS = DueRows(
    table="attempts",
    subject=Subject.ATTEMPT,
    key="name",
    time="delete_at",
    condition="in_cluster",
    ready_when=f"log = 'Done' AND (SELECT finish_time IS NULL OR {PUBLISHED} FROM runs WHERE key = run_key)",
)
# To delete such a cycle would let the later ones run, which only a person may decide.
HOLDS_LATER_CYCLES = "(is_cycle AND EXISTS (SELECT FROM cycles WHERE key = runs.key AND holding))"
# A failed sub-flow keeps its object, and with that its workspace, while its caller waits for the repair.
AWAITED_BY_CALLER = """(is_cycle AND NOT successful AND attempt > 0 AND EXISTS (
    SELECT FROM live_runs AS caller WHERE caller.key = runs.cycle_key AND caller.has_object
        AND (caller.finish_time IS NULL OR NOT caller.successful)
))"""
DUE_OBJECTS = DueRows(
    table="live_runs AS runs",
    subject=Subject.RUN,
    key="key",
    time="delete_at",
    ready_when=f"{PUBLISHED} AND NOT {HOLDS_LATER_CYCLES}",
)
# Up to half of the cap is kept free for the pods that have yet to finish.
FINISHED_PODS_KEPT = "%(cap)s - least(%(cap)s / 2, (SELECT count(*) FROM attempts WHERE state <> 'Ended'))"


async def sweep_soon(tx: Tx, job_ids: Collection[int]) -> None:
    """Have the history of these Jobs looked at, after a moment in which more of their runs may end."""
    await _sweep_by(tx, job_ids, tx.now + _SWEEP_DELAY)


async def sweep_later(tx: Tx, job_ids: Collection[int]) -> None:
    """Do the same for Jobs whose runs leave nothing in the cluster, and so can wait."""
    await _sweep_by(tx, job_ids, tx.now + _LATE_SWEEP_DELAY)


async def _sweep_by(tx: Tx, job_ids: Collection[int], soon: datetime) -> None:
    found = (await JOBS.get(tx, job_ids)).values()
    await JOBS.update(
        tx, [replace(job, sweep_at=min(soon, job.sweep_at or soon)) for job in found], "sweep_at"
    )


async def delete_pods_now(tx: Tx, attempt_names: Collection[str]) -> None:
    found = (await ATTEMPTS.get(tx, attempt_names)).values()
    later = [attempt for attempt in found if attempt.delete_at is None or attempt.delete_at > tx.now]
    await ATTEMPTS.update(tx, [replace(attempt, delete_at=tx.now) for attempt in later], "delete_at")


async def cap_pods(tx: Tx, cap: int) -> None:
    """Mark the finished pods beyond the cap for deletion. The namespaces that have the most lose their oldest."""
    surplus = await tx.column(
        f"""SELECT name FROM (
            SELECT name, delete_at FROM attempts WHERE in_cluster AND state = 'Ended'
            ORDER BY row_number() OVER (PARTITION BY namespace ORDER BY finish_time DESC), finish_time DESC
            OFFSET {FINISHED_PODS_KEPT}
        ) AS surplus WHERE coalesce(delete_at > %(now)s, true)""",
        now=tx.now,
        cap=cap,
    )
    await delete_pods_now(tx, surplus)


async def free_quota(tx: Tx, namespaces: Collection[str]) -> None:
    """Mark all finished pods in these namespaces for deletion, so that they stop counting against a quota."""
    finished = await tx.column(
        """SELECT name FROM attempts WHERE in_cluster AND state = 'Ended' AND namespace = ANY(%(namespaces)s)
            AND coalesce(delete_at > %(now)s, true)""",
        now=tx.now,
        namespaces=list(namespaces),
    )
    await delete_pods_now(tx, finished)


async def free_oldest_cycle(tx: Tx, flow_id: int) -> None:
    """Mark the oldest successful cycle that a schedule or a trigger has created for deletion, with its pods.

    Its volumes go with its object, but a claim stays for as long as a finished pod names it.
    """
    statement = """SELECT * FROM live_runs WHERE job_id = %(id)s AND has_object AND successful
            AND (origin = 'Schedule' OR request ->> 'requestedBy' LIKE 'trigger/%%' AND delete_at IS NOT NULL)
        ORDER BY finish_time LIMIT 1"""
    for oldest in await RUNS.select(tx, statement, id=flow_id):
        await RUNS.update(tx, [replace(oldest, kept=False, delete_at=tx.now)], "kept", "delete_at")
        attempt_names = await tx.column(
            """SELECT attempts.name FROM runs JOIN attempts ON run_key = key
            WHERE cycle_key = %(key)s AND in_cluster AND state = 'Ended'""",
            key=oldest.key,
        )
        await delete_pods_now(tx, attempt_names)


async def purge_deleted(tx: Tx, before: datetime) -> None:
    """Delete the rows of schedules that were deleted before then, and of deleted Jobs that have no history
    left.
    """
    await tx.execute("DELETE FROM schedules WHERE delete_time < %(before)s", before=before)
    await last_successes.purge(tx)
    # An inline template that was removed from its flow stays while a cycle of an earlier version can be repaired.
    await tx.execute(
        """DELETE FROM jobs WHERE (uid IS NULL OR inline_flow IS NOT NULL AND generation = 0 AND NOT EXISTS (
                SELECT FROM jobs AS flow JOIN cycles ON cycles.job_id = flow.id JOIN runs USING (key)
                WHERE (flow.namespace, flow.name, flow.kind) = (jobs.namespace, jobs.inline_flow, 'JobFlow')
                    AND cycles.spec <> flow.spec AND (has_object OR finish_time IS NULL)
            ))
            AND NOT EXISTS (SELECT FROM runs WHERE job_id = jobs.id)
            AND NOT EXISTS (SELECT FROM skips WHERE job_id = jobs.id)
            AND NOT EXISTS (SELECT FROM audit_entries WHERE job_id = jobs.id)
            AND NOT EXISTS (SELECT FROM job_triggers WHERE source_id = jobs.id)
            AND NOT EXISTS (SELECT FROM schedules WHERE job_id = jobs.id AND delete_time IS NULL)"""
    )
    await tx.execute(
        "DELETE FROM namespace_turns WHERE NOT EXISTS (SELECT FROM jobs WHERE namespace = namespace_turns.namespace)"
    )
    await tx.execute(
        "DELETE FROM namespaces WHERE NOT EXISTS (SELECT FROM jobs WHERE namespace = namespaces.name)"
    )
