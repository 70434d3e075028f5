"""What the proxies of one replica share: the state of a link, and traps at named steps."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class Trap:
    step: str
    action: Callable[[], object]
    drops: bool
    """Whether the connection ends there, with the message undelivered."""
    sprung: threading.Event = field(default_factory=threading.Event)


class Traps:
    def __init__(self) -> None:
        self._set: list[Trap] = []
        self._lock = threading.Lock()

    def catch(self, trap: Trap, seconds: float) -> bool:
        """Returns whether the step came within that time."""
        with self._lock:
            self._set.append(trap)
        trap.sprung.wait(seconds)
        with self._lock:
            self._set.remove(trap)
            return trap.sprung.is_set()

    def drops_at(self, step: str) -> bool:
        with self._lock:
            trap = next((trap for trap in self._set if trap.step == step and not trap.sprung.is_set()), None)
            if trap is None:
                return False
            trap.action()
            trap.sprung.set()
            return trap.drops


async def held_while(condition: Callable[[], bool]) -> None:
    """A cut link refuses nothing. What was sent arrives once it is mended, however late."""
    while condition():  # noqa: ASYNC110
        await asyncio.sleep(0.05)


class Relay:
    """The thread on which all proxies run."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def close(self) -> None:
        self.run(_cancel_others())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _cancel_others() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
