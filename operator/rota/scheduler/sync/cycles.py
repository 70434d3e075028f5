"""Syncs JobFlowRun objects into the database.

A JobFlowRun that a user created requests a new cycle. On any JobFlowRun, a user can also add `actions`, set
`stop` or `priority`, or delete the object.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rota.model.custom_object import CustomObject, Name
from rota.model.flow import CycleRecord
from rota.model.phases import Phase, StopLevel
from rota.model.run import Result, Run, cycles_among
from rota.policy import audit
from rota.policy.flows import holds_later_cycles
from rota.policy.flows.cycle_runs import is_possible_number
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.sync import run_objects
from rota.resources.base import parse
from rota.resources.flow import Action
from rota.resources.flow_status import JobFlowRunStatus
from rota.resources.kinds import FLOW
from rota.scheduler.flows.loading import load_cycles
from rota.scheduler.flows.recovery import (
    apply_stop,
    as_started,
    catch_up,
    published_status,
    restore_holds,
    restore_task_settings,
)
from rota.scheduler.runs.enqueue import enqueue
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.priorities import save_priorities
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loading import load_jobs
from rota.scheduler.sync.matching import NewObject, match_objects
from rota.scheduler.sync.repeats import without_repeats
from rota.scheduler.sync.restoring import restore_cycles
from rota.scheduler.sync.runs import (
    apply_own_priority,
    has_expired,
    link_objects,
    note_stop_requests,
    record_deleted_objects,
)
from rota.store import audit_entries, cycles, jobs, runs
from rota.store.transaction import Tx


async def sync_cycles(tx: Tx, context: Context, objects: Mapping[Name, CustomObject | None]) -> None:
    await restore_cycles(tx, filter(None, objects.values()))
    matches = await match_objects(tx, context, objects, of_flows=True)
    await record_deleted_objects(tx, matches.gone)
    await cycles.step_now(tx, [run.key for run in matches.gone])
    await _add_new_cycles(tx, context, matches.new)
    present = {run.key: custom_object for run, custom_object in matches.known}
    present |= {new.key: new.custom_object for new in matches.new}
    found = await runs.RUNS.get(tx, present)
    records = await cycles.CYCLES.get(tx, found)
    for run in await link_objects(tx, [(run, present[key]) for key, run in found.items()]):
        run = await apply_own_priority(tx, run, present[run.key])
        await _update_known_cycle(tx, run, records[run.key], present[run.key])
    await _pass_priorities_to_tasks(
        tx, [key for key, run in found.items() if run.attempt and not run.phase.finished]
    )
    await restore_task_settings(tx, list(found))
    await restore_holds(
        tx, [key for key, custom_object in present.items() if run_objects.has_finished_status(custom_object)]
    )


async def _add_new_cycles(tx: Tx, context: Context, new_objects: Sequence[NewObject]) -> None:
    """Store the cycles that the database does not know. After a restore, some have already started or ended."""
    owners = await jobs.ensure(tx, FLOW.name, (new.target for new in new_objects))
    loaded_jobs = await load_jobs(tx, owners.values())
    started: list[Run] = []
    waiting: list[Run] = []
    invalid: list[tuple[Run, Result]] = []
    ended_without_starting: list[tuple[Run, Result]] = []
    for new in await without_repeats(tx, context, new_objects, owners):
        custom_object = new.custom_object
        run, problem = new.as_run(owners[new.target], context.cache, tx.now)
        status = published_status(custom_object)
        if is_possible_number(status.cycle):
            run = replace(run, request=run.request.model_copy(update={"cycle": status.cycle}))
        ended = replace(run, finish_time=status.finish_time)
        unanswered = _requested_actions(custom_object)[len(status.actions) :]
        may_hold = _may_hold_later_cycles(loaded_jobs[run.job_id], run, status)
        if has_expired(tx, ended, loaded_jobs[run.job_id]) and not (unanswered or may_hold):
            continue
        if status.start_time:
            started.append(as_started(run, status, tx.now))
        elif run_objects.has_finished_status(custom_object):
            ended_without_starting.append((ended, run_objects.result_from_status(custom_object)))
        elif problem:
            invalid.append((run, problem))
        else:
            waiting.append(run)
    # Cycles that already have a number are stored first, so that no new cycle is given the same number.
    await runs.add(tx, started)
    await finish(tx, ended_without_starting, announce=False)
    await audit_entries.add(tx, audit.of_requests([*waiting, *(run for run, _ in invalid)]))
    await enqueue(tx, waiting)
    await finish(tx, invalid)


def _may_hold_later_cycles(flow: LoadedJob, run: Run, status: JobFlowRunStatus) -> bool:
    if flow.flow_spec is None or status.phase != Phase.FAILED:
        return False
    return holds_later_cycles(
        flow.flow_spec, phase=Phase.FAILED, stop=run.stop, started=bool(status.start_time), reopened_from=None
    )


async def _update_known_cycle(tx: Tx, run: Run, record: CycleRecord, custom_object: CustomObject) -> None:
    """Record the object's new actions for the flows loop, and apply its `stop`."""
    actions = _requested_actions(custom_object)
    stop = StopLevel.of(custom_object.spec.get("stop"))
    run, record = await catch_up(tx, run, record, custom_object, actions)
    # `stop` stays in the spec after an action reopens the cycle. So it takes effect only when it is raised to a
    # stronger level.
    stop_raised = stop > record.seen_stop
    run = await note_stop_requests(tx, run, custom_object, record.seen_stop)
    by_index = dict(enumerate(actions, start=record.earlier_action_count))
    unseen = {index: action for index, action in by_index.items() if index >= record.seen_action_count}
    record = replace(
        record,
        generation=custom_object.generation,
        restored_as=custom_object.uid
        if "restores" in custom_object.spec and run.attempt
        else record.restored_as,
        seen_stop=max(stop, record.seen_stop),
        seen_action_count=max(record.earlier_action_count + len(actions), record.seen_action_count),
        pending_actions=record.pending_actions | unseen,
        step_at=tx.now
        if run.attempt or run.phase.finished or any(action.task is None for action in actions)
        else None,
    )
    await cycles.save(tx, [record])
    if stop_raised:
        await apply_stop(tx, run, stop)


async def _pass_priorities_to_tasks(tx: Tx, keys: Sequence[str]) -> None:
    for cycle in await load_cycles(tx, keys):
        tasks = await runs.tasks_with_other_priority(tx, cycle.run.key, cycle.priority_of_tasks)
        await save_priorities(
            tx, [replace(task, inherited_priority=cycle.priority_of_tasks) for task in tasks]
        )
        if sub_flows := cycles_among(tasks):
            await _pass_priorities_to_tasks(tx, [sub_flow.key for sub_flow in sub_flows])


def _requested_actions(custom_object: CustomObject) -> list[Action]:
    return [parse(Action, action) for action in custom_object.spec.get("actions", ())]
