"""Looks after runs that wait: their deadlines, the reason that they show, and the deletion of their Job."""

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
from rota.scheduler.runtime.loop import AT_ONCE, BATCH, Loop, soonest
from rota.store import jobs, outbox, queue, runs
from rota.store.leader import Tx

_JOBS_PER_PASS = 50


class Queue(Loop):
    loop_name = LoopName.QUEUE
    pace = 0.1

    async def step(self) -> float | None:
        async with self.context.db.transaction() as tx:
            await _sound_alarms(tx)
            untidy, budget = await jobs.with_queue_to_tidy(tx, _JOBS_PER_PASS), BATCH
            for job in untidy:
                if budget > 0:
                    budget -= await (_explain(tx, job) if job.cancel_through is None else _cancel(tx, job))
            return AT_ONCE if untidy else soonest(tx, await runs.RUNS.earliest(tx, "alarm_at"))


async def _sound_alarms(tx: Tx) -> None:
    if not (alarmed := await runs.with_alarm(tx, BATCH)):
        return
    loaded_jobs = await load_jobs_by_id(tx, (run.job_id for run in alarmed))
    late = {run.key: replace(run, late_at=None) for run in alarmed if run.late_at and run.late_at <= tx.now}
    await runs.save(tx, list(late.values()))
    await outbox.add(
        tx,
        [
            one
            for run in late.values()
            for one in history.run_notices(loaded_jobs[run.job_id], run, ["Late"], tx.now)
        ],
    )
    alarmed = [late.get(run.key, run) for run in alarmed]
    await finish(tx, [(run, result) for run in alarmed if (result := admission.missed(run, tx.now))])
    overdue = ((run, StopLevel.GRACEFUL) for run in alarmed if run.end_by and run.end_by <= tx.now)
    await request_stop(tx, overdue, Reason.TIMED_OUT)


async def _cancel(tx: Tx, job: Job) -> int:
    queued = await queue.waiting(tx, job.id, after=0, limit=BATCH)
    doomed = [run for run in queued if run.position <= (job.cancel_through or 0)]
    await request_stop(tx, ((run, StopLevel.FORCE) for run in doomed), Reason.JOB_DELETED)
    if len(doomed) < BATCH:
        await jobs.JOBS.update(tx, [replace(job, cancel_through=None)], "cancel_through")
        await jobs.reconsider(tx, [job])
    return len(queued)


async def _explain(tx: Tx, job: Job) -> int:
    queued = await queue.waiting(tx, job.id, after=job.explain_after or 0, limit=BATCH)
    stale = [run for run in queued if waiting.shows_another_hold(run, job, near_front=not job.explain_after)]
    await runs.save(tx, [waiting.woken(run, job) for run in stale])
    rest_after = queued[-1].position if len(queued) == BATCH else None
    await jobs.JOBS.update(tx, [replace(job, explain_after=rest_after)], "explain_after")
    return len(queued)
