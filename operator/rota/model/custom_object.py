"""A compact copy of one of Rota's custom resources, and small values that many models share."""

import json
import sys
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from rota.model.reasons import Reason

_FIXED_BYTES = 500


class Name(NamedTuple):
    """The namespace and name that identify an object of a given kind."""

    namespace: str
    name: str


@dataclass(frozen=True, slots=True)
class Why:
    """A reason for programs together with a message for people, as in a Kubernetes condition."""

    reason: Reason
    message: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Pause:
    """A pause, as read from an object's annotations."""

    until: datetime
    reason: str | None = None
    by: str | None = None
    """Who paused the object."""
    unreadable: str | None = None
    """The annotation's text, if it is not a valid time. Such a pause lasts until it is corrected."""
    is_maintenance: bool = False
    """Whether it is a maintenance window, which has annotations of its own."""
    catches_up: bool = False
    """Whether the latest tick of each schedule waits for its end, instead of being skipped."""
    shorter: "Pause | None" = None
    """If the object has both a maintenance window and a pause of its own: the one that ends first."""

    @property
    def parts(self) -> list["Pause"]:
        return [replace(self, shorter=None), self.shorter] if self.shorter else [self]


class Signature(NamedTuple):
    """An annotation that says who made a change that leaves no other place for a name."""

    change: str
    """Tells that change from later ones, which may leave the annotation as it is."""
    user: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CustomObject:
    """One of Rota's objects, as it was last read from the API server.

    The spec and status stay JSON text, which takes a fifth of the memory, because every replica caches every
    object.
    """

    kind: str
    namespace: str
    name: str
    uid: str
    version: int
    """The object's `resourceVersion`."""
    generation: int
    create_time: datetime
    write_time: datetime
    """The spec was last changed in this second or later."""
    spec_json: str
    status_json: str
    pause: Pause | None
    identity: str | None
    """The identity annotation, which says what run the object shows. Users can write it too."""
    is_accepted: bool = False
    """Whether it has the annotation by which the gateway marks the run of an event that it has accepted."""
    caused_by: str | None = None
    """The annotation that names the run after which a trigger has created this one."""
    is_restored: bool = False
    """Whether Velero has created it from a backup."""
    notification_test: str | None = None
    """The id of the test notification that an annotation asks for."""
    resumed_by: Signature | None = None
    prioritized_by: Signature | None = None
    spec_manager: str = ""
    """The field manager that last wrote to the spec, such as kubectl-edit. That is a program, and not a user."""
    unread_bytes: int = 0
    """If not 0, the object is past its namespace's share of the cache, which has only an outline of its spec."""
    owner_uids: tuple[str, ...] = ()
    managed_by_rota: bool = False
    """Whether Rota is a field manager of the spec. A copy loses this, but a client can also call itself Rota."""
    orphans_dependents: bool = False
    """Whether the object is being deleted with `--cascade=orphan`."""
    inline_flow: str | None = None
    """Set for a Job that is not in the cluster, but stands for an inline template of the JobFlow of this name."""

    @property
    def key(self) -> Name:
        return Name(self.namespace, self.name)

    @property
    def size(self) -> int:
        """About how many bytes of memory the object takes."""
        return _FIXED_BYTES + sum(map(sys.getsizeof, (self.spec_json, self.status_json, self.identity)))

    @property
    def spec(self) -> dict[str, Any]:
        return dict(json.loads(self.spec_json))

    @property
    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.status_json))
