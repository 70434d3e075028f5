"""Decides how an attempt ended.

The containers decide, not the pod's phase, because the phase hides evictions and waits for sidecars.
"""

from datetime import timedelta

from rota.model.attempt import Attempt, StopStage
from rota.model.phases import Phase, worst
from rota.model.pod import Container, Pod
from rota.model.reasons import IMAGE_FAILURES, Reason
from rota.model.report import Report
from rota.model.run import Result
from rota.policy.track import disruptions
from rota.resources.durations import format_duration
from rota.resources.job import DEFAULT_GRACE_PERIOD, JobSpec, Outcome

START_FAILURES = frozenset(
    {
        Reason.UNSCHEDULABLE,
        Reason.IMAGE_PULL_BACK_OFF,
        Reason.ERR_IMAGE_PULL,
        Reason.ERR_IMAGE_NEVER_PULL,
        Reason.INVALID_IMAGE_NAME,
        Reason.CREATE_CONTAINER_CONFIG_ERROR,
        Reason.CREATE_CONTAINER_ERROR,
        Reason.FAILED_MOUNT,
        Reason.FAILED_CREATE_POD_SAND_BOX,
        Reason.START_TIMED_OUT,
    }
)
STOP_DESCRIPTIONS = {
    Reason.CANCELLED: "before it started",
    Reason.STOPPED_AT_SAFE_POINT: "at a safe point",
    Reason.STOPPED_BY_SIGNAL: "by SIGTERM",
    Reason.KILLED: "by SIGKILL",
    Reason.POD_LOST: "but its pod was gone before its result was known",
    Reason.NODE_LOST: "but its node was lost before it confirmed the end",
}
COULD_NOT_RUN = ", because its command could not be run"
"""What the message says of a container that the runtime gave an exit code without ever running it."""

EXEC_FAILURES = ("StartError", "ContainerCannotRun")

_SIGKILL_EXIT_CODE = 137
_COMPLETED = Result(Phase.SUCCEEDED, Reason.COMPLETED)


def deciding_containers(pod: Pod, spec: JobSpec | None) -> list[Container]:
    """Return the containers whose exit decides the attempt: `mainContainer`, or else all ordinary containers."""
    main = [container for container in pod.containers if container.role == "main"]
    return [container for container in main if spec and container.name in spec.deciding_containers] or main


def has_ended(pod: Pod, spec: JobSpec | None) -> bool:
    return pod.terminal or all(container.ended for container in deciding_containers(pod, spec))


def lacks_an_exit_code(pod: Pod, spec: JobSpec | None) -> bool:
    """Whether the pod has a final phase while a container still shows as running.

    The kubelet may send the final phase with the containers as they were before it stopped them.
    """
    return pod.terminal and any(container.running for container in deciding_containers(pod, spec))


def awaits_final_phase(pod: Pod, spec: JobSpec | None) -> bool:
    """Whether the containers have exited, and the kubelet has yet to say whether it was the one that ended them.

    The kubelet ends all of a pod's containers in one step. So while any still runs, the others ended by themselves.
    """
    cause_is_known = pod.terminal or pod.delete_time or pod.eviction is not None
    return (
        has_ended(pod, spec)
        and not cause_is_known
        and not any(container.running for container in pod.containers)
    )


def grace_period(spec: JobSpec | None) -> timedelta:
    return spec.grace_period if spec else DEFAULT_GRACE_PERIOD


def decisive_container(pod: Pod, spec: JobSpec | None) -> Container | None:
    """Return the container whose exit code stands for the pod: a failed init container, or else the worst."""
    failed_init = [
        container for container in pod.containers if container.role == "init" and container.exit_code
    ]
    ended = [
        container
        for container in failed_init or deciding_containers(pod, spec)
        if container.has_real_exit_code
    ]
    warnings = spec.outcome.warning_exit_codes if spec else ()
    return max(
        ended,
        key=lambda container: (container.exit_code not in (0, *warnings), container.exit_code != 0),
        default=None,
    )


def how_stopped(attempt: Attempt) -> Reason:
    """Return how an attempt that was stopped or interrupted came to its end."""
    if attempt.reason is Reason.NODE_LOST:
        return Reason.NODE_LOST
    if attempt.start_time is None:
        return Reason.CANCELLED
    if attempt.stop_cause is None and attempt.exit_code is None:
        return Reason.POD_LOST
    if attempt.stop_stage is StopStage.SAFE_POINT:
        return Reason.STOPPED_AT_SAFE_POINT
    killed = attempt.stop_stage is StopStage.FORCE or attempt.exit_code in (None, _SIGKILL_EXIT_CODE)
    return Reason.KILLED if killed else Reason.STOPPED_BY_SIGNAL


