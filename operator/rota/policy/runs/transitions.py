"""Decides a run's next transition from its attempts: start pods, wait, go back to the queue, or end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from rota.model.attempt import Attempt, StopStage
from rota.model.copying import replace
from rota.model.job import Job
from rota.model.phases import Phase, StopLevel, worst
from rota.model.reasons import DISRUPTIONS, Reason
from rota.model.report import Report
from rota.model.run import CycleRun, Origin, Result, Run
from rota.model.text import storable
from rota.policy.fire import admission
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.runs import estimates, memory, names, shard_outputs
from rota.policy.runs.retry import refused_since, retry_time
from rota.policy.track import outcome
from rota.resources.job import JobSpec, Retry
from rota.resources.values import format_instant, time_after

STOP_CAUSES = {
    Reason.STOP_REQUESTED: "on request",
    Reason.REPLACED: "for a later tick",
    Reason.RUN_DELETED: "because its object was deleted",
    Reason.JOB_DELETED: "because its Job was deleted",
    Reason.SCHEDULE_DELETED: "because its schedule was deleted",
    Reason.TIMED_OUT: "because runTimeout passed",
}
CANNOT_BE_SHORTENED = "Kubernetes cannot shorten a grace period that has begun"
_RECHECK_INTERVAL = timedelta(seconds=2)


@dataclass(frozen=True, slots=True)
class Transition:
    """The run's new state, the attempts to start, and its result if it ends now."""

    run: Run
    new_attempts: Sequence[Attempt] = ()
    result: Result | None = None


@dataclass(frozen=True, slots=True)
class PoolGrant:
    """How many of a run's pods have their pool slots, and the slots that each takes, by the path of the pool."""

    slots: Mapping[str, int]
    pods: int


@dataclass
class _Shards:
    """A run's shards, classified by what each needs next."""

    histories: dict[int, list[Attempt]]
    """The attempts of each shard that has any, oldest first."""
    latest: dict[int, Attempt]
    live: list[Attempt] = field(default_factory=list)
    """The attempts that have not ended."""
    startable: list[int] = field(default_factory=list)
    """The shards that have not started yet, or whose retry is due."""
    retry_times: list[datetime] = field(default_factory=list)
    """When the shards that are backing off may try again."""


def next_transition(
    run: Run,
    attempts: Sequence[Attempt],
    loaded_job: LoadedJob,
    now: datetime,
    may_start: bool | None,
    grant: PoolGrant | None = None,
) -> Transition:
    """Decide what the run does next.

    `may_start` is True if attempts may start now, False if starting is blocked, and None if the caller does not
    decide about starts. With None, a run that still has shards to start keeps its slot and wakes dispatch.
    If the Job has pools, `grant` limits the starts, and the other shards wait for the planner.
    """
    if isinstance(run, CycleRun):
        is_queued = run.phase is Phase.QUEUED
        return Transition(_start_cycle(run, loaded_job.job, now) if is_queued else replace(run, wake_at=None))
    spec = loaded_job.job_spec
    if not attempts and spec:
        run = replace(run, shards=spec.shards.count)
    shards = _classify_shards(run, attempts, spec, now)
    waited_for_pools = run.waiting_pods
    run = _with_shard_summary(loaded_job.with_priority(run), shards.latest)
    if waited_for_pools:
        run = replace(run, waiting_pods=0)
    if run.stop_cause:
        return _while_stopping(run, run.stop_cause, shards, outcome.grace_period(spec))
    if run.stop is StopLevel.IF_QUEUED and not attempts:
        return Transition(run, result=admission.CANCELLED)
    if not (shards.live or shards.startable or shards.retry_times):
        return _ending(run, shards.latest)
    free_parallelism = ((spec and spec.shards.parallelism) or run.shards) - len(shards.live)
    starting = shards.startable[: max(free_parallelism, 0)]
    next_retry = min(shards.retry_times, default=None)
    # An adopted run took its slot regardless of the limit. That excuses the pods that it had, but no new ones.
    lacks_slot = run.phase.holds_slot and not shards.live and loaded_job.usage(now).is_exceeded
    if starting and may_start and not lacks_slot:
        return _start(run, shards, starting, grant, loaded_job, now)
    if waited_for_pools and may_start is None:
        run = replace(run, waiting_pods=min(waited_for_pools, len(starting)))
    unstarted = len(shards.latest) < run.shards or run.waiting_pods
    more_shards = unstarted and run.phase.holds_slot and may_start is None
    if shards.live or more_shards:
        wake_at = (now + _RECHECK_INTERVAL if may_start is False else now) if starting else next_retry
        return Transition(
            replace(
                _with_unreachable_reason(_in_progress(run, shards.live, loaded_job), shards.live),
                wake_at=wake_at,
            )
        )
    return Transition(_back_in_queue(run, shards, None if shards.startable else next_retry, loaded_job))


