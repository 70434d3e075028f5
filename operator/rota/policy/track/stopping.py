"""How far an attempt's stop has to go, and what its pod must be told for that.

A stage is committed before it is carried out, and carried out again until the pod shows it.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from rota.model.attempt import Attempt, LogState, StopStage
from rota.model.phases import StopLevel
from rota.model.pod import Pod
from rota.model.reasons import Reason
from rota.model.run import Run
from rota.policy.track import lost_nodes, observation, outcome
from rota.resources.job import JobSpec, StopPolicy

_LOOK_AGAIN = timedelta(seconds=1)
_LONGEST_DELAY = timedelta(seconds=2)
_SIGNALLED = (StopStage.SIGNAL, StopStage.DELETE, StopStage.FORCE)


def review(attempt: Attempt, run: Run, pod: Pod | None, spec: JobSpec | None, now: datetime) -> Attempt:
    if attempt.ended:
        return replace(attempt, check_at=now + _LOOK_AGAIN if pod and _outstanding(attempt, pod) else None)
    if attempt.lost_at:
        if now < attempt.lost_at:
            return replace(attempt, check_at=attempt.lost_at)
        if pod and outcome.is_over(pod, spec):
            return observation.concluded(attempt, pod, spec, now)
        return observation.end(attempt, outcome.judge(attempt, pod, spec), now)
    if pod is None or pod.gone or outcome.is_over(pod, spec):
        # What became of it is about to be recorded.
        return replace(attempt, check_at=now + _LOOK_AGAIN)
    return _with_node_checked(_with_stop_advanced(attempt, run, pod, spec, now), run, pod, spec, now)


def _with_stop_advanced(attempt: Attempt, run: Run, pod: Pod, spec: JobSpec | None, now: datetime) -> Attempt:
    deadline = observation.deadline(attempt, pod, spec)
    cause = attempt.stop_cause or run.stop_cause or (deadline[1] if deadline and deadline[0] <= now else None)
    if cause is None:
        return replace(attempt, check_at=deadline[0] if deadline else None)
    attempt = at_stage(replace(attempt, stop_cause=cause), _stage(attempt, cause, run, pod, spec, now), now)
    if _outstanding(attempt, pod):
        return replace(attempt, check_at=now + _LOOK_AGAIN)
    return replace(attempt, check_at=None if pod.delete_time else _stage_deadline(attempt, spec))


def _with_node_checked(attempt: Attempt, run: Run, pod: Pod, spec: JobSpec | None, now: datetime) -> Attempt:
    """For a pod that is being deleted: show that its node does not answer, and in the end give up on it."""
    if (unreachable := lost_nodes.unreachable_time(pod)) is None:
        return attempt
    if (why := lost_nodes.why_unreachable(pod, spec, now)) is None:
        return replace(attempt, check_at=min(unreachable, attempt.check_at or unreachable))
    give_up = lost_nodes.give_up_time(pod, spec, forced=run.stop is StopLevel.FORCE)
    if give_up and now >= give_up:
        # The log is on the node, so asking for it would only hold up others.
        return observation.end(replace(attempt, log=LogState.DONE), lost_nodes.never_answered(pod), now)
    check_at = min(filter(None, (attempt.check_at, give_up)), default=None)
    return replace(attempt, reason=why.reason, message=why.message, check_at=check_at)


def _stage_deadline(attempt: Attempt, spec: JobSpec | None) -> datetime | None:
    """When the attempt's stage has had its time, so that the next one begins."""
    if attempt.stage_time and attempt.stage is StopStage.SAFE_POINT:
        return attempt.stage_time + (spec.stop_policy if spec else StopPolicy()).safe_point_timeout
    if attempt.stage_time and attempt.stage is StopStage.SIGNAL:
        return attempt.stage_time + outcome.grace_period(spec) + lost_nodes.KUBELET_LAG
    return None


def at_stage(attempt: Attempt, stage: StopStage, now: datetime) -> Attempt:
    if stage is attempt.stage:
        return attempt
    loses_log = stage in (StopStage.DELETE, StopStage.FORCE) and attempt.log is LogState.LATER
    return replace(attempt, stage=stage, stage_time=now, log=LogState.WANTED if loses_log else attempt.log)


def order_for(attempt: Attempt, pod: Pod, now: datetime) -> StopStage | None:
    """What to send now, if anything."""
    stage = _outstanding(attempt, pod)
    if attempt.stage_time and now < attempt.stage_time + _LONGEST_DELAY:
        if stage in (StopStage.DELETE, StopStage.FORCE) and attempt.log is LogState.WANTED:
            return None
        # The kubelet looks at a deadline when it changes, and then not for a minute: it must have passed.
        if stage is StopStage.SIGNAL and pod.admit_time and now < pod.admit_time + _LONGEST_DELAY:
            return None
    return stage


def _outstanding(attempt: Attempt, pod: Pod) -> StopStage | None:
    if pod.gone or pod.delete_time or pod.at_rest:
        return None
    stage = attempt.stage
    if attempt.ended and stage not in _SIGNALLED:
        stage = StopStage.SIGNAL  # for leftover sidecars
    shown = (stage is StopStage.SAFE_POINT and pod.stop_marked) or (
        stage is StopStage.SIGNAL and pod.signalled
    )
    return None if shown else stage


def _stage(
    attempt: Attempt, cause: Reason, run: Run, pod: Pod, spec: JobSpec | None, now: datetime
) -> StopStage:
    deadline = _stage_deadline(attempt, spec)
    overdue = deadline is not None and now >= deadline
    if attempt.stage is StopStage.SIGNAL and pod.signalled and overdue and not pod.delete_time:
        # The kubelet has not reacted. Deleting the pod gives it a deadline after which the node counts as lost.
        return StopStage.FORCE if run.stop is StopLevel.FORCE else StopStage.DELETE
    if attempt.stage in _SIGNALLED:
        return attempt.stage
    if pod.start_time is None or pod.delete_time:
        # A deadline does not keep a pending pod from running later; only deletion does.
        return StopStage.CANCEL
    if run.stop is StopLevel.FORCE:
        return StopStage.FORCE
    wants_safe_point = spec and spec.stop_policy.mode == "SafePoint" and cause not in outcome.START_FAILURES
    return StopStage.SAFE_POINT if wants_safe_point and not overdue else StopStage.SIGNAL
