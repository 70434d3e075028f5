"""Keeps looking for mistakes in the installation, and says when one must keep this replica from leading."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import structlog

from rota.kube.api import Api, ApiError
from rota.kube.cache import Cache
from rota.kube.server_facts import CrdRevisions, server_time
from rota.model.installation import Mistake, MistakeKind
from rota.policy import mistakes
from rota.store import figures
from rota.store.pool import Pool
from rota.store.session import DatabaseError
from rota.telemetry import metrics
from rota.web.certificate import Certificate

log = structlog.get_logger()

_PERIOD_SECONDS = 5
# A slower comparison would measure the delays, and not the clocks.
_LONGEST_COMPARISON_SECONDS = 2


class MustStopError(Exception):
    """A mistake has been found with which Rota must not work."""


class SelfCheck:
    def __init__(
        self, api: Api, pool: Pool, cache: Cache, namespace: str, certificate: Certificate | None
    ) -> None:
        self._api, self._pool, self._cache = api, pool, cache
        self._namespace, self._certificate = namespace, certificate
        self._crds = CrdRevisions(api)
        self._started = datetime.now(UTC)
        self._found: dict[MistakeKind, Mistake] = {}

    def mistakes(self) -> list[Mistake]:
        return list(self._found.values())

    @property
    def obstacle(self) -> Mistake | None:
        return next((mistake for mistake in self._found.values() if mistake.stops_work), None)

    def note(self, kind: MistakeKind, mistake: Mistake | None, **details: str) -> None:
        """Record the latest finding of one kind. `details` go only into the log."""
        if mistake and kind not in self._found:
            log.warning("The installation has a mistake", cause=str(mistake), **details)
        if mistake:
            self._found[kind] = mistake
        else:
            self._found.pop(kind, None)
        metrics.MISTAKES.labels(kind).set(mistake is not None)

    async def wait_until_safe(self) -> None:
        await self._check()
        while self.obstacle:
            await asyncio.sleep(1)
            await self._check()

    async def watch(self) -> None:
        """Raises MustStopError."""
        while not self.obstacle:
            await asyncio.sleep(_PERIOD_SECONDS)
            await self._check()
        raise MustStopError

    async def _check(self) -> None:
        """A check that gets no answer leaves its earlier finding as it is."""
        now = datetime.now(UTC)
        with suppress(ApiError):
            are_current = all((await self._crds.are_current()).values())
            self.note(MistakeKind.OLD_CRDS, None if are_current else mistakes.OLD_CRDS)
        with suppress(ApiError, DatabaseError, TimeoutError):
            await self._check_clock()
        if self._certificate:
            expiring = mistakes.certificate_mistake(self._certificate.expire_time, now)
            self.note(MistakeKind.CERTIFICATE_EXPIRING, expiring)
        pods = self._cache.pods.objects.values()
        if pod := mistakes.pod_of_another_installation(pods, self._namespace, self._started, now):
            shared = mistakes.shared_namespace_mistake(pod)
            self.note(MistakeKind.SHARED_NAMESPACE, shared, namespace=pod.namespace, pod=pod.name)
        else:
            self.note(MistakeKind.SHARED_NAMESPACE, None)

    async def _check_clock(self) -> None:
        began = time.monotonic()
        async with self._pool.transaction() as session:
            database_time = await figures.clock(session)
        node_time = datetime.now(UTC)
        api_time = await server_time(self._api) + timedelta(seconds=0.5)
        if time.monotonic() - began < _LONGEST_COMPARISON_SECONDS:
            mistake = mistakes.clock_mistake(database_time - api_time, database_time - node_time)
            self.note(MistakeKind.CLOCK_SKEW, mistake)
