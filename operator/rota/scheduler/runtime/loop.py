"""The base class of every loop, and helpers for handling changed objects in batches."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import ClassVar

import structlog

from rota.kube.api import ApiError
from rota.kube.cache import Changes
from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.scheduler.runtime.context import Context
from rota.store.leader import TermEndedError, Tx
from rota.store.session import DatabaseError
from rota.telemetry import health, metrics

log = structlog.get_logger()

BATCH_SIZE = 200
IMMEDIATELY = 0.0

_LONGEST_BACKOFF_SECONDS = 5
_QUARANTINE_SECONDS = 30


class Loop(ABC):
    """Makes a pass, then sleeps until more work is due, another loop wakes it, or the poll interval ends.

    A pass that fails is retried with a backoff. All intervals are in seconds.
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
                        next_pass = await self.step()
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


async def handle_changes(changes: Changes, handle: Callable[[list[Name]], Awaitable[object]]) -> None:
    """Handle one batch of changed objects.

    An object that fails is retried later, so that it does not block the others.
    """
    with changes.batch(BATCH_SIZE) as names:
        if names:
            for name in await handle_isolating_failures(names, handle):
                asyncio.get_running_loop().call_later(_QUARANTINE_SECONDS, changes.add, [name])


async def handle_isolating_failures(
    names: list[Name], handle: Callable[[list[Name]], Awaitable[object]]
) -> list[Name]:
    """Handle the names together, and return those that fail even when handled alone.

    A batch that fails is split in half until the faulty objects are found.
    """
    try:
        await handle(names)
    except Exception as error:
        if isinstance(error, TermEndedError) or (isinstance(error, DatabaseError) and error.temporary):
            raise
        if len(names) > 1:
            half = len(names) // 2
            return await handle_isolating_failures(names[:half], handle) + await handle_isolating_failures(
                names[half:], handle
            )
        log.exception("Could not handle an object; it will be retried later", **names[0]._asdict())
        return names
    return []
