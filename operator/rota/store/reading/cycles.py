"""One cycle: its graph, every revision of each task, and its actions."""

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
from rota.store.runs import RUNS
from rota.store.session import Row, Session

_NOT_STARTED = RevisionRecord(number=1, phase="Waiting")


async def detail(session: Session, row: Row) -> CycleDetail:
    """One that has not started shows the flow's graph as it is now."""
    key, fields = row["key"], run_fields(row)
    run, record = (await RUNS.get(session, [key]))[key], (await CYCLES.get(session, [key]))[key]
    flow = (await JOBS.get(session, [run.job_id]))[run.job_id]
    actions = [ActionRecord(**asdict(one)) for one in await revisions.outcomes(session, key)]
    spec = (await specs.load(session, [record.spec or flow.spec])).get(record.spec or flow.spec)
    if not isinstance(spec, JobFlowSpec):
        return CycleDetail(**fields, actions=actions)
    if not run.attempt:
        return CycleDetail(
            **fields, actions=actions, tasks=[_task(one, [_NOT_STARTED]) for one in spec.tasks]
        )
    graph, past = Graph(spec), defaultdict[str, list[Revision]](list)
    for revision in await revisions.history(session, key):
        past[revision.task].append(revision)
    state = await _state(session, run, record, flow, graph)
    # The same judgement as in the object's status, so that the two never disagree.
    status = cycle_status(graph, state, (), RunStatus(reason=run.reason, message=run.message))
    tasks = [_task(graph.tasks[one.name], _revisions(past[one.name], one)) for one in status.tasks]
    fields |= {"reason": status.reason, "message": status.message or "", "progress": status.progress}
    return CycleDetail(**fields, tasks=tasks, actions=actions)


async def _state(session: Session, run: Run, record: CycleRecord, flow: Job, graph: Graph) -> CycleState:
    current = [one for one in await revisions.current(session, run.key) if one.task in graph.tasks]
    live = [cycle_runs.task_key(run, one.live_run) for one in current if one.live_run]
    runnable = await session.column(
        """SELECT name FROM jobs WHERE (namespace, kind) = (%(namespace)s, 'Job') AND name = ANY(%(names)s)
        AND uid IS NOT NULL AND spec IS NOT NULL""",
        namespace=flow.namespace,
        names=list(graph.jobs),
    )
    gate = cycle_runs.hold_on_tasks(flow, await session.value("SELECT now()"))
    return CycleState(
        cycle=cycle_runs.cycle_of(run, record, graph.spec),
        revisions=current,
        runs=await revisions.run_states(session, live),
        declared=dict.fromkeys(runnable, ()),
        config=None if record.lacks_config else {},
        hold=gate.hold if gate else None,
    )


def _task(task: Task, goes: list[RevisionRecord]) -> TaskRecord:
    return TaskRecord(**dict(task), job=task.job_name, revisions=goes)


def _revisions(stored: list[Revision], standing: TaskStatus) -> list[RevisionRecord]:
    found = {one.number: _recorded(one) for one in stored if one.number <= standing.revision}
    latest = found.get(standing.revision, {})
    # A status shortens the messages of a large flow.
    message = (
        latest["message"]
        if latest.get("phase") == standing.phase and latest["finish_time"]
        else standing.message
    )
    shown = standing.model_dump(include={"phase", "reason", "progress", "run", "node"})
    found[standing.revision] = latest | shown | {"number": standing.revision, "message": message or ""}
    return [RevisionRecord(**one) for one in found.values()]


def _recorded(revision: Revision) -> Row:
    # Without a result it never had its turn, or its run is being stopped for a later revision.
    unfinished = "Stopping" if revision.live_run else "Waiting"
    return asdict(revision) | {"phase": revision.phase or unfinished}
