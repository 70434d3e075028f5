"""Reads one cycle: its graph, every revision of each task, and its actions."""

from collections import Counter, defaultdict
from dataclasses import asdict, replace
from dataclasses import fields as dataclass_fields
from typing import NamedTuple

from pydantic_core import to_json

from rota.model.cycle import CycleState, Revision
from rota.model.cycle_records import (
    ActionRecord,
    AllowedActionRecord,
    CycleDetail,
    PendingActionRecord,
    RevisionRecord,
    TaskRecord,
)
from rota.model.flow import CycleRecord
from rota.model.job import Job
from rota.model.outputs import shown
from rota.model.phases import StopLevel
from rota.model.run import Run
from rota.policy.flows import Graph, cycle_runs, cycle_status, naming
from rota.policy.flows.allowed_actions import allowed_actions
from rota.policy.flows.definitions import is_outdated
from rota.policy.flows.item_status import items_status
from rota.policy.flows.working_cycle import WorkingCycle
from rota.policy.runs.defaults import defaults_of
from rota.policy.runs.scheduled_date import scheduled_date
from rota.resources.flow import Action, JobFlowSpec
from rota.resources.flow_status import TaskStatus
from rota.resources.kinds import JOB
from rota.resources.status import RunStatus
from rota.resources.task import Task
from rota.store import flows, large_values, revisions, specs
from rota.store.cycle_trees import callers_of
from rota.store.cycles import CYCLES
from rota.store.jobs import JOBS
from rota.store.reading.page_size import PAGE_BYTES
from rota.store.reading.queue import place_of
from rota.store.reading.run_records import STOP_NAMES, run_fields
from rota.store.runs import RUNS
from rota.store.session import Row, Session

_NOT_STARTED = RevisionRecord(number=1, phase="Waiting")
_LARGE_OUTPUT_BYTES = 1024 * 1024


class _StoredCycle(NamedTuple):
    run: Run
    record: CycleRecord
    flow: Job
    spec: JobFlowSpec | None
    """The spec that the cycle started with, or the flow's current one if it has not started."""


async def _load(session: Session, key: str) -> _StoredCycle:
    run, record = (await RUNS.get(session, [key]))[key], (await CYCLES.get(session, [key]))[key]
    flow = (await JOBS.get(session, [run.job_id]))[run.job_id]
    spec = (await specs.load(session, [record.spec or flow.spec])).get(record.spec or flow.spec)
    return _StoredCycle(run, record, flow, spec if isinstance(spec, JobFlowSpec) else None)


async def working_cycle(session: Session, row: Row) -> WorkingCycle | None:
    """Return the cycle as the advance loop would see it, or None if it has no graph or can take no action."""
    run, record, flow, spec = await _load(session, row["key"])
    if spec is None or row["former_namespace_uid"]:
        return None
    graph = Graph(spec)
    state = await _load_state(session, run, record, flow, graph)
    if run.phase.finished and flow.uid and not await _name_is_taken(session, run):
        # An action brings the cycle's object back, if that is gone.
        state = replace(state, cycle=replace(state.cycle, deleted=False))
    return WorkingCycle(graph, state, await session.value("SELECT now()"))


async def _name_is_taken(session: Session, run: Run) -> bool:
    """Whether another cycle has an object of this one's name."""
    query = """SELECT EXISTS (
        SELECT FROM live_runs WHERE (namespace, name) = (%(namespace)s, %(name)s) AND key <> %(key)s AND is_cycle
    )"""
    return bool(await session.value(query, namespace=run.namespace, name=run.name, key=run.key))


def allowed_records(
    working: WorkingCycle | None, task: str, item: int | None = None
) -> list[AllowedActionRecord]:
    return [
        AllowedActionRecord(
            action=one.verb, needs=one.needs, reopens=one.reopens, undoes_stop=one.undoes_stop
        )
        for one in (allowed_actions(working, task, item) if working else ())
    ]


