"""Decides how an attempt on a worker starts, is stopped and ends."""

from datetime import datetime, timedelta

from rota.model.attempt import Attempt, AttemptState, StopStage
from rota.model.copying import replace
from rota.model.phases import Phase, StopLevel
from rota.model.pod import Pod
from rota.model.reasons import Reason
from rota.model.run import Result, Run
from rota.model.worker import Update
from rota.policy.track import disruptions, lost_nodes, observation, outcome
from rota.policy.track.termination_messages import TerminationMessage
from rota.resources.job import DEFAULT_GRACE_PERIOD, JobSpec, Outcome, StopPolicy


def placed(attempt: Attempt, pod: Pod, process: str) -> Attempt:
    """Bind a new attempt to a process. Its log comes with its result, and it has no pod that could fail to start."""
    return replace(
        attempt,
        state=AttemptState.CREATED,
        worker_pod=pod.name,
        worker_process=process,
        pod_uid=pod.uid,
        node=pod.node,
        image_digests=pod.image_digests,
        check_at=None,
    )


def started(attempt: Attempt, start_time: datetime, spec: JobSpec | None) -> Attempt:
    if attempt.start_time:
        return attempt
    attempt = replace(attempt, start_time=start_time)
    return attempt if attempt.check_at else replace(attempt, check_at=_timeout_time(attempt, spec))


def ended(
    attempt: Attempt, update: Update, message: TerminationMessage | None, spec: JobSpec | None, now: datetime
) -> Attempt:
    """End the attempt with the result that its worker has sent. One that ended before its stop came keeps that."""
    report, problem = observation.final_report(attempt.report, [message] if message else ())
    attempt = replace(
        attempt,
        report=report,
        exit_code=update.exit_code,
        stop_cause=attempt.stop_cause if update.stop else None,
        stop_stage=update.stop if attempt.stop_cause else None,
    )
    if attempt.stop_cause:
        result = outcome.stopped_result(attempt, attempt.stop_cause, spec)
    else:
        rules = spec.outcome if spec else Outcome()
        how = update.message or f"The attempt exited with code {update.exit_code}"
        result = outcome.with_errors(outcome.result_of_exit(update.exit_code, how, rules), report, rules)
    if problem:
        result = observation.with_report_problem(result, problem)
    return observation.end(attempt, result, now)


def result_if_lost(
    attempt: Attempt, pod: Pod | None, gone_for: timedelta | None, spec: JobSpec | None, now: datetime
) -> Result | None:
    """Return the attempt's result once its worker's pod is known to have ended, or is given up.

    `gone_for` says for how long the pod's object has not existed. Its process may work on for its grace period.
    """
    name = attempt.worker_pod
    if pod and pod.work_has_ended:
        return _result_of_ended_pod(pod)
    if gone_for is not None:
        is_over = gone_for >= grace_period_of(pod)
        return Result(Phase.FAILED, Reason.POD_LOST, f"The worker's pod {name} is gone") if is_over else None
    if pod is None:
        return None
    give_up = lost_nodes.give_up_time(pod, spec, forced=attempt.stop_stage is StopStage.FORCE)
    return lost_nodes.node_lost_result(pod) if give_up and now >= give_up else None


def lost(attempt: Attempt, result: Result, spec: JobSpec | None, now: datetime) -> Attempt:
    if attempt.stop_cause and result.reason is not Reason.NODE_LOST:
        result = outcome.stopped_result(attempt, attempt.stop_cause, spec)
    return observation.end(attempt, result, now)


def with_state_of_node(attempt: Attempt, pod: Pod, spec: JobSpec | None, now: datetime) -> Attempt:
    why = lost_nodes.why_unreachable(pod, spec, now)
    return replace(attempt, reason=why.reason, message=why.message) if why else attempt


def review_stop(attempt: Attempt, run: Run, pod: Pod | None, spec: JobSpec | None, now: datetime) -> Attempt:
    """Apply the attempt's timeout and its run's stop request, and set when to look at the attempt again."""
    if attempt.ended:
        return replace(attempt, check_at=None)
    timeout_time = _timeout_time(attempt, spec)
    is_overdue = timeout_time is not None and timeout_time <= now
    cause = attempt.stop_cause or run.stop_cause or (Reason.TIMED_OUT if is_overdue else None)
    if cause is None:
        return replace(attempt, check_at=timeout_time)
    policy = spec.stop_policy if spec else StopPolicy()
    waits = {StopStage.SAFE_POINT: policy.safe_point_timeout, StopStage.SIGNAL: grace_period_of(pod)}
    stage = attempt.stop_stage or (StopStage.SAFE_POINT if policy.mode == "SafePoint" else StopStage.SIGNAL)
    since = attempt.stop_stage_time or now
    if run.stop is StopLevel.FORCE:
        stage = StopStage.FORCE
    elif attempt.stop_stage and stage in waits and now >= since + waits[stage]:
        stage = StopStage.SIGNAL if stage is StopStage.SAFE_POINT else StopStage.FORCE
    if stage is not attempt.stop_stage:
        since = now
    check_at = since + waits[stage] if stage in waits else None
    return replace(attempt, stop_cause=cause, stop_stage=stage, stop_stage_time=since, check_at=check_at)


def grace_period_of(pod: Pod | None) -> timedelta:
    return pod.worker.grace_period if pod and pod.worker else DEFAULT_GRACE_PERIOD


def _timeout_time(attempt: Attempt, spec: JobSpec | None) -> datetime | None:
    timeout = attempt.timeout or (spec.timeout if spec else None)
    return attempt.start_time + timeout if timeout and attempt.start_time else None


def _result_of_ended_pod(pod: Pod) -> Result:
    if pod.eviction is not None:
        return disruptions.evicted_result(pod)
    if any(container.lost_in_reboot for container in pod.containers):
        return Result(
            Phase.FAILED, Reason.NODE_LOST, f"Node {pod.node} restarted while the worker was running"
        )
    if any(container.reason == "OOMKilled" for container in pod.containers):
        how = "ran out of memory"
    else:
        how = "was deleted" if pod.delete_time else "ended"
    return Result(Phase.FAILED, Reason.POD_LOST, f"The worker's pod {pod.name} {how} before it gave a result")
