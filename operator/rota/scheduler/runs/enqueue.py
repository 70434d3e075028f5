"""Adds runs to the queue. Every run begins here, whether a schedule, a user or a flow asked for it."""

from collections.abc import Mapping, Sequence

from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.run import CycleRun, Origin, Result, Run
from rota.policy.fire.admission import OtherTicks, admit
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.jobs.pauses import why_paused
from rota.policy.runs.history import without_parameters
from rota.scheduler.flows.queueing import admit_cycles
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.loading import load_jobs_by_id
from rota.store import queue, runs
from rota.store.transaction import Tx

_SUPERSEDED = Result(Phase.SKIPPED, Reason.SUPERSEDED, "A later tick took its place in the queue")
_NO_STORAGE = Result(
    Phase.SKIPPED,
    Reason.QUEUE_FULL,
    "The namespace's waiting runs and remaining cycles fill its share of the database (ROTA_MAX_RUN_STORAGE)",
)


async def enqueue(
    tx: Tx,
    new_runs: Sequence[Run],
    loaded_jobs: dict[int, LoadedJob] | None = None,
    still_due: Mapping[int, Mapping[str, int]] | None = None,
) -> list[Run]:
    """Admit or refuse each run, and return those that joined the queue. A run that is already stored is ignored.

    Pass `loaded_jobs` to avoid reading the Jobs again, but only if none of their runs has changed since.
    `still_due` counts the due ticks that a later pass will bring, by Job id and then by schedule name.
    """
    if not new_runs:
        return []
    known_keys = await runs.RUNS.get(tx, (run.key for run in new_runs))
    by_job: dict[int, list[Run]] = {}
    without_room = []
    for run in new_runs:
        if run.key in known_keys:
            continue
        if run.namespace in tx.memory.full_namespaces and not (run.cycle_key or run.request.always_queues):
            without_room.append((without_parameters(run), _NO_STORAGE))
        else:
            by_job.setdefault(run.job_id, []).append(run)
    await finish(tx, without_room)
    loaded_jobs = loaded_jobs or await load_jobs_by_id(tx, by_job)
    unfinished = await queue.unfinished_ticks(
        tx, [job_id for job_id, job_runs in by_job.items() if _may_overlap(loaded_jobs[job_id], job_runs)]
    )
    admissions = {}
    for job_id, job_runs in by_job.items():
        others = OtherTicks(unfinished.get(job_id, {}), (still_due or {}).get(job_id, {}))
        if isinstance(job_runs[0], CycleRun):
            admissions[job_id] = await admit_cycles(tx, loaded_jobs[job_id], job_runs, others)
        else:
            admissions[job_id] = admit(loaded_jobs[job_id], job_runs, tx.now, others, tx.work.check)
    admitted = await runs.add(tx, [run for admission in admissions.values() for run in admission.admitted])
    await finish(tx, [ending for admission in admissions.values() for ending in admission.refused])
    for job_id, admission in admissions.items():
        for schedule, count in admission.displacing.items():
            await _displace(tx, loaded_jobs[job_id], schedule, count)
    await _skip_all_but_latest_paused_ticks(tx, admitted, loaded_jobs)
    return admitted


async def _skip_all_but_latest_paused_ticks(
    tx: Tx, admitted: Sequence[Run], loaded_jobs: Mapping[int, LoadedJob]
) -> None:
    """A pause with catch-up keeps one tick of each schedule in the queue, which starts when the pause ends."""
    latest = {run.schedule_uid: run for run in admitted if run.request.awaits_end_of_pause}
    earlier = await queue.earlier_paused_ticks(tx, list(latest.values())) if latest else []
    await finish(
        tx,
        [
            (run, Result(Phase.SKIPPED, Reason.PAUSED, why_paused(pause).message))
            for run in earlier
            if (pause := loaded_jobs[run.job_id].job.pause)
        ],
    )


def _may_overlap(loaded_job: LoadedJob, new_runs: Sequence[Run]) -> bool:
    """Whether the Job's policy needs to know of the earlier ticks. For most ticks, this saves a query."""
    job = loaded_job.job
    return (
        loaded_job.concurrency.policy not in ("Queue", "Allow")
        and job.running + job.waiting_ticks + job.retrying_ticks > 0
        and any(run.origin is Origin.SCHEDULE for run in new_runs)
    )


async def _displace(tx: Tx, loaded_job: LoadedJob, schedule: str, count: int) -> None:
    """Make room for `count` new ticks of a schedule.

    Under the Replace policy each stops the schedule's oldest tick in progress. Otherwise it supersedes the
    schedule's oldest waiting tick.
    """
    if (
        loaded_job.spec
        and loaded_job.spec.concurrency.policy == "Replace"
        and loaded_job.concurrency_limit(tx.now)
    ):
        started = await runs.oldest_to_stop(tx, [loaded_job.job.id], count, ticks_of=schedule)
        if loaded_job.job.retrying_ticks:
            started += await queue.retrying_ticks(tx, loaded_job.job.id, schedule, count)
        oldest = sorted(started, key=lambda run: run.start_time or run.create_time)[:count]
        await request_stop(tx, ((run, StopLevel.GRACEFUL) for run in oldest), Reason.REPLACED)
        count -= len(oldest)
    if count:
        # The newest tick is never superseded.
        superseded = (await queue.oldest_ticks(tx, loaded_job.job.id, schedule, count + 1))[:-1]
        await finish(tx, [(run, _SUPERSEDED) for run in superseded])
