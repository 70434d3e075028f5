"""The dispatch loop, which gives free slots to the runs at the front of the queues.

Each pass fetches the candidates, asks the planner, commits an attempt for each pod that starts, and saves the turns.
The launch loop then creates the pods.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta

from rota.model.job import WAITING_FOR_MAX_RUNNING, Job
from rota.model.loop_names import LoopName
from rota.model.work_item import Subject
from rota.policy.batching import Scope
from rota.policy.dispatch import planner
from rota.policy.dispatch.capacities import UNLIMITED, Capacity
from rota.scheduler.dispatch.delayed_runs import wake_delayed_runs
from rota.scheduler.dispatch.fetching import fetch
from rota.scheduler.dispatch.pacing import PODS_PER_PASS, RECHECK_SECONDS, Pacing, has_many_runs
from rota.scheduler.dispatch.saving import save_jobs, save_pools
from rota.scheduler.dispatch.starting import start
from rota.scheduler.runtime.batches import Batch
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import IMMEDIATELY, Loop, earliest_on_monotonic_clock
from rota.store import jobs, pools, queue, runs

# A batch stops starting runs once it has this many attempts. The last run may add all of its shards.
_ATTEMPTS_PER_BATCH = 200
# While several namespaces launch, a batch is smaller, because the next tick of each may have to wait for it.
_ATTEMPTS_BESIDE_OTHERS = 50
_POOLS_PER_BATCH = 20


class DispatchLoop(Loop):
    loop_name = LoopName.DISPATCH

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._pacing = Pacing(context.options.max_finished_pods)

    async def step(self) -> float | None:
        async with self.batcher.batch() as batch:
            tx, max_running = batch.tx, self.context.options.max_running
            due_to_wake = queue.due_to_wake(self.context.backlogged_namespaces)
            due_runs = await runs.RUNS.get_in_order(tx, await batch.take_due(due_to_wake))
            await wake_delayed_runs(batch, due_runs, _ATTEMPTS_PER_BATCH)
            free_slots = (
                UNLIMITED if max_running is None else max(0, max_running - await runs.count_in_progress(tx))
            )
            # The turns of Jobs are stored, because they must last from one term to the next.
            held_back = await self._pacing.held_back(tx)
            scope = batch.scope_without(held_back, self.context.backlogged_namespaces)
            items = await jobs.due_for_dispatch(tx, scope, batch.room(), include_max_running=free_slots > 0)
            beside_others = any(self.context.others_launch_beside(item.namespace) for item in items)
            most_pods = _ATTEMPTS_BESIDE_OTHERS if beside_others else _ATTEMPTS_PER_BATCH
            items = items[:most_pods]
            if scope.only is not None:
                # A Job can be in a failed batch without being due, because it was in a pool's line.
                items = [item for item in scope.only if item.subject == Subject.JOB]
            batch.add(items)
            due_pools = await batch.take_due(pools.DUE_FOR_DISPATCH, _POOLS_PER_BATCH)
            if items or due_pools:
                due_jobs = await jobs.JOBS.get_in_order(tx, [int(item.key) for item in items])
                if any(map(has_many_runs, due_jobs)):
                    most_pods = PODS_PER_PASS
                planned = await _dispatch(
                    self.context, batch, scope, due_jobs, due_pools, free_slots, most_pods
                )
                self._pacing.note_pass(planned)
                return IMMEDIATELY
            return earliest_on_monotonic_clock(
                tx,
                await jobs.DUE_FOR_DISPATCH.next_time(tx, scope),
                await batch.next_time(due_to_wake),
                await batch.next_time(pools.DUE_FOR_DISPATCH),
                tx.now + timedelta(seconds=RECHECK_SECONDS) if held_back else None,
            )


async def _dispatch(
    context: Context,
    batch: Batch,
    scope: Scope,
    due_jobs: Sequence[Job],
    due_pools: Collection[str],
    free_slots: int,
    most_pods: int,
) -> list[Job]:
    """Plan and start runs, and return the Jobs that took part."""
    tx, budget = batch.tx, planner.Budget(runs=batch.room(), pods=most_pods)
    fetched = await fetch(batch, scope, due_jobs, due_pools)
    turns = planner.Turns(
        await jobs.namespace_turns(tx, {job_queue.namespace for job_queue in fetched.queues}),
        (await tx.reserve_positions(planner.turns_needed(fetched.queues, budget)))[0],
    )
    plan = planner.plan(fetched.queues, Capacity(free_slots, WAITING_FOR_MAX_RUNNING), budget, turns)
    batch.count(len(plan.starts))
    await queue.save_turns(tx, [group for job in plan.jobs.values() for group in job.changed_groups])
    started = await start(context, tx, plan.starts, fetched)
    moved_up = await save_jobs(tx, plan, fetched, started, free_slots - started.runs.total())
    await save_pools(tx, plan, fetched, started, scope, moved_up)
    return [loaded_job.job for loaded_job in fetched.loaded_jobs.values()]
