"""kopf's watches on Rota's own kinds, feeding the mirror.

kopf has a thread and an event loop of its own, since on exit it cancels every task that it finds. Only event
handlers are used: they write nothing to the objects.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

import kopf
import structlog

from rota.kube.cache import Cache, ObjectStore
from rota.kube.connection import Access, Connection

log = structlog.get_logger()

_RESTART_SECONDS = 1


class _NoDiffBase(kopf.DiffBaseStorage):
    """kopf would otherwise copy every object, to compare it for handlers that Rota does not have."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class Watches:
    def __init__(
        self, access: Access, cache: Cache, namespaces: Sequence[str], relisted: Callable[[], None]
    ) -> None:
        self._access, self._namespaces, self._relisted = access, namespaces, relisted
        self._stores: list[ObjectStore[Any]] = list(cache.custom_objects.values())
        self._home = asyncio.get_running_loop()
        self._news = deque[Callable[[], None]]()
        self._announced = False
        self._stop = threading.Event()
        self._cancel_kopf: Callable[[], object] = lambda: None
        self._thread = threading.Thread(target=self._supervise, name="kopf", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """End the watches. Nothing that they have read reaches the mirror after this."""
        self._stop.set()
        with suppress(RuntimeError):  # kopf's event loop has just ended by itself
            self._cancel_kopf()

    def _supervise(self) -> None:
        while not self._stop.is_set():
            try:
                asyncio.run(self._watch())
            except (Exception, asyncio.CancelledError) as error:
                if not self._stop.is_set():
                    log.warning(
                        "The watches failed, and start again", cause=str(error) or type(error).__name__
                    )
            self._tell(self._relisted)
            self._stop.wait(_RESTART_SECONDS)

    async def _watch(self) -> None:
        if task := asyncio.current_task():
            self._cancel_kopf = partial(asyncio.get_running_loop().call_soon_threadsafe, task.cancel)
        if self._stop.is_set():
            return
        connection = await Connection.open(self._access)
        registry, settings = kopf.OperatorRegistry(), _settings()
        # With one login only, a 401 ends this operator, and the next reads its credentials afresh.
        logins = [kopf.AiohttpSession(server=connection.server, aiohttp_session=connection.session)]

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession | None:
            return logins.pop() if logins else None

        for store in self._stores:
            group, _, version = store.resource.api_version.rpartition("/")
            plural = store.resource.plural
            on_event = kopf.on.event(group, version, plural, when=self._reader(store), registry=registry)
            on_event(_never_called)
        async with connection.session:
            await kopf.operator(
                registry=registry,
                settings=settings,
                standalone=True,
                identity=cast(Any, "rota"),  # or kopf asks for the user's name, and a uid may have none
                clusterwide=not self._namespaces,
                namespaces=self._namespaces,
            )

    def _reader(self, store: ObjectStore[Any]) -> Any:
        """A filter that reads each event and lets none through: running a handler costs kopf far more."""

        def read(event: kopf.RawEvent, **_: Any) -> bool:
            body: Any = event["object"]
            gone = event["type"] == "DELETED" or store.is_leaving(body["metadata"])
            seen = store.read(body)
            self._tell(lambda: store.saw(seen, gone=gone))
            if event["type"] is None:
                # A list reports no deletions.
                self._tell(self._relisted)
            return False

        return read

    def _tell(self, callback: Callable[[], None]) -> None:
        self._news.append(callback)
        # Waking the other thread for each of many events would have the two fight over the GIL.
        if not self._announced and not self._stop.is_set():
            self._announced = True
            with suppress(RuntimeError):  # the process is ending
                self._home.call_soon_threadsafe(self._hear)

    def _hear(self) -> None:
        self._announced = False
        while self._news and not self._stop.is_set():
            self._news.popleft()()


async def _never_called(**_: Any) -> None:
    """kopf watches only what has a handler."""


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.watching.chunk_size = 500
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 310
    settings.watching.connect_timeout = 5
    settings.queueing.idle_timeout = 0.1
    settings.networking.error_backoffs = [0.2, 0.5, 1, 1, 1, 2, 2, 2]
    settings.process.ultimate_exiting_timeout = None
    return settings
