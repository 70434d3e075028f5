"""Finds the namespaces that a user may read. Kubernetes can only be asked about one namespace at a time."""

import asyncio
from collections.abc import Sequence

from cachetools import TTLCache

from rota.gateway.sign_in.user_client import Rights
from rota.kube.api import Api, Resource
from rota.resources.kinds import FLOW, JOB

_FRESH_SECONDS = 10
_REVIEWS_AT_ONCE = 16


class ReadableNamespaces:
    def __init__(self, api: Api, served: Sequence[str]) -> None:
        self._api, self._served = api, served
        self._with_jobs: TTLCache[None, list[str]] = TTLCache(1, _FRESH_SECONDS)
        self._listing, self._reviews = asyncio.Lock(), asyncio.Semaphore(_REVIEWS_AT_ONCE)

    async def of(self, rights: Rights) -> tuple[list[str], bool]:
        """Return the namespaces, and whether the user may ask for all namespaces at once."""
        candidates = list(self._served) or await self._namespaces_with_jobs()
        if await rights.readable_kinds(None):
            # A gateway that serves only some namespaces may not ask for all itself.
            return candidates, not self._served

        async def is_readable(namespace: str) -> bool:
            async with self._reviews:
                return bool(await rights.readable_kinds(namespace))

        answers = await asyncio.gather(*map(is_readable, candidates))
        return [namespace for namespace, readable in zip(candidates, answers, strict=True) if readable], False

    async def _namespaces_with_jobs(self) -> list[str]:
        async with self._listing:
            if (found := self._with_jobs.get(None)) is None:
                names = {
                    item["metadata"]["namespace"]
                    for kind in (JOB, FLOW)
                    async for page in self._api.pages(Resource.of(kind), None, only_metadata=True)
                    for item in page["items"]
                }
                found = self._with_jobs[None] = sorted(names)
            return found
