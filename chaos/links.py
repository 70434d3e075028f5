"""Holds what the proxies share: a way to intercept named steps, and the thread on which they run."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class Interception:
    """An action to run once, when a proxy sees the replica reach a step such as "after create"."""

    step: str
    action: Callable[[], object]
    drops: bool
    """Whether the connection ends there, with the message undelivered."""
    triggered: threading.Event = field(default_factory=threading.Event)


class Interceptor:
    def __init__(self) -> None:
        self._waiting: list[Interception] = []
        self._lock = threading.Lock()

    def intercept(self, interception: Interception, seconds: float) -> bool:
        """Wait up to `seconds` for the replica to reach the step, and return whether it did."""
        with self._lock:
            self._waiting.append(interception)
        interception.triggered.wait(seconds)
        with self._lock:
            self._waiting.remove(interception)
            return interception.triggered.is_set()

    def drops_at(self, step: str) -> bool:
        """Run the action that waits for this step, if there is one. Return whether to drop the connection."""
        with self._lock:
            for interception in self._waiting:
                if interception.step == step and not interception.triggered.is_set():
                    interception.action()
                    interception.triggered.set()
                    return interception.drops
            return False


async def held_while(condition: Callable[[], bool]) -> None:
    """Wait while the condition holds. A cut link delays messages until it is repaired, and never refuses them."""
    while condition():  # noqa: ASYNC110
        await asyncio.sleep(0.05)


class ProxyThread:
    """Runs the event loop of all proxies on a thread of its own."""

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
