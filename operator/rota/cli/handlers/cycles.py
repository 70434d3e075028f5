"""Shows, repairs and documents flows."""

from contextlib import suppress
from typing import Any

import typer

from rota.cli.common import Format, fail, print_stderr
from rota.cli.handlers import control, selection, waiting
from rota.cli.handlers.output import (
    MACHINE_FORMATS,
    TableColumn,
    as_json,
    percent,
    print_fields,
    print_json,
    print_section,
    run_fields,
)
from rota.client import (
    ActionRecord,
    AsyncClient,
    CycleDetail,
    FailedItemRecord,
    InvalidError,
    NotFoundError,
    RevisionRecord,
    RotaError,
    Target,
    TaskRecord,
)
from rota.client.objects import check_tasks, typed_name
from rota.kube.api import Json
from rota.model.cycle_records import PendingActionRecord
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.records import StopRecord
from rota.model.run_references import split_reference
from rota.policy.flows.document import flow_documents
from rota.policy.runs.identity import CALLER_LABEL
from rota.resources.base import parse
from rota.resources.flow import JobFlowSpec, Verb

_TASK_COLUMNS: list[TableColumn[tuple[TaskRecord, RevisionRecord]]] = [
    TableColumn("TASK", lambda row: row[0].name + (" (finally)" if row[0].is_finally else "")),
    TableColumn("REVISION", lambda row: row[1].number),
    TableColumn("PHASE", lambda row: row[1].phase),
    TableColumn("REASON", lambda row: row[1].reason),
    TableColumn("PROGRESS", lambda row: percent(row[1].progress)),
    TableColumn("RUN", lambda row: row[1].run),
    TableColumn("JOB", lambda row: f"flow/{row[0].flow}" if row[0].flow else row[0].job, wide=True),
    TableColumn("NEXT", lambda row: ",".join(row[0].next), wide=True),
    TableColumn("NODE", lambda row: row[1].node, wide=True),
    TableColumn("OUTPUTS", lambda row: row[1].outputs, wide=True),
    TableColumn("MESSAGE", lambda row: row[1].message),
]
_ACTION_COLUMNS: list[TableColumn[ActionRecord]] = [
    TableColumn("ACTION", lambda action: action.action),
    TableColumn("TASK", lambda action: _describe_subject(action.task, action.item)),
    TableColumn("TIME", lambda action: action.time),
    TableColumn("BY", lambda action: action.requested_by),
    TableColumn("OUTCOME", lambda action: _describe_outcome(action)),
    TableColumn("WHY", lambda action: action.why),
]
_PENDING_COLUMNS: list[TableColumn[PendingActionRecord]] = [
    TableColumn("WAITING ACTION", lambda action: action.action),
    TableColumn("TASK", lambda action: _describe_subject(action.task, action.item)),
    TableColumn("BY", lambda action: action.requested_by),
    TableColumn("WHY", lambda action: action.why),
]
_STOP_COLUMNS: list[TableColumn[StopRecord]] = [
    TableColumn("STOP", lambda stop: stop.how),
    TableColumn("TIME", lambda stop: stop.time),
    TableColumn("BY", lambda stop: stop.requested_by),
]
_FAILURE_COLUMNS: list[TableColumn[tuple[str, FailedItemRecord]]] = [
    TableColumn("TASK", lambda row: row[0]),
    TableColumn("INDEX", lambda row: str(row[1].index)),
    TableColumn("FAILED ITEM", lambda row: row[1].item),
    TableColumn("REASON", lambda row: row[1].reason),
    TableColumn("RUN", lambda row: row[1].run),
    TableColumn("MESSAGE", lambda row: row[1].message),
]


_SUB_FLOW_COLUMNS: list[TableColumn[TaskRecord]] = [
    TableColumn("TASK", lambda task: task.name),
    TableColumn("SUB-FLOW", lambda task: task.flow),
    TableColumn("TO SEE IT", lambda task: _how_to_see(task)),
]


