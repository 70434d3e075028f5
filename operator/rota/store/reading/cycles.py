"""Reads one cycle: its graph, every revision of each task, and its actions."""

from collections import defaultdict
from dataclasses import asdict

from rota.model.cycle import CycleState, Revision
from rota.model.flow import CycleRecord
from rota.model.job import Job
from rota.model.records import ActionRecord, CycleDetail, RevisionRecord, TaskRecord
from rota.model.run import Run
from rota.policy.flows import Graph, cycle_runs, cycle_status
from rota.resources.flow import JobFlowSpec, Task, TaskStatus
from rota.resources.status import RunStatus
from rota.store import revisions, specs
from rota.store.cycles import CYCLES
from rota.store.jobs import JOBS
from rota.store.reading.history import run_fields
from rota.store.reading.queue import place_of
from rota.store.runs import RUNS
from rota.store.session import Row, Session

_NOT_STARTED = RevisionRecord(number=1, phase="Waiting")


async def detail(session: Session, row: Row) -> CycleDetail:
    """Describe the cycle in this row of `runs`. One that has not started shows the flow's current graph."""
    key, fields = row["key"], run_fields(row) | await place_of(session, row)
    run, record = (await RUNS.get(session, [key]))[key], (await CYCLES.get(session, [key]))[key]
    flow = (await JOBS.get(session, [run.job_id]))[run.job_id]
    actions = [ActionRecord(**asdict(outcome)) for outcome in await revisions.outcomes(session, key)]
    spec = (await specs.load(session, [record.spec or flow.spec])).get(record.spec or flow.spec)
    if not isinstance(spec, JobFlowSpec):
        return CycleDetail(**fields, actions=actions)
    if not run.attempt:
        return CycleDetail(
            **fields, actions=actions, tasks=[_task_record(task, [_NOT_STARTED]) for task in spec.tasks]
        )
    graph, revisions_by_task = Graph(spec), defaultdict[str, list[Revision]](list)
    for revision in await revisions.history(session, key):
        revisions_by_task[revision.task].append(revision)
    state = await _load_state(session, run, record, flow, graph)
    # Use the function that builds the object's status, so that the two never disagree.
    status = cycle_status(graph, state, (), RunStatus(reason=run.reason, message=run.message))
    tasks = [
        _task_record(graph.tasks[task.name], _revision_records(revisions_by_task[task.name], task))
        for task in status.tasks
    ]
    fields |= {"reason": status.reason, "message": status.message or "", "progress": status.progress}
    return CycleDetail(**fields, tasks=tasks, actions=actions)


async def _load_state(session: Session, run: Run, record: CycleRecord, flow: Job, graph: Graph) -> CycleState:
    current = [
        revision for revision in await revisions.current(session, run.key) if revision.task in graph.tasks
    ]
    live_keys = [cycle_runs.task_key(run, revision.live_run) for revision in current if revision.live_run]
    existing_jobs = await session.column(
        """SELECT name FROM jobs WHERE (namespace, kind) = (%(namespace)s, 'Job') AND name = ANY(%(names)s)
        AND uid IS NOT NULL AND spec IS NOT NULL""",
        namespace=flow.namespace,
        names=list(graph.jobs),
    )
    blocked = cycle_runs.tasks_blocked(flow, await session.value("SELECT now()"))
    return CycleState(
        cycle=cycle_runs.cycle_of(run, record, graph.spec),
        revisions=current,
        runs=await revisions.run_states(session, live_keys),
        job_parameters=dict.fromkeys(existing_jobs, ()),
        config=None if record.lacks_config else {},
        blocked_reason=blocked.waiting_reason if blocked else None,
    )


def _task_record(task: Task, records: list[RevisionRecord]) -> TaskRecord:
    return TaskRecord(**dict(task), job=task.job_name, revisions=records)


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
    from_status = current.model_dump(include={"phase", "reason", "progress", "run", "node"})
    by_number[current.revision] = (
        latest | from_status | {"number": current.revision, "message": message or ""}
    )
    return [RevisionRecord(**fields) for fields in by_number.values()]


def _revision_fields(revision: Revision) -> Row:
    # A revision without a result either has not started, or its run is being stopped for a later revision.
    unfinished = "Stopping" if revision.live_run else "Waiting"
    return asdict(revision) | {"phase": revision.phase or unfinished}
