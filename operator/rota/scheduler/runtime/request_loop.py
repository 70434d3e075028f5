"""The base class of the loops that make network requests."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import ClassVar, Generic

from rota.model.work_item import WorkItem
from rota.policy.batching import LARGEST_BATCH, within_budget
from rota.scheduler.runtime.background_requests import BackgroundRequests, R, Send
from rota.scheduler.runtime.batches import Batch
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import IMMEDIATELY, Loop, earliest
from rota.store.due_rows import DueRows
from rota.store.leader import Tx

_RESULT_BYTES_PER_PASS = 1024 * 1024
_REQUESTS_BESIDE_OTHERS = 16


class RequestLoop(Loop, Generic[R]):
    """A loop whose pass is one batch, which records the finished requests and then starts new ones.

    BackgroundRequests explains `capacity`, `slow_after` and `max_slow`.
    """

    capacity: ClassVar[int]
    slow_after: ClassVar[float] = 1
    max_slow: ClassVar[int] = 16
    wakes_for_free_capacity: ClassVar[bool] = False
    """Whether to run again when requests become slow and free their capacity, even if none has ended."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.requests = BackgroundRequests[R](
            self.wake, capacity=self.capacity, slow_after=self.slow_after, max_slow=self.max_slow
        )

    @abstractmethod
    async def record_results(self, tx: Tx, results: Sequence[R]) -> None:
        """Write the results of finished requests. If the transaction fails, a later pass gets them again."""

    @abstractmethod
    async def start_requests(self, batch: Batch) -> float | None:
        """Start the requests that are due, and return when more will be due, on the monotonic clock."""

    def bytes_to_store(self, result: R) -> int:
        """Return the size of a result, if that can be large. A pass records only a few large ones."""
        return 0

    async def step(self) -> float | None:
        async with self.batcher.batch() as batch:
            await self.record_results(batch.tx, self._take_results(batch))
            next_pass = await self.start_requests(batch)
        if batch.left_some:
            return IMMEDIATELY
        return earliest(next_pass, self.requests.next_check_time if self.wakes_for_free_capacity else None)

    async def close(self) -> None:
        await self.requests.close()

    async def find_due(self, batch: Batch, rows: DueRows, limit: int) -> list[WorkItem]:
        """Return due rows for which a request may start. Each namespace that has some is among them."""
        scope = batch.scope_without(self.requests.busy_items, self.requests.slow_owners)
        return await rows.find(batch.tx, scope, limit)

    async def take_due(self, batch: Batch, rows: DueRows, limit: int | None = None) -> list[WorkItem]:
        """Take due rows for requests that can wait for pod creates. The free capacity is the default limit."""
        limit = self.requests.free_capacity if limit is None else min(limit, self.requests.free_capacity)
        due = self.context.allowed_during_burst(await self.find_due(batch, rows, limit))
        return batch.take(self._within_shares(due), limit)

    def start_after_commit(self, tx: Tx, item: WorkItem, send: Send[R], owner: str | None = None) -> None:
        """Start a request once the transaction commits, so that it never acts on a change that is rolled back."""
        tx.after_commit(partial(self.requests.start, item, send, owner))

    def _within_shares(self, items: Iterable[WorkItem]) -> Iterator[WorkItem]:
        """The API server shares its time between its requests, so many at once would slow another's pod creates."""
        under_way = self.requests.count_by_owner()
        for item in items:
            under_way[item.namespace] += 1
            if under_way[item.namespace] <= _REQUESTS_BESIDE_OTHERS or not self.context.others_launch_beside(
                item.namespace
            ):
                yield item

    def _take_results(self, batch: Batch) -> list[R]:
        results = self.requests.results
        ready = batch.take(results, LARGEST_BATCH)
        taken = list(
            within_budget(ready, lambda item: self.bytes_to_store(results[item]), _RESULT_BYTES_PER_PASS)
        )
        batch.put_off(ready[len(taken) :])
        batch.tx.after_commit(partial(self.requests.forget_results, taken))
        return [results[item] for item in taken]