def _start_cycle(cycle: Run, flow: Job, now: datetime) -> Run:
    """Mark a cycle as running. It has no pods: once it has a slot, the flows loop starts its tasks."""
    return replace(
        cycle,
        phase=Phase.RUNNING,
        reason=None,
        message="",
        attempt=cycle.attempt + 1,
        start_time=cycle.start_time or now,
        expected_finish_time=None if cycle.is_reopened else estimates.if_started_at(now, flow),
    )


def mark_stopping(run: Run, cause: Reason) -> Run:
    """Mark the run as stopping. If it is stopping already, it keeps its first cause."""
    cause = run.stop_cause or cause
    return replace(
        run, phase=Phase.STOPPING, stop_cause=cause, reason=cause, message=f"Stopping {STOP_CAUSES[cause]}"
    )


def stopped_in_queue(run: Run, cause: Reason) -> Result:
    """Return the result of a run that is stopped while it has no pod."""
    if run.is_reopened:
        when = "before its repair began"
    elif run.attempt:
        when = "between attempts"
    else:
        when = "before it started"
    return _stopped_result(cause, Reason.CANCELLED, when)


def _stopped_result(cause: Reason, how: Reason, detail: str) -> Result:
    message = f"Stopped {STOP_CAUSES[cause]}, {detail}"
    return (
        Result(Phase.FAILED, cause, message)
        if cause is Reason.TIMED_OUT
        else Result(Phase.STOPPED, how, message)
    )


def _classify_shards(run: Run, attempts: Sequence[Attempt], spec: JobSpec | None, now: datetime) -> _Shards:
    retry = spec.retry.overridden(run.request.retry) if spec else Retry()
    start_timeout = spec.start_timeout if spec else timedelta()
    histories: dict[int, list[Attempt]] = {}
    for attempt in sorted(attempts, key=lambda attempt: (attempt.shard, attempt.number)):
        histories.setdefault(attempt.shard, []).append(attempt)
    shards = _Shards(histories, {shard: history[-1] for shard, history in histories.items()})
    shards.live = [attempt for attempt in attempts if not attempt.ended]
    busy = {attempt.shard for attempt in shards.live}
    for shard in range(run.shards):
        if shard not in histories:
            shards.startable.append(shard)
        elif shard not in busy and (time := retry_time(histories[shard], retry, start_timeout)):
            if time <= now:
                shards.startable.append(shard)
            else:
                shards.retry_times.append(time)
    return shards


def _with_shard_summary(run: Run, latest: dict[int, Attempt]) -> Run:
    """Fill in the run's attempt number, pod, exit code, outputs and progress from each shard's latest
    attempt.
    """
    if not latest:
        return replace(run, attempt=0, attempt_name=None, worker_pod=None, start_time=None, end_by=None)
    representative = _worst_of(latest)
    progress_by_shard = [
        1000 if attempt.phase and attempt.phase.successful else attempt.report.progress or 0
        for attempt in latest.values()
    ]
    reported = run.shards > 1 or representative.report.progress is not None
    return replace(
        run,
        attempt=max(attempt.number for attempt in latest.values()),
        attempt_name=representative.name,
        worker_pod=representative.worker_pod,
        exit_code=representative.exit_code,
        outputs=shard_outputs.agreed_values(latest),
        progress=sum(progress_by_shard) // run.shards if reported else None,
    )


