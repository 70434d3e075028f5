"""The parts of a pod that Rota's decisions depend on."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from rota.model.custom_object import Name
from rota.model.prestart import Hold
from rota.model.report import MAX_MESSAGE_BYTES
from rota.model.worker import WorkerMark


@dataclass(frozen=True, slots=True, kw_only=True)
class Container:
    name: str
    role: Literal["gate", "init", "sidecar", "main"] = "main"
    """"sidecar" means a native sidecar: an init container that keeps running until the kubelet ends it.

    "gate" means an init container that Rota has added to a prestarted pod. It is listed only if it is in trouble.
    """
    injected: bool = False
    """Whether this is a container of a prestarted pod that a webhook has added, and that no gate holds."""
    start_time: datetime | None = None
    finish_time: datetime | None = None
    exit_code: int | None = None
    image_digest: str | None = None
    exceeded_memory: int | None = None
    """If it was killed for lack of memory: its limit in bytes, if it has one."""
    reason: str = ""
    message: str = ""
    message_cut_at: int | None = None
    """Set if its termination message fills all the bytes that the kubelet keeps, and so may have been cut."""

    @property
    def ended(self) -> bool:
        return self.exit_code is not None

    @property
    def running(self) -> bool:
        return self.start_time is not None and not self.ended

    @property
    def lost_in_reboot(self) -> bool:
        """Whether the container runtime found its process gone when the node started again."""
        return (self.exit_code, self.reason) == (255, "Unknown")

    @property
    def has_real_exit_code(self) -> bool:
        """Whether the container ended with its own exit code.

        The node invents one for a container that it has lost.
        """
        return self.ended and self.reason != "ContainerStatusUnknown" and not self.lost_in_reboot


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    namespace: str
    name: str
    uid: str
    version: int
    """The pod's `resourceVersion`."""
    create_time: datetime
    """When the pod was created or, if it was prestarted and is no longer held, when it was released."""
    hold: Hold | None = None
    """Set if the pod was prestarted. It stays after the release."""
    is_held: bool = False
    """Whether the pod was prestarted, and does not show a release yet."""
    waits_at_gate: bool = False
    """Whether the pod is held, and its gates run."""
    never_released: bool = False
    """Whether the pod was prestarted, and it is proved that none of the user's code has run in it or ever will."""
    worker: WorkerMark | None = None
    """Set if a JobWorker owns the pod."""
    deadline_seconds: int | None = None
    """The pod's `activeDeadlineSeconds`."""
    identity: str | None = None
    """The identity annotation, which says what run and attempt the pod belongs to."""
    installation: str | None = None
    """The namespace of the installation that has created the pod, by the pod's own annotation."""
    pools: str | None = None
    """The annotation that says which pool slots the pod holds."""
    node: str | None = None
    admit_time: datetime | None = None
    """When the kubelet accepted the pod."""
    terminal: bool = False
    """Whether the pod's phase is Succeeded or Failed."""
    ended_unstarted: bool = False
    """Whether the kubelet's final status shows that no container was ever created."""
    reason: str = ""
    message: str = ""
    containers: tuple[Container, ...] = ()
    message_share: int = MAX_MESSAGE_BYTES
    """How many bytes of each container's termination message the kubelet keeps."""
    scheduling_gates: tuple[str, ...] = ()
    unschedulable: str | None = None
    """The scheduler's message, if it cannot place the pod."""
    refused_by_node: bool = False
    """Whether the kubelet declined to admit the pod."""
    delete_time: datetime | None = None
    """When the pod's deletion was requested."""
    delete_deadline: datetime | None = None
    """When the grace period of its deletion ends."""
    delete_time_moved: bool = False
    """Whether `delete_time` is that of the kubelet's final delete, so that the real request came earlier."""
    eviction: str | None = None
    """The cause of the pod's eviction. None if it was not evicted."""
    evict_time: datetime | None = None
    evicted_by_kubelet: bool = False
    """The kubelet reports an eviction only after the containers have exited, so `evict_time` may be too late."""
    safe_point_requested: bool = False
    """Whether the pod has the annotation that asks the job to stop at a safe point."""
    signalled: bool = False
    """Whether the pod has the deadline by which Rota makes the kubelet send SIGTERM."""
    gone: bool = False
    """Whether the pod no longer exists, so that this is its last known state."""
    vanished: bool = False
    """Whether the pod was only found to be missing, so that it may have changed after this state."""

    @property
    def key(self) -> Name:
        return Name(self.namespace, self.name)

    @property
    def was_never_placed(self) -> bool:
        """Whether the pod's deletion showed that it had no node."""
        return self.gone and not (self.node or self.vanished)

    @property
    def is_untouched(self) -> bool:
        """Whether the pod is still as it was created: no scheduler, node or user has done anything with it."""
        placed_or_refused = self.node or self.scheduling_gates or self.unschedulable is not None
        ending = self.terminal or self.delete_time or self.eviction is not None
        has_status = any(
            container.start_time or container.ended or container.reason for container in self.containers
        )
        return not (placed_or_refused or ending or has_status)

    @property
    def start_time(self) -> datetime | None:
        return min(
            (container.start_time for container in self.containers if container.start_time), default=None
        )

    @property
    def image_digests(self) -> dict[str, str] | None:
        digests = {
            one.name: one.image_digest for one in self.containers if one.image_digest and one.role != "gate"
        }
        return digests or None

    @property
    def work_has_ended(self) -> bool:
        """Whether the pod's work is over: nothing more runs in it, or only sidecars that the kubelet will
        end.
        """
        return self.terminal or all(
            container.ended for container in self.containers if container.role == "main"
        )
