"""Updates an attempt from the state of its pod."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from rota.model.attempt import Attempt, AttemptState, LogState
from rota.model.copying import replace
from rota.model.custom_object import Why
from rota.model.phases import Phase
from rota.model.pod import Container, Pod
from rota.model.reasons import IMAGE_FAILURES, Reason
from rota.model.report import MAX_OUTPUT_BYTES, MAX_OUTPUTS, Report
from rota.model.run import Result
from rota.model.text import storable
from rota.policy.runs import memory
from rota.policy.track import disruptions, lost_nodes, outcome, pod_events, reports
from rota.policy.track.termination_messages import TerminationMessage, read_termination_message
from rota.resources.job import JobSpec

RELEASE_LAG = timedelta(seconds=2)
"""How long a prestarted pod's process may take to start after its release. Its time limits are that much longer."""

# A node reports times in whole seconds, and a little late. For an event this recent, the database's more
# precise clock is used instead.
_JUST_NOW = timedelta(seconds=2)
# The final phase normally follows the exit codes within two seconds. After this long, the exit codes decide.
_WAIT_FOR_FINAL_PHASE = timedelta(minutes=1)
# The last try after a node's refusals is made as startTimeout runs out, and still gets this long to start.
_MIN_TIME_TO_START = timedelta(seconds=30)
_START_FAILURES = {reason.value: reason for reason in outcome.START_FAILURES}


def observe(attempt: Attempt, pod: Pod | None, spec: JobSpec | None, now: datetime) -> Attempt:
    """Return the attempt, updated from its pod. `pod` is None if a direct read did not find it."""
    present = pod is not None and not pod.gone
    if attempt.ended:
        return replace(attempt, in_cluster=present and attempt.in_cluster)
    attempt = replace(attempt, state=AttemptState.CREATED, in_cluster=present)
    if pod:
        attempt = _with_pod_state(attempt, pod, spec, now)
        if _proves_no_release(pod):
            return _end_without_release(attempt, pod, now)
        if wait := _wait_for_full_status(attempt, pod, spec):
            lost_at = attempt.lost_at or now + wait
            return replace(attempt, lost_at=lost_at, check_at=lost_at)
        if outcome.has_ended(pod, spec):
            return end_from_pod(attempt, pod, spec, now)
    if pod and present:
        return attempt
    # A pod that is known to have had no node cannot be running. Any other may have started without being
    # seen.
    if pod and pod.was_never_placed:
        return end(attempt, outcome.attempt_result(attempt, pod, spec), now)
    if attempt.lost_at:
        return attempt
    lost_at = now + outcome.grace_period(spec)
    message = "The pod is gone, and keeps its slot for its grace period, since it may still be working"
    return replace(attempt, lost_at=lost_at, check_at=lost_at, reason=Reason.POD_LOST, message=message)


def _proves_no_release(pod: Pod) -> bool:
    if pod.refused_by_node:
        # A kubelet that restarts and refuses a running pod erases the signs that it had started.
        return False
    return pod.never_released or (pod.hold is not None and pod.was_never_placed and not pod.start_time)


def _end_without_release(attempt: Attempt, pod: Pod, now: datetime) -> Attempt:
    attempt = replace(attempt, start_time=None, lost_at=None, log=LogState.DONE)
    ended = end(attempt, outcome.result_without_release(attempt, pod), now)
    # An injected container may still be running, which the stop loop then ends.
    return ended if pod.work_has_ended or pod.gone else replace(ended, check_at=now)


def ends_attempt(attempt: Attempt, pod: Pod, spec: JobSpec | None) -> bool:
    """Whether `observe` will end this open attempt by the pod's final status."""
    return outcome.has_ended(pod, spec) and not _wait_for_full_status(attempt, pod, spec)


def looks_unfinished(pod: Pod, spec: JobSpec | None) -> bool:
    """Whether the cluster shows the pod's work as still to be done. Ask only once its attempt has ended."""
    return not (pod.delete_time or outcome.has_ended(pod, spec))


def _wait_for_full_status(attempt: Attempt, pod: Pod, spec: JobSpec | None) -> timedelta | None:
    """Return how long to wait for the rest of a final status.

    The kubelet sends exit codes and phase separately.
    """
    if pod.gone:
        return None
    if outcome.lacks_an_exit_code(pod, spec):
        return lost_nodes.KUBELET_LAG
    return _WAIT_FOR_FINAL_PHASE if not attempt.stop_cause and outcome.awaits_final_phase(pod, spec) else None