def _how_to_see(task: TaskRecord) -> str | None:
    latest = task.revisions[-1]
    if latest.items is None:
        return latest.run and f"rota flow show {latest.run}"
    failed = next((failure.run for failure in latest.items.failures if failure.run), None)
    return f"rota flow show {failed}" if failed else f"rota history flow/{task.flow}"


def _describe_subject(task: str | None, item: int | None) -> str:
    return f"{task}[{item}]" if item is not None else task or "the cycle"


def _describe_outcome(action: ActionRecord) -> str:
    if action.refusal:
        return f"refused: {action.refusal}"
    return f"done, as revision {action.revision}" if action.revision else "done"


async def resolve_cycle(rota: AsyncClient, reference: str) -> CycleDetail:
    """Returns the cycle of that name, or the latest cycle of the flow of that name."""
    kind, name = selection.split_reference(reference, ("JobFlowRun", "JobFlow"))
    if kind != "JobFlow":
        try:
            return await rota.cycle(name)
        except NotFoundError:
            if kind or split_reference(name)[1] or not await rota.look_up("JobFlow", name):
                raise
    if not (latest := (await rota.history(name, kind="JobFlow", limit=1)).items):
        raise NotFoundError(f"the JobFlow {name} has no cycle yet; start one with `rota flow run {name}`")
    return await rota.cycle(latest[0].reference)


def show(cycle: CycleDetail, output: Format, *, revisions: bool = False) -> None:
    if output in MACHINE_FORMATS:
        print_json(as_json(cycle), output)
    elif output is Format.NAME:
        typer.echo(f"jobflowrun/{cycle.name}")
    else:
        print_fields(
            {"Cycle": typed_name(cycle), "Flow": cycle.job, "Number": cycle.cycle, **run_fields(cycle)}
        )
        rows = [
            (task, revision)
            for task in cycle.tasks
            for revision in (task.revisions if revisions else task.revisions[-1:])
        ]
        print_section(rows, _TASK_COLUMNS, output)
        latest = ((task.name, task.revisions[-1].items) for task in cycle.tasks)
        print_section(
            [(name, failure) for name, items in latest if items for failure in items.failures],
            _FAILURE_COLUMNS,
        )
        print_section([task for task in cycle.tasks if task.flow], _SUB_FLOW_COLUMNS)
        print_section(cycle.actions, _ACTION_COLUMNS)
        print_section(cycle.pending_actions, _PENDING_COLUMNS)
        print_section([stop for stop in cycle.stops if not stop.from_action], _STOP_COLUMNS)


async def apply_action(
    target: Target, reference: str, task: str | None, action: Verb, *, wait: bool, **options: Any
) -> None:
    cycle = selection.plain_name(reference, "JobFlowRun")
    async with AsyncClient.connect(target) as rota:
        if action in ("Rerun", "Resume", "Skip"):
            await _warn_of_lost_workspace(rota, cycle)
        index = await rota.act(cycle, task, action, **options)
        subject = _describe_subject(task, options.get("item"))
        cycle = split_reference(cycle)[0]
        if task is not None and await rota.actions_are_postponed(cycle):
            typer.echo(
                f"jobflowrun/{cycle}: {action} of {subject} is recorded; Rota takes it up when the cycle starts"
            )
        elif (outcome := await rota.action_outcome(cycle, index)).refusal:
            fail(f"{action} of {subject} was refused: {outcome.refusal}")
        else:
            typer.echo(f"jobflowrun/{cycle}: {action} of {subject} {_describe_outcome(outcome)}")
            if outcome.note:
                print_stderr(f"Note: {outcome.note}")
        if wait:
            await waiting.wait_and_exit(rota, "JobFlow", cycle)


async def _warn_of_lost_workspace(rota: AsyncClient, cycle: str) -> None:
    """History is read only for a cycle that may have lost it, so that other repairs work while Rota is down."""
    body = await rota.look_up("JobFlowRun", split_reference(cycle)[0])
    if body is None or CALLER_LABEL in body["metadata"].get("labels", {}):
        with suppress(RotaError):
            if (await rota.cycle(cycle)).workspace_is_gone:
                print_stderr(f"The workspace of {cycle} is gone, so its tasks begin with an empty one.")


