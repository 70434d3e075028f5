"""The one way in which a run begins, whoever asks for it."""

from collections.abc import Sequence

from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.run import Result, Run
from rota.policy.fire.admission import admit
from rota.policy.jobs.loaded_job import LoadedJob
from rota.scheduler.flows.queueing import admit_cycles
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.loading import load_jobs_by_id
from rota.store import queue, runs
from rota.store.leader import Tx

_SUPERSEDED = Result(Phase.SKIPPED, Reason.SUPERSEDED, "A later tick took its place in the queue")


async def enqueue(
    tx: Tx, arrivals: Sequence[Run], loaded_jobs: dict[int, LoadedJob] | None = None
) -> list[Run]:
    """Returns those that joined the queue. One that is known already is left as it is.

    `works` saves reading the Jobs, if no run of theirs has changed since they were read.
    """
    if not arrivals:
        return []
    known = await runs.known(tx, [run.key for run in arrivals])
    by_job: dict[int, list[Run]] = {}
    for run in arrivals:
        if run.key not in known:
            by_job.setdefault(run.job_id, []).append(run)
    loaded_jobs = loaded_jobs or await load_jobs_by_id(tx, by_job)
    admissions = {
        job_id: await admit_cycles(tx, loaded_jobs[job_id], new)
        if new[0].is_cycle
        else admit(loaded_jobs[job_id], new, tx.now)
        for job_id, new in by_job.items()
    }
    admitted = await runs.add(tx, [run for one in admissions.values() for run in one.admitted])
    await finish(tx, [ending for one in admissions.values() for ending in one.refused])
    for job_id, admission in admissions.items():
        if admission.displacing:
            await _displace(tx, loaded_jobs[job_id], admission.displacing)
    return admitted


async def _displace(tx: Tx, loaded_job: LoadedJob, count: int) -> None:
    """Each such tick takes the place of the oldest run under Replace, or else of the oldest waiting tick."""
    if loaded_job.spec and loaded_job.spec.concurrency.policy == "Replace" and loaded_job.limit(tx.now):
        begun = [run for run in await runs.in_progress(tx, [loaded_job.job.id]) if not run.stop_cause]
        if loaded_job.job.retrying_ticks:
            begun += await queue.retrying_ticks(tx, loaded_job.job.id, loaded_job.job.retrying_ticks)
        oldest = sorted(begun, key=lambda run: run.start_time or run.create_time)[:count]
        await request_stop(tx, ((run, StopLevel.GRACEFUL) for run in oldest), Reason.REPLACED)
        count -= len(oldest)
    if count:
        # Never the newest.
        superseded = (await queue.oldest_ticks(tx, loaded_job.job.id, count + 1))[:-1]
        await finish(tx, [(run, _SUPERSEDED) for run in superseded])