async def detail(session: Session, row: Row) -> CycleDetail:
    """Describe the cycle in this row of `runs`. One that has not started shows the flow's current graph."""
    key, fields = row["key"], run_fields(row) | await place_of(session, row)
    run, record, flow, spec = await _load(session, key)
    fields["stop"] = STOP_NAMES[run.stop] if run.stop >= StopLevel.GRACEFUL else None
    fields["pending_actions"] = [_pending_record(*entry) for entry in sorted(record.pending_actions.items())]
    actions = [ActionRecord(**asdict(outcome)) for outcome in await revisions.outcomes(session, key)]
    fields |= {"start_at": run.request.start_at, "scheduled_date": scheduled_date(run, spec)}
    if spec is None:
        return CycleDetail(**fields, actions=actions)
    if not run.attempt:
        tasks = [_task_record(flow, spec, task, [_NOT_STARTED]) for task in spec.all_tasks]
        return CycleDetail(**fields, actions=actions, tasks=tasks)
    latest = (await specs.load(session, [flow.spec])).get(flow.spec)
    fields["is_outdated"] = isinstance(latest, JobFlowSpec) and is_outdated(spec, latest)
    fields["workspace_is_gone"] = await _workspace_is_gone(session, run)
    fields["defaults"] = defaults_of(run, spec)
    graph, revisions_by_task = Graph(spec), defaultdict[str, list[Revision]](list)
    for revision in await _with_large_outputs(session, key, await revisions.history(session, key)):
        revisions_by_task[revision.task].append(revision)
    state = await _load_state(session, run, record, flow, graph)
    # Use the function that builds the object's status, so that the two never disagree.
    status = cycle_status(graph, state, (), RunStatus(reason=run.reason, message=run.message))
    tasks = [
        _task_record(
            flow, spec, graph.tasks[task.name], _revision_records(revisions_by_task[task.name], task)
        )
        for task in status.tasks
    ]
    fields |= {"reason": status.reason, "message": status.message or "", "progress": status.progress}
    return CycleDetail(**fields, tasks=_within_page(tasks), actions=actions)


async def _workspace_is_gone(session: Session, run: Run) -> bool:
    """A workspace goes with the object of the highest cycle that has one."""
    for cycle in reversed([run, *await callers_of(session, run)]):
        spec = (await _load(session, cycle.key)).spec
        if spec and spec.workspace:
            return cycle.object_is_gone
    return False


def _pending_record(index: int, action: Action) -> PendingActionRecord:
    return PendingActionRecord(
        index=index,
        task=action.task or "",
        item=action.item,
        action=action.action,
        requested_by=action.requested_by,
        why=action.reason,
    )


def _within_page(tasks: list[TaskRecord]) -> list[TaskRecord]:
    """Leave out the outputs that go beyond the size of a page, and name them. Earlier revisions lose theirs first."""
    places = [(-index, task) for task in tasks for index in range(1, len(task.revisions) + 1)]
    bytes_left = PAGE_BYTES
    for index, task in sorted(places, key=lambda place: -place[0]):
        revision = task.revisions[index]
        bytes_left -= len(to_json(revision.outputs))
        if bytes_left < 0:
            omitted = [*revision.omitted_outputs, *revision.outputs]
            task.revisions[index] = revision.model_copy(update={"outputs": {}, "omitted_outputs": omitted})
    return tasks


async def _with_large_outputs(session: Session, key: str, stored: list[Revision]) -> list[Revision]:
    """Add the large outputs to the others, as far as they fit in one response. Later revisions go first."""
    digests = [digest for revision in reversed(stored) for digest in revision.large_outputs.values()]
    if not digests:
        return stored
    sizes, bytes_left = await large_values.sizes(session, key, digests), _LARGE_OUTPUT_BYTES
    fitting = [
        digest for digest in digests if digest in sizes and (bytes_left := bytes_left - sizes[digest]) >= 0
    ]
    texts, uses_left = await large_values.load(session, key, fitting), Counter(fitting)
    completed = []
    for revision in reversed(stored):
        included = {
            name: texts[digest] for name, digest in revision.large_outputs.items() if uses_left[digest] > 0
        }
        uses_left.subtract(revision.large_outputs.values())
        completed.append(replace(revision, outputs={**revision.outputs, **included}))
    return completed[::-1]