def end(attempt: Attempt, result: Result, time: datetime) -> Attempt:
    """End the attempt with this result, and ask for its log if there is one to read."""
    message = ". ".join(filter(None, (result.message, attempt.report.message)))
    log = attempt.log
    if log is LogState.LATER:
        log = LogState.WANTED if attempt.in_cluster and attempt.start_time else LogState.DONE
    return replace(
        attempt,
        state=AttemptState.ENDED,
        phase=result.phase,
        reason=result.reason,
        message=storable(message),
        finish_time=time,
        check_at=None,
        log=log,
    )


def termination_messages(pod: Pod, spec: JobSpec | None) -> list[TerminationMessage]:
    """Return the deciding containers' termination messages, with the decisive container's last."""
    decisive = outcome.decisive_container(pod, spec)
    containers = [
        container for container in outcome.deciding_containers(pod, spec) if container is not decisive
    ]
    if decisive:
        containers.append(decisive)
    return [
        read_termination_message(container.message, container.message_cut_at)
        for container in containers
        if container.ended and container.message
    ]


def stalled_since(attempt: Attempt, pod: Pod, spec: JobSpec | None) -> datetime | None:
    """Return since when the pod has waited for a node, an image or the like.

    Time in init containers does not count.
    """
    init_containers = [container for container in pod.containers if container.role == "init"]
    if all(container.start_time for container in outcome.deciding_containers(pod, spec)) or any(
        container.running for container in init_containers
    ):
        return None
    if pod.scheduling_gates or pod.refused_by_node:
        return None
    since = attempt.waiting_since or attempt.create_time
    return max([since, *(container.finish_time for container in init_containers if container.finish_time)])


def gate_that_cannot_start(pod: Pod) -> Container | None:
    """Return the container of the gate's that keeps a prestarted pod from starting. An ordinary pod has none."""
    gates = (container for container in pod.containers if container.role == "gate")
    return next((gate for gate in gates if gate.reason in outcome.START_FAILURES), None)


def next_timeout(attempt: Attempt, pod: Pod, spec: JobSpec | None) -> tuple[datetime, Reason] | None:
    """Return the attempt's next timeout, and the reason with which it fails then."""
    if spec is None:
        return None
    deadlines = []
    if (timeout := attempt.timeout or spec.timeout) and attempt.start_time:
        deadlines.append(
            (attempt.start_time + timeout + (RELEASE_LAG if pod.hold else timedelta()), Reason.TIMED_OUT)
        )
    if attempt.is_check and attempt.reason and attempt.reason in IMAGE_FAILURES:
        deadlines.append((attempt.create_time, attempt.reason))
    if gate := gate_that_cannot_start(pod):
        deadlines.append((attempt.create_time, Reason(gate.reason)))
    if since := stalled_since(attempt, pod, spec):
        reason = attempt.reason if attempt.reason in outcome.START_FAILURES else None
        earliest = attempt.create_time + min(spec.start_timeout, _MIN_TIME_TO_START)
        deadlines.append((max(since + spec.start_timeout, earliest), reason or Reason.START_TIMED_OUT))
    return min(deadlines, default=None)


def _with_pod_state(attempt: Attempt, pod: Pod, spec: JobSpec | None, now: datetime) -> Attempt:
    started = attempt.start_time or (
        _event_time(pod.start_time, attempt.create_time, now) if pod.start_time else None
    )
    if started and pod.hold:
        # A gate's container starts long before the job does.
        started = max(started, min(pod.create_time, now))
    digests = pod.image_digests or attempt.image_digests
    attempt = replace(attempt, pod_uid=pod.uid, node=pod.node, image_digests=digests, start_time=started)
    if pod.eviction is not None:
        attempt = replace(attempt, evicted_before_start=disruptions.was_evicted_before_start(attempt, pod))
    if attempt.reason is Reason.SCHEDULING_GATED and not pod.scheduling_gates:
        # The time behind the gate does not count against startTimeout.
        since = attempt.waiting_since or attempt.create_time
        attempt = replace(attempt, waiting_since=since + (now - attempt.create_time))
    if unreachable := lost_nodes.unreachable_time(pod):
        attempt = replace(attempt, check_at=min(unreachable, attempt.check_at or unreachable))
    if not attempt.stop_cause and attempt.reason is not Reason.NODE_UNREACHABLE:
        why = why_waiting(pod) or _why_half_failed(pod, spec) or pod_events.known_cause(attempt, pod)
        attempt = replace(attempt, reason=why.reason if why else None, message=why.message if why else "")
        if limit := next_timeout(attempt, pod, spec):
            attempt = replace(attempt, check_at=min(limit[0], attempt.check_at or limit[0]))
    attempt = pod_events.with_read_time(attempt, pod, spec, now)
    may_be_removed = pod.delete_time or pod.eviction is not None or outcome.awaits_final_phase(pod, spec)
    if may_be_removed and started and attempt.log is LogState.LATER:
        # The log goes when the pod is deleted, or as soon as the kubelet has finished evicting it. So it must be
        # read while the pod is still ending.
        attempt = replace(attempt, log=LogState.WANTED)
    return attempt


