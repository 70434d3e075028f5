"""Decides which stage an attempt's stop has reached, and what must be done to its pod for that stage.

A stage is committed before it is carried out, and is carried out again until the pod shows its effect.
"""

from datetime import datetime, timedelta

from rota.model.attempt import Attempt, LogState, StopStage
from rota.model.copying import replace
from rota.model.phases import StopLevel
from rota.model.pod import Pod
from rota.model.reasons import Reason
from rota.model.run import Run
from rota.policy.track import lost_nodes, observation, outcome
from rota.resources.job import JobSpec, StopPolicy

_RECHECK_INTERVAL = timedelta(seconds=1)
_LONGEST_DELAY = timedelta(seconds=2)
_SIGNALLED = (StopStage.SIGNAL, StopStage.DELETE, StopStage.FORCE)


def review(attempt: Attempt, run: Run, pod: Pod | None, spec: JobSpec | None, now: datetime) -> Attempt:
    """Apply the attempt's timeouts and its run's stop request, and set when to look at the attempt again."""
    if attempt.ended:
        return replace(
            attempt, check_at=now + _RECHECK_INTERVAL if pod and _stage_to_apply(attempt, pod) else None
        )
    if attempt.lost_at:
        if now < attempt.lost_at:
            return replace(attempt, check_at=attempt.lost_at)
        if pod and outcome.has_ended(pod, spec):
            return observation.end_from_pod(attempt, pod, spec, now)
        return observation.end(attempt, outcome.attempt_result(attempt, pod, spec), now)
    if pod is None or pod.gone or outcome.has_ended(pod, spec):
        # The track loop is about to record how the pod ended.
        return replace(attempt, check_at=now + _RECHECK_INTERVAL)
    return _with_node_checked(_with_stop_advanced(attempt, run, pod, spec, now), run, pod, spec, now)


def _with_stop_advanced(attempt: Attempt, run: Run, pod: Pod, spec: JobSpec | None, now: datetime) -> Attempt:
    deadline = observation.next_timeout(attempt, pod, spec)
    cause = attempt.stop_cause or run.stop_cause or (deadline[1] if deadline and deadline[0] <= now else None)
    if cause is None:
        return replace(attempt, check_at=deadline[0] if deadline else None)
    attempt = move_to_stage(
        replace(attempt, stop_cause=cause), _next_stage(attempt, cause, run, pod, spec, now), now
    )
    if _stage_to_apply(attempt, pod):
        return replace(attempt, check_at=now + _RECHECK_INTERVAL)
    return replace(attempt, check_at=None if pod.delete_time else _stage_deadline(attempt, spec))


def _with_node_checked(attempt: Attempt, run: Run, pod: Pod, spec: JobSpec | None, now: datetime) -> Attempt:
    """If the pod is being deleted and its node does not answer, say so, and in the end give up on the node."""
    if (unreachable := lost_nodes.unreachable_time(pod)) is None:
        return attempt
    if (why := lost_nodes.why_unreachable(pod, spec, now)) is None:
        return replace(attempt, check_at=min(unreachable, attempt.check_at or unreachable))
    give_up = lost_nodes.give_up_time(pod, spec, forced=run.stop is StopLevel.FORCE)
    if give_up and now >= give_up:
        # The log is on the node, so asking for it would only hold up others.
        return observation.end(replace(attempt, log=LogState.DONE), lost_nodes.node_lost_result(pod), now)
    check_at = min(filter(None, (attempt.check_at, give_up)), default=None)
    return replace(attempt, reason=why.reason, message=why.message, check_at=check_at)


def _stage_deadline(attempt: Attempt, spec: JobSpec | None) -> datetime | None:
    """Return when the current stage of the stop times out, so that the next one begins."""
    if attempt.stop_stage_time and attempt.stop_stage is StopStage.SAFE_POINT:
        return attempt.stop_stage_time + (spec.stop_policy if spec else StopPolicy()).safe_point_timeout
    if attempt.stop_stage_time and attempt.stop_stage is StopStage.SIGNAL:
        return attempt.stop_stage_time + outcome.grace_period(spec) + lost_nodes.KUBELET_LAG
    return None


def move_to_stage(attempt: Attempt, stage: StopStage, now: datetime) -> Attempt:
    """Move the stop to this stage. If the stage deletes the pod, ask for the log first."""
    if stage is attempt.stop_stage:
        return attempt
    loses_log = stage in (StopStage.DELETE, StopStage.FORCE) and attempt.log is LogState.LATER
    return replace(
        attempt, stop_stage=stage, stop_stage_time=now, log=LogState.WANTED if loses_log else attempt.log
    )


def stage_to_send(attempt: Attempt, pod: Pod, now: datetime) -> StopStage | None:
    """Return the stage to carry out on the pod now, or None if there is nothing to do yet."""
    stage = _stage_to_apply(attempt, pod)
    if attempt.stop_stage_time and now < attempt.stop_stage_time + _LONGEST_DELAY:
        # Give the collect loop a moment to start reading the log before the pod is deleted.
        if stage in (StopStage.DELETE, StopStage.FORCE) and attempt.log is LogState.WANTED:
            return None
        # The kubelet checks a deadline when it changes, and then not for a minute, so it must be past
        # already.
        if stage is StopStage.SIGNAL and pod.admit_time and now < pod.admit_time + _LONGEST_DELAY:
            return None
    return stage


def _stage_to_apply(attempt: Attempt, pod: Pod) -> StopStage | None:
    """Return the stage of the stop whose effect the pod does not show yet, if any."""
    if pod.gone or pod.delete_time or pod.work_has_ended:
        return None
    stage = attempt.stop_stage
    if attempt.ended and stage not in _SIGNALLED:
        # The attempt has ended, but sidecars are still running.
        stage = StopStage.SIGNAL
    applied = (stage is StopStage.SAFE_POINT and pod.safe_point_requested) or (
        stage is StopStage.SIGNAL and pod.signalled
    )
    return None if applied else stage


def _next_stage(
    attempt: Attempt, cause: Reason, run: Run, pod: Pod, spec: JobSpec | None, now: datetime
) -> StopStage:
    deadline = _stage_deadline(attempt, spec)
    overdue = deadline is not None and now >= deadline
    if attempt.stop_stage is StopStage.SIGNAL and pod.signalled and overdue and not pod.delete_time:
        # The kubelet has not reacted. Deleting the pod gives it a deadline after which the node counts as lost.
        return StopStage.FORCE if run.stop is StopLevel.FORCE else StopStage.DELETE
    if attempt.stop_stage in _SIGNALLED:
        return attempt.stop_stage
    if pod.start_time is None or pod.delete_time:
        # A deadline does not keep a pending pod from running later; only deletion does.
        return StopStage.CANCEL
    if run.stop is StopLevel.FORCE:
        return StopStage.FORCE
    wants_safe_point = spec and spec.stop_policy.mode == "SafePoint" and cause not in outcome.START_FAILURES
    return StopStage.SAFE_POINT if wants_safe_point and not overdue else StopStage.SIGNAL
