"""Stores what a cycle's step has decided."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from rota.model.custom_object import Name
from rota.model.cycle import CycleStep, Revision, TaskStart
from rota.model.flow import CycleRecord
from rota.model.job import Job
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.run import Run
from rota.model.work_item import Subject
from rota.policy import audit
from rota.policy.flows import Graph
from rota.policy.flows import cycle_runs as policy
from rota.policy.flows.task_settings import with_settings
from rota.policy.flows.time_limit import Clock, next_clock
from rota.policy.notify import stuck_runs
from rota.policy.runs import history, stop_requests
from rota.policy.runs.estimates import with_early_review
from rota.resources.kinds import FLOW, JOB
from rota.scheduler.flows.announcing import announce_step
from rota.scheduler.flows.loading import LoadedCycle
from rota.scheduler.flows.queueing import review_held_cycles
from rota.scheduler.flows.sub_flows import count_items_in_callers, reopen_for_repair
from rota.scheduler.runs.enqueue import enqueue
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.stop_requests import request_stop
from rota.store import (
    audit_entries,
    cycles,
    item_results,
    jobs,
    large_values,
    revisions,
    runs,
    sweeping,
    unpublished,
)
from rota.store.transaction import Tx


async def apply_step(tx: Tx, cycle: LoadedCycle, step: CycleStep, record: CycleRecord) -> None:
    """Store everything that the step decided. `record` is the cycle's record with what the loop has found out.

    The cycle's record is saved first, because the later writes may end a task's run immediately and so
    request another step.
    """
    run = stop_requests.with_stop_action(cycle.run, step.outcomes, step.cycle_stop)
    before = cycle.record
    run, record = await _keep_time_limit(tx, cycle, step, run, record)
    result = policy.result_of(run, step.ending) if step.ending else None
    if step.ending:
        run = policy.with_ending(run, step.ending)
        record = replace(record, large_outputs=dict(step.ending.large_outputs))
    after = history.finish_run(run, result, tx.now) if result else run
    if step.reopen:
        after = policy.reopen(run, tx.now, step.cycle_stop)
        record = policy.reopened_record(record, run, tx.now)
    elif run.phase.finished:
        after = replace(run, stop=max(run.stop, step.cycle_stop))
    handled = {outcome.index for outcome in step.outcomes}
    record = replace(
        record,
        spec=cycle.digest,
        pending_actions={
            index: action for index, action in before.pending_actions.items() if index not in handled
        },
        item_counts={**before.item_counts, **step.item_counts},
        step_at=step.wake_at,
    )
    record = replace(record, holding=bool(cycle.graph and policy.is_holding(cycle.graph.spec, after, record)))
    await cycles.save(tx, [record])
    await revisions.save(tx, run, step.revisions)
    await revisions.add_outcomes(tx, run.key, step.outcomes)
    await audit_entries.add(tx, audit.of_actions(run, step.outcomes))
    await jobs.JOBS.update(
        tx, [with_early_review(cycle.flow, tx.now)] if step.revisions else [], "estimate_at"
    )
    await _store_values(tx, run.key, step)
    if change := sum(record.item_counts.values()) - sum(before.item_counts.values()):
        await count_items_in_callers(tx, cycle, change)
    if run.cycle_key and (step.reopen or run.reason != cycle.run.reason):
        await cycles.step_now(tx, [run.cycle_key])
    if cycle.graph:
        await announce_step(tx, cycle, cycle.graph, step)
    if step.starts and cycle.graph:
        await _enqueue_tasks(tx, cycle, cycle.graph, step.starts)
    if step.repairs:
        await reopen_for_repair(tx, cycle, step.repairs)
    await stop_tasks(tx, run, step.stops, step.revisions)
    if result:
        await finish(tx, [(run, result)])
    elif after != run:
        await runs.save(tx, [after])
    elif step.cycle_stop:
        await request_stop(tx, [(run, step.cycle_stop)], Reason.STOP_REQUESTED)
    await _keep_stuck_clock(tx, after, record)
    if record.holding != before.holding:
        await review_held_cycles(tx, [run.job_id])
        jobs.mark_unpublished(tx, [cycle.flow])
        await sweeping.sweep_soon(tx, [run.job_id])
    unpublished.mark(tx, Subject.RUN, [(run.key, run.namespace)], _publishing_delay(after, step))


def _publishing_delay(cycle: Run, step: CycleStep) -> timedelta:
    # A user is waiting for the outcome of an action. Volumes and approvals wait for the cycle's object.
    needs_object = cycle.uid is None and (step.wanted_volumes or step.awaits_approval)
    if step.outcomes or needs_object:
        return unpublished.NOW
    return (
        unpublished.QUICK_ITEM if cycle.may_need_no_object and not cycle.phase.finished else unpublished.SOON
    )


async def _keep_time_limit(
    tx: Tx, cycle: LoadedCycle, step: CycleStep, run: Run, record: CycleRecord
) -> tuple[Run, CycleRecord]:
    """Start or stop the clock of `runTimeout`. The queue loop stops a cycle that passes its `end_by`.

    The cycle's reason says whether it only waits for an approval, so that its caller's clock can stop too.
    """
    clock = next_clock(
        Clock(run.end_by, record.time_left),
        cycle.graph.spec.run_timeout if cycle.graph else None,
        is_running=run.phase.holds_slot and not (step.ending or step.awaits_approval),
        now=tx.now,
    )
    timed = replace(run, end_by=clock.end_by)
    if run.phase is Phase.RUNNING:
        timed = replace(timed, reason=Reason.AWAITING_APPROVAL if step.awaits_approval else None)
    if (timed.end_by, timed.reason) != (run.end_by, run.reason):
        await runs.RUNS.update(tx, [timed], "end_by", "reason")
    return timed, replace(record, time_left=clock.time_left)


async def _keep_stuck_clock(tx: Tx, cycle: Run, record: CycleRecord) -> None:
    """Time how long a cycle in progress lacks its ConfigMap or a volume."""
    if cycle.phase.holds_slot:
        has_obstacle = record.lacks_config or record.volume_problem
        timed = stuck_runs.with_clock(cycle, tx.now) if has_obstacle else stuck_runs.without_clock(cycle)
        await runs.RUNS.update(tx, [timed] if timed is not cycle else [], "stuck_since", "stuck_check_at")


async def _store_values(tx: Tx, key: str, step: CycleStep) -> None:
    await large_values.add(tx, key, step.large_values)
    outputs = {digest for revision in step.revisions for digest in revision.large_outputs.values()}
    await large_values.keep_posted(tx, key, outputs - step.large_values.keys())
    await item_results.save(tx, key, step.item_results)
    await item_results.clear(tx, key, step.restarted_lists)


async def _enqueue_tasks(tx: Tx, cycle: LoadedCycle, graph: Graph, starts: Sequence[TaskStart]) -> None:
    parent = cycle.run
    summary = cycle.summary()
    owners: dict[tuple[bool, str], Job] = {}
    for is_cycle, kind in ((False, JOB), (True, FLOW)):
        names = {Name(parent.namespace, start.job_name) for start in starts if start.is_cycle == is_cycle}
        owners |= {
            (is_cycle, name.name): job for name, job in (await jobs.by_name(tx, kind.name, names)).items()
        }
    resuming = [(start.task, start.item) for start in starts if start.resumes_item]
    checkpoints = await item_results.checkpoints(tx, parent.key, resuming)
    task_runs = []
    for start in starts:
        start = replace(start, checkpoint=checkpoints.get((start.task, start.item), start.checkpoint))
        run = policy.task_run(parent, start, owners[start.is_cycle, start.job_name], tx.now)
        run = with_settings(run, graph, summary, parent.request.retry)
        task_runs.append(replace(run, inherited_priority=cycle.priority_of_tasks))
    queued_keys = {run.key for run in await enqueue(tx, task_runs)}
    if not_queued := [run for run in task_runs if run.key not in queued_keys]:
        # These runs were refused, or were adopted from the cluster earlier. Store their requests, because an
        # adopted pod does not say which parameters a retry needs.
        stored = await runs.RUNS.get(tx, (run.key for run in not_queued))
        completed = [policy.with_number_of(stored[run.key], run) for run in not_queued]
        await runs.RUNS.update(tx, completed, "request", "cycle_key")
        await cycles.step_now(tx, [cycle.run.key])


async def stop_tasks(
    tx: Tx, cycle: Run, levels: Mapping[str, StopLevel], new_revisions: Sequence[Revision]
) -> None:
    """Ask some of a cycle's task runs to stop. `levels` gives the stop level for each run name."""
    found = await runs.RUNS.get(tx, (policy.task_key(cycle, name) for name in levels))
    requesters = stop_requests.requesters_by_task(new_revisions)
    requests = []
    for run in found.values():
        level = levels[run.name]
        requests.append((stop_requests.with_request_of_cycle(run, level, cycle, requesters, tx.now), level))
    await request_stop(tx, requests, Reason.STOP_REQUESTED)