def _worst_of(latest: dict[int, Attempt]) -> Attempt:
    """Return the attempt that represents the run: the one with the worst result, or a live one if all is
    well.
    """
    if len(latest) == 1:
        return next(iter(latest.values()))
    phase = worst(attempt.phase for attempt in latest.values() if attempt.phase)
    live = [attempt for attempt in latest.values() if not attempt.ended]
    if live and phase is Phase.SUCCEEDED:
        return live[0]
    return next(attempt for attempt in latest.values() if attempt.phase is phase)


def _ending(run: Run, latest: dict[int, Attempt]) -> Transition:
    attempt = _worst_of(latest)
    message = attempt.message
    if run.shards > 1 and attempt.phase is not Phase.SUCCEEDED:
        same_phase_count = sum(other.phase is attempt.phase for other in latest.values())
        message = f"{same_phase_count} of {run.shards} shards ended {attempt.phase}. Shard {attempt.shard}: {message}"
    combined = shard_outputs.combine(latest, run.shards, all_arrays=run.cycle_key is not None)
    phase = attempt.phase or Phase.FAILED
    reason = attempt.reason or Reason.ERROR
    if phase.successful and not combined.is_complete:
        phase = Phase.FAILED
        reason = Reason.INVALID_OUTPUTS
    message = storable(". ".join(filter(None, (message, combined.remark))))
    return Transition(replace(run, outputs=combined.outputs), result=Result(phase, reason, message))


def _while_stopping(run: Run, cause: Reason, shards: _Shards, grace: timedelta) -> Transition:
    if shards.live:
        run = _with_time_of_kill(replace(mark_stopping(run, cause), wake_at=None), shards.live, grace)
        return Transition(_with_unreachable_reason(run, shards.live))
    interrupted = [
        attempt for attempt in shards.latest.values() if attempt.stop_cause or attempt.reason in DISRUPTIONS
    ]
    if not interrupted:
        # Work that ended before the stop reached it keeps its result.
        work_remains = shards.startable or shards.retry_times
        return (
            Transition(run, result=stopped_in_queue(run, cause))
            if work_remains
            else _ending(run, shards.latest)
        )
    how = max(map(outcome.how_stopped, interrupted), key=list(outcome.STOP_DESCRIPTIONS).index)
    result = _stopped_result(cause, how, outcome.STOP_DESCRIPTIONS[how])
    job_message = interrupted[0].report.message
    return Transition(
        run,
        result=replace(result, message=storable(f"{result.message}. {job_message}"))
        if job_message
        else result,
    )


def _with_time_of_kill(run: Run, live: Sequence[Attempt], grace: timedelta) -> Run:
    """Say how long is left, if Force came after a pod was sent SIGTERM."""
    graceful = (StopStage.SIGNAL, StopStage.DELETE)
    signal_times = [attempt.stop_stage_time for attempt in live if attempt.stop_stage in graceful]
    if run.worker_pod:
        return run
    if run.stop is not StopLevel.FORCE or not (latest := max(filter(None, signal_times), default=None)):
        return run
    kill_time = format_instant(time_after(latest, grace).replace(microsecond=0))
    return replace(
        run, message=f"{run.message}. {CANNOT_BE_SHORTENED}, so the pod is killed at about {kill_time}"
    )


def _start(
    run: Run,
    shards: _Shards,
    starting: list[int],
    grant: PoolGrant | None,
    loaded_job: LoadedJob,
    now: datetime,
) -> Transition:
    spec = loaded_job.job_spec
    new_attempts = []
    count = grant.pods if grant else loaded_job.most_new_pods
    wake_at = min(shards.retry_times, default=None)
    starting, left = starting[:count], len(starting[count:])
    if left and grant:
        run = replace(run, waiting_pods=left)
    elif left:
        wake_at = now + _RECHECK_INTERVAL if loaded_job.job.refusal else now
    for shard in starting:
        previous = shards.latest.get(shard)
        number = previous.number + 1 if previous else 1
        checkpoint = previous.report.checkpoint if previous else _requested_checkpoint(run, shard)
        new_attempts.append(
            Attempt(
                name=names.attempt_name(run.job_name, run.key, shard, number),
                namespace=run.namespace,
                run_key=run.key,
                shard=shard,
                number=number,
                spec=loaded_job.job.spec,
                owner_uid=loaded_job.job.uid,
                create_time=now,
                timeout=run.request.settings.timeout,
                is_check=run.origin is Origin.CHECK,
                pools=dict(grant.slots) if grant else {},
                memory=memory.for_attempt(previous, loaded_job.job, spec),
                ready_time=_ready_time(run, loaded_job, now),
                waiting_since=refused_since(shards.histories.get(shard, ())),
                check_at=now + spec.start_timeout if spec else None,
                report=Report(checkpoint=checkpoint) if checkpoint else Report(),
            )
        )
    expected = estimates.if_started_at(now, loaded_job.job)
    if run.start_time is None:
        end_by = now + spec.run_timeout if spec and spec.run_timeout else None
        run = replace(run, start_time=now, end_by=end_by, expected_finish_time=expected)
    elif run.shards == 1:
        run = replace(run, expected_finish_time=expected)
    run = _with_shard_summary(run, shards.latest | {attempt.shard: attempt for attempt in new_attempts})
    run = _with_unreachable_reason(_in_progress(run, [*shards.live, *new_attempts], loaded_job), shards.live)
    return Transition(replace(run, wake_at=wake_at), new_attempts)


