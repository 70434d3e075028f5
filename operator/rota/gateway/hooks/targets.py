"""Knows the Jobs and JobFlows that triggers start, and whether their queues have room."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass

from cachetools import LRUCache, TTLCache

from rota.client import AsyncClient
from rota.client.objects import not_ready_condition
from rota.model.custom_object import Name
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec
from rota.resources.job import JobSpec
from rota.resources.runnable import RunnableSpec

_FRESH_SECONDS = 0.5
# A run that was created within this time may not be counted in the status yet.
_STATUS_DELAY_SECONDS = 2

TargetKey = tuple[str, Name]


@dataclass(frozen=True)
class TargetState:
    spec: RunnableSpec | None
    """None if the latest spec is invalid. An earlier one may be in force, which only the operator knows."""
    suspended: bool
    running: int
    queued: int


class Targets:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._reads: TTLCache[TargetKey, asyncio.Task[TargetState | None]] = TTLCache(1000, _FRESH_SECONDS)
        self._created: LRUCache[TargetKey, deque[float]] = LRUCache(10_000)

    async def state(self, key: TargetKey) -> TargetState | None:
        """Return None if there is no such object. Requests that come close together share one read."""
        if (read := self._reads.get(key)) is None:
            read = self._reads[key] = asyncio.create_task(self._read(*key))
        return await asyncio.shield(read)

    def take_room(self, key: TargetKey, state: TargetState) -> bool:
        """Count one more run and return True, unless the queue seems to be full."""
        recent, now = self._created.setdefault(key, deque()), time.monotonic()
        while recent and recent[0] < now - _STATUS_DELAY_SECONDS:
            recent.popleft()
        if state.spec:
            concurrency = state.spec.concurrency
            # Under Allow, runs wait only for a pool or a pause, so those that have just been created do not count.
            limit = len(recent) + state.running + 1 if concurrency.policy == "Allow" else concurrency.limit
            free_slots = 0 if state.queued else max(0, limit - state.running)
            if state.queued + len(recent) - free_slots >= concurrency.max_queued:
                return False
        recent.append(now)
        return True

    def give_back_room(self, key: TargetKey) -> None:
        if recent := self._created.get(key):
            recent.pop()

    async def _read(self, kind: str, name: Name) -> TargetState | None:
        if (body := await self._client.look_up(kind, name.name, namespace=name.namespace)) is None:
            return None
        spec: RunnableSpec | None = None
        if (not_ready_condition(body) or {}).get("reason") not in ("InvalidSpec", "InvalidTemplate"):
            try:
                spec = parse(JobSpec, body["spec"]) if kind == "Job" else parse(JobFlowSpec, body["spec"])
            except SpecError:
                spec = None
        status = body.get("status", {})
        return TargetState(
            spec, bool(body["spec"].get("suspend")), status.get("running", 0), status.get("queued", 0)
        )
