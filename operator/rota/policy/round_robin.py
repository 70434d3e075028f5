"""Round-robin order, which keeps one namespace or one Job from filling a batch."""

from collections import deque
from collections.abc import Iterable, Iterator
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
