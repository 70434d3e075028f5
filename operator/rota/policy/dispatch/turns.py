"""Taking turns: between a Job's groups, and between namespaces and their Jobs."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import TypeVar

T = TypeVar("T")


def in_turn(ring: Iterable[Iterable[T]]) -> Iterator[T]:
    """The front member gives its first item and moves to the back; an empty one leaves."""
    members = deque(map(iter, ring))
    while members:
        member = members.popleft()
        for item in member:
            yield item
            members.append(member)
            break


def share(slots: int, demand: Iterable[tuple[str, int, int]]) -> list[int]:
    """A Job's id for each slot, from (namespace, id, slots wanted) with the longest wait first."""
    namespaces: dict[str, list[Iterable[int]]] = {}
    for namespace, job_id, wanted in demand:
        namespaces.setdefault(namespace, []).append(repeat(job_id, wanted))
    return list(islice(in_turn(map(in_turn, namespaces.values())), slots))


def by_last_turn(served: Iterable[T]) -> list[T]:
    """The order in which those served stand at the back afterwards."""
    return list(dict.fromkeys(reversed(list(served))))[::-1]
