"""What Rota records about pods that it creates ahead of their due time."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from pydantic import Field

from rota.model.custom_object import Why
from rota.resources.base import Model
from rota.resources.values import Line, StoredInstant


class Hold(Model):
    """The content of a held pod's annotation. Users can write it too, so it never counts as proof of a run."""

    schedule_uid: Line
    generation: int
    """The generation of the schedule when the pod was created."""
    due_time: StoredInstant
    shard: int = Field(ge=0, lt=1000)
    expire_time: StoredInstant
    """From this time, the pod is deleted instead of being released."""
    fingerprint: Line
    """A digest of all that the pod was built from and that a release cannot change."""


class PrestartState(StrEnum):
    PRESTARTING = "Prestarting"
    STUCK = "Stuck"
    UNAVAILABLE = "Unavailable"


@dataclass(frozen=True, slots=True, kw_only=True)
class Prestart:
    """How far a schedule has got with the pods of its next tick."""

    due_time: datetime
    state: PrestartState = PrestartState.PRESTARTING
    pods: int = 0
    """How many pods are held."""
    ready_pods: int = 0
    """How many of them wait for nothing but their release."""
    obstacle: Why | None = None
    """Why the pods are not ready, or why none is held."""
    tries: int = 0
    """How many times pods were created for this tick."""
    next_try_at: datetime | None = None
    """Pods that are missing are not created again before this time."""
