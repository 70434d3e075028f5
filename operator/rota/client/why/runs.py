"""Why one run or cycle stands as it does."""

from collections.abc import Iterable
from contextlib import aclosing, suppress
from datetime import timedelta

from rota.client.errors import RotaError
from rota.client.times import show_seconds
from rota.client.why.explanation import Inquiry, counted
from rota.client.why.words import REMEDIES, because
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.records import CycleDetail, RunDetail, RunRecord, WorkKind

NOTICED_WITHIN = timedelta(seconds=30)
ROTA_IS_AWAY = "Check that the operator is running, and that it watches this namespace"

_LINES_OF_LOG = 5
_MOST_LISTED = 5
_VERBS = {
    Phase.QUEUED: "is waiting",
    Phase.STARTING: "is starting",
    Phase.RUNNING: "is running",
    Phase.STOPPING: "is stopping",
    Phase.SUCCEEDED: "succeeded",
    Phase.WARNING: "ended with a warning",
    Phase.FAILED: "failed",
    Phase.STOPPED: "was stopped",
    Phase.SKIPPED: "was skipped",
}


async def in_full(inquiry: Inquiry, kind: WorkKind, name: str) -> RunRecord | None:
    read = inquiry.client.cycle if kind == "JobFlow" else inquiry.client.run
    return await inquiry.ask(read(name, namespace=inquiry.namespace))


async def explain_run(inquiry: Inquiry, run: RunRecord, *, lead: str | None = None) -> None:
    """`lead` names the run at the head of the sentence."""
    lead = lead or run.name
    if run.phase is Phase.QUEUED and run.reason is None:
        overdue = inquiry.now - run.create_time > NOTICED_WITHIN
        inquiry.say(f"{lead} has not been seen by Rota yet", ROTA_IS_AWAY if overdue else None)
        return
    inquiry.say(f"{lead} {_state(run.phase, run.reason)}", run.message, REMEDIES.get(run.reason))
    inquiry.say(_course(inquiry, run))
    if run.phase is Phase.QUEUED:
        await _explain_wait(inquiry, run)
    if isinstance(run, CycleDetail):
        _explain_tasks(inquiry, run)
    elif run.kind == "Job" and run.attempt:
        await _explain_attempts(inquiry, run)


def _state(phase: Phase, reason: str | None) -> str:
    """The reason of what is under way tells what holds it up, and not why it is under way."""
    under_way = phase in (Phase.STARTING, Phase.RUNNING) or reason == Reason.NODE_UNREACHABLE
    return _VERBS[phase] + (because(reason, link=", but") if under_way else because(reason))


def _course(inquiry: Inquiry, run: RunRecord) -> str:
    if run.schedule:
        parts = [f"It was due at {inquiry.time(run.scheduled_time)}, by the schedule {run.schedule}"]
    else:
        by = f" by {run.requested_by}" if run.requested_by else ""
        parts = [f"It was asked for{by} at {inquiry.time(run.create_time)}"]
    if run.start_time:
        delay = run.start_time - (run.scheduled_time if run.schedule else run.create_time)
        parts.append(f"started {show_seconds(delay.total_seconds())} later")
    if run.finish_time:
        took = f" after {show_seconds(run.seconds)}" if run.seconds is not None else ""
        parts.append(f"ended{took}, at {inquiry.when(run.finish_time)}")
    elif run.start_time and run.phase.holds_slot:
        done = f" ({run.progress // 10}% done)" if run.progress else ""
        parts.append(f"has taken {show_seconds((inquiry.now - run.start_time).total_seconds())} so far{done}")
    return "; ".join(parts)


async def _explain_wait(inquiry: Inquiry, run: RunRecord) -> None:
    if isinstance(run, RunDetail) and run.ahead is not None:
        place = (
            f"{counted(run.ahead, 'run')} will start before it" if run.ahead else "It is first in the queue"
        )
        inquiry.say(place + ("" if run.group == "default" else f"; its group is {run.group}"))
    await explain_hold(inquiry, run.kind, run.job, run.reason)


