"""Converts a pod's JSON into the Pod model, which keeps only the fields that Rota's decisions need."""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Literal

from rota.kube.gate_reading import as_prestarted
from rota.model.pod import Container, Pod
from rota.model.report import MAX_MESSAGE_BYTES, termination_message_share
from rota.model.text import storable
from rota.policy.pools.annotation import POOLS_ANNOTATION
from rota.policy.prestart.marks import RELEASE_ANNOTATION, read_hold
from rota.policy.runs.identity import IDENTITY_ANNOTATION, INSTALLATION_ANNOTATION, STOP_ANNOTATION
from rota.policy.track.lost_nodes import KUBELET_LAG
from rota.policy.workers.loaded_worker import read_worker_mark
from rota.resources import patterns
from rota.resources.quantities import bytes_in
from rota.resources.template import resources_of
from rota.resources.values import EPOCH, FAR_FUTURE, read_timestamp

Json = dict[str, Any]
Role = Literal["init", "sidecar", "main"]

SIGNAL_DEADLINE_SECONDS = 1

_FINAL_PHASES = ("Succeeded", "Failed")
_REFUSAL_REASONS = ("OutOf", "NodeAffinity", "UnexpectedAdmissionError")
_LONGEST_GRACE_SECONDS = 10**9
_LONGEST_DIGEST = 150


def read_pod(body: Json) -> Pod:
    metadata = body["metadata"]
    spec = body["spec"]
    status = body.get("status") or {}
    annotations = metadata.get("annotations") or {}
    conditions = {
        (condition["type"], condition["status"]): condition for condition in status.get("conditions") or ()
    }
    unscheduled = conditions.get(("PodScheduled", "False"))
    if unscheduled and unscheduled.get("reason") == "SchedulingGated":
        # This condition remains after the gates are removed, until the scheduler has tried the pod.
        unscheduled = None
    # Kueue has a condition of its own for the pods that it preempts.
    disruption = conditions.get(("DisruptionTarget", "True")) or conditions.get(("TerminationTarget", "True"))
    eviction = disruption or (status if status.get("reason") == "Evicted" else None)
    terminal = status.get("phase") in _FINAL_PHASES
    containers = _containers(spec, status, restarting_all=("AllContainersRestarting", "True") in conditions)
    create_time = datetime.fromisoformat(metadata["creationTimestamp"])
    delete_time, deadline = _deletion_times(metadata, create_time)
    pod = Pod(
        namespace=sys.intern(metadata["namespace"]),
        name=metadata["name"],
        uid=metadata["uid"],
        version=int(metadata["resourceVersion"]),
        create_time=create_time,
        identity=annotations.get(IDENTITY_ANNOTATION),
        installation=_installation(annotations),
        pools=annotations.get(POOLS_ANNOTATION),
        worker=read_worker_mark(body),
        node=spec.get("nodeName"),
        admit_time=read_timestamp(status.get("startTime")),
        terminal=terminal,
        ended_unstarted=terminal and _kubelet_shows_no_start(status),
        reason=storable(status.get("reason", "")),
        message=storable(status.get("message", "")),
        containers=containers,
        message_share=_message_share(spec),
        scheduling_gates=tuple(gate["name"] for gate in spec.get("schedulingGates") or ()),
        unschedulable=storable(unscheduled.get("message", "")) if unscheduled else None,
        refused_by_node=terminal and _was_refused_by_node(status),
        delete_time=delete_time,
        delete_deadline=deadline,
        delete_time_moved=bool(
            deadline and deadline == delete_time and _is_final_delete(body, containers, deadline)
        ),
        eviction=storable(eviction.get("message", "")) if eviction else None,
        evict_time=read_timestamp(disruption.get("lastTransitionTime")) if disruption else None,
        evicted_by_kubelet=bool(eviction)
        and (not disruption or disruption.get("reason") == "TerminationByKubelet"),
        safe_point_requested=bool(annotations.get(STOP_ANNOTATION)),
        signalled=spec.get("activeDeadlineSeconds") == SIGNAL_DEADLINE_SECONDS,
    )
    if (hold := read_hold(annotations, pod.name)) is None:
        return pod
    pod = replace(pod, hold=hold, deadline_seconds=spec.get("activeDeadlineSeconds"))
    return as_prestarted(pod, body, annotations.get(RELEASE_ANNOTATION))


def _deletion_times(metadata: Json, create_time: datetime) -> tuple[datetime | None, datetime | None]:
    """Return when the pod's deletion was requested, and when its grace period ends."""
    if not (text := metadata.get("deletionTimestamp")):
        return None, None
    grace_seconds = metadata.get("deletionGracePeriodSeconds") or 0
    # The API server adds the grace period as 64 bits of nanoseconds. One of over 292 years overflows, and can
    # even give a time in the past.
    added_nanoseconds = (grace_seconds * 10**9 + 2**63) % 2**64 - 2**63
    try:
        requested = datetime.fromisoformat(text) - timedelta(seconds=round(added_nanoseconds / 10**9))
    except (ValueError, OverflowError):
        requested = create_time
    if not EPOCH < requested < FAR_FUTURE:
        requested = create_time
    return requested, requested + timedelta(seconds=min(max(grace_seconds, 0), _LONGEST_GRACE_SECONDS))


