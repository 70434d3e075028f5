"""The little that Rota needs to know of a pod."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from rota.model.custom_object import Name


@dataclass(frozen=True, slots=True, kw_only=True)
class Container:
    name: str
    role: Literal["init", "sidecar", "main"] = "main"
    """A sidecar here is Kubernetes' own kind, which the kubelet ends by itself."""
    start_time: datetime | None = None
    finish_time: datetime | None = None
    exit_code: int | None = None
    reason: str = ""
    message: str = ""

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
        """Whether it has ended with a code of its own. The node makes one up for a container that it has lost."""
        return self.ended and self.reason != "ContainerStatusUnknown" and not self.lost_in_reboot


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    namespace: str
    name: str
    uid: str
    version: int
    create_time: datetime
    identity: str | None = None
    node: str | None = None
    admit_time: datetime | None = None
    terminal: bool = False
    reason: str = ""
    message: str = ""
    containers: tuple[Container, ...] = ()
    scheduling_gates: tuple[str, ...] = ()
    unschedulable: str | None = None
    refused_by_node: bool = False
    """Whether the kubelet declined to admit the pod."""
    delete_time: datetime | None = None
    """When its deletion was asked for."""
    delete_deadline: datetime | None = None
    """When the grace period of its deletion ends."""
    delete_time_moved: bool = False
    """Whether `delete_time` is that of the kubelet's final delete, so that the real request came earlier."""
    eviction: str | None = None
    evict_time: datetime | None = None
    evicted_by_kubelet: bool = False
    """The kubelet reports an eviction only after the containers have exited, so `evict_time` may be too late."""
    stop_marked: bool = False
    signalled: bool = False
    gone: bool = False

    @property
    def key(self) -> Name:
        return Name(self.namespace, self.name)

    @property
    def start_time(self) -> datetime | None:
        return min((one.start_time for one in self.containers if one.start_time), default=None)

    @property
    def at_rest(self) -> bool:
        """Nothing more will run in it, or the kubelet is about to see to that."""
        return self.terminal or all(one.ended for one in self.containers if one.role == "main")