def _requested_checkpoint(run: Run, shard: int) -> str | None:
    """Return the checkpoint to resume from.

    If the number of shards has changed, the checkpoints no longer apply.
    """
    return run.request.checkpoints[shard] if len(run.request.checkpoints) == run.shards else None


def _ready_time(run: Run, loaded_job: LoadedJob, now: datetime) -> datetime:
    """Return the time from which launch latency counts: a prompt tick's due time, or else when dispatch was
    due.
    """
    since = min(now, loaded_job.job.dispatch_at or now)
    if loaded_job.job.pool_wait:
        return now
    prompt_tick = (
        run.origin is Origin.SCHEDULE and not run.ignores_concurrency_policy and run.create_time >= since
    )
    return run.earliest_start if prompt_tick else since


def _in_progress(run: Run, live: Sequence[Attempt], loaded_job: LoadedJob) -> Run:
    """Set the run's phase and reason from its attempts that have not ended."""
    pool_wait = loaded_job.job.pool_wait if run.waiting_pods else None
    if not live:
        return replace(run, reason=pool_wait.reason, message=pool_wait.message) if pool_wait else run
    if all(attempt.stop_cause for attempt in live):
        return replace(
            run, phase=Phase.STOPPING, reason=live[0].stop_cause, message="The attempt is out of time"
        )
    started = any(attempt.start_time for attempt in live)
    phase = Phase.RUNNING if started else Phase.STARTING
    if troubled := next((attempt for attempt in live if attempt.reason), None):
        return replace(run, phase=phase, reason=troubled.reason, message=troubled.message)
    if pool_wait:
        return replace(run, phase=phase, reason=pool_wait.reason, message=pool_wait.message)
    if started:
        return replace(run, phase=phase, reason=None, message=live[0].report.message or "")
    if loaded_job.job_spec and loaded_job.job_spec.worker:
        return replace(run, phase=phase, reason=None, message="")
    return replace(run, phase=phase, reason=Reason.POD_PENDING, message="Waiting for the pod to start")


def _with_unreachable_reason(run: Run, live: Sequence[Attempt]) -> Run:
    """Show NodeUnreachable ahead of any other reason, because such a node is what holds the run up."""
    stuck = next((attempt for attempt in live if attempt.reason is Reason.NODE_UNREACHABLE), None)
    return replace(run, reason=stuck.reason, message=stuck.message) if stuck else run


def _back_in_queue(run: Run, shards: _Shards, wake_at: datetime | None, loaded_job: LoadedJob) -> Run:
    """Put the run back in the queue. It keeps its position, which is ahead of all others in its group."""
    if wake_at is None:
        job = loaded_job.job
        why = job.refusal if job.refusal and job.refusals else job.waiting_reason
        return replace(run, phase=Phase.QUEUED, reason=why.reason, message=why.message, wake_at=None)
    failed = _worst_of(shards.latest)
    message = (
        f"Retries at {format_instant(wake_at.replace(microsecond=0))} after {failed.reason}: {failed.message}"
    )
    return replace(run, phase=Phase.QUEUED, reason=Reason.BACKOFF, message=storable(message), wake_at=wake_at)
