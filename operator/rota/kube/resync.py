"""Checks the mirror against lists of the cluster, since a watch can miss deletions or fall silent.

A difference is settled by reading the object directly. A list that fails changes nothing.
"""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import structlog

from rota.kube.api import Api, ApiError
from rota.kube.cache import Cache, ObjectStore, RolledBackError
from rota.model.custom_object import Name

log = structlog.get_logger()

MANY = 500

_PERIOD_SECONDS = 300
_SHORTEST_PERIOD_SECONDS = 2
_LONGEST_RELIST_SECONDS = 20
# For how long the watches may bring no progress before the objects that they owe are read directly.
_PATIENCE_SECONDS = 2
_READERS = 16
_LIVE = "status.phase!=Succeeded,status.phase!=Failed"


class Resync:
    def __init__(self, api: Api, cache: Cache, namespaces: Sequence[str]) -> None:
        self._api = api
        self._scopes: Sequence[str | None] = namespaces or [None]
        self._stores: list[ObjectStore[Any]] = [*cache.custom_objects.values(), cache.pods]
        self._pods = cache.pods
        self._wanted = asyncio.Event()
        self.complete = asyncio.Event()
        """Set once the mirror has held everything that a list showed."""

    def request(self) -> None:
        self._wanted.set()

    async def wait_until_served(self) -> None:
        """kopf looks for its resources only once, so they must be there before it starts."""
        reported = None
        for store in self._stores:
            while problem := await self._problem_with(store):
                if problem != reported:
                    log.warning("Waiting for the API server", cause=(reported := problem))
                await asyncio.sleep(1)

    async def _problem_with(self, store: ObjectStore[Any]) -> str | None:
        try:
            for scope in self._scopes:
                await self._api.request(
                    "GET", store.resource.collection(scope), params={"limit": "1"}, timeout=5
                )
            root = store.resource.collection().rpartition("/")[0]
            discovered = await self._api.request("GET", root, timeout=5)
        except ApiError as error:
            missing = f"the CRD for {store.resource.plural} is not installed: kubectl apply -f crds/"
            return missing if error.status == 404 else str(error)
        known = any(one["name"] == store.resource.plural for one in discovered["resources"])
        return None if known else f"{store.resource.plural} are not served yet"

    async def run(self) -> None:
        while True:
            try:
                await (self._count_all() if self.complete.is_set() else self._fill())
            except ApiError as error:
                log.warning("Could not list the cluster", cause=str(error))
                await asyncio.sleep(_SHORTEST_PERIOD_SECONDS)
            else:
                self.complete.set()
                await self._until_due()

    async def _until_due(self) -> None:
        """A relist asks with each of its objects, so its end is waited for."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._wanted.wait(), _PERIOD_SECONDS)
            async with asyncio.timeout(_LONGEST_RELIST_SECONDS):
                while self._wanted.is_set():
                    self._wanted.clear()
                    await asyncio.sleep(_SHORTEST_PERIOD_SECONDS)

    async def _fill(self) -> None:
        ahead = False
        for store in self._stores:
            if store is not self._pods and await self._read_ahead(store):
                ahead = True
            else:
                await self._count(store)
        # The watches' first lists ask for a count. It is needed if they may have missed what was read ahead.
        if not ahead:
            self._wanted.clear()

    async def _read_ahead(self, store: ObjectStore[Any]) -> bool:
        """Whether there were so many that they were not left to kopf, which takes far longer over each."""
        found = []
        for scope in self._scopes:
            async for page in self._api.pages(store.resource, scope):
                found += [store.read(one) for one in page["items"] if not store.is_leaving(one["metadata"])]
        if len(found) < MANY:
            return False
        for one in found:
            store.saw(one)
        return True

    async def make_sure(self, *, of_all: bool) -> None:
        """Raises ApiError. A new leader may have only its mirror to tell it which slots are taken.

        Live pods are few, and quickly listed. If the watch has missed the start or the end of one, the other
        watches may be as silent.
        """
        if of_all or await self._has_missed_pods():
            await self._count_all()

    async def _has_missed_pods(self) -> bool:
        believed_live = {name: pod.version for name, pod in self._pods.objects.items() if not pod.terminal}
        live = await self._versions(self._pods, _LIVE)
        ended = {name: version + 1 for name, version in believed_live.items() if name not in live}
        return bool(await _owed(self._pods, live | ended))

    async def _count_all(self) -> None:
        for store in self._stores:
            await self._count(store)

    async def _count(self, store: ObjectStore[Any]) -> None:
        before, departed = dict(store.objects), dict(store.departed)
        listed = await self._versions(store)
        # A list is never older than what was known before it was asked for, unless etcd has been restored.
        for name, version in listed.items():
            if (known := before.get(name)) and version < known.version:
                raise RolledBackError
            if (known := departed.get(name)) and version <= known.version:
                raise RolledBackError
        behind = await _owed(store, listed)
        missing = [name for name in before if name not in listed and name in store.objects]
        await refresh_all(self._api, store, [*behind, *missing])

    async def _versions(self, store: ObjectStore[Any], fields: str = "") -> dict[Name, int]:
        listed: dict[Name, int] = {}
        for scope in self._scopes:
            async for page in self._api.pages(
                store.resource, scope, selector=store.selector, fields=fields, only_metadata=True
            ):
                for metadata in (item["metadata"] for item in page["items"]):
                    if not store.is_leaving(metadata):
                        listed[Name(metadata["namespace"], metadata["name"])] = int(
                            metadata["resourceVersion"]
                        )
        return listed


async def _owed(store: ObjectStore[Any], listed: dict[Name, int]) -> list[Name]:
    """What the watch has not brought by the time that it makes no more progress."""
    owed, before = list(listed), len(listed) + 1
    while 0 < len(owed := [name for name in owed if _is_behind(store, name, listed[name])]) < before:
        before = len(owed)
        # One at a time: going through them all at each look would take the processor from the watch.
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                for name in owed:
                    while _is_behind(store, name, listed[name]):  # noqa: ASYNC110
                        await asyncio.sleep(0.05)
    return owed


def _is_behind(store: ObjectStore[Any], name: Name, version: int) -> bool:
    known = store.objects.get(name) or store.departed.get(name)
    return known is None or known.version < version


async def refresh_all(api: Api, store: ObjectStore[Any], names: Iterable[Name]) -> None:
    """Raises ApiError."""
    left = iter(names)

    async def read() -> None:
        for name in left:
            await store.refresh(api, name)

    for outcome in await asyncio.gather(*(read() for _ in range(_READERS)), return_exceptions=True):
        if outcome:
            raise outcome
