"""Decides when a pod's node counts as unreachable, and when Rota stops waiting for it.

Only a kubelet can report that a pod's containers have ended. If a pod is past its deletion deadline and no such
report has come, the node is dead or cut off. Rota cannot tell which, so it waits for the Job's `lostNodeTimeout`
before it frees the slot.
"""

from datetime import datetime, timedelta

from rota.model.custom_object import Why
from rota.model.phases import Phase
from rota.model.pod import Pod
from rota.model.reasons import Reason
from rota.model.run import Result
from rota.resources.job import DEFAULT_LOST_NODE_TIMEOUT, JobSpec
from rota.resources.values import format_instant

KUBELET_LAG = timedelta(seconds=10)
"""How long a healthy but busy kubelet may take to report what it has done."""


def unreachable_time(pod: Pod) -> datetime | None:
    """From when the node counts as unreachable, unless the pod's containers have ended by then."""
    return pod.delete_deadline + KUBELET_LAG if pod.delete_deadline and pod.node else None


def give_up_time(pod: Pod, spec: JobSpec | None, *, forced: bool = False) -> datetime | None:
    """When the attempt fails with NodeLost. None if Rota waits for ever, or the pod is not being deleted."""
    unreachable = unreachable_time(pod)
    if unreachable is None or forced:
        return unreachable
    timeout = spec.lost_node_timeout if spec else DEFAULT_LOST_NODE_TIMEOUT
    return None if timeout == "Never" else unreachable + max(timeout - KUBELET_LAG, timedelta())


def why_unreachable(pod: Pod, spec: JobSpec | None, now: datetime) -> Why | None:
    """What the run shows while Rota waits for the node. None while the node may still answer in time."""
    if (unreachable := unreachable_time(pod)) is None or now < unreachable:
        return None
    give_up = give_up_time(pod, spec)
    until = f"until {format_instant(give_up.replace(microsecond=0))}" if give_up else "until the node answers"
    return Why(
        Reason.NODE_UNREACHABLE,
        f"Node {pod.node} has not confirmed that the deleted pod has ended, so it may still be working."
        f" The run keeps its slot {until} (lostNodeTimeout). To free the slot now, stop the run with Force",
    )


def node_lost_result(pod: Pod) -> Result:
    message = (
        f"Node {pod.node} never confirmed that the pod had ended. If the node is up, the pod may still run"
    )
    return Result(Phase.FAILED, Reason.NODE_LOST, message)
