"""Explains the state of one run or cycle, for `rota why`."""

from collections.abc import Iterable
from contextlib import aclosing, suppress
from datetime import timedelta

from rota.client.errors import RotaError
from rota.client.objects import describe_event, typed_name
from rota.client.why.changes import explain_changes, explain_estimate, explain_memory
from rota.client.why.explanation import Inquiry, counted
from rota.client.why.pools import explain_pools_of
from rota.client.why.stops import explain_stops
from rota.client.why.tasks import explain_tasks
from rota.client.why.words import REMEDIES, describe_state
from rota.client.why.workers import explain_worker_of
from rota.model.cycle_records import CycleDetail
from rota.model.phases import Phase
from rota.model.reasons import POOL_REASONS, WORKER_REASONS, Reason
from rota.model.records import RunDetail, RunRecord, WorkKind
from rota.model.run import Origin
from rota.resources.durations import show_seconds

NOTICED_WITHIN = timedelta(seconds=30)
CHECK_OPERATOR_ADVICE = "Check that the operator is running, and that it watches this namespace"

_LINES_OF_LOG = 5
_MAX_LISTED = 5
# A run in progress has these reasons too, while more of its shards wait.
_WAITS_FOR_SLOTS = POOL_REASONS | WORKER_REASONS


async def fetch_run_detail(inquiry: Inquiry, kind: WorkKind, name: str) -> RunRecord | None:
    """Read a run with its attempts, or a cycle with its tasks. Return None if it cannot be read."""
    read = inquiry.client.cycle if kind == "JobFlow" else inquiry.client.run
    return await inquiry.ask(read(name, namespace=inquiry.namespace))


async def explain_run(inquiry: Inquiry, run: RunRecord, *, lead: str | None = None) -> None:
    """Add the run's state, timeline and next steps to the answer.

    `lead` replaces its name in the first sentence.
    """
    lead = lead or run.name
    inquiry.link_to(run.kind, run.job, typed_name(run))
    if run.phase is Phase.QUEUED and run.reason is None:
        overdue = inquiry.now - run.create_time > NOTICED_WITHIN
        inquiry.say(f"{lead} has not been seen by Rota yet", CHECK_OPERATOR_ADVICE if overdue else None)
        return
    remedy = (
        None if run.phase is Phase.STOPPED else REMEDIES.get(run.reason)
    )  # A stopped run is never retried.
    inquiry.say(f"{lead} {describe_state(run.phase, run.reason)}", run.message, remedy)
    if isinstance(run, CycleDetail) and run.flow_run:
        inquiry.say(f"It is a sub-flow: the task {run.task} of {run.flow_run}")
        inquiry.suggest(f"rota why cycle/{run.flow_run}")
    explain_stops(inquiry, run)
    inquiry.say(_describe_timeline(inquiry, run))
    explain_estimate(inquiry, run)
    if run.phase is Phase.FAILED and not inquiry.operator_problem:
        await explain_changes(inquiry, run)
    if "RunAgain" in run.allowed and run.phase is Phase.FAILED:
        inquiry.suggest(f"rota rerun {typed_name(run)}")
    if run.worker_pod:
        inquiry.say(f"Its latest attempt went to the worker's pod {run.worker_pod}")
    if run.phase is Phase.QUEUED or run.reason in _WAITS_FOR_SLOTS:
        await _explain_wait(inquiry, run)
    if isinstance(run, CycleDetail):
        await explain_tasks(inquiry, run)
    elif run.kind == "Job" and run.attempt:
        await _explain_attempts(inquiry, run)


def _describe_timeline(inquiry: Inquiry, run: RunRecord) -> str:
    is_tick = run.origin == Origin.SCHEDULE
    if is_tick:
        parts = [f"It was due at {inquiry.time(run.scheduled_time)}, by the schedule {run.schedule}"]
    else:
        by = f" by {run.requested_by}" if run.requested_by else ""
        subject = "The run itself" if run.phase in (Phase.STOPPING, Phase.STOPPED) else "It"
        event = f", for {cause}" if (cause := describe_event(run)) else ""
        parts = [f"{subject} was asked for{by} at {inquiry.time(run.create_time)}{event}"]
    if run.start_time:
        delay = run.start_time - (run.scheduled_time if is_tick else run.create_time)
        parts.append(f"started {show_seconds(delay.total_seconds())} later")
    if run.finish_time:
        took = f" after {show_seconds(run.seconds)}" if run.seconds is not None else ""
        parts.append(f"ended{took}, at {inquiry.when(run.finish_time)}")
    elif run.start_time and run.phase.holds_slot:
        done = f" ({run.progress // 10}% done)" if run.progress else ""
        parts.append(f"has taken {show_seconds((inquiry.now - run.start_time).total_seconds())} so far{done}")
    return "; ".join(parts)


async def _explain_wait(inquiry: Inquiry, run: RunRecord) -> None:
    if run.ahead is not None:
        place = (
            f"{counted(run.ahead, 'run')} will start before it" if run.ahead else "It is first in the queue"
        )
        group = "" if run.group == "default" else f"; its group is {run.group}"
        inquiry.say(place + group + (f"; its priority is {run.priority}" if run.priority else ""))
    if isinstance(run, RunDetail) and run.ahead_in_pool is not None:
        inquiry.say(
            f"In the pool {run.pool}, it is behind about {counted(run.ahead_in_pool, 'run')}"
            if run.ahead_in_pool
            else f"It is next in the pool {run.pool}"
        )
    await explain_hold(inquiry, run.kind, run.job, run.reason)


