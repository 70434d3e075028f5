"""From a run's attempts to its next step: start pods, wait, go back to the queue, or end."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import Enum, auto

from rota.model.attempt import Attempt
from rota.model.phases import Phase, StopLevel, worst
from rota.model.reasons import DISRUPTIONS, Reason
from rota.model.report import Outputs, Report
from rota.model.run import Origin, Result, Run
from rota.model.text import storable
from rota.policy.fire import admission
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.runs import names
from rota.policy.runs.retry import refused_since, retry_time
from rota.policy.track import outcome, reports
from rota.resources.job import JobSpec, Retry
from rota.resources.values import format_instant

STOP_CAUSES = {
    Reason.STOP_REQUESTED: "on request",
    Reason.REPLACED: "for a later tick",
    Reason.RUN_DELETED: "because its object was deleted",
    Reason.JOB_DELETED: "because its Job was deleted",
    Reason.SCHEDULE_DELETED: "because its schedule was deleted",
    Reason.TIMED_OUT: "because runTimeout passed",
}
_ASK_AGAIN = timedelta(seconds=2)


class Leave(Enum):
    """Whether attempts may start. Only dispatch grants it."""

    GRANTED = auto()
    NOT_ASKED = auto()
    DENIED = auto()


@dataclass(frozen=True, slots=True)
class Transition:
    run: Run
    start: Sequence[Attempt] = ()
    result: Result | None = None


@dataclass
class _Shards:
    histories: dict[int, list[Attempt]]
    latest: dict[int, Attempt]
    live: list[Attempt] = field(default_factory=list)
    due: list[int] = field(default_factory=list)
    later: list[datetime] = field(default_factory=list)


def next_transition(
    run: Run, attempts: Sequence[Attempt], loaded_job: LoadedJob, now: datetime, leave: Leave
) -> Transition:
    if run.is_cycle:
        return Transition(_opened(run, now) if run.phase is Phase.QUEUED else replace(run, wake_at=None))
    spec = loaded_job.job_spec
    if not attempts and spec:
        run = replace(run, shards=spec.shards.count)
    shards = _sort_out(run, attempts, spec, now)
    run = _summarised(run, shards.latest)
    if run.stop_cause:
        return _while_stopping(run, run.stop_cause, shards)
    if run.stop is StopLevel.IF_QUEUED and not attempts:
        return Transition(run, result=admission.CANCELLED)
    if not (shards.live or shards.due or shards.later):
        return Transition(run, result=_result(run, shards.latest))
    room = ((spec and spec.shards.parallelism) or run.shards) - len(shards.live)
    starting = shards.due[: max(room, 0)]
    next_retry = min(shards.later, default=None)
    if starting and leave is Leave.GRANTED:
        return _start(run, shards, starting, loaded_job, now)
    more_shards = len(shards.latest) < run.shards and run.phase.holds_slot and leave is Leave.NOT_ASKED
    if shards.live or more_shards:
        wake_at = (now + _ASK_AGAIN if leave is Leave.DENIED else now) if starting else next_retry
        return Transition(
            replace(_showing_unreachable(_in_progress(run, shards.live), shards.live), wake_at=wake_at)
        )
    return Transition(_queued(run, shards, None if shards.due else next_retry, loaded_job))


def _opened(cycle: Run, now: datetime) -> Run:
    """A cycle has no pods. Once it has a slot, its tasks move it on."""
    return replace(
        cycle,
        phase=Phase.RUNNING,
        reason=None,
        message="",
        attempt=cycle.attempt + 1,
        start_time=cycle.start_time or now,
    )


def stopping(run: Run, cause: Reason) -> Run:
    """The first cause stands."""
    cause = run.stop_cause or cause
    return replace(
        run, phase=Phase.STOPPING, stop_cause=cause, reason=cause, message=f"Stopping {STOP_CAUSES[cause]}"
    )


def stopped_in_queue(run: Run, cause: Reason) -> Result:
    again = "before its repair began" if run.is_cycle else "between attempts"
    when = again if run.attempt else "before it started"
    return _stopped(cause, Reason.CANCELLED, when)


def _stopped(cause: Reason, how: Reason, words: str) -> Result:
    message = f"Stopped {STOP_CAUSES[cause]}, {words}"
    return (
        Result(Phase.FAILED, cause, message)
        if cause is Reason.TIMED_OUT
        else Result(Phase.STOPPED, how, message)
    )


def _sort_out(run: Run, attempts: Sequence[Attempt], spec: JobSpec | None, now: datetime) -> _Shards:
    retry = spec.retry.overridden(run.request.retry) if spec else Retry()
    start_timeout = spec.start_timeout if spec else timedelta()
    histories: dict[int, list[Attempt]] = {}
    for attempt in sorted(attempts, key=lambda one: (one.shard, one.number)):
        histories.setdefault(attempt.shard, []).append(attempt)
    shards = _Shards(histories, {shard: history[-1] for shard, history in histories.items()})
    shards.live = [attempt for attempt in attempts if not attempt.ended]
    busy = {attempt.shard for attempt in shards.live}
    for shard in range(run.shards):
        if shard not in histories:
            shards.due.append(shard)
        elif shard not in busy and (time := retry_time(histories[shard], retry, start_timeout)):
            if time <= now:
                shards.due.append(shard)
            else:
                shards.later.append(time)
    return shards


def _summarised(run: Run, latest: dict[int, Attempt]) -> Run:
    if not latest:
        return replace(run, attempt=0, pod_name=None, start_time=None, end_by=None)
    shown = _worst_of(latest)
    outputs: Outputs = {}
    for attempt in latest.values():
        outputs = reports.joined_outputs(outputs, attempt.report.outputs)
    shares = [
        1000 if one.phase and one.phase.successful else one.report.progress or 0 for one in latest.values()
    ]
    reported = run.shards > 1 or shown.report.progress is not None
    return replace(
        run,
        attempt=max(attempt.number for attempt in latest.values()),
        pod_name=shown.pod_name,
        exit_code=shown.exit_code,
        outputs=outputs,
        progress=sum(shares) // run.shards if reported else None,
    )


def _worst_of(latest: dict[int, Attempt]) -> Attempt:
    phase = worst(attempt.phase for attempt in latest.values() if attempt.phase)
    live = [attempt for attempt in latest.values() if not attempt.ended]
    if live and phase is Phase.SUCCEEDED:
        return live[0]
    return next(attempt for attempt in latest.values() if attempt.phase is phase)


def _result(run: Run, latest: dict[int, Attempt]) -> Result:
    attempt = _worst_of(latest)
    message = attempt.message
    if run.shards > 1 and attempt.phase is not Phase.SUCCEEDED:
        alike = sum(one.phase is attempt.phase for one in latest.values())
        message = f"{alike} of {run.shards} shards ended {attempt.phase}. Shard {attempt.shard}: {message}"
    return Result(attempt.phase or Phase.FAILED, attempt.reason or Reason.ERROR, storable(message))


def _while_stopping(run: Run, cause: Reason, shards: _Shards) -> Transition:
    if shards.live:
        return Transition(_showing_unreachable(replace(stopping(run, cause), wake_at=None), shards.live))
    cut = [one for one in shards.latest.values() if one.stop_cause or one.reason in DISRUPTIONS]
    if not cut:
        # Work that ended before the stop reached it keeps its result.
        undone = shards.due or shards.later
        return Transition(run, result=stopped_in_queue(run, cause) if undone else _result(run, shards.latest))
    how = max(map(outcome.ending, cut), key=list(outcome.ENDINGS).index)
    result = _stopped(cause, how, outcome.ENDINGS[how])
    said = cut[0].report.message
    return Transition(
        run, result=replace(result, message=storable(f"{result.message}. {said}")) if said else result
    )


def _start(
    run: Run, shards: _Shards, starting: list[int], loaded_job: LoadedJob, now: datetime
) -> Transition:
    spec, new = loaded_job.job_spec, []
    for shard in starting:
        before = shards.latest.get(shard)
        number = before.number + 1 if before else 1
        checkpoint = before.report.checkpoint if before else _handed_checkpoint(run, shard)
        new.append(
            Attempt(
                pod_name=names.pod_name(run.job_name, run.key, shard, number),
                namespace=run.namespace,
                run_key=run.key,
                shard=shard,
                number=number,
                spec=loaded_job.job.spec,
                owner_uid=loaded_job.job.uid,
                create_time=now,
                ready_time=_ready_time(run, loaded_job, now),
                waiting_since=refused_since(shards.histories.get(shard, ())),
                check_at=now + spec.start_timeout if spec else None,
                report=Report(checkpoint=checkpoint) if checkpoint else Report(),
            )
        )
    if run.start_time is None:
        run = replace(
            run, start_time=now, end_by=now + spec.run_timeout if spec and spec.run_timeout else None
        )
    run = _summarised(run, shards.latest | {attempt.shard: attempt for attempt in new})
    return Transition(
        replace(_in_progress(run, [*shards.live, *new]), wake_at=min(shards.later, default=None)), new
    )


def _handed_checkpoint(run: Run, shard: int) -> str | None:
    """With another number of shards, each has other work than its checkpoint tells of."""
    return run.request.checkpoints[shard] if len(run.request.checkpoints) == run.shards else None


def _ready_time(run: Run, loaded_job: LoadedJob, now: datetime) -> datetime:
    since = min(now, loaded_job.job.dispatch_at or now)
    prompt_tick = run.origin is Origin.SCHEDULE and not run.always_queues and run.create_time >= since
    return run.earliest_start if prompt_tick else since


def _in_progress(run: Run, live: Sequence[Attempt]) -> Run:
    if not live:
        return run
    if all(one.stop_cause for one in live):
        return replace(
            run, phase=Phase.STOPPING, reason=live[0].stop_cause, message="The attempt is out of time"
        )
    started = any(one.start_time for one in live)
    phase = Phase.RUNNING if started else Phase.STARTING
    if troubled := next((one for one in live if one.reason), None):
        return replace(run, phase=phase, reason=troubled.reason, message=troubled.message)
    if started:
        return replace(run, phase=phase, reason=None, message=live[0].report.message or "")
    return replace(run, phase=phase, reason=Reason.POD_PENDING, message="Waiting for the pod to start")


def _showing_unreachable(run: Run, live: Sequence[Attempt]) -> Run:
    """A node that does not answer is what holds the run up, so that reason goes before any other."""
    stuck = next((attempt for attempt in live if attempt.reason is Reason.NODE_UNREACHABLE), None)
    return replace(run, reason=stuck.reason, message=stuck.message) if stuck else run


def _queued(run: Run, shards: _Shards, wake_at: datetime | None, loaded_job: LoadedJob) -> Run:
    """It keeps its position, which is older than any other in its group."""
    if wake_at is None:
        hold = (
            loaded_job.job.refusal
            if loaded_job.job.refusal and loaded_job.job.refusals
            else loaded_job.job.hold
        )
        return replace(run, phase=Phase.QUEUED, reason=hold.reason, message=hold.message, wake_at=None)
    failed = _worst_of(shards.latest)
    message = (
        f"Retries at {format_instant(wake_at.replace(microsecond=0))} after {failed.reason}: {failed.message}"
    )
    return replace(run, phase=Phase.QUEUED, reason=Reason.BACKOFF, message=storable(message), wake_at=wake_at)