def _kubelet_shows_no_start(status: Json) -> bool:
    """Whether the kubelet has closed the status of a pod in which it never created a container.

    It gives such a container an invented exit. A container that it has lost gets a `lastState` too. A controller
    that fails the pod of a silent node leaves the containers as they were.
    """
    containers = _container_statuses(status)
    exits = [(container.get("state") or {}).get("terminated") for container in containers]
    reasons = {ending.get("reason") for ending in exits if ending}
    return reasons == {"ContainerStatusUnknown"} and not any(entry.get("lastState") for entry in containers)


def _container_statuses(status: Json) -> list[Json]:
    return [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]


def _was_refused_by_node(status: Json) -> bool:
    reason = str(status.get("reason", ""))
    message = str(status.get("message", ""))
    return message.startswith("Pod was rejected") or reason.startswith(_REFUSAL_REASONS)


def _is_final_delete(body: Json, containers: tuple[Container, ...], deletion_time: datetime) -> bool:
    """Whether a deletion without a grace period is the kubelet's, which follows an earlier, graceful one.

    From Kubernetes 1.33, where pods have a generation, that deletion overwrites the time of the first. The pod then
    looks like one that was deleted after it had finished, except that its kubelet has observed the deletion.
    """
    generation = body["metadata"].get("generation")
    observed = body.get("status", {}).get("observedGeneration")
    if not generation or not body["spec"].get("nodeName"):
        return False
    if observed:
        return bool(observed >= generation)
    # A kubelet of 1.33 does not say what it has observed. It deletes a pod just after the containers have ended.
    return any(
        container.finish_time and deletion_time - container.finish_time <= KUBELET_LAG
        for container in containers
    )


def _containers(spec: Json, status: Json, *, restarting_all: bool) -> tuple[Container, ...]:
    statuses = {container["name"]: container for container in _container_statuses(status)}
    declared = [
        (container, role, statuses.get(container["name"], {}))
        for container, role in _containers_with_roles(spec)
    ]
    terminal = status.get("phase") in _FINAL_PHASES
    actions = [
        None if terminal else _restart_action(container, role, container_status)
        for container, role, container_status in declared
    ]
    restarting_all = not terminal and (restarting_all or "RestartAllContainers" in actions)
    return tuple(
        _container(
            container,
            role,
            container_status,
            restarts=restarting_all or bool(action),
            terminal=terminal,
            message_share=_message_share(spec),
        )
        for (container, role, container_status), action in zip(declared, actions, strict=True)
    )


def _message_share(spec: Json) -> int:
    fields = ("initContainers", "containers", "ephemeralContainers")
    return termination_message_share(sum(len(spec.get(field) or ()) for field in fields))


def _containers_with_roles(spec: Json) -> Iterator[tuple[Json, Role]]:
    for container in spec.get("initContainers") or ():
        yield container, "sidecar" if container.get("restartPolicy") == "Always" else "init"
    for container in spec["containers"]:
        yield container, "main"


def _restart_action(container: Json, role: Role, status: Json) -> str | None:
    """Return what the kubelet will do about an exited container, by the container's restart rules and policy."""
    exit_code = ((status.get("state") or {}).get("terminated") or {}).get("exitCode")
    if exit_code is None:
        return None
    for rule in container.get("restartPolicyRules") or ():
        codes = rule.get("exitCodes") or {}
        if (exit_code in (codes.get("values") or ())) == (codes.get("operator") == "In"):
            return str(rule["action"])
    policy = container.get("restartPolicy")
    restarts = (policy == "Always" and role == "main") or (policy == "OnFailure" and exit_code != 0)
    return "Restart" if restarts else None


def _container(
    declared: Json, role: Role, status: Json, *, restarts: bool, terminal: bool, message_share: int
) -> Container:
    """Build a Container. If the kubelet is going to restart it, it counts as started and not ended."""
    state = status.get("state") or {}
    last_exit = (status.get("lastState") or {}).get("terminated") or {}
    ending = (
        {} if restarts else state.get("terminated") or (last_exit if terminal and "waiting" in state else {})
    )
    detail = ending or state.get("terminated") or state.get("running") or state.get("waiting") or {}
    digest = status.get("imageID", "").rpartition("@")[2]
    was_out_of_memory = ending.get("reason") == "OOMKilled"
    return Container(
        name=sys.intern(declared["name"]),
        image_digest=sys.intern(storable(digest, _LONGEST_DIGEST)) if digest else None,
        exceeded_memory=bytes_in(resources_of(declared, "limits").get("memory"))
        if was_out_of_memory
        else None,
        role=role,
        start_time=read_timestamp(detail.get("startedAt") or last_exit.get("startedAt")),
        finish_time=read_timestamp(ending.get("finishedAt")),
        exit_code=ending.get("exitCode"),
        reason=storable(detail.get("reason", "")),
        message=storable(detail.get("message", ""), MAX_MESSAGE_BYTES if ending else 1024),
        message_cut_at=message_share if len(ending.get("message", "").encode()) >= message_share else None,
    )


def _installation(annotations: Json) -> str | None:
    namespace = annotations.get(INSTALLATION_ANNOTATION, "")
    return sys.intern(namespace) if re.fullmatch(patterns.NAMESPACE, namespace) else None