def attempt_result(attempt: Attempt, pod: Pod | None, spec: JobSpec | None) -> Result:
    """Return the result of an attempt that is over. Its exit code and report must already be filled in."""
    if cause := attempt.stop_cause:
        return stopped_result(attempt, cause, spec)
    if pod is None or not has_ended(pod, spec):
        if pod and pod.eviction is not None:
            return disruptions.evicted_result(pod)
        return Result(Phase.FAILED, Reason.POD_LOST, "The pod was deleted before its result was known")
    if refusal := disruptions.refusal_by_node(attempt, pod):
        return refusal
    if disruption := disruptions.disruption(pod, deciding_containers(pod, spec), grace_period(spec)):
        return disruption
    if pod.reason == "DeadlineExceeded":
        return Result(Phase.FAILED, Reason.TIMED_OUT, "The template's activeDeadlineSeconds passed")
    container = decisive_container(pod, spec)
    if container is None or (not container.exit_code and not _all_exited(pod, spec)):
        detail = f"{pod.reason}: {pod.message}" if pod.reason else "the node lost track of it"
        return Result(Phase.FAILED, Reason.POD_LOST, f"The pod ended without a result: {detail}")
    return _result_from_exit_code(container, attempt.report, spec.outcome if spec else Outcome())


def result_without_release(attempt: Attempt, pod: Pod | None) -> Result:
    """Return the result of an attempt whose prestarted pod is proved never to have run the user's code."""
    if attempt.stop_cause and attempt.stop_cause not in (*START_FAILURES, Reason.TIMED_OUT):
        return Result(Phase.STOPPED, Reason.CANCELLED, f"Stopped {STOP_DESCRIPTIONS[Reason.CANCELLED]}")
    cause = _why_held_pod_failed(attempt, pod)
    message = f"The held pod failed before the job began, so the tick launches as usual: {cause}"
    return Result(Phase.FAILED, Reason.HELD_POD_FAILED, message)


def _why_held_pod_failed(attempt: Attempt, pod: Pod | None) -> str:
    if attempt.stop_cause:
        return f"{attempt.stop_cause}. {attempt.message}".strip(". ")
    if pod is None or pod.gone or pod.delete_time or pod.eviction is not None:
        return "it was evicted" if pod and pod.eviction is not None else "it was deleted"
    failed = next((container for container in pod.containers if container.exit_code), None)
    return f"container {failed.name} exited with code {failed.exit_code}" if failed else pod.message


def did_not_start(cause: Reason, detail: str, spec: JobSpec | None) -> Result:
    within = f" within {format_duration(spec.start_timeout)}" if spec else ""
    return Result(Phase.FAILED, cause, f"The pod did not start{within}{f': {detail}' if detail else ''}")


def _all_exited(pod: Pod, spec: JobSpec | None) -> bool:
    return all(container.has_real_exit_code for container in deciding_containers(pod, spec))


def stopped_result(attempt: Attempt, cause: Reason, spec: JobSpec | None) -> Result:
    how = how_stopped(attempt)
    if cause in START_FAILURES:
        return did_not_start(
            cause, attempt.message, None if attempt.is_check and cause in IMAGE_FAILURES else spec
        )
    if cause is Reason.TIMED_OUT:
        return Result(Phase.FAILED, cause, f"Ran out of time, and was stopped {STOP_DESCRIPTIONS[how]}")
    return Result(Phase.STOPPED, how, f"Stopped {STOP_DESCRIPTIONS[how]}")


def _result_from_exit_code(container: Container, report: Report, outcome: Outcome) -> Result:
    code = container.exit_code
    exited = f"Container {container.name} exited with code {code}"
    if container.reason in EXEC_FAILURES:
        exited += COULD_NOT_RUN
    if container.reason == "OOMKilled" and code:
        result = Result(
            Phase.FAILED,
            Reason.OOM_KILLED,
            f"Container {container.name} ran out of memory; raise its memory limit",
        )
    else:
        result = result_of_exit(code, exited, outcome if container.role == "main" else Outcome())
    return with_errors(result, report, outcome)


def result_of_exit(code: int | None, how: str, outcome: Outcome) -> Result:
    if code in outcome.warning_exit_codes:
        return Result(Phase.WARNING, Reason.WARNING_EXIT_CODE, how)
    return Result(Phase.FAILED, Reason.ERROR, how) if code else _COMPLETED


def with_errors(result: Result, report: Report, outcome: Outcome) -> Result:
    """Make the result worse if the errors that the job has reported call for that."""
    if not report.errors:
        return result
    phase = worst([result.phase, _phase_from_errors(report.errors, outcome)])
    counts = ", ".join(
        f"{count} of level {level}" for level, count in sorted(report.errors.items())[::-1] if count
    )
    message = ". ".join(filter(None, (result.message, counts and f"Errors reported: {counts}")))
    return Result(phase, result.reason if phase is result.phase else Reason.ERRORS_REPORTED, message)


def _phase_from_errors(errors: dict[int, int], outcome: Outcome) -> Phase:
    for rule in outcome.error_levels:
        if sum(count for level, count in errors.items() if level >= rule.level) >= rule.count:
            return Phase(rule.phase)
    return Phase.SUCCEEDED
