"""Gives free slots to the heads of the queues, and commits their attempts. Launch then creates the pods."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, repeat

from rota.model.job import Job
from rota.model.loop_names import LoopName
from rota.model.run import Run
from rota.policy.dispatch import waiting
from rota.policy.dispatch.turns import by_last_turn, in_turn, share
from rota.policy.fire import admission
from rota.policy.jobs.loaded_job import UNLIMITED, LoadedJob
from rota.policy.runs.transitions import Leave
from rota.scheduler.flows.queueing import hold_back
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.transitions import apply_transitions
from rota.scheduler.runtime.loading import load_jobs, load_jobs_by_id
from rota.scheduler.runtime.loop import AT_ONCE, BATCH, Loop, soonest
from rota.store import jobs, queue, runs
from rota.store.leader import Tx
from rota.telemetry import metrics


class Dispatch(Loop):
    loop_name = LoopName.DISPATCH

    async def step(self) -> float | None:
        async with self.context.db.transaction() as tx:
            await _wake_sleepers(tx)
            most, backlogged_namespaces = self.context.options.max_running, self.context.backlogged_namespaces
            free = UNLIMITED if most is None else max(0, most - await runs.count_in_progress(tx))
            if due := await jobs.due_for_dispatch(
                tx, BATCH, starved_too=free > 0, except_namespaces=backlogged_namespaces
            ):
                await _serve(tx, due, free)
                return AT_ONCE
            return soonest(
                tx,
                await jobs.next_dispatch(tx, except_namespaces=backlogged_namespaces),
                await runs.RUNS.earliest(tx, "wake_at"),
            )


async def _wake_sleepers(tx: Tx) -> None:
    if not (waking := await queue.waking(tx, BATCH)):
        return
    loaded_jobs = await load_jobs_by_id(tx, (run.job_id for run in waking))
    woken = [waiting.woken(run, loaded_jobs[run.job_id].job) for run in waking if not run.phase.holds_slot]
    # A retry keeps its place at the head of its group. The others join it only now.
    joining = await runs.at_back(tx, [run for run in woken if not run.attempt])
    await runs.save(tx, [*joining, *(run for run in woken if run.attempt)])
    further_shards = [run for run in waking if run.phase.holds_slot]
    await apply_transitions(
        tx, [(run, _leave(tx, run, loaded_jobs[run.job_id])) for run in further_shards], loaded_jobs
    )


def _leave(tx: Tx, run: Run, loaded_job: LoadedJob) -> Leave:
    return Leave.DENIED if loaded_job.closed(tx.now) or loaded_job.rejection_of(run) else Leave.GRANTED


async def _serve(tx: Tx, due: Sequence[Job], free: int) -> None:
    loaded_jobs = await load_jobs(tx, due)
    gates = {job.id: loaded_jobs[job.id].gate(tx.now) for job in due}
    demand = [(job.namespace, job.id, min(job.ready, gates[job.id].room)) for job in due]
    holding_ticks = {job_id for job_id, gate in gates.items() if gate.holds_ticks}
    served = share(min(free, BATCH), demand)
    started = Counter[int]()
    if served:
        started = await _start(tx, await _take_heads(tx, Counter(served), holding_ticks), loaded_jobs)
    order = by_last_turn(served)
    turns = dict(zip(order, await tx.take_turns(len(order)), strict=True))
    taken, free = Counter(served), free - started.total()
    after = [
        waiting.after_dispatch(
            loaded_jobs[job.id], taken[job.id], started[job.id], starved=free <= 0, now=tx.now
        )
        for job in due
    ]
    after = [replace(job, turn=turns.get(job.id, job.turn)) for job in after]
    await jobs.JOBS.update(tx, after, *jobs.DISPATCH, "refused_until")
    if served:
        await jobs.send_namespaces_to_back(
            tx, by_last_turn(loaded_jobs[job_id].job.namespace for job_id in served)
        )
    if held_anew := [job for job in after if job.hold != loaded_jobs[job.id].job.hold]:
        await jobs.mark_unpublished(tx, held_anew)
        tx.wake(LoopName.QUEUE)


async def _take_heads(tx: Tx, counts: Counter[int], holding_ticks: set[int]) -> list[Run]:
    """That many runs of each Job, by its ring, which turns accordingly."""
    rings = await queue.front_groups(tx, counts)
    for job_id in holding_ticks & counts.keys():
        rings[job_id] = await queue.front_groups_without_ticks(tx, job_id, counts[job_id])
    groups_served = [
        (job_id, name)
        for job_id, ring in rings.items()
        for name in islice(in_turn(repeat(name, size) for name, size in ring.items()), counts[job_id])
    ]
    given = Counter(groups_served)
    if staying := [
        group for group in by_last_turn(groups_served) if given[group] < rings[group[0]][group[1]]
    ]:
        await queue.move(tx, staying)
    return await queue.heads(tx, given, without_ticks=holding_ticks)


async def _start(tx: Tx, heads: Sequence[Run], loaded_jobs: dict[int, LoadedJob]) -> Counter[int]:
    """Returns how many runs of each Job took a slot."""
    refused, cleared = [], []
    for run in await hold_back(tx, heads, loaded_jobs):
        loaded_job = loaded_jobs[run.job_id]
        if (
            result := admission.missed(run, tx.now)
            or loaded_job.rejection_of(run)
            or loaded_job.outside_window(tx.now)
        ):
            refused.append((run, result))
        else:
            cleared.append(run if run.attempt else await _with_last_success(tx, run, loaded_job.job))
    await finish(tx, refused)
    steps = await apply_transitions(tx, [(run, Leave.GRANTED) for run in cleared], loaded_jobs)
    waits = [(tx.now - run.earliest_start).total_seconds() for run in cleared if not run.attempt]
    tx.after_commit(lambda: metrics.observe_all(metrics.QUEUE_WAIT, waits))
    return Counter(step.run.job_id for step in steps if step.start or step.run.is_cycle)


async def _with_last_success(tx: Tx, run: Run, job: Job) -> Run:
    latest = job.last_success_due
    if latest and latest >= run.scheduled_time:
        latest = await runs.last_success_before(tx, run)
    return replace(run, last_success_time=latest)
