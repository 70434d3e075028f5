"""The order of the Jobs that wait for a pool, and the slots that are kept for those at the front.

Namespaces take turns by weight. Each has a `progress`, which grows by the slots that it is given, divided by its
weight, and the lowest goes first. No progress counts as lower than the pool's `clock`, so an idle namespace saves up
no credit. Within a namespace, the highest priority goes first, and then the Job whose turn it is.

Two rules keep a large pod from waiting for ever:

- No one passes a Job that lacks room in the pool. If it lacks room only within its namespace's limit, only that
  namespace waits behind it.
- A Job that is next in every pool where it lacks room keeps the slots for one pod in its other pools. Each pool, and
  each namespace's share of it, keeps slots for only one such Job.

A Job that fits in all of its pools keeps nothing, so two Jobs cannot wait for each other.
"""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import NamedTuple

from rota.model.custom_object import Why
from rota.model.pool import LineRole, Waiter
from rota.policy.dispatch.candidates import Candidate
from rota.policy.dispatch.capacities import Capacity, Ledger, PoolCapacity


class _Place(NamedTuple):
    order: tuple[float, str, int, int, int]
    namespace: str
    slots: int
    holder: Candidate | Waiter


class PoolLine:
    def __init__(self, pool: PoolCapacity, ledger: Ledger) -> None:
        self.pool, self._ledger, self.clock = pool, ledger, pool.clock
        self.candidates: list[Candidate] = []
        self.progress: dict[str, float] = {}
        """The new progress of the namespaces that were served."""

    def take(self, namespace: str, slots: int) -> None:
        """Give one pod its slots, and move its namespace back in line."""
        for capacity, amount in self.pool.claims(namespace, slots):
            self._ledger.take(capacity, amount)
        self.clock = self._progress_of(namespace)
        self.progress[namespace] = self.clock + slots / self.pool.shares[namespace].weight

    def has_room_for_all(self, most_pods: int) -> bool:
        """Whether every candidate fits, so that their order in this pool does not matter."""
        demand: dict[Capacity, int] = {}
        for candidate in self.candidates:
            pods = min(most_pods, candidate.most_pods())
            for capacity, amount in self.pool.claims(
                candidate.queue.namespace, candidate.queue.pools[self.pool]
            ):
                demand[capacity] = demand.get(capacity, 0) + amount * pods
        return not self.pool.others and all(amount <= capacity.free for capacity, amount in demand.items())

    def places(self) -> list[_Place]:
        in_plan = (
            self._place(
                candidate.queue.namespace, candidate.order, candidate.queue.pools[self.pool], candidate
            )
            for candidate in self.candidates
            if candidate.has_work
        )
        others = (
            self._place(other.namespace, order_of(other), other.slots, other) for other in self.pool.others
        )
        return sorted((*in_plan, *others), key=lambda place: place.order)

    def order_of(
        self, namespace: str, within_namespace: tuple[int, int, int]
    ) -> tuple[float, str, int, int, int]:
        return self._progress_of(namespace), namespace, *within_namespace

    def _place(
        self, namespace: str, order: tuple[int, int, int], slots: int, holder: Candidate | Waiter
    ) -> _Place:
        return _Place(self.order_of(namespace, order), namespace, slots, holder)

    def _progress_of(self, namespace: str) -> float:
        return max(self.clock, self.progress.get(namespace, self.pool.shares[namespace].progress))


def order_of(waiter: Waiter) -> tuple[int, int, int]:
    return -waiter.priority, waiter.turn, waiter.job_id


@dataclass(slots=True)
class Verdict:
    """What its pools say about one candidate's next pod."""

    blocked_by: dict[PoolCapacity, Why] = field(default_factory=dict)
    undecided_in: list[PoolCapacity] = field(default_factory=list)
    """The pools in which it is behind a Job that fits, but is not in this plan."""
    keeps_in: list[PoolCapacity] = field(default_factory=list)

    @property
    def may_start(self) -> bool:
        return not (self.blocked_by or self.undecided_in)


