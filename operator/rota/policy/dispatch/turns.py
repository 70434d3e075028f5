"""Round-robin order, used between a Job's groups and between namespaces and their Jobs."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import TypeVar

T = TypeVar("T")


def round_robin(queues: Iterable[Iterable[T]]) -> Iterator[T]:
    """Yield one item from each queue in turn, until all of the queues are empty."""
    rotation = deque(map(iter, queues))
    while rotation:
        queue = rotation.popleft()
        for item in queue:
            yield item
            rotation.append(queue)
            break


def share_slots(slots: int, demand: Iterable[tuple[str, int, int]]) -> list[int]:
    """Share out the slots evenly between namespaces, and within a namespace between its Jobs.

    `demand` has (namespace, Job id, slots wanted), with the Job that has waited longest first. The result has
    one Job id for each slot that is given out.
    """
    namespaces: dict[str, list[Iterable[int]]] = {}
    for namespace, job_id, wanted in demand:
        namespaces.setdefault(namespace, []).append(repeat(job_id, wanted))
    return list(islice(round_robin(map(round_robin, namespaces.values())), slots))


def order_by_last_served(served: Iterable[T]) -> list[T]:
    """Return the distinct items, ordered by when each was last served.

    This is the order in which they move to the back of the rotation.
    """
    return list(dict.fromkeys(reversed(list(served))))[::-1]
