"""Keeps the expected finish times of unfinished runs current, and raises AtRisk."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from rota.model.loop_names import LoopName
from rota.model.problem import Affected
from rota.model.run import Run
from rota.policy.dispatch.groups import places_in_line
from rota.policy.flows.estimates import finish_of_cycle, seconds_by_task
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.notify import notices
from rota.policy.notify.notices import Occurrence
from rota.policy.runs import estimates
from rota.scheduler.flows.loading import load_cycles
from rota.scheduler.notify.raising import raise_problems
from rota.scheduler.runtime.duty import Duty
from rota.scheduler.runtime.loading import load_jobs_by_id
from rota.store import finish_times, jobs, queue, revisions, runs
from rota.store.attempts import ATTEMPTS
from rota.store.transaction import Tx

_JOBS_PER_PASS = 20
_RUNS_PER_JOB = 200
_CYCLES_PER_FLOW = 20
_TASKS_PER_FLOW = 2000

Estimates = dict[str, datetime | None]


class EstimateFinishTimes(Duty):
    loop_name = LoopName.QUEUE
    poll_interval = 2
    min_interval = 0.5

    async def step(self) -> float | None:
        async with self.batcher.batch() as batch:
            tx = batch.tx
            due = await load_jobs_by_id(tx, await batch.take_due_ids(finish_times.DUE, _JOBS_PER_PASS))
            for loaded_job in tx.work.checked(due.values()):
                await _review(tx, loaded_job)
        return None


async def _review(tx: Tx, loaded_job: LoadedJob) -> None:
    job = loaded_job.job
    if flow := loaded_job.flow_spec:
        most_cycles = max(1, min(_CYCLES_PER_FLOW, _TASKS_PER_FLOW // len(flow.all_tasks)))
        in_progress = await runs.soonest_to_finish(tx, job.id, most_cycles)
        expected = await _of_cycles(tx, job.id, in_progress)
    else:
        in_progress = await runs.soonest_to_finish(tx, job.id, _RUNS_PER_JOB)
        expected = await _of_runs(tx, loaded_job, in_progress)
    queued = await queue.waiting(tx, job.id, after=0, limit=_RUNS_PER_JOB) if job.queued else []
    ends = list(filter(None, expected.values()))
    expected |= estimates.of_queued(loaded_job, queued, await _places(tx, loaded_job, queued), ends, tx.now)
    earliest = estimates.if_started_at(tx.now, job)
    changed = []
    at_risk = []
    for before in (*in_progress, *queued):
        run = estimates.with_estimate(
            before, expected[before.key], None if before.attempt else earliest, tx.now
        )
        if run != before:
            changed.append(run)
        if run.at_risk and not before.at_risk:
            at_risk.append(
                Occurrence("AtRisk", Affected(job.id, run_key=run.key), notices.about_risk(loaded_job, run))
            )
    await runs.RUNS.update(tx, changed, "expected_finish_time", "at_risk")
    runs.mark_unpublished(tx, changed)
    await raise_problems(tx, at_risk)
    review_at = estimates.next_review([*in_progress, *queued], tx.now)
    await jobs.JOBS.update(tx, [replace(job, estimate_at=review_at)], "estimate_at")


async def _of_runs(tx: Tx, loaded_job: LoadedJob, in_progress: Sequence[Run]) -> Estimates:
    """A retry begins its work again, so its time counts from the attempt's start."""
    retries = await ATTEMPTS.get(tx, (run.attempt_name for run in in_progress if run.attempt > 1))
    starts = {attempt.run_key: attempt.create_time for attempt in retries.values()}
    return {
        run.key: estimates.finish_of(
            starts.get(run.key) or run.start_time or tx.now, loaded_job.job.recent_seconds, tx.now
        )
        for run in in_progress
    }


async def _of_cycles(tx: Tx, flow_id: int, in_progress: Sequence[Run]) -> Estimates:
    expected: Estimates = dict.fromkeys(run.key for run in in_progress)
    past = await finish_times.past_cycles(tx, flow_id) if in_progress else []
    for cycle in await load_cycles(tx, list(expected)):
        run = cycle.run
        if cycle.graph and run.start_time:
            expected[run.key] = finish_of_cycle(
                cycle.graph,
                seconds_by_task(cycle.graph, past),
                start_time=cycle.record.reopen_time or run.start_time,
                revisions=await revisions.current(tx, run.key),
                queued_until=await finish_times.queued_until(tx, run.key),
                now=tx.now,
            )
    return expected


async def _places(tx: Tx, loaded_job: LoadedJob, queued: Sequence[Run]) -> dict[str, int]:
    """Return how many runs start before each of the Job's oldest ready runs, by key."""
    if not (ready := [run for run in queued if run.is_ready]):
        return {}
    job_id = loaded_job.job.id
    front = (await queue.front_groups(tx, {job_id: queue.WantedGroups(_RUNS_PER_JOB)}))[job_id]
    by_group = places_in_line(front, loaded_job.concurrency.group_weights, 10 * _RUNS_PER_JOB)
    unused = {group: iter(places) for group, places in by_group.items()}
    found = {run.key: next(unused.get((run.group_name, run.priority), iter(())), None) for run in ready}
    return {key: place for key, place in found.items() if place is not None}
