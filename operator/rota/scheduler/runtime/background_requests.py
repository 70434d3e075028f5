"""Runs network requests in the background.

A transaction must never wait for the network. So a pass only starts requests, and a later pass records their results.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

import structlog

from rota.kube.api import ApiError
from rota.model.work_item import WorkItem

log = structlog.get_logger()

R = TypeVar("R")
Send = Callable[[], Awaitable[R | None]]

_PAUSE_AFTER_FAILURE_SECONDS = 2


class _Request(NamedTuple):
    owner: str
    start_time: float
    task: asyncio.Task[None]


class BackgroundRequests(Generic[R]):
    """The requests that one loop has in progress, and the results that it has not committed yet.

    Each request is for an item, which stays busy until its result is committed, so the same request is never
    started twice. A request that returns None has nothing to commit. If one raises, its item stays busy for a short
    pause, and then the loop finds the work due again.

    Each request also has an owner, usually the item's namespace. A request that has run for `slow_after` seconds
    stops counting against `capacity`, and counts against its owner's `max_slow` instead. So a slow owner cannot use
    up the capacity that the others need.
    """

    def __init__(
        self, wake: Callable[[], None], *, capacity: int, slow_after: float = 1, max_slow: int = 16
    ) -> None:
        self._wake, self._capacity, self._slow_after, self._max_slow = wake, capacity, slow_after, max_slow
        self._running: dict[WorkItem, _Request] = {}
        self.results: dict[WorkItem, R] = {}

    @property
    def busy_items(self) -> set[WorkItem]:
        return self._running.keys() | self.results.keys()

    @property
    def free_capacity(self) -> int:
        return max(0, self._capacity - len(self._running) + self.count_by_owner(self._slow_after).total())

    @property
    def slow_owners(self) -> list[str]:
        """The owners that have too many slow requests, and should not be given more."""
        return [
            owner for owner, count in self.count_by_owner(self._slow_after).items() if count >= self._max_slow
        ]

    @property
    def next_check_time(self) -> float | None:
        """When capacity is next freed because a running request becomes slow, on the monotonic clock."""
        return time.monotonic() + self._slow_after if self._running else None

    def count_by_owner(self, older_than: float = 0) -> Counter[str]:
        cutoff = time.monotonic() - older_than
        return Counter(request.owner for request in self._running.values() if request.start_time <= cutoff)

    def start(self, item: WorkItem, send: Send[R], owner: str | None = None) -> None:
        """Start a request in the background, unless its item is busy."""
        if item not in self._running and item not in self.results:
            task = asyncio.create_task(self._run(item, send))
            self._running[item] = _Request(owner or item.namespace, time.monotonic(), task)

    def forget_results(self, items: Iterable[WorkItem]) -> None:
        for item in items:
            del self.results[item]

    async def close(self) -> None:
        tasks = [request.task for request in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, item: WorkItem, send: Send[R]) -> None:
        try:
            if (result := await send()) is not None:
                self.results[item] = result
        except Exception as error:
            log.warning(
                "A request failed and will be retried",
                about=item.key,
                namespace=item.namespace,
                cause=str(error),
                exc_info=not isinstance(error, ApiError),
            )
            await asyncio.sleep(max(_PAUSE_AFTER_FAILURE_SECONDS, getattr(error, "retry_after", 0)))
        finally:
            del self._running[item]
            self._wake()