class Survey:
    """Walks along some pools' lines once, and finds out who may start a pod now."""

    def __init__(self, lines: Iterable[PoolLine], ledger: Ledger) -> None:
        self._ledger = ledger
        self._places = {line.pool: line.places() for line in lines}
        self.size = sum(map(len, self._places.values()))
        self.verdicts: dict[Candidate, Verdict] = {}
        self._room_at: dict[tuple[Candidate, PoolCapacity], tuple[int, int]] = {}
        keepers = self._next_wherever_they_lack_room()
        for pool in self._places:
            self._walk(pool, keepers)

    def may_start(self, candidate: Candidate) -> bool:
        verdict = self.verdicts.get(candidate)
        return (
            candidate.has_work and not candidate.waits_for_installation and (not verdict or verdict.may_start)
        )

    def first_to_start(self, candidate: Candidate) -> Candidate:
        """Return who starts when it is this candidate's turn: whoever is first in the pool where it has least room.

        If the pools disagree about who is first, it is the Job that has waited longest.
        """
        chain: list[Candidate] = []
        while candidate not in chain:
            chain.append(candidate)
            pools = (pool for pool in candidate.queue.pools if pool in self._places)
            if (
                tightest := min(pools, key=lambda pool: self._pods_that_fit(chain[-1], pool), default=None)
            ) is None:
                return candidate
            candidate = next(self._startable(tightest))
        return self._without_passing_others(min(chain[chain.index(candidate) :], key=lambda one: one.turn))

    def _without_passing_others(self, candidate: Candidate) -> Candidate:
        """Yield to a Job whose slots the candidate would take, if that is of its own namespace or has waited longer."""
        chain: list[Candidate] = []
        while candidate not in chain:
            chain.append(own := candidate)
            short_of_room = (
                pool
                for pool in own.queue.pools
                if pool in self._places and self._pods_that_fit(own, pool) < 1
            )
            passed = [
                other
                for pool in short_of_room
                for other in self._startable_before(own, pool)
                if other.queue.namespace == own.queue.namespace or other.turn < own.turn
            ]
            candidate = min(passed, key=lambda one: one.order, default=own)
        return min(chain[chain.index(candidate) :], key=lambda one: one.order)

    def _startable_before(self, candidate: Candidate, pool: PoolCapacity) -> Iterator[Candidate]:
        return takewhile(lambda other: other is not candidate, self._startable(pool))

    def _startable(self, pool: PoolCapacity) -> Iterator[Candidate]:
        holders = (place.holder for place in self._places[pool])
        return (holder for holder in holders if isinstance(holder, Candidate) and self.may_start(holder))

    def _pods_that_fit(self, candidate: Candidate, pool: PoolCapacity) -> int:
        """Count the candidate's pods that would fit after one pod of each Job that is ahead of it."""
        (room, share_room), starts = self._room_at[candidate, pool], self._ledger.free(pool.starts)
        for other in self._startable_before(candidate, pool):
            room, starts = room - other.queue.pools[pool], starts - 1
            share_room -= other.queue.pools[pool] * (other.queue.namespace == candidate.queue.namespace)
        return min(starts, min(room, share_room) // candidate.queue.pools[pool])

    def _lacking(self, pool: PoolCapacity, place: _Place) -> Capacity | None:
        """Return the capacity that has no room for the pod, even if nothing is kept for others."""
        for capacity, amount in ((pool.shares[place.namespace].slots, place.slots), (pool.starts, 1)):
            if amount > self._ledger.free(capacity):
                return capacity
        return pool.slots if place.slots > self._ledger.free(pool.slots) else None

    def _next_wherever_they_lack_room(self) -> set[Candidate]:
        first, later = set[Candidate](), set[Candidate]()
        for pool, places in self._places.items():
            awaited: set[Capacity] = set()
            for place in places:
                if capacity := self._lacking(pool, place):
                    if isinstance(place.holder, Candidate):
                        (later if capacity in awaited else first).add(place.holder)
                    awaited.add(capacity)
        return first - later

    def _walk(self, pool: PoolCapacity, keepers: Collection[Candidate]) -> None:
        room, share_rooms = self._ledger.free(pool.slots), dict[str, int]()
        keeping_namespaces: set[str] = set()
        behind_unknown = False
        for place in self._places[pool]:
            holder, share = place.holder, pool.shares[place.namespace]
            share_room = share_rooms.setdefault(place.namespace, self._ledger.free(share.slots))
            verdict = Verdict()
            if isinstance(holder, Candidate):
                verdict = self.verdicts.setdefault(holder, verdict)
                self._room_at[holder, pool] = room, share_room
            lacking = self._lacking(pool, place)
            keeps = holder in keepers if isinstance(holder, Candidate) else holder.role is LineRole.KEEPS
            if isinstance(holder, Waiter) and place.slots > share.limit:
                # The limit has dropped below what this Job needs. It leaves the line when it is next in a plan.
                behind_unknown |= not keeps
            elif place.slots > share_room:
                verdict.blocked_by[pool] = lacking.why if lacking else pool.why_kept
                share_rooms[place.namespace] = 0
            elif lacking or place.slots > room:
                verdict.blocked_by[pool] = lacking.why if lacking else pool.why_kept
                room = 0
            elif behind_unknown:
                verdict.undecided_in.append(pool)
            elif keeps and place.namespace not in keeping_namespaces:
                verdict.keeps_in.append(pool)
                room -= 0 if keeping_namespaces else place.slots
                share_rooms[place.namespace] -= place.slots
                keeping_namespaces.add(place.namespace)
            elif isinstance(holder, Waiter) and not keeps:
                behind_unknown = True


def namespaces_to_plan(pool: PoolCapacity) -> list[str]:
    """Return the namespaces whose first waiting Job is not held up by the namespace's own limit, in line order."""
    share_rooms, found = dict[str, int](), []
    for place in PoolLine(pool, Ledger()).places():
        share = pool.shares[place.namespace]
        share_room = share_rooms.setdefault(place.namespace, share.slots.free)
        if isinstance(place.holder, Waiter) and place.holder.role is LineRole.KEEPS:
            share_rooms[place.namespace] -= place.slots if place.slots <= share.limit else 0
        elif not share_room < place.slots <= share.limit:
            found.append(place.namespace)
    return found


def serving_order(pool: PoolCapacity, waiters: Sequence[Waiter]) -> Iterator[Waiter]:
    """Yield the Job of each waiting run, in the order in which the pool serves them if no other limit interferes."""
    line, turns = PoolLine(pool, Ledger()), count(max((waiter.turn for waiter in waiters), default=0) + 1)
    by_id: Mapping[int, Waiter] = {waiter.job_id: waiter for waiter in waiters}
    runs_left = {waiter.job_id: waiter.runs for waiter in waiters}
    by_namespace: dict[str, list[tuple[int, int, int]]] = {}
    for waiter in sorted(waiters, key=order_of):
        by_namespace.setdefault(waiter.namespace, []).append(order_of(waiter))
    fronts = sorted(line.order_of(namespace, orders[0]) for namespace, orders in by_namespace.items())
    while fronts:
        _, namespace, priority, _, job_id = heapq.heappop(fronts)
        yield by_id[job_id]
        line.take(namespace, by_id[job_id].slots)
        runs_left[job_id] -= 1
        heapq.heappop(orders := by_namespace[namespace])
        if runs_left[job_id] > 0:
            heapq.heappush(orders, (priority, next(turns), job_id))
        if orders:
            heapq.heappush(fronts, line.order_of(namespace, orders[0]))