async def explain_hold(inquiry: Inquiry, kind: WorkKind, job: str, reason: str | None) -> None:
    """Say what keeps the Job's runs waiting for this reason, and suggest a command to try next."""
    if reason == Reason.PAUSED:
        inquiry.suggest(f"rota resume {'flow' if kind == 'JobFlow' else 'job'}/{job}")
    if reason == Reason.QUOTA_EXCEEDED:
        inquiry.suggest("kubectl describe resourcequota")
    if reason == Reason.WAITING_FOR_BATCH_JOB:
        inquiry.suggest("kubectl get jobs.batch")
    if reason in POOL_REASONS:
        await explain_pools_of(inquiry, job)
    if reason in WORKER_REASONS:
        await explain_worker_of(inquiry, job)
    if reason == Reason.WAITING_FOR_GROUP:
        inquiry.suggest(f"rota queue {'flow/' if kind == 'JobFlow' else ''}{job}")
    if reason == Reason.WAITING_FOR_RETRY:
        await _list_retrying_ticks(inquiry, kind, job)
    if reason != Reason.WAITING_FOR_SLOT:
        return
    phases = [phase for phase in Phase if phase.holds_slot]
    page = await inquiry.ask(
        inquiry.client.history(job, kind=kind, phases=phases, limit=_MAX_LISTED, namespace=inquiry.namespace)
    )
    if page and page.items:
        inquiry.quote(
            "In progress now:", _describe_slot_holders(inquiry, page.items, more=page.next is not None)
        )
        inquiry.suggest(f"rota why {page.items[-1].name}")
    elif page:
        inquiry.say("No run is in progress, so the limit may be 0: see concurrency.limit and limitSchedule")


async def _list_retrying_ticks(inquiry: Inquiry, kind: WorkKind, job: str) -> None:
    page = await inquiry.ask(
        inquiry.client.history(job, kind=kind, phases=[Phase.QUEUED], namespace=inquiry.namespace)
    )
    retrying = [run for run in page.items if run.origin == Origin.SCHEDULE and run.attempt] if page else []
    if retrying:
        inquiry.quote("Waiting to retry:", (f"{run.name}: {run.message}" for run in retrying[:_MAX_LISTED]))
        inquiry.suggest(f"rota why {retrying[0].name}")


def _describe_slot_holders(inquiry: Inquiry, runs: Iterable[RunRecord], *, more: bool) -> Iterable[str]:
    for run in runs:
        yield f"{run.name}, {run.phase} since {inquiry.when(run.start_time or run.create_time)}"
    if more:
        yield "and others"


async def _explain_attempts(inquiry: Inquiry, run: RunRecord) -> None:
    attempts = run.attempts if isinstance(run, RunDetail) else []
    unsuccessful = [attempt for attempt in attempts if attempt.phase is not Phase.SUCCEEDED][-_MAX_LISTED:]
    if unsuccessful and len(attempts) > 1:
        lines = (
            f"attempt {attempt.number}{f' of shard {attempt.shard}' if run.shards > 1 else ''}"
            f" {describe_state(attempt.phase, attempt.reason)}{f': {attempt.message}' if attempt.message else ''}"
            for attempt in unsuccessful
        )
        inquiry.quote("Its attempts:", lines)
    if attempts and run.phase is not Phase.FAILED:
        explain_memory(inquiry, "Its latest attempt has had", attempts[-1].memory)
    if run.reason == Reason.NODE_UNREACHABLE:
        inquiry.suggest("kubectl get nodes")
        inquiry.suggest(f"rota stop --force {run.name}")
    elif run.phase is Phase.STARTING:
        if run.worker_pod:
            inquiry.suggest(f"kubectl logs {run.worker_pod}")
        elif any(attempt.in_cluster and attempt.pod_name == run.pod_name for attempt in attempts):
            inquiry.suggest(f"kubectl describe pod {run.pod_name}")
    elif (
        run.phase is not Phase.SUCCEEDED
        and run.reason not in _WAITS_FOR_SLOTS
        and not inquiry.operator_problem
    ):
        await _quote_log(inquiry, run)


async def _quote_log(inquiry: Inquiry, run: RunRecord) -> None:
    # Reading logs needs a separate permission, and the answer is still useful without them.
    attempts = run.attempts if isinstance(run, RunDetail) else []
    failed = next(
        (attempt.failed_container for attempt in attempts if attempt.pod_name == run.pod_name), None
    )
    with suppress(RotaError):
        async with aclosing(
            inquiry.client.logs(
                typed_name(run), container=failed, tail=_LINES_OF_LOG, namespace=run.namespace
            )
        ) as log:
            lines = [line[:300] async for chunk in log for line in chunk.text.splitlines()]
        if lines:
            inquiry.quote("The end of its log:", lines[-2 * _LINES_OF_LOG :])
            inquiry.suggest(f"rota logs {typed_name(run)}")