async def _load_state(session: Session, run: Run, record: CycleRecord, flow: Job, graph: Graph) -> CycleState:
    current = [
        revision for revision in await revisions.current(session, run.key) if revision.task in graph.tasks
    ]
    cycle = cycle_runs.cycle_of(run, record, graph.spec, flow_exists=flow.uid is not None)
    live_keys = [
        cycle_runs.task_key(run, name) for revision in current for name in naming.live_runs(cycle, revision)
    ]
    job_names = [use.job for use in naming.jobs_of(flow.name, graph.listed)]
    existing_jobs = await flows.specs_in_force(session, flow.namespace, JOB.name, job_names)
    blocked = cycle_runs.tasks_blocked(flow, await session.value("SELECT now()"))
    return CycleState(
        cycle=cycle,
        revisions=current,
        runs=await revisions.run_states(session, live_keys),
        job_parameters=dict.fromkeys(existing_jobs, ()),
        sub_flows=await flows.load_flow_specs(session, flow.namespace, graph.spec.sub_flows),
        config=None if record.lacks_config else {},
        blocked_reason=blocked.waiting_reason if blocked else None,
        volume_problem=record.volume_problem,
    )


def _task_record(flow: Job, spec: JobFlowSpec, task: Task, records: list[RevisionRecord]) -> TaskRecord:
    return TaskRecord(
        **task.model_dump(include={"name", "description", "next", "manual", "resumable", "when"}),
        job="" if task.wait_for or task.flow_name else naming.job_of(flow.name, task),
        flow=task.flow_name,
        run_after=task.run_after,
        needs_approval=task.approval is not None,
        approval_when=task.approval.when if task.approval else None,
        waits_in_namespace=task.wait_for.namespace if task.wait_for else None,
        waits_for_task=task.wait_for.task if task.wait_for else None,
        parallelism=task.for_each.parallelism if task.for_each else None,
        inline=task.is_inline,
        waits_for="/".join(task.wait_for.target) if task.wait_for else None,
        for_each=task.for_each.as_ if task.for_each else None,
        is_finally=any(task.name == other.name for other in spec.finally_),
        revisions=records,
    )


def _revision_records(stored: list[Revision], current: TaskStatus) -> list[RevisionRecord]:
    """Combine a task's stored revisions with its current status."""
    by_number = {
        revision.number: _revision_fields(revision)
        for revision in stored
        if revision.number <= current.revision
    }
    latest = by_number.get(current.revision, {})
    # Prefer the stored message, because the status shortens the messages of a large flow.
    message = (
        latest["message"]
        if latest.get("phase") == current.phase and latest["finish_time"]
        else current.message
    )
    from_status = current.model_dump(include={"phase", "reason", "progress", "run", "node", "items"})
    by_number[current.revision] = (
        latest | from_status | {"number": current.revision, "message": message or ""}
    )
    return [RevisionRecord(**fields) for fields in by_number.values()]


def _revision_fields(revision: Revision) -> Row:
    # A revision without a result either has not started, or its run is being stopped for a later revision.
    unfinished = "Stopping" if revision.has_live_runs else "Waiting"
    return {field.name: getattr(revision, field.name) for field in dataclass_fields(revision)} | {
        "phase": revision.phase or unfinished,
        "items": items_status(revision.items).model_dump() if revision.items else None,
        "outputs": shown(revision.outputs),
        "omitted_outputs": sorted(revision.large_outputs.keys() - revision.outputs.keys()),
    }
