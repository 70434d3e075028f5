"""The watch on Rota's pods, feeding the mirror.

It does without kopf. Pods make most of all events, and kopf's task and bookkeeping for each cost several
times what reading it does, at the very moment when the next pod is waiting to be created.
"""

import asyncio
from collections.abc import AsyncIterator, Callable

import aiohttp
import structlog
from pydantic_core import from_json

from rota.kube.api import Api, ApiError, Json
from rota.kube.cache import PodStore

log = structlog.get_logger()

_RETRY_SECONDS = 0.5
_WATCH_SECONDS = 300
# Even a quiet watch brings a bookmark every minute.
_TIMEOUT = aiohttp.ClientTimeout(total=_WATCH_SECONDS + 10, sock_connect=5, sock_read=70)


class PodWatch:
    def __init__(self, api: Api, store: PodStore, scope: str | None, relisted: Callable[[], None]) -> None:
        """`scope` is a namespace, or None for all."""
        self._api, self._store, self._scope, self._relisted = api, store, scope, relisted
        self._version: str | None = None

    async def run(self) -> None:
        reported = None
        while True:
            try:
                await self._follow(self._version or await self._list())
                reported = None
            except ApiError as error:
                if error.status:  # the version may be too old for the server, or too new
                    self._version = None
                if error.status != 410 and str(error) != reported:
                    log.warning("The watch on pods failed, and starts again", cause=(reported := str(error)))
            await asyncio.sleep(_RETRY_SECONDS)

    async def _list(self) -> str:
        async for page in self._api.pages(self._store.resource, self._scope, selector=self._store.selector):
            for body in page["items"]:
                self._store.saw_body(body)
        self._relisted()  # a list reports no deletions
        self._version = version = str(page["metadata"]["resourceVersion"])
        return version

    async def _follow(self, version: str) -> None:
        params = {
            "watch": "true",
            "resourceVersion": version,
            "labelSelector": self._store.selector,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        path = self._store.resource.collection(self._scope)
        async with self._api.stream("GET", path, params=params, timeout=_TIMEOUT) as response:
            async for event in _events(response):
                change, body = event["type"], event["object"]
                if change == "ERROR":
                    raise ApiError(body.get("code") or 500, body.get("message", ""))
                if change != "BOOKMARK":
                    self._store.saw(self._store.read(body), gone=change == "DELETED")
                self._version = body["metadata"]["resourceVersion"]


async def _events(response: aiohttp.ClientResponse) -> AsyncIterator[Json]:
    """aiohttp's own reading of lines refuses one as long as a pod can be."""
    rest = b""
    async for chunk in response.content.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(None, lines):
            try:
                yield from_json(line)
            except ValueError as error:
                raise ApiError(0, f"the API server's answer is not JSON: {error}") from error
