"""Tells callers whether Rota is acting, and why not if it is not."""

import asyncio
import time
from collections.abc import Callable

from rota.store.obstacles import blocking_lock
from rota.store.session import DatabaseError

_FRESH_SECONDS = 1


class OperatorState:
    """Any replica can answer, and callers share one look at the database."""

    def __init__(
        self, database_url: str, leading: Callable[[], bool], leader: Callable[[], str | None]
    ) -> None:
        self._database_url, self._leading, self._leader = database_url, leading, leader
        self._lock = asyncio.Lock()
        self._problem: str | None = None
        self._fresh_until = 0.0

    async def problem(self) -> str | None:
        async with self._lock:
            if time.monotonic() >= self._fresh_until:
                self._problem = await self._find_problem()
                self._fresh_until = time.monotonic() + _FRESH_SECONDS
            return self._problem

    async def _find_problem(self) -> str | None:
        try:
            if lock := await blocking_lock(self._database_url):
                return f"it waits for its database, where {lock}"
        except DatabaseError as error:
            # A leader whose own connection fails stops leading, so one that still leads is not affected.
            return None if self._leading() else f"it cannot use its database: {error}"
        return None if self._leading() or self._leader() else "no replica holds the Lease"
