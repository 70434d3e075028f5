"""A lock for the leader's connection, at which the transactions between a due time and its pod go first."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# After this many urgent turns in a row, an ordinary waiter gets one, so that a burst cannot stop the other loops.
_URGENT_TURNS_IN_A_ROW = 3


class TurnLock:
    def __init__(self) -> None:
        self._held, self._urgent_turns = False, 0
        self._urgent, self._ordinary = deque[asyncio.Future[None]](), deque[asyncio.Future[None]]()

    @asynccontextmanager
    async def held(self, *, urgent: bool) -> AsyncIterator[None]:
        if self._held:
            turn = asyncio.get_running_loop().create_future()
            (self._urgent if urgent else self._ordinary).append(turn)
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
        while self._urgent or self._ordinary:
            is_urgent = self._urgent and not (self._ordinary and self._urgent_turns >= _URGENT_TURNS_IN_A_ROW)
            if not (turn := (self._urgent if is_urgent else self._ordinary).popleft()).cancelled():
                self._urgent_turns = self._urgent_turns + 1 if is_urgent else 0
                turn.set_result(None)
                return
        self._held = False
