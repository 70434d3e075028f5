"""Runs network requests in the background, and has the base classes for the loops that make them.

A transaction must never wait for the network. So a pass only starts requests, which run in the background,
and a later pass records their results.
"""

import asyncio
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import ClassVar, Generic, NamedTuple, TypeVar

import structlog

from rota.kube.api import ApiError
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import Loop
from rota.store.leader import Tx

log = structlog.get_logger()

R = TypeVar("R")

_PAUSE_AFTER_FAILURE_SECONDS = 2


class _Request(NamedTuple):
    owner: str
    start_time: float
    task: asyncio.Task[None]


class BackgroundRequests(Generic[R]):
    """The requests that one loop has in progress, and the results that it has not committed yet.

    Each request has a key, which stays busy until its result is committed, so the same request is never
    started twice. A request that raises leaves no result. Its key stays busy for a short pause, and then the
    loop finds the work due again.

    Each request also has an owner, usually a namespace. A request that has run for `slow_after` seconds stops
    counting against `capacity`, and counts against its owner's `max_slow` instead. So a slow owner cannot use
    up the capacity that the others need.
    """

    def __init__(
        self, wake: Callable[[], None], *, capacity: int, slow_after: float = 1, max_slow: int = 16
    ) -> None:
        self._wake, self._capacity, self._slow_after, self._max_slow = wake, capacity, slow_after, max_slow
        self._running: dict[str, _Request] = {}
        self._results: dict[str, R] = {}

    def __len__(self) -> int:
        return len(self._running)

    @property
    def busy_keys(self) -> set[str]:
        return self._running.keys() | self._results.keys()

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
        """When the loop should run again even if no request ends, on the monotonic clock.

        Results may still be waiting, and capacity is freed when a running request becomes slow.
        """
        if self._results:
            return 0
        return time.monotonic() + self._slow_after if self._running else None

    def count_by_owner(self, older_than: float = 0) -> Counter[str]:
        cutoff = time.monotonic() - older_than
        return Counter(request.owner for request in self._running.values() if request.start_time <= cutoff)

    def start(self, key: str, owner: str, send: Callable[[], Awaitable[R]]) -> None:
        """Start a request in the background, unless its key is busy."""
        if key not in self._running and key not in self._results:
            self._running[key] = _Request(owner, time.monotonic(), asyncio.create_task(self._run(key, send)))

    @contextmanager
    def results(self, limit: int | None = None) -> Iterator[list[R]]:
        """Yield the results that are ready, and forget them when the block succeeds.

        Put the transaction that records them inside the block. If it fails, the next pass gets them again.
        """
        taken = dict(islice(self._results.items(), limit))
        yield list(taken.values())
        for key in taken:
            del self._results[key]

    async def close(self) -> None:
        tasks = [request.task for request in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, key: str, send: Callable[[], Awaitable[R]]) -> None:
        try:
            self._results[key] = await send()
        except Exception as error:
            expected = isinstance(error, ApiError)
            log.warning(
                "A request failed and will be retried", about=key, cause=str(error), exc_info=not expected
            )
            await asyncio.sleep(max(_PAUSE_AFTER_FAILURE_SECONDS, getattr(error, "retry_after", 0)))
        finally:
            del self._running[key]
            self._wake()


class LoopWithRequests(Loop, Generic[R]):
    """A loop that owns background requests with results of type R, and cancels them when it ends.

    Most loops derive from RequestLoop. Derive from this class only if a pass does not fit that shape.
    BackgroundRequests explains the three settings.
    """

    capacity: ClassVar[int]
    slow_after: ClassVar[float] = 1
    max_slow: ClassVar[int] = 16

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.requests = BackgroundRequests[R](
            self.wake, capacity=self.capacity, slow_after=self.slow_after, max_slow=self.max_slow
        )

    async def close(self) -> None:
        await self.requests.close()

    def start_after_commit(self, tx: Tx, key: str, owner: str, send: Callable[[], Awaitable[R]]) -> None:
        """Start a request once the transaction commits, so that it never acts on a change that is rolled back."""
        tx.after_commit(partial(self.requests.start, key, owner, send))


class RequestLoop(LoopWithRequests[R]):
    """A loop whose pass is one transaction, which records the finished requests and then starts new ones."""

    wakes_for_free_capacity: ClassVar[bool] = False
    """Whether to run again when requests become slow and free their capacity, even if none has ended."""

    @abstractmethod
    async def record_results(self, tx: Tx, results: Sequence[R]) -> None:
        """Write the results of finished requests. If the transaction fails, the next pass gets them again."""

    @abstractmethod
    async def start_requests(self, tx: Tx) -> float | None:
        """Start the requests that are due, and return when more will be due, on the monotonic clock."""

    def max_results_per_pass(self) -> int | None:
        return None

    async def step(self) -> float | None:
        with self.requests.results(self.max_results_per_pass()) as results:
            async with self.context.db.transaction() as tx:
                await self.record_results(tx, results)
                next_pass = await self.start_requests(tx)
        next_check = self.requests.next_check_time if self.wakes_for_free_capacity else None
        return min((time for time in (next_pass, next_check) if time is not None), default=None)
