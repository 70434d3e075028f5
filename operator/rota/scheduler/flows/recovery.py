"""Catches a cycle up with its object, which knows more than a database that is empty or was restored."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from rota.model.custom_object import CustomObject
from rota.model.cycle import Revision
from rota.model.flow import CycleRecord
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.run import Result, Run
from rota.policy.flows import cycle_runs as policy
from rota.policy.flows import missing_revisions, shown_outcomes
from rota.policy.runs import history
from rota.policy.sync import run_objects
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.resources.flow import Action, JobFlowRunStatus
from rota.scheduler.flows.advance import stop_tasks
from rota.scheduler.flows.loading import stored_cycles
from rota.scheduler.runs.finish import finish
from rota.store import cycles, revisions, runs
from rota.store.leader import Tx


def shown_status(custom_object: CustomObject) -> JobFlowRunStatus:
    with suppress(SpecError):  # someone else wrote it
        return parse(JobFlowRunStatus, custom_object.status)
    return JobFlowRunStatus()


def as_started(run: Run, status: JobFlowRunStatus) -> Run:
    """It takes a slot whatever the limit, unless it had been reopened and was waiting for one."""
    run = replace(run, attempt=max(run.attempt, 1), start_time=status.start_time, wake_at=None)
    if status.phase == Phase.QUEUED:
        return policy.reopened(run)
    return replace(policy.reopened(run), phase=Phase.RUNNING, reason=None, message="")


async def catch_up(
    tx: Tx, run: Run, record: CycleRecord, custom_object: CustomObject, asked: list[Action]
) -> tuple[Run, CycleRecord]:
    """A status is never ahead of the database that it was written from, so this mostly changes nothing."""
    status = shown_status(custom_object)
    handled, outcomes = record.asked_actions - len(record.pending), shown_outcomes(status, asked)
    if len(outcomes) < handled:
        return run, record
    if status.start_time:
        await _catch_up_tasks(tx, run, status, asked)
    if acted := outcomes[handled:]:
        await revisions.add_outcomes(tx, run.key, acted)
        pending = {index: one for index, one in record.pending.items() if index >= len(outcomes)}
        record = replace(record, asked_actions=max(record.asked_actions, len(outcomes)), pending=pending)
    repaired = any(not one.refusal for one in acted)
    if status.start_time and (not run.attempt or (repaired and run.phase.finished)):
        record = replace(record, reopened_from=run.phase if run.phase.finished else None)
        await runs.save(tx, [run := as_started(run, status)])
    if run_objects.shows_result(custom_object) and not run.phase.finished:
        run = replace(run, finish_time=status.finish_time)
        result = run_objects.shown_result(custom_object)
        await finish(tx, [(run, result)], news=False)
        run = history.finished(run, result, tx.now)
    return run, record


async def restore_holds(tx: Tx, keys: Sequence[str]) -> None:
    """Their next step would tell too, but by then dispatch may have started a later cycle."""
    holding = [
        replace(one.record, holding=True)
        for one in await stored_cycles(tx, keys)
        if one.graph and policy.is_holding(one.graph.spec, one.run, one.record)
    ]
    await cycles.CYCLES.update(tx, holding, "holding")


async def _catch_up_tasks(tx: Tx, cycle: Run, status: JobFlowRunStatus, asked: list[Action]) -> None:
    stored = await revisions.current(tx, cycle.key)
    on_record = {one.run for one in stored if one.phase}
    named = {task.run for task in status.tasks if task.run} - on_record
    known = await revisions.run_states(tx, [policy.task_key(cycle, name) for name in named if name])
    missing = missing_revisions(cycle.key, status, asked, stored, known)
    await revisions.save(tx, cycle.key, missing)
    newest = {task.name: task.revision for task in status.tasks}
    outgoing = (one.live_run for one in missing if one.number < newest[one.task])
    await stop_tasks(tx, cycle, dict.fromkeys(filter(None, outgoing), StopLevel.GRACEFUL))
    await _finish_runs(tx, cycle, stored, missing)


async def _finish_runs(tx: Tx, cycle: Run, stored: list[Revision], missing: list[Revision]) -> None:
    """A run that ended after the backup may have been swept since. It must not be taken for lost, and retried."""
    live = {(one.task, one.number): one.live_run for one in stored}
    results = {
        policy.task_key(cycle, name): Result(one.phase, one.reason or Reason.COMPLETED, one.message)
        for one in missing
        if one.phase and (name := live.get((one.task, one.number)))
    }
    found = await runs.RUNS.get(tx, results)
    await finish(
        tx, [(run, results[key]) for key, run in found.items() if not run.phase.finished], news=False
    )
