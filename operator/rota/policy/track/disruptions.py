"""Decides whether something outside the job ended its pod: an eviction, a deletion or the node itself.

An interrupted job may exit with any code, 0 included, so these checks come before the exit code is read.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from rota.model.attempt import Attempt
from rota.model.phases import Phase
from rota.model.pod import Container, Pod
from rota.model.reasons import Reason
from rota.model.run import Result
from rota.policy.track.lost_nodes import KUBELET_LAG


def refusal_by_node(attempt: Attempt, pod: Pod) -> Result | None:
    """The result of a pod that the kubelet did not admit. A kubelet that restarts admits running pods again."""
    if not pod.refused_by_node:
        return None
    cause = f": {pod.reason}: {pod.message}" if pod.reason else ""
    if attempt.start_time:
        message = f"The kubelet of node {pod.node} restarted, and ended the running pod{cause}"
        return Result(Phase.FAILED, Reason.NODE_LOST, message)
    return Result(Phase.FAILED, Reason.NODE_REFUSED, f"Node {pod.node} refused the pod{cause}")


def disruption(pod: Pod, deciding: Sequence[Container], grace_period: timedelta) -> Result | None:
    """The result of a pod that was interrupted. Work that had already ended keeps its own result."""
    if pod.eviction is not None:
        evicted = _earliest_signal(pod, deciding, grace_period) if pod.evicted_by_kubelet else pod.evict_time
        if not _ended_before(deciding, evicted):
            return evicted_result(pod)
    if pod.delete_time:
        deleted = _earliest_signal(pod, deciding, grace_period) if pod.delete_time_moved else pod.delete_time
        if not _ended_before(deciding, deleted):
            return Result(Phase.FAILED, Reason.POD_LOST, "The pod was deleted by someone else")
    if any(container.lost_in_reboot for container in pod.containers if container.role == "init") or any(
        container.lost_in_reboot for container in deciding
    ):
        return Result(Phase.FAILED, Reason.NODE_LOST, f"Node {pod.node} restarted while the pod was running")
    return None


def was_evicted_before_start(attempt: Attempt, pod: Pod) -> bool:
    """Whether the pod was evicted, and none of its containers can have run. A silent node proves nothing."""
    return pod.eviction is not None and not attempt.start_time and (pod.node is None or pod.ended_unstarted)


def evicted_result(pod: Pod) -> Result:
    return Result(Phase.FAILED, Reason.EVICTED, f"The pod was evicted: {pod.eviction}")


def _earliest_signal(pod: Pod, deciding: Sequence[Container], grace_period: timedelta) -> datetime | None:
    """The earliest time at which the kubelet can have sent SIGTERM, for a pod that does not record it.

    The last container ended at most one grace period after the signal. So the deciding containers were not
    interrupted if a sidecar outlived them by more than that.
    """
    sidecar_ends = [
        container.finish_time
        for container in pod.containers
        if container.finish_time and container.role != "init" and container not in deciding
    ]
    return max(sidecar_ends) - grace_period - KUBELET_LAG if sidecar_ends else None


def _ended_before(containers: Sequence[Container], time: datetime | None) -> bool:
    return time is not None and all(
        container.has_real_exit_code and container.finish_time and container.finish_time < time
        for container in containers
    )
