"""The dispatch loop, which gives free slots to the runs at the front of the queues.

It commits an attempt for each run that starts. The launch loop then creates the pod.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice, repeat

from rota.model.job import Job
from rota.model.loop_names import LoopName
from rota.model.run import Run
from rota.policy.batching import within_budget
from rota.policy.dispatch import waiting
from rota.policy.dispatch.turns import order_by_last_served, round_robin, share_slots
from rota.policy.fire import admission
from rota.policy.jobs.loaded_job import UNLIMITED, LoadedJob
from rota.scheduler.flows.queueing import postpone_held_runs
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.transitions import apply_transitions
from rota.scheduler.runtime.batches import Batch
from rota.scheduler.runtime.loading import load_jobs, load_jobs_by_id
from rota.scheduler.runtime.loop import IMMEDIATELY, Loop, earliest_on_monotonic_clock
from rota.store import jobs, queue, runs
from rota.store.leader import Tx
from rota.telemetry import metrics

# A batch stops starting runs once it has this many attempts. The last run may add all of its shards.
_ATTEMPTS_PER_BATCH = 200


class DispatchLoop(Loop):
    loop_name = LoopName.DISPATCH

    async def step(self) -> float | None:
        async with self.batcher.batch() as batch:
            tx, max_running = batch.tx, self.context.options.max_running
            due_to_wake = queue.due_to_wake(self.context.backlogged_namespaces)
            await _wake_delayed_runs(
                batch, await runs.RUNS.get_in_order(tx, await batch.take_due(due_to_wake))
            )
            free_slots = (
                UNLIMITED if max_running is None else max(0, max_running - await runs.count_in_progress(tx))
            )
            # The turns of Jobs are stored, because they must last from one term to the next.
            scope = batch.scope_without(namespaces=self.context.backlogged_namespaces)
            if items := await jobs.due_for_dispatch(
                tx, scope, batch.room(), include_max_running=free_slots > 0
            ):
                batch.add(items)
                due_jobs = await jobs.JOBS.get_in_order(tx, [int(item.key) for item in items])
                await _dispatch_jobs(batch, due_jobs, free_slots)
                return IMMEDIATELY
            return earliest_on_monotonic_clock(
                tx, await jobs.DUE_FOR_DISPATCH.next_time(tx, scope), await batch.next_time(due_to_wake)
            )


async def _wake_delayed_runs(batch: Batch, due_runs: Sequence[Run]) -> None:
    """Handle the runs whose wake time has come.

    A queued run becomes ready, and a run that already holds a slot may start more shards.
    """
    if not due_runs:
        return
    tx = batch.tx
    loaded_jobs = await load_jobs_by_id(tx, (run.job_id for run in due_runs))
    in_order = sorted(due_runs, key=lambda run: (run.wake_at, run.scheduled_time, run.position))
    ready_runs = [
        waiting.make_ready(run, loaded_jobs[run.job_id].job) for run in in_order if not run.phase.holds_slot
    ]
    # A retry keeps its place at the front of its group. Other runs join the back of their group now.
    joining = await runs.with_new_positions(tx, [run for run in ready_runs if not run.attempt])
    await runs.save(tx, [*joining, *(run for run in ready_runs if run.attempt)])
    in_progress = [run for run in due_runs if run.phase.holds_slot]
    awaiting_more_shards = list(within_budget(in_progress, lambda run: run.shards, _ATTEMPTS_PER_BATCH))
    batch.put_off(run.item for run in in_progress[len(awaiting_more_shards) :])
    await apply_transitions(
        tx,
        [
            (run, _may_start(run, loaded_jobs[run.job_id], tx.now))
            for run in tx.work.checked(awaiting_more_shards)
        ],
        loaded_jobs,
    )


def _may_start(run: Run, loaded_job: LoadedJob, now: datetime) -> bool:
    return not (loaded_job.blocked(now) or loaded_job.rejection_of(run))


async def _dispatch_jobs(batch: Batch, due_jobs: Sequence[Job], free_slots: int) -> None:
    """Share the free slots between the Jobs, start their runs, and record why the remaining runs wait."""
    tx = batch.tx
    loaded_jobs = await load_jobs(tx, due_jobs)
    allowances = {job.id: loaded_jobs[job.id].start_allowance(tx.now) for job in due_jobs}
    demand = [(job.namespace, job.id, min(job.ready, allowances[job.id].free_slots)) for job in due_jobs]
    jobs_whose_ticks_wait = {job_id for job_id, allowance in allowances.items() if allowance.ticks_must_wait}
    slot_grants = list(
        within_budget(
            share_slots(min(free_slots, batch.room()), demand),
            lambda job_id: loaded_jobs[job_id].pods_per_start,
            _ATTEMPTS_PER_BATCH,
        )
    )
    batch.count(len(slot_grants))
    started = Counter[int]()
    if slot_grants:
        started = await _start_runs(
            tx, await _take_next_runs(tx, Counter(slot_grants), jobs_whose_ticks_wait), loaded_jobs
        )
    # Jobs and namespaces take turns, so those that were served move to the back.
    order = order_by_last_served(slot_grants)
    turns = dict(zip(order, await tx.reserve_positions(len(order)), strict=True))
    taken, free_slots = Counter(slot_grants), free_slots - started.total()
    updated_jobs = [
        waiting.after_dispatch(
            loaded_jobs[job.id],
            taken[job.id],
            started[job.id],
            limited_by_max_running=free_slots <= 0,
            now=tx.now,
        )
        for job in due_jobs
    ]
    updated_jobs = [replace(job, turn=turns.get(job.id, job.turn)) for job in updated_jobs]
    await jobs.JOBS.update(tx, updated_jobs, *jobs.DISPATCH_FIELDS, "refused_until")
    if slot_grants:
        await jobs.send_namespaces_to_back(
            tx, order_by_last_served(loaded_jobs[job_id].job.namespace for job_id in slot_grants)
        )
    if jobs_with_new_reason := [
        job for job in updated_jobs if job.waiting_reason != loaded_jobs[job.id].job.waiting_reason
    ]:
        await jobs.mark_unpublished(tx, jobs_with_new_reason)
        tx.wake(LoopName.QUEUE)


async def _take_next_runs(tx: Tx, counts: Counter[int], jobs_whose_ticks_wait: set[int]) -> list[Run]:
    """Return the next `counts[job_id]` runs of each Job, taking from its groups in round-robin order.

    A group that was served and still has runs moves to the back.
    """
    groups_by_job = await queue.front_groups(tx, counts)
    for job_id in jobs_whose_ticks_wait & counts.keys():
        groups_by_job[job_id] = await queue.front_groups_without_ticks(tx, job_id, counts[job_id])
    groups_served = [
        (job_id, name)
        for job_id, group_sizes in groups_by_job.items()
        for name in islice(
            round_robin(repeat(name, size) for name, size in group_sizes.items()), counts[job_id]
        )
    ]
    taken_per_group = Counter(groups_served)
    if groups_with_runs_left := [
        group
        for group in order_by_last_served(groups_served)
        if taken_per_group[group] < groups_by_job[group[0]][group[1]]
    ]:
        await queue.move_groups(tx, groups_with_runs_left)
    return await queue.oldest_ready_runs(tx, taken_per_group, without_ticks=jobs_whose_ticks_wait)


async def _start_runs(tx: Tx, next_runs: Sequence[Run], loaded_jobs: dict[int, LoadedJob]) -> Counter[int]:
    """Start the runs that may start, and finish those that are refused. Return the slots taken, by Job id."""
    refused, starting = [], []
    for run in tx.work.checked(await postpone_held_runs(tx, next_runs, loaded_jobs)):
        loaded_job = loaded_jobs[run.job_id]
        if (
            result := admission.result_if_missed(run, tx.now)
            or loaded_job.rejection_of(run)
            or loaded_job.result_outside_window(tx.now)
        ):
            refused.append((run, result))
        else:
            starting.append(run if run.attempt else await _with_last_success(tx, run, loaded_job.job))
    await finish(tx, refused)
    transitions = await apply_transitions(tx, [(run, True) for run in starting], loaded_jobs)
    waits = [(tx.now - run.earliest_start).total_seconds() for run in starting if not run.attempt]
    tx.after_commit(lambda: metrics.observe_all(metrics.QUEUE_WAIT, waits))
    return Counter(
        transition.run.job_id
        for transition in transitions
        if transition.new_attempts or transition.run.is_cycle
    )


async def _with_last_success(tx: Tx, run: Run, job: Job) -> Run:
    """Give the run the scheduled time of its Job's latest success before its own scheduled time."""
    last_success_time = job.last_success_scheduled_time
    if last_success_time and last_success_time >= run.scheduled_time:
        last_success_time = await runs.last_success_before(tx, run)
    return replace(run, last_success_time=last_success_time)
