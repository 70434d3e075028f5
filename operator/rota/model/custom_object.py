"""One of Rota's custom resources, as the cluster shows it."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from rota.model.reasons import Reason


class Name(NamedTuple):
    namespace: str
    name: str


@dataclass(frozen=True, slots=True)
class Why:
    reason: Reason
    message: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Pause:
    until: datetime
    reason: str | None = None
    by: str | None = None
    unreadable: str | None = None
    """The annotation's text, if it is no instant. Such a pause lasts until it is corrected."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CustomObject:
    """Spec and status stay JSON text, a fifth of the size, since every replica holds every object."""

    kind: str
    namespace: str
    name: str
    uid: str
    version: int
    generation: int
    create_time: datetime
    write_time: datetime
    """The spec was last changed at this second or later."""
    spec_json: str
    status_json: str
    pause: Pause | None
    identity: str | None
    """On the objects that Rota made itself: which run this is."""

    @property
    def key(self) -> Name:
        return Name(self.namespace, self.name)

    @property
    def spec(self) -> dict[str, Any]:
        return dict(json.loads(self.spec_json))

    @property
    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.status_json))
