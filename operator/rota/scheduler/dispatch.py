"""Gives free slots to the heads of the queues, and commits their attempts. Launch then creates the pods."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, repeat

from rota.model.duties import Duty
from rota.model.job import Job
from rota.model.run import Run
from rota.policy import admission, holds
from rota.policy.steps import Leave
from rota.policy.turns import by_last_turn, in_turn, share
from rota.policy.work import UNLIMITED, Work
from rota.scheduler.finish import finish
from rota.scheduler.flows.holds import hold_back
from rota.scheduler.loading import works_by_id, works_of
from rota.scheduler.loop import AT_ONCE, BATCH, Loop, soonest
from rota.scheduler.settle import take_steps
from rota.store import jobs, queue, runs
from rota.store.leader import Tx
from rota.telemetry import metrics


class Dispatch(Loop):
    duty = Duty.DISPATCH

    async def step(self) -> float | None:
        async with self.context.db.transaction() as tx:
            await _wake_sleepers(tx)
            most, crowded = self.context.options.max_running, self.context.crowded
            free = UNLIMITED if most is None else max(0, most - await runs.count_in_progress(tx))
            if due := await jobs.due_for_dispatch(tx, BATCH, starved_too=free > 0, crowded=crowded):
                await _serve(tx, due, free)
                return AT_ONCE
            return soonest(
                tx, await jobs.next_dispatch(tx, crowded=crowded), await runs.RUNS.earliest(tx, "wake_at")
            )


async def _wake_sleepers(tx: Tx) -> None:
    if not (waking := await queue.waking(tx, BATCH)):
        return
    works = await works_by_id(tx, (run.job_id for run in waking))
    woken = [holds.woken(run, works[run.job_id].job) for run in waking if not run.phase.holds_slot]
    # A retry keeps its place at the head of its group. The others join it only now.
    joining = await runs.at_back(tx, [run for run in woken if not run.attempt])
    await runs.save(tx, [*joining, *(run for run in woken if run.attempt)])
    further_shards = [run for run in waking if run.phase.holds_slot]
    await take_steps(tx, [(run, _leave(tx, run, works[run.job_id])) for run in further_shards], works)


def _leave(tx: Tx, run: Run, work: Work) -> Leave:
    return Leave.DENIED if work.closed(tx.now) or work.objection(run) else Leave.GRANTED


async def _serve(tx: Tx, due: Sequence[Job], free: int) -> None:
    works = await works_of(tx, due)
    gates = {job.id: works[job.id].gate(tx.now) for job in due}
    wishes = [(job.namespace, job.id, min(job.ready, gates[job.id].room)) for job in due]
    holding_ticks = {job_id for job_id, gate in gates.items() if gate.holds_ticks}
    served = share(min(free, BATCH), wishes)
    started = Counter[int]()
    if served:
        started = await _start(tx, await _take_heads(tx, Counter(served), holding_ticks), works)
    order = by_last_turn(served)
    turns = dict(zip(order, await tx.take_turns(len(order)), strict=True))
    taken, free = Counter(served), free - started.total()
    after = [
        holds.after_dispatch(works[job.id], taken[job.id], started[job.id], starved=free <= 0, now=tx.now)
        for job in due
    ]
    after = [replace(job, turn=turns.get(job.id, job.turn)) for job in after]
    await jobs.JOBS.update(tx, after, *jobs.DISPATCH, "refused_until")
    if served:
        await jobs.send_namespaces_to_back(tx, by_last_turn(works[job_id].job.namespace for job_id in served))
    if held_anew := [job for job in after if job.hold != works[job.id].job.hold]:
        await jobs.mark_unpublished(tx, held_anew)
        tx.wake(Duty.QUEUE)


async def _take_heads(tx: Tx, counts: Counter[int], holding_ticks: set[int]) -> list[Run]:
    """That many runs of each Job, by its ring, which turns accordingly."""
    rings = await queue.front_groups(tx, counts)
    for job_id in holding_ticks & counts.keys():
        rings[job_id] = await queue.front_groups_without_ticks(tx, job_id, counts[job_id])
    givers = [
        (job_id, name)
        for job_id, ring in rings.items()
        for name in islice(in_turn(repeat(name, size) for name, size in ring.items()), counts[job_id])
    ]
    given = Counter(givers)
    if staying := [group for group in by_last_turn(givers) if given[group] < rings[group[0]][group[1]]]:
        await queue.move(tx, staying)
    return await queue.heads(tx, given, without_ticks=holding_ticks)


async def _start(tx: Tx, heads: Sequence[Run], works: dict[int, Work]) -> Counter[int]:
    """Returns how many runs of each Job took a slot."""
    refused, cleared = [], []
    for run in await hold_back(tx, heads, works):
        work = works[run.job_id]
        if result := admission.missed(run, tx.now) or work.objection(run) or work.outside_window(tx.now):
            refused.append((run, result))
        else:
            cleared.append(run if run.attempt else await _with_last_success(tx, run, work.job))
    await finish(tx, refused)
    steps = await take_steps(tx, [(run, Leave.GRANTED) for run in cleared], works)
    waits = [(tx.now - run.due_time).total_seconds() for run in cleared if not run.attempt]
    tx.after_commit(lambda: metrics.observe_all(metrics.QUEUE_WAIT, waits))
    return Counter(step.run.job_id for step in steps if step.start or step.run.is_cycle)


async def _with_last_success(tx: Tx, run: Run, job: Job) -> Run:
    latest = job.last_success_due
    if latest and latest >= run.scheduled_time:
        latest = await runs.last_success_before(tx, run)
    return replace(run, last_success_time=latest)
