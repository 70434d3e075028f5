"""The queue loop, which applies the deadlines of runs and looks after the runs that wait.

It keeps their waiting reasons current, and cancels them when their Job is deleted.
"""

from dataclasses import replace

from rota.model.job import Job
from rota.model.loop_names import LoopName
from rota.model.phases import StopLevel
from rota.model.reasons import Reason
from rota.policy.dispatch import waiting
from rota.policy.fire import admission
from rota.policy.runs import history
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.loading import load_jobs_by_id
from rota.scheduler.runtime.loop import BATCH_SIZE, IMMEDIATELY, Loop, earliest_on_monotonic_clock
from rota.store import jobs, outbox, queue, runs
from rota.store.leader import Tx

_JOBS_PER_PASS = 50


class QueueLoop(Loop):
    loop_name = LoopName.QUEUE
    min_interval = 0.1

    async def step(self) -> float | None:
        async with self.context.db.transaction() as tx:
            await _apply_deadlines(tx)
            due_jobs, run_budget = await jobs.with_outdated_queue(tx, _JOBS_PER_PASS), BATCH_SIZE
            for job in due_jobs:
                if run_budget > 0:
                    run_budget -= await (
                        _update_waiting_reasons(tx, job)
                        if job.cancel_through is None
                        else _cancel_runs_of_deleted_job(tx, job)
                    )
            return (
                IMMEDIATELY
                if due_jobs
                else earliest_on_monotonic_clock(tx, await runs.RUNS.earliest(tx, "alarm_at"))
            )


async def _apply_deadlines(tx: Tx) -> None:
    """Notify about late runs, finish those that missed their start deadline, and stop those that timed out."""
    if not (due_runs := await runs.past_deadline(tx, BATCH_SIZE)):
        return
    loaded_jobs = await load_jobs_by_id(tx, (run.job_id for run in due_runs))
    late = {run.key: replace(run, late_at=None) for run in due_runs if run.late_at and run.late_at <= tx.now}
    await runs.save(tx, list(late.values()))
    await outbox.add(
        tx,
        [
            entry
            for run in late.values()
            for entry in history.outbox_entries_for_run(loaded_jobs[run.job_id], run, ["Late"], tx.now)
        ],
    )
    due_runs = [late.get(run.key, run) for run in due_runs]
    await finish(
        tx, [(run, result) for run in due_runs if (result := admission.result_if_missed(run, tx.now))]
    )
    overdue = ((run, StopLevel.GRACEFUL) for run in due_runs if run.end_by and run.end_by <= tx.now)
    await request_stop(tx, overdue, Reason.TIMED_OUT)


async def _cancel_runs_of_deleted_job(tx: Tx, job: Job) -> int:
    """Cancel one batch of the runs that were queued when the Job was deleted. Return how many were read."""
    queued = await queue.waiting(tx, job.id, after=0, limit=BATCH_SIZE)
    cancelled = [run for run in queued if run.position <= (job.cancel_through or 0)]
    await request_stop(tx, ((run, StopLevel.FORCE) for run in cancelled), Reason.JOB_DELETED)
    if len(cancelled) < BATCH_SIZE:
        await jobs.JOBS.update(tx, [replace(job, cancel_through=None)], "cancel_through")
        await jobs.recheck_after_change(tx, [job])
    return len(queued)


async def _update_waiting_reasons(tx: Tx, job: Job) -> int:
    """Give one batch of queued runs the Job's current reason for waiting. Return how many were read."""
    queued = await queue.waiting(tx, job.id, after=job.outdated_reasons_after or 0, limit=BATCH_SIZE)
    stale = [
        run
        for run in queued
        if waiting.has_outdated_reason(run, job, near_front=not job.outdated_reasons_after)
    ]
    await runs.save(tx, [waiting.make_ready(run, job) for run in stale])
    resume_after = queued[-1].position if len(queued) == BATCH_SIZE else None
    await jobs.JOBS.update(tx, [replace(job, outdated_reasons_after=resume_after)], "outdated_reasons_after")
    return len(queued)