def why_waiting(pod: Pod) -> Why | None:
    """Return what the pod's status says of why it does not start."""
    if pod.scheduling_gates:
        gates = ", ".join(pod.scheduling_gates)
        return Why(
            Reason.SCHEDULING_GATED,
            storable(f"The pod waits for its scheduling gates to be removed: {gates}"),
        )
    if pod.unschedulable is not None:
        return Why(Reason.UNSCHEDULABLE, pod.unschedulable)
    for container in pod.containers:
        if reason := _START_FAILURES.get(container.reason):
            return Why(reason, container.message)
    return None


def _why_half_failed(pod: Pod, spec: JobSpec | None) -> Why | None:
    """Explain an attempt that is sure to fail, but goes on because another deciding container still runs."""
    harmless = (None, 0, *(spec.outcome.warning_exit_codes if spec else ()))
    deciding = outcome.deciding_containers(pod, spec)
    failed = next((container for container in deciding if container.exit_code not in harmless), None)
    awaited = [container.name for container in deciding if container.running]
    if not (failed and awaited) or pod.delete_time or pod.terminal:
        return None
    message = (
        f"Container {failed.name} exited with code {failed.exit_code}, and the run waits for {', '.join(awaited)}"
        f" to end. If {failed.name} alone should decide, set mainContainer: {failed.name}"
    )
    return Why(Reason.CONTAINER_FAILED, storable(message))


def end_from_pod(attempt: Attempt, pod: Pod, spec: JobSpec | None, now: datetime) -> Attempt:
    """End an attempt whose pod is over, with the pod's exit code and termination messages."""
    report, problem = final_report(attempt.report, termination_messages(pod, spec))
    decisive = outcome.decisive_container(pod, spec)
    attempt = replace(attempt, report=report, exit_code=decisive.exit_code if decisive else None)
    finish_times = [container.finish_time for container in pod.containers if container.finish_time]
    finished = _event_time(max(finish_times, default=now), attempt.start_time or attempt.create_time, now)
    result = outcome.attempt_result(attempt, pod, spec)
    if result.reason is Reason.OOM_KILLED and decisive:
        attempt, result = memory.after_out_of_memory(attempt, result, decisive, spec)
    if problem:
        result = with_report_problem(result, problem)
    since = attempt.waiting_since
    if result.reason is Reason.NODE_REFUSED and spec and since and now >= since + spec.start_timeout:
        result = outcome.did_not_start(Reason.START_TIMED_OUT, result.message, spec)
    ended = end(attempt, result, finished)
    return ended if pod.work_has_ended or pod.gone else replace(ended, check_at=now)


def final_report(report: Report, messages: Sequence[TerminationMessage]) -> tuple[Report, str | None]:
    """Add the termination messages to what the pod has posted. Also return why something may be missing."""
    problems = [message.problem for message in messages]
    for message in messages:
        report = reports.merge_within_limits(report, message.report)
        if not message.report.outputs.items() <= report.outputs.items():
            problems.append(
                f"Its reports have more than {MAX_OUTPUTS} outputs or {MAX_OUTPUT_BYTES} bytes of them"
            )
    return report, next(filter(None, problems), None)


def with_report_problem(result: Result, problem: str) -> Result:
    """What is missing may be an error count or an output, so the attempt must not pass for a success."""
    if result.phase.successful:
        return Result(Phase.FAILED, Reason.INVALID_REPORT, problem)
    return Result(result.phase, result.reason, f"{result.message}. {problem}")


def _event_time(reported: datetime, earliest: datetime, now: datetime) -> datetime:
    return now if reported > now - _JUST_NOW else max(reported, earliest)
