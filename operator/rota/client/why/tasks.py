"""Explains the tasks that hold a cycle up, for `rota why`. It follows them into their sub-flows."""

from contextlib import suppress

from rota.client.objects import typed_name
from rota.client.why.explanation import Inquiry
from rota.client.why.words import VERBS, describe_state
from rota.model.cycle_records import CycleDetail, RevisionRecord, TaskRecord
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.policy.flows.nesting import describe_low_limit
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.resources.runnable import Concurrency

_MAX_LISTED = 5
_ROUTINE_REASONS = (Reason.WAITING_FOR_TASKS, Reason.HELD_BY_TASK, Reason.BEFORE_START, Reason.CANCELLED)


async def explain_tasks(inquiry: Inquiry, cycle: CycleDetail, *, is_sub_flow: bool = False) -> None:
    latest_revisions = ((task, task.revisions[-1]) for task in cycle.tasks if cycle.start_time)
    notable = [
        (task, revision)
        for task, revision in latest_revisions
        if revision.phase != Phase.SUCCEEDED and revision.reason not in _ROUTINE_REASONS
    ]
    # A task that was skipped for its condition holds nothing up, so it must not take the place of one that does.
    notable.sort(key=lambda pair: pair[1].reason == Reason.CONDITION_FALSE)
    # Below the top, one task is enough. The answer would otherwise grow with each level.
    for task, revision in notable[: 1 if is_sub_flow else _MAX_LISTED]:
        _explain_task(inquiry, cycle.name, task, revision, f" of {cycle.name}" if is_sub_flow else "")
        if task.flow:
            await _explain_sub_flow(inquiry, cycle, task, revision)
    inquiry.suggest(f"rota flow show {typed_name(cycle)}")


def _explain_task(
    inquiry: Inquiry, cycle: str, task: TaskRecord, revision: RevisionRecord, place: str
) -> None:
    phase = Phase(revision.phase) if revision.phase in VERBS else Phase.QUEUED
    subject = f"The {'finally task' if task.is_finally else 'task'} {task.name}{place}"
    inquiry.say(f"{subject} {describe_state(phase, revision.reason)}", revision.message)
    kind = "cycle" if task.flow and revision.reason != Reason.WAITING_FOR_CHECK else "run"
    if revision.run:
        inquiry.suggest(f"rota why {kind}/{revision.run}")
    if failures := revision.items.failures[:_MAX_LISTED] if revision.items else []:
        lines = (
            f'{failure.index}, "{failure.item}": {failure.message or failure.reason}' for failure in failures
        )
        inquiry.quote("Failed items:", lines)
        if failures[0].run:
            inquiry.suggest(f"rota why {kind}/{failures[0].run}")
        inquiry.suggest(f"rota flow skip {cycle} {task.name} --item {failures[0].index}")
    is_waiting_here = (
        revision.reason in (Reason.WAITING_FOR_RUN, Reason.WAIT_TIMED_OUT) and not task.waits_in_namespace
    )
    if task.waits_for and is_waiting_here:
        inquiry.suggest(f"rota why {task.waits_for.lower().replace('jobflow/', 'flow/')}")
    if task.for_each and phase is Phase.QUEUED and revision.reason == Reason.WAITING_FOR_SLOT:
        inquiry.suggest(f"rota queue {f'flow/{task.flow}' if task.flow else task.job}")
    if revision.reason == Reason.WAITING_FOR_RELEASE:
        inquiry.suggest(f"rota flow release {cycle} {task.name}")
    elif revision.reason == Reason.AWAITING_APPROVAL and phase is Phase.QUEUED:
        inquiry.suggest(f"rota flow approve {cycle} {task.name}")
    elif phase in (Phase.FAILED, Phase.STOPPED):
        inquiry.suggest(f"rota flow rerun {cycle} {task.name}")


async def _explain_sub_flow(
    inquiry: Inquiry, cycle: CycleDetail, task: TaskRecord, revision: RevisionRecord
) -> None:
    name = revision.run
    if items := revision.items:
        name = items.failures[0].run if items.failures else None
        if items.running:
            await _explain_limit(inquiry, task)
        if items.running and not name:
            page = await inquiry.ask(
                inquiry.client.items(
                    cycle.reference, task.name, state="Running", limit=1, namespace=inquiry.namespace
                )
            )
            name = next((item.run.reference for item in (page.items if page else ()) if item.run), None)
    called = await inquiry.ask(inquiry.client.cycle(name, namespace=inquiry.namespace)) if name else None
    if called and called.flow_run_id == cycle.id:
        await explain_tasks(inquiry, called, is_sub_flow=True)


async def _explain_limit(inquiry: Inquiry, task: TaskRecord) -> None:
    flow = await inquiry.ask(inquiry.client.get("JobFlow", task.flow or "", namespace=inquiry.namespace))
    with suppress(SpecError):
        concurrency = parse(Concurrency, flow["spec"].get("concurrency", {})) if flow else None
        if concurrency and (
            low := describe_low_limit(task.name, task.parallelism or 1, task.flow or "", concurrency)
        ):
            inquiry.say(f"The {low}")
