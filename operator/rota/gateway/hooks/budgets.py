"""Limits how many requests a trigger takes, and how much processor time one namespace's events use."""

import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cachetools import LRUCache

from rota.resources.trigger import EventRate

_PROCESSOR_SHARE, _PROCESSOR_BURST_SECONDS = 0.25, 1


@dataclass
class _Bucket:
    level: float
    filled_at: float

    def refill(self, per_second: float, capacity: float) -> None:
        now = time.monotonic()
        self.level, self.filled_at = min(capacity, self.level + (now - self.filled_at) * per_second), now


class Budgets:
    def __init__(self) -> None:
        self._buckets: LRUCache[Hashable, _Bucket] = LRUCache(100_000)

    def take_request(self, trigger_uid: str, rate: EventRate) -> float:
        """Count a request and return 0, or else return how many seconds it is too early."""
        per_second = rate.events / rate.per.total_seconds()
        bucket = self._refilled(trigger_uid, per_second, rate.events)
        if bucket.level < 1:
            return (1 - bucket.level) / per_second
        bucket.level -= 1
        return 0

    def seconds_until_processor_is_free(self, namespace: str) -> float:
        return max(0, -self._processor_bucket(namespace).level / _PROCESSOR_SHARE)

    @contextmanager
    def using_processor(self, namespace: str) -> Iterator[None]:
        """Count the block's processor time against the namespace. The block must not await."""
        began = time.thread_time()
        try:
            yield
        finally:
            self._processor_bucket(namespace).level -= time.thread_time() - began

    def _processor_bucket(self, namespace: str) -> _Bucket:
        return self._refilled(("processor", namespace), _PROCESSOR_SHARE, _PROCESSOR_BURST_SECONDS)

    def _refilled(self, key: Hashable, per_second: float, capacity: float) -> _Bucket:
        bucket = self._buckets.setdefault(key, _Bucket(capacity, time.monotonic()))
        bucket.refill(per_second, capacity)
        return bucket
