"""Pushes the results that the leader commits to the requests that wait for them."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from rota.model.run import Run
from rota.model.submission import RunResult


class RunWatch:
    """The runs for which one request waits."""

    def __init__(self, names: Collection[str]) -> None:
        self.unfinished = set(names)
        self.is_closed = False
        self._finished: list[RunResult] = []
        self._changed = asyncio.Event()

    def add(self, result: RunResult) -> None:
        if result.name in self.unfinished:
            self.unfinished.remove(result.name)
            self._finished.append(result)
            self._changed.set()

    def close(self) -> None:
        self.is_closed = True
        self._changed.set()

    async def take(self, seconds: float) -> list[RunResult]:
        """Return the results that have come since the last call. If there is none, first wait for one."""
        if self.unfinished and not (self._finished or self.is_closed):
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._changed.wait()
        taken = self._finished
        self._finished = []
        return taken


class RunWatches:
    def __init__(self) -> None:
        self._by_namespace: dict[str, dict[str, list[RunWatch]]] = {}
        self._open: set[RunWatch] = set()
        self._is_closed = False

    @contextmanager
    def watch(self, namespace: str, names: Collection[str]) -> Iterator[RunWatch]:
        """Collect the results that are committed from now on. The caller must look for earlier ones afterwards."""
        watch = RunWatch(names)
        distinct = list(watch.unfinished)
        by_name = self._by_namespace.setdefault(namespace, {})
        for name in distinct:
            by_name.setdefault(name, []).append(watch)
        self._open.add(watch)
        if self._is_closed:
            watch.close()
        try:
            yield watch
        finally:
            self._open.remove(watch)
            for name in distinct:
                by_name[name].remove(watch)
                if not by_name[name]:
                    del by_name[name]
            if not by_name:
                del self._by_namespace[namespace]

    def deliver(self, ended: Sequence[Run]) -> None:
        for run in ended:
            for watch in self._by_namespace.get(run.namespace, {}).get(run.name, ()):
                watch.add(RunResult.of(run))

    def close(self) -> None:
        """End every wait, because the next leader's results do not come here."""
        self._is_closed = True
        for watch in self._open:
            watch.close()
