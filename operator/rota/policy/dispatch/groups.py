"""The order of one Job's queue: by priority, then by the turns of its groups, and then first in, first out.

A group of weight 3 stays at the front for three starts, and then moves to the back. Each priority has turns of its
own, so an urgent run does not cost its group's other runs their place.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count, islice

from rota.model.queue_group import QueueGroup


class GroupRotation:
    """Gives out the turns of one Job's groups. Dispatch and the read API both use it."""

    def __init__(self, groups: Iterable[QueueGroup], weights: Mapping[str, int]) -> None:
        self._weights = weights
        self._heap = sorted((group.order, group) for group in groups)
        self.changed: dict[tuple[str, int], QueueGroup] = {}
        """The groups that were served and still have runs, by name and priority."""

    def front(self, has_room: Callable[[str], bool] = lambda _: True) -> QueueGroup | None:
        """Return the group whose turn it is. A group without room is passed over, and keeps its place."""
        while self._heap and not has_room(self._heap[0][1].name):
            heapq.heappop(self._heap)
        return self._heap[0][1] if self._heap else None

    def take_run(self, turns: Iterator[int]) -> None:
        """Take one run from the front group. `turns` yields places at the back."""
        _, group = heapq.heappop(self._heap)
        self.changed.pop((group.name, group.priority), None)
        if group.size > 1:
            if group.served + 1 < self._weights.get(group.name, 1):
                group = replace(group, size=group.size - 1, served=group.served + 1)
            else:
                group = replace(group, size=group.size - 1, served=0, turn=next(turns))
            self.changed[group.name, group.priority] = group
            heapq.heappush(self._heap, (group.order, group))


def with_turn_undone(group: QueueGroup, turn: int, returned_runs: int, weight: int) -> QueueGroup:
    """Move the group to this turn, and give it back the starts of the runs that have returned to the queue."""
    return replace(group, turn=turn, served=(group.served - returned_runs) % weight)


def serving_order(groups: Iterable[QueueGroup], weights: Mapping[str, int]) -> Iterator[QueueGroup]:
    """Yield the group of each run, in the order in which the runs start if nothing else arrives."""
    groups = list(groups)
    rotation = GroupRotation(groups, weights)
    turns = count(max((group.turn for group in groups), default=0) + 1)
    while group := rotation.front():
        yield group
        rotation.take_run(turns)


def runs_ahead(groups: Iterable[QueueGroup], weights: Mapping[str, int], own: QueueGroup, before: int) -> int:
    """Count what `serving_order` yields before a run that has `before` others ahead of it in its own group."""

    def first_turn(group: QueueGroup) -> int:
        return max(1, weights.get(group.name, 1) - group.served)

    def starts_in(turns: int, group: QueueGroup) -> int:
        return min(group.size, first_turn(group) + (turns - 1) * weights.get(group.name, 1)) if turns else 0

    earlier_turns = (
        0 if before < first_turn(own) else 1 + (before - first_turn(own)) // weights.get(own.name, 1)
    )
    return before + sum(
        group.size
        if group.priority > own.priority
        else starts_in(earlier_turns + (group.order < own.order), group)
        for group in groups
        if group.priority >= own.priority and group.order != own.order
    )


def places_in_line(
    groups: Iterable[QueueGroup], weights: Mapping[str, int], most: int
) -> dict[tuple[str, int], list[int]]:
    """Return which of the next `most` places go to the runs of each group, by the group's name and priority."""
    places: dict[tuple[str, int], list[int]] = {}
    for place, group in enumerate(islice(serving_order(groups, weights), most)):
        places.setdefault((group.name, group.priority), []).append(place)
    return places
