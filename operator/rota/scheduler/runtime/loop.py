"""The shape of every loop: make a pass, then sleep until the next due time, a hint, or a slow poll."""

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

BATCH = 200
AT_ONCE = 0.0

_LONGEST_BACKOFF_SECONDS = 5
_QUARANTINE_SECONDS = 30


class Loop(ABC):
    loop_name: ClassVar[LoopName]
    poll: ClassVar[float] = 5
    pace: ClassVar[float] = 0
    """The least time from one pass to the next, which lets batches form. The first after a rest never waits."""
    pace_in_burst: ClassVar[float] = 0
    """The same during a burst of launches. A pass costs much the same for one row as for dozens."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._hint = context.hints.events[self.loop_name]

    @abstractmethod
    async def step(self) -> float | None:
        """One pass. Returns when the next is due, on the monotonic clock."""

    async def close(self) -> None:  # noqa: B027
        """End whatever it started."""

    def wake(self) -> None:
        self._hint.set()

    async def run(self) -> None:
        failures = 0
        try:
            while True:
                self._hint.clear()
                began = time.monotonic()
                try:
                    with health.pass_of(self.loop_name):
                        due = await self.step()
                except TermEndedError:
                    raise
                except Exception as error:
                    self._report(error)
                    failures += 1
                    await asyncio.sleep(min(_LONGEST_BACKOFF_SECONDS, 0.05 * 2 ** min(failures, 10)))
                    continue
                failures = 0
                await self._rest(began, due)
        finally:
            await self.close()

    async def _rest(self, began: float, due: float | None) -> None:
        pace = max(self.pace, self.pace_in_burst if self.context.in_burst else 0)
        await asyncio.sleep(max(0, began + pace - time.monotonic()))
        with suppress(TimeoutError):
            async with asyncio.timeout(self.poll if due is None else min(self.poll, due - time.monotonic())):
                await self._hint.wait()

    def _report(self, error: Exception) -> None:
        metrics.LOOP_ERRORS.labels(self.loop_name).inc()
        metrics.DATABASE_ERRORS.inc(isinstance(error, DatabaseError))
        expected = isinstance(error, DatabaseError | ApiError)
        log.error(
            "A pass failed, and is tried again",
            loop=self.loop_name.value,
            cause=str(error),
            exc_info=not expected,
        )


def soonest(tx: Tx, *times: datetime | None) -> float | None:
    return tx.monotonic(min(filter(None, times), default=None))


async def handle_changes(changes: Changes, handle: Callable[[list[Name]], Awaitable[object]]) -> None:
    """One batch. An object that cannot be handled is set aside for a while, and keeps no other waiting."""
    with changes.batch(BATCH) as names:
        if names:
            for name in await handle_apart(names, handle):
                asyncio.get_running_loop().call_later(_QUARANTINE_SECONDS, changes.add, [name])


async def handle_apart(names: list[Name], handle: Callable[[list[Name]], Awaitable[object]]) -> list[Name]:
    """Returns the names that fail on their own."""
    try:
        await handle(names)
    except Exception as error:
        if isinstance(error, TermEndedError) or (isinstance(error, DatabaseError) and error.passing):
            raise
        if len(names) > 1:
            half = len(names) // 2
            return await handle_apart(names[:half], handle) + await handle_apart(names[half:], handle)
        log.exception("An object cannot be handled, and is set aside", **names[0]._asdict())
        return names
    return []
