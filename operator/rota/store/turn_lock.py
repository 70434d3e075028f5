"""A lock for the leader's connection, at which the transactions that others depend on go first."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import IntEnum

# After this many turns in a row, a priority gives one to those below it, so that a burst cannot stop the other loops.
_TURNS_IN_A_ROW = 3


class TurnPriority(IntEnum):
    HIGH = 0
    MEDIUM = 1
    LOW = 2


class TurnLock:
    def __init__(self) -> None:
        self._held = False
        self._waiters = {priority: deque[asyncio.Future[None]]() for priority in TurnPriority}
        self._turns_in_a_row = dict.fromkeys(TurnPriority, 0)

    @asynccontextmanager
    async def held(self, priority: TurnPriority) -> AsyncIterator[None]:
        if self._held:
            turn = asyncio.get_running_loop().create_future()
            self._waiters[priority].append(turn)
            try:
                await turn
            except asyncio.CancelledError:
                if not turn.cancelled():
                    self._pass_on()
                raise
        self._held = True
        try:
            yield
        finally:
            self._pass_on()

    def _pass_on(self) -> None:
        for waiters in self._waiters.values():
            while waiters and waiters[0].cancelled():
                waiters.popleft()
        waiting = [priority for priority, waiters in self._waiters.items() if waiters]
        for priority in waiting:
            if priority == waiting[-1] or self._turns_in_a_row[priority] < _TURNS_IN_A_ROW:
                self._turns_in_a_row[priority] += 1
                self._turns_in_a_row.update({higher: 0 for higher in TurnPriority if higher < priority})
                self._waiters[priority].popleft().set_result(None)
                return
        self._held = False
