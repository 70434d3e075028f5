"""A JobPool together with its parsed spec: who may use it, and which limits apply."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from cachetools import LRUCache, cached

from rota.model.pool import NamespaceUse, Pool
from rota.resources.base import parse
from rota.resources.pool import EVERY_NAMESPACE, JobPoolSpec, PoolNamespace
from rota.timing.hours import JobHours, compile_pool_hours

_OWNER = PoolNamespace(name=EVERY_NAMESPACE)


class PoolRules(NamedTuple):
    spec: JobPoolSpec
    hours: JobHours
    entries: Mapping[str, PoolNamespace]
    size: int


@cached(LRUCache(4_000_000, getsizeof=lambda rules: rules.size))
def rules_of(spec_json: str) -> PoolRules:
    """Parse and compile a pool's spec. Raises SpecError."""
    spec = parse(JobPoolSpec, json.loads(spec_json))
    entries = {entry.name: entry for entry in spec.namespaces}
    return PoolRules(spec, compile_pool_hours(spec), entries, 200 + len(spec_json))


@dataclass(frozen=True, slots=True)
class LoadedPool:
    pool: Pool
    rules: PoolRules

    def entry_for(self, namespace: str) -> PoolNamespace | None:
        """Return the namespace's weight and limit, or None if it may not use the pool."""
        return self._listed(namespace) or (_OWNER if namespace == self.pool.namespace else None)

    def applies_unasked_to(self, namespace: str) -> bool:
        return self.rules.spec.automatic and self._listed(namespace) is not None

    def limit_at(self, now: datetime) -> int:
        scheduled = self.rules.hours.limit_at(now)
        return self.rules.spec.limit if scheduled is None else scheduled

    def limit_for(self, namespace: str, now: datetime) -> int:
        """Return the most slots that the namespace may use now, if no other uses any."""
        return self._within_share(namespace, self.limit_at(now))

    def highest_limit_for(self, namespace: str) -> int:
        spec = self.rules.spec
        return self._within_share(namespace, max([spec.limit, *(rule.limit for rule in spec.limit_schedule)]))

    def slots_in_use(self, use: Mapping[str, NamespaceUse]) -> int:
        """Add up the namespaces' slots.

        A tenant can forge the claims of adopted pods. So those count only up to their namespace's own limit.
        """
        return sum(
            max(slots.started, self._within_share(namespace, slots.started + slots.adopted))
            for namespace, slots in use.items()
        )

    def _listed(self, namespace: str) -> PoolNamespace | None:
        return self.rules.entries.get(namespace) or self.rules.entries.get(EVERY_NAMESPACE)

    def _within_share(self, namespace: str, slots: int) -> int:
        if (entry := self.entry_for(namespace)) is None:
            return 0
        return slots if entry.limit is None else min(slots, entry.limit)


def load_pool(pool: Pool) -> LoadedPool | None:
    """Return None if the pool has never had a valid spec."""
    return LoadedPool(pool, rules_of(pool.spec)) if pool.spec else None
