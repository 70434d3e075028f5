"""The JobPool resource: a limit on pods that several Jobs, and several namespaces, can share."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, StringConstraints, model_validator

from rota.resources import patterns
from rota.resources.base import CelRule, Model
from rota.resources.errors import SpecError
from rota.resources.runnable import Limit, LimitRule, Weight
from rota.resources.status import ReadyStatus
from rota.resources.values import ObjectName, Timeout, Word, keyed_by_name, refuse_repeats

EVERY_NAMESPACE = "*"


class PoolUse(Model):
    name: ObjectName
    """The JobPool's name."""
    namespace: Annotated[str, StringConstraints(max_length=63, pattern=patterns.NAMESPACE)] | None = None
    """The JobPool's namespace. If unset, it is the Job's own."""
    slots: int = Field(1, ge=1, le=100000)
    """How many of the pool's slots each pod takes."""

    def path(self, own_namespace: str) -> str:
        return f"{self.namespace or own_namespace}/{self.name}"


class Rate(Model):
    starts: int = Field(ge=1, le=100000)
    """How many pods may start within any period of the length `per`."""
    per: Timeout
    """The length of that period."""


class PoolNamespace(Model):
    name: Annotated[str, StringConstraints(max_length=63, pattern=patterns.NAMESPACE_OR_STAR)]
    """The name of a namespace, or "*" for each namespace that has no entry of its own."""
    weight: Weight = 1
    """The namespace's share while several wait. With 3, it gets three slots for each one of a namespace with 1."""
    limit: Limit | None = None
    """How many of the pool's slots the namespace may use at once. If unset, it may use all of them."""


class JobPoolSpec(Model):
    limit: Limit
    """How many slots may be in use at once. With 0, all runs wait. A lower limit stops no pod."""
    time_zone: Word | None = None
    """An IANA time zone, such as Europe/Warsaw. It is required with limitSchedule."""
    limit_schedule: tuple[LimitRule, ...] = Field((), max_length=64)
    """Other limits for certain times of the week. The first entry that matches applies."""
    rate: Rate | None = None
    """A limit on how often pods start, for example for an API that has a rate limit."""
    namespaces: Annotated[tuple[PoolNamespace, ...], keyed_by_name()] = Field((), max_length=1000)
    """The other namespaces that may use the pool. List the pool's own namespace to give it a weight or a limit."""
    automatic: bool = False
    """If true, each pod of the listed namespaces takes a slot, even if its Job does not name the pool. Only a
    pool in Rota's own namespace may set this.
    """

    rules: ClassVar = (
        CelRule(
            "has(self.timeZone) || !has(self.limitSchedule) || size(self.limitSchedule) == 0",
            "timeZone is required with limitSchedule",
        ),
    )

    @model_validator(mode="after")
    def _validate_zone_and_namespaces(self) -> Self:
        if self.limit_schedule and not self.time_zone:
            raise SpecError("timeZone", "is required with limitSchedule")
        if self.automatic and not self.namespaces:
            raise SpecError("namespaces", 'is required with automatic; use the name "*" for all of them')
        refuse_repeats("namespaces", (entry.name for entry in self.namespaces))
        return self


class JobPoolStatus(ReadyStatus):
    limit: int | None = None
    """The limit that applies now."""
    in_use: int = 0
    """How many slots are in use."""
    waiting: int = 0
    """How many runs wait for the pool, including those that wait to start more shards."""