async def explain_hold(inquiry: Inquiry, kind: WorkKind, job: str, reason: str | None) -> None:
    if reason == Reason.PAUSED:
        inquiry.suggest(f"rota resume {'flow' if kind == 'JobFlow' else 'job'}/{job}")
    if reason == Reason.QUOTA_EXCEEDED:
        inquiry.suggest("kubectl describe resourcequota")
    if reason == Reason.WAITING_FOR_RETRY:
        await _name_retrying_ticks(inquiry, kind, job)
    if reason != Reason.WAITING_FOR_SLOT:
        return
    phases = [phase for phase in Phase if phase.holds_slot]
    page = await inquiry.ask(
        inquiry.client.history(job, kind=kind, phases=phases, limit=_MOST_LISTED, namespace=inquiry.namespace)
    )
    if page and page.items:
        inquiry.quote("In progress now:", _holders(inquiry, page.items, more=page.next is not None))
        inquiry.suggest(f"rota why {page.items[-1].name}")
    elif page:
        inquiry.say("No run is in progress, so the limit may be 0: see concurrency.limit and limitSchedule")


async def _name_retrying_ticks(inquiry: Inquiry, kind: WorkKind, job: str) -> None:
    page = await inquiry.ask(
        inquiry.client.history(job, kind=kind, phases=[Phase.QUEUED], namespace=inquiry.namespace)
    )
    retrying = [run for run in page.items if run.schedule and run.attempt] if page else []
    if retrying:
        inquiry.quote("Waiting to retry:", (f"{run.name}: {run.message}" for run in retrying[:_MOST_LISTED]))
        inquiry.suggest(f"rota why {retrying[0].name}")


def _holders(inquiry: Inquiry, runs: Iterable[RunRecord], *, more: bool) -> Iterable[str]:
    for run in runs:
        yield f"{run.name}, {run.phase} since {inquiry.when(run.start_time or run.create_time)}"
    if more:
        yield "and others"


async def _explain_attempts(inquiry: Inquiry, run: RunRecord) -> None:
    attempts = run.attempts if isinstance(run, RunDetail) else []
    troubled = [one for one in attempts if one.phase is not Phase.SUCCEEDED][-_MOST_LISTED:]
    if troubled and len(attempts) > 1:
        lines = (
            f"attempt {one.number}{f' of shard {one.shard}' if run.shards > 1 else ''}"
            f" {_state(one.phase, one.reason)}{f': {one.message}' if one.message else ''}"
            for one in troubled
        )
        inquiry.quote("Its attempts:", lines)
    if run.reason == Reason.NODE_UNREACHABLE:
        inquiry.suggest("kubectl get nodes")
        inquiry.suggest(f"rota stop --force {run.name}")
    elif run.phase is Phase.STARTING and run.pod_name:
        inquiry.suggest(f"kubectl describe pod {run.pod_name}")
    elif run.phase is not Phase.SUCCEEDED:
        await _quote_log(inquiry, run)


async def _quote_log(inquiry: Inquiry, run: RunRecord) -> None:
    with suppress(RotaError):  # logs need a right of their own, and the answer stands without them
        async with aclosing(
            inquiry.client.logs(run.name, tail=_LINES_OF_LOG, namespace=run.namespace)
        ) as log:
            lines = [line[:300] async for chunk in log for line in chunk.text.splitlines()]
        if lines:
            inquiry.quote("The end of its log:", lines[-2 * _LINES_OF_LOG :])
            inquiry.suggest(f"rota logs {run.name}")


def _explain_tasks(inquiry: Inquiry, cycle: CycleDetail) -> None:
    quiet = (Reason.WAITING_FOR_TASKS, Reason.HELD_BY_TASK, Reason.BEFORE_START, Reason.CANCELLED)
    standing = ((task.name, task.revisions[-1]) for task in cycle.tasks if cycle.start_time)
    notable = [
        (name, one) for name, one in standing if one.phase != Phase.SUCCEEDED and one.reason not in quiet
    ]
    for name, task in notable[:_MOST_LISTED]:
        phase = Phase(task.phase) if task.phase in _VERBS else Phase.QUEUED
        inquiry.say(f"The task {name} {_state(phase, task.reason)}", task.message)
        if task.run:
            inquiry.suggest(f"rota why run/{task.run}")
        if task.reason == Reason.WAITING_FOR_RELEASE:
            inquiry.suggest(f"rota flow release {cycle.name} {name}")
        elif task.phase in (Phase.FAILED, Phase.STOPPED):
            inquiry.suggest(f"rota flow rerun {cycle.name} {name}")
    inquiry.suggest(f"rota flow show {cycle.name}")
