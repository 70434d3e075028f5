"""The base class of every loop."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import datetime
from typing import ClassVar

import structlog

from rota.kube.api import ApiError
from rota.model.loop_names import LoopName
from rota.scheduler.runtime.batches import Batcher, BatchSplitError
from rota.scheduler.runtime.context import Context
from rota.store.leader import TermEndedError, Tx
from rota.store.session import DatabaseError
from rota.telemetry import health, metrics

log = structlog.get_logger()

IMMEDIATELY = 0.0

_LONGEST_BACKOFF_SECONDS = 5


class Loop(ABC):
    """Makes a pass, then sleeps until more work is due, another loop wakes it, or the poll interval ends.

    A pass does its work in batches, which are split if they fail. A pass that fails for any other cause, such as a
    database that is down, is retried with a backoff. All intervals are in seconds.
    """

    loop_name: ClassVar[LoopName]
    poll_interval: ClassVar[float] = 5
    min_interval: ClassVar[float] = 0
    """The shortest time between the starts of two passes, which lets work collect into batches.

    A loop that has been idle for longer starts immediately.
    """
    min_interval_in_burst: ClassVar[float] = 0
    """The same limit during a burst of launches. A pass costs about as much for one row as for dozens."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._hint = context.hints.events[self.loop_name]
        self._batchers: list[Batcher] = []
        self.batcher = self.add_batcher()

    def add_batcher(self) -> Batcher:
        """Return a batcher for one more kind of transaction that the loop's passes run."""
        self._batchers.append(batcher := Batcher(self.context, self.loop_name))
        return batcher

    @abstractmethod
    async def step(self) -> float | None:
        """Make one pass. Return when the next is due on the monotonic clock, or None if nothing is planned."""

    async def close(self) -> None:  # noqa: B027
        """Cancel any background work that the loop started."""

    def wake(self) -> None:
        self._hint.set()

    async def run(self) -> None:
        failures = 0
        try:
            while True:
                self._hint.clear()
                began = time.monotonic()
                try:
                    with health.timed_pass(self.loop_name):
                        next_pass = await self._step_with_trials()
                except TermEndedError:
                    raise
                except Exception as error:
                    self._report_failure(error)
                    failures += 1
                    await asyncio.sleep(min(_LONGEST_BACKOFF_SECONDS, 0.05 * 2 ** min(failures, 10)))
                    continue
                failures = 0
                await self._sleep_until_next_pass(began, next_pass)
        finally:
            await self.close()

    async def _step_with_trials(self) -> float | None:
        try:
            return earliest(await self.step(), *(batcher.next_pass_time for batcher in self._batchers))
        except BatchSplitError:
            return IMMEDIATELY

    async def _sleep_until_next_pass(self, began: float, next_pass: float | None) -> None:
        min_interval = max(self.min_interval, self.min_interval_in_burst if self.context.in_burst else 0)
        await asyncio.sleep(max(0, began + min_interval - time.monotonic()))
        with suppress(TimeoutError):
            async with asyncio.timeout(
                self.poll_interval
                if next_pass is None
                else min(self.poll_interval, next_pass - time.monotonic())
            ):
                await self._hint.wait()

    def _report_failure(self, error: Exception) -> None:
        metrics.LOOP_ERRORS.labels(self.loop_name).inc()
        metrics.DATABASE_ERRORS.inc(isinstance(error, DatabaseError))
        expected = isinstance(error, DatabaseError | ApiError)
        log.error(
            "A pass failed and will be retried",
            loop=self.loop_name.value,
            cause=str(error),
            exc_info=not expected,
        )


def earliest_on_monotonic_clock(tx: Tx, *times: datetime | None) -> float | None:
    """Convert the earliest of these database times to the monotonic clock, for `step` to return."""
    return tx.monotonic(min(filter(None, times), default=None))


def earliest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)
