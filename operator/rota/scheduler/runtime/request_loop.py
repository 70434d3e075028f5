"""Base classes for the loops that make network requests.

A transaction must never wait for the network. So a pass only starts requests, which run in the background,
and a later pass records their results.
"""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import ClassVar, Generic, TypeVar

from rota.scheduler.runtime.background_requests import BackgroundRequests
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import Loop
from rota.store.leader import Tx

R = TypeVar("R")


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
