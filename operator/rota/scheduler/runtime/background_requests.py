"""Requests that a loop has under way. They run beside it, so that no pass waits for the network."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

import structlog

from rota.kube.api import ApiError

log = structlog.get_logger()

R = TypeVar("R")

_PAUSE_AFTER_FAILURE_SECONDS = 2


class _Request(NamedTuple):
    lane: str
    began: float
    task: asyncio.Task[None]


class BackgroundRequests(Generic[R]):
    """An errand is `busy` until its result has been committed, so that it is never started twice.

    One that raises leaves no result. Its key stays busy for a moment, and the loop then finds it due again.
    Errands belong to lanes, mostly namespaces. Slow ones count against their own lane, not against the room.
    """

    def __init__(
        self, wake: Callable[[], None], *, capacity: int, slow_after: float = 1, most_slow: int = 16
    ) -> None:
        self._wake, self._capacity, self._slow_after, self._most_slow = wake, capacity, slow_after, most_slow
        self._running: dict[str, _Request] = {}
        self._results: dict[str, R] = {}

    def __len__(self) -> int:
        return len(self._running)

    @property
    def busy(self) -> set[str]:
        return self._running.keys() | self._results.keys()

    @property
    def room(self) -> int:
        return max(0, self._capacity - len(self._running) + self.by_lane(self._slow_after).total())

    @property
    def slow(self) -> list[str]:
        return [lane for lane, count in self.by_lane(self._slow_after).items() if count >= self._most_slow]

    @property
    def look_again(self) -> float | None:
        """When room may have come about without an errand ending."""
        if self._results:
            return 0
        return time.monotonic() + self._slow_after if self._running else None

    def by_lane(self, older_than: float = 0) -> Counter[str]:
        before = time.monotonic() - older_than
        return Counter(request.lane for request in self._running.values() if request.began <= before)

    def start(self, key: str, lane: str, work: Callable[[], Awaitable[R]]) -> None:
        if key not in self._running and key not in self._results:
            self._running[key] = _Request(lane, time.monotonic(), asyncio.create_task(self._run(key, work)))

    @contextmanager
    def results(self, limit: int | None = None) -> Iterator[list[R]]:
        """Put the transaction inside: if it fails, they are given again."""
        taken = dict(islice(self._results.items(), limit))
        yield list(taken.values())
        for key in taken:
            del self._results[key]

    async def close(self) -> None:
        tasks = [request.task for request in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, key: str, work: Callable[[], Awaitable[R]]) -> None:
        try:
            self._results[key] = await work()
        except Exception as error:
            expected = isinstance(error, ApiError)
            log.warning(
                "A request failed, and is tried again", about=key, cause=str(error), exc_info=not expected
            )
            await asyncio.sleep(max(_PAUSE_AFTER_FAILURE_SECONDS, getattr(error, "retry_after", 0)))
        finally:
            del self._running[key]
            self._wake()
