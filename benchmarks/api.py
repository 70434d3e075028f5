"""Provides the benchmarks' own API client, which sends many requests at once and uses little CPU."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import aiohttp
from pydantic_core import from_json, to_json

from sandbox.client import Client, Json, RefusedError, path_of, plural_of

T = TypeVar("T")

CONNECTIONS = 64

_ONLY_METADATA = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
_WRITES = re.compile(
    r'^apiserver_request_total\{.*dry_run="".*resource="(\w+)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$',
    re.MULTILINE,
)


class WatchEvent(NamedTuple):
    time: float
    change: str
    metadata: Json


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        client = Client(kubeconfig)
        self._session = aiohttp.ClientSession(
            f"https://{client.host}:{client.port}",
            connector=aiohttp.TCPConnector(ssl=client.tls, limit=0),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=2**22,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def send(self, method: str, path: str, body: object = None, **headers: str) -> bytes:
        """Send a request, and return the body of the response. Raise RefusedError if the server refuses it."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else to_json(body)
        async with self._session.request(
            method, path, data=data, headers={"Content-Type": kind, **headers}
        ) as response:
            if response.status >= 300:
                raise RefusedError(response.status, await response.text())
            return await response.read()

    async def get(self, path: str) -> Any:
        return from_json(await self.send("GET", path))

    async def create(self, body: Json) -> bytes:
        path = path_of(plural_of(body), body["metadata"].get("namespace"), api_version=body["apiVersion"])
        return await self.send("POST", path, body)

    async def create_all(self, bodies: Iterable[Json]) -> None:
        await for_each(bodies, self.create)

    async def writes(self) -> Counter[str]:
        """Return the number of writes to each resource by all clients, as the API server has counted them."""
        counts = Counter[str]()
        for resource, count in _WRITES.findall((await self.send("GET", "/metrics")).decode()):
            counts[resource] += int(float(count))
        return counts

    @asynccontextmanager
    async def watch(self, path: str) -> AsyncIterator[asyncio.Queue[WatchEvent]]:
        """Watch the path from now on, and yield a queue of its events, each with the time at which it arrived."""
        version = (await self.get(f"{path}?limit=1"))["metadata"]["resourceVersion"]
        seen = asyncio.Queue[WatchEvent]()
        following = asyncio.create_task(self._follow(path, version, seen))
        try:
            yield seen
        finally:
            following.cancel()
            if following.done() and not following.cancelled():
                following.result()

    async def _follow(self, path: str, version: str, seen: asyncio.Queue[WatchEvent]) -> None:
        while True:  # The server ends a watch that falls behind.
            query = {"watch": "true", "resourceVersion": version}
            async with self._session.get(path, params=query, headers=_ONLY_METADATA) as response:
                async for line in response.content:
                    event = from_json(line)
                    metadata = event["object"]["metadata"]
                    version = metadata["resourceVersion"]
                    seen.put_nowait(WatchEvent(time.time(), event["type"], metadata))


async def for_each(
    items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int = CONNECTIONS
) -> None:
    left = iter(items)

    async def worker() -> None:
        for item in left:
            await work(item)

    await asyncio.gather(*(worker() for _ in range(at_once)))


async def next_events(seen: asyncio.Queue[WatchEvent], count: int, change: str = "ADDED") -> list[WatchEvent]:
    """Wait for the next `count` events of this type, and return them."""
    found: list[WatchEvent] = []
    while len(found) < count:
        async with asyncio.timeout(300):
            if (event := await seen.get()).change == change:
                found.append(event)
    return found
