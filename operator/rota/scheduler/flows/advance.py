"""The advance loop, which turns a cycle's task results, checks and user actions into its next task runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from rota.model.custom_object import Name
from rota.model.cycle import CycleResult, CycleStep, TaskStart
from rota.model.loop_names import LoopName
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.run import Run
from rota.model.work_item import Subject
from rota.policy.flows import NEVER_STARTED, advance, refuse_all
from rota.policy.flows import cycle_runs as policy
from rota.policy.runs import history
from rota.resources.kinds import JOB
from rota.scheduler.flows.config_maps import ConfigMapLoop, ConfigMapResult
from rota.scheduler.flows.loading import LoadedCycle, load_cycle_state, load_cycles
from rota.scheduler.flows.queueing import review_held_cycles
from rota.scheduler.runs.enqueue import enqueue
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.batches import Batch
from rota.scheduler.runtime.loop import IMMEDIATELY, earliest_on_monotonic_clock
from rota.store import cycles, jobs, revisions, runs, sweeping, unpublished
from rota.store.leader import Tx

_CYCLES_PER_PASS = 20
_RETRY_MISSING_CONFIG_MAP = timedelta(seconds=2)


class AdvanceLoop(ConfigMapLoop):
    loop_name = LoopName.ADVANCE
    min_interval = 0.01

    async def record_results(self, tx: Tx, results: Sequence[tuple[str, ConfigMapResult]]) -> None:
        for key, config_map in results:
            for cycle in await load_cycles(tx, [key]):
                await self._advance_cycle(tx, cycle, config_map)

    async def start_requests(self, batch: Batch) -> float | None:
        tx, limit = batch.tx, min(_CYCLES_PER_PASS, self.requests.free_capacity)
        # Each cycle is loaded just before its step, because a step can change the flow's other cycles.
        for item in batch.take(await self.find_due(batch, cycles.DUE, limit), limit):
            for cycle in await load_cycles(tx, [item.key]):
                await self._advance_cycle(tx, cycle, None)
        return (
            IMMEDIATELY if batch.items else earliest_on_monotonic_clock(tx, await cycles.next_step_time(tx))
        )

    async def _advance_cycle(self, tx: Tx, cycle: LoadedCycle, config_map: ConfigMapResult | None) -> None:
        """Apply the cycle's next step.

        If that needs a ConfigMap, request it and leave the step to a later pass.
        """
        run, graph = cycle.run, cycle.graph
        if graph is None:
            await _apply_step(tx, cycle, _step_without_graph(cycle, tx.now))
            return
        config_map_name = graph.spec.config_map_name if run.phase.holds_slot else None
        if config_map_name and config_map is None:
            # Pin the flow's spec now, so that the ConfigMap that is read is the one that this spec names.
            await cycles.save(tx, [replace(cycle.record, spec=cycle.digest)])
            self.request_config_map(tx, run.item, config_map_name)
            return
        state = await load_cycle_state(tx, cycle, graph, config_map.data if config_map else None)
        step = advance(graph, state, tx.now)
        blocked = policy.tasks_blocked(cycle.flow, tx.now) if run.phase.holds_slot else None
        lacks_config = bool(config_map_name) and state.config is None
        times = (
            step.wake_at,
            blocked.recheck_at if blocked else None,
            tx.now + _RETRY_MISSING_CONFIG_MAP if lacks_config else None,
        )
        step = replace(step, wake_at=min(filter(None, times), default=None))
        await _apply_step(tx, cycle, step, lacks_config=lacks_config)


def _step_without_graph(cycle: LoadedCycle, now: datetime) -> CycleStep:
    run = cycle.run
    if run.phase.finished and not run.attempt:
        return CycleStep(outcomes=refuse_all(cycle.record.pending_actions, NEVER_STARTED, now))
    if run.phase is Phase.STOPPING:
        return CycleStep(ending=CycleResult(Phase.STOPPED, Reason.STOP_REQUESTED, "its tasks are not known"))
    return CycleStep()


async def _apply_step(tx: Tx, cycle: LoadedCycle, step: CycleStep, *, lacks_config: bool = False) -> None:
    """Store everything that the step decided.

    The cycle's record is saved first, because the later writes may end a task's run immediately and so
    request another step.
    """
    run, before = cycle.run, cycle.record
    result = policy.result_of(run, step.ending) if step.ending else None
    after = history.finish_run(run, result, tx.now) if result else policy.reopen(run) if step.reopen else run
    handled = {outcome.index for outcome in step.outcomes}
    record = replace(
        before,
        spec=cycle.digest,
        pending_actions={
            index: action for index, action in before.pending_actions.items() if index not in handled
        },
        reopened_from=run.phase if step.reopen else before.reopened_from,
        lacks_config=lacks_config,
        step_at=step.wake_at,
    )
    record = replace(record, holding=bool(cycle.graph and policy.is_holding(cycle.graph.spec, after, record)))
    await cycles.save(tx, [record])
    await revisions.save(tx, run.key, step.revisions)
    await revisions.add_outcomes(tx, run.key, step.outcomes)
    await _enqueue_tasks(tx, run, step.starts, cycle.priority_of_tasks)
    await stop_tasks(tx, run, step.stops)
    if result:
        await finish(tx, [(run, result)])
    elif step.reopen:
        await runs.save(tx, [after])
    if record.holding != before.holding:
        await review_held_cycles(tx, [run.job_id])
        await jobs.mark_unpublished(tx, [cycle.flow])
        await sweeping.sweep_soon(tx, [run.job_id])
    # The outcome of an action is published immediately, because a user is waiting for it.
    delay = unpublished.NOW if step.outcomes else unpublished.SOON
    await unpublished.mark(tx, Subject.RUN, [(run.key, run.namespace)], delay)


async def _enqueue_tasks(tx: Tx, cycle: Run, starts: Sequence[TaskStart], priority: int | None) -> None:
    targets = [Name(cycle.namespace, start.job_name) for start in starts]
    owners = await jobs.by_name(tx, JOB.name, set(targets))
    task_runs = [
        replace(policy.task_run(cycle, start, owners[target], tx.now), inherited_priority=priority)
        for start, target in zip(starts, targets, strict=True)
    ]
    queued_keys = {run.key for run in await enqueue(tx, task_runs)}
    if not_queued := [run for run in task_runs if run.key not in queued_keys]:
        # These runs were refused, or were adopted from the cluster earlier. Store their requests, because an
        # adopted pod does not say which parameters a retry needs.
        await runs.RUNS.update(tx, not_queued, "request")
        await cycles.step_now(tx, [cycle.key])


async def stop_tasks(tx: Tx, cycle: Run, levels: Mapping[str, StopLevel]) -> None:
    """Ask some of a cycle's task runs to stop. `levels` gives the stop level for each run name."""
    found = await runs.RUNS.get(tx, (policy.task_key(cycle, name) for name in levels))
    await request_stop(tx, ((run, levels[run.name]) for run in found.values()), Reason.STOP_REQUESTED)