async def resolve_task_run(rota: AsyncClient, reference: str, path: str, item: int | None) -> str:
    """Returns the run whose log stands for a task. `path` may lead into sub-flows, as in ingest/load."""
    cycle = await resolve_cycle(rota, reference)
    name, _, below = path.partition("/")
    check_tasks([{"name": task.name} for task in cycle.tasks], [name], f"the cycle {cycle.name}")
    task = next(task for task in cycle.tasks if task.name == name)
    latest = task.revisions[-1]
    run = latest.run
    if task.for_each:
        run = await _run_of_item(rota, cycle, task, item)
        item = None
    if run is None:
        raise NotFoundError(f"the task {name} has no run: it is {latest.phase}. {latest.message}".strip())
    if not task.flow or latest.reason == Reason.WAITING_FOR_CHECK:
        if below or item is not None:
            raise InvalidError(f"the task {name} has no {'sub-flow' if below else 'forEach'}")
        return run
    return await resolve_task_run(rota, run, below or _likeliest_task(await rota.cycle(run), path), item)


async def _run_of_item(
    rota: AsyncClient, cycle: CycleDetail, task: TaskRecord, item: int | None
) -> str | None:
    if (items := task.revisions[-1].items) is None:
        return None
    if item is None and not items.failures:
        raise InvalidError(f"the task {task.name} has {items.total} items; choose one with --item")
    index = items.failures[0].index if item is None else item
    page = await rota.items(cycle.reference, task.name, limit=1, start=index)
    if not page.items:
        raise InvalidError(f"the task {task.name} has {items.total} items, counted from 0")
    if item is None:
        print_stderr(f"Showing item {index} of {task.name}, which failed.")
    if (run := page.items[0].run) is None:
        raise NotFoundError(f"item {index} of {task.name} has no run. {page.items[0].message}".strip())
    return run.reference


def _likeliest_task(cycle: CycleDetail, path: str) -> str:
    """Returns the task of a sub-flow that has failed or is running, or its only task."""
    for phase in (Phase.FAILED, Phase.RUNNING):
        if name := next((task.name for task in cycle.tasks if task.revisions[-1].phase == phase), None):
            print_stderr(f"Showing {path}/{name}, which is {phase}.")
            return name
    if len(cycle.tasks) != 1:
        paths = ", ".join(f"{path}/{task.name}" for task in cycle.tasks[:20])
        raise InvalidError(f"{path} is a sub-flow; choose one of its tasks: {paths}")
    return cycle.tasks[0].name


async def stop(target: Target, reference: str, *, force: bool, wait: bool) -> None:
    async with AsyncClient.connect(target) as rota:
        ref = control.ObjectRef("JobFlowRun", rota.namespace, selection.plain_name(reference, "JobFlowRun"))
        await control.stop(rota, [ref], control.stop_level(force=force), wait=wait)


async def print_documentation(target: Target, reference: str | None, files: list[str] | None) -> None:
    name = reference and selection.plain_name(reference, "JobFlow")
    if files:
        # Reading files needs the importers, which are slow to import.
        from rota.cli.handlers import manifests

        in_files = manifests.read_manifests(files)
        names = [manifest.name for manifest in manifests.of_kind(in_files, "JobFlow", name)]
        bodies = {manifest.name: manifest.body for manifest in manifests.of_kind(in_files, "JobFlow", None)}
    else:
        names = [name or ""]
        bodies = await _flow_with_sub_flows(target, name or "")
    flows = {flow: parse(JobFlowSpec, body["spec"]) for flow, body in bodies.items()}
    typer.echo(flow_documents(names, flows), nl=False)


async def _flow_with_sub_flows(target: Target, name: str) -> dict[str, Json]:
    async with AsyncClient.connect(target) as rota:
        bodies = {name: await rota.get("JobFlow", name)}
        pending = [name]
        for caller in pending:
            for called in parse(JobFlowSpec, bodies[caller]["spec"]).sub_flows:
                if called not in bodies and (body := await rota.look_up("JobFlow", called)):
                    bodies[called] = body
                    pending.append(called)
    return bodies
