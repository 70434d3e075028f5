"""Knows the Jobs and JobFlows that triggers start, and whether their queues have room."""

import asyncio
import time
from collections import Counter, deque
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache, TTLCache

from rota.client import AsyncClient
from rota.client.objects import RUN_KINDS, not_ready_condition
from rota.model.custom_object import Name
from rota.model.reasons import Reason
from rota.model.records import WorkKind
from rota.policy.fire.admission import queue_room
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec
from rota.resources.job import JobSpec
from rota.resources.runnable import RunnableSpec

_FRESH_SECONDS = 0.5
# A run that was created within this time may not be counted in the status yet.
_STATUS_DELAY_SECONDS = 2

TargetKey = tuple[WorkKind, Name]


class _Created(NamedTuple):
    time: float
    name: Name


@dataclass(frozen=True)
class TargetState:
    spec: RunnableSpec | None
    """None if the latest spec is invalid. An earlier one may be in force, which only the operator knows."""
    suspended: bool
    running: int
    queued: int
    operator_is_behind: bool


class Targets:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._reads: TTLCache[TargetKey, asyncio.Task[TargetState | None]] = TTLCache(1000, _FRESH_SECONDS)
        self._created: LRUCache[TargetKey, deque[_Created]] = LRUCache(10_000)
        """The runs that this replica has created, and that the status of their Job may not count yet."""
        self._being_created = Counter[TargetKey]()

    async def state(self, key: TargetKey) -> TargetState | None:
        """Return None if there is no such object. Requests that come close together share one read."""
        if (read := self._reads.get(key)) is None:
            read = self._reads[key] = asyncio.create_task(self._read(*key))
        return await asyncio.shield(read)

    def take_room(self, key: TargetKey, state: TargetState) -> bool:
        """Count one more run and return True, unless the queue seems to be full. Call `settle_room` afterwards.

        This only decides what to answer. The operator takes every run that the gateway has accepted.
        """
        uncounted = len(self._created.get(key, ())) + self._being_created[key]
        if state.spec:
            concurrency = state.spec.concurrency
            # Under Allow, runs wait only for a pool, a pause or an operator that is behind.
            limit = uncounted + state.running + 1 if concurrency.policy == "Allow" else concurrency.limit
            free_slots = 0 if state.queued or state.operator_is_behind else max(0, limit - state.running)
            if queue_room(concurrency, state.queued + uncounted, free_slots) <= 0:
                return False
        self._being_created[key] += 1
        return True

    def settle_room(self, key: TargetKey, created: Name | None) -> None:
        self._being_created -= Counter([key])
        if created:
            self._created.setdefault(key, deque()).append(_Created(time.monotonic(), created))

    async def _forget_counted_runs(self, kind: WorkKind, name: Name) -> bool:
        """Forget the runs that the Job's status counts by now. Return False if the operator has not seen them.

        A status is only as recent as the operator's work, so the age of a run alone does not prove that.
        """
        created, cutoff = self._created.get((kind, name), deque()), time.monotonic() - _STATUS_DELAY_SECONDS
        newest = next((run for run in reversed(created) if run.time < cutoff), None)
        if newest is None:
            return True
        body = await self._client.look_up(RUN_KINDS[kind], newest.name.name, namespace=name.namespace)
        if body is not None and "status" not in body:
            return False
        while created and created[0].time <= newest.time:
            created.popleft()
        return True

    async def _read(self, kind: WorkKind, name: Name) -> TargetState | None:
        operator_is_behind = not await self._forget_counted_runs(kind, name)
        if (body := await self._client.look_up(kind, name.name, namespace=name.namespace)) is None:
            return None
        spec: RunnableSpec | None = None
        if (not_ready_condition(body) or {}).get("reason") not in (
            Reason.INVALID_SPEC,
            Reason.INVALID_TEMPLATE,
        ):
            try:
                spec = parse(JobSpec, body["spec"]) if kind == "Job" else parse(JobFlowSpec, body["spec"])
            except SpecError:
                spec = None
        status = body.get("status", {})
        return TargetState(
            spec,
            bool(body["spec"].get("suspend")),
            status.get("running", 0),
            status.get("queued", 0),
            operator_is_behind,
        )
