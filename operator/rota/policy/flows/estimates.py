"""Estimates when a cycle will finish, from how long its remaining tasks took in earlier cycles.

A task's time counts from the end of the tasks before it. So it covers its items, its checks and its usual waits.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from rota.model.cycle import Revision
from rota.policy.flows.graph import Graph
from rota.policy.runs.estimates import finish_of


class PastCycle(NamedTuple):
    start_time: datetime
    finish_times: Mapping[str, datetime]
    """By task."""


def seconds_by_task(graph: Graph, past_cycles: Iterable[PastCycle]) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {name: [] for name in graph.tasks}
    for cycle in past_cycles:
        for name in seconds.keys() & cycle.finish_times.keys():
            turn = _turn_of(graph, name, cycle.finish_times, cycle.start_time)
            seconds[name].append((cycle.finish_times[name] - turn).total_seconds())
    return seconds


def finish_of_cycle(
    graph: Graph,
    past_seconds: Mapping[str, Sequence[float]],
    *,
    start_time: datetime,
    revisions: Iterable[Revision],
    queued_until: Mapping[str, datetime],
    now: datetime,
) -> datetime | None:
    """Return the end of the longest path through the tasks that are left, or None if one of them is too new.

    `queued_until` has, for each task with queued runs, when the last of those is expected to finish.
    """
    latest = {revision.task: revision for revision in sorted(revisions, key=lambda revision: revision.number)}
    finish_times: dict[str, datetime] = {}
    failed = 0
    for task in graph.in_order:
        turn = _turn_of(graph, task.name, finish_times, start_time)
        revision = latest.get(task.name)
        if revision and revision.phase:
            finish_times[task.name] = revision.finish_time or turn
            failed |= 0 if revision.satisfied else graph.bit[task.name]
        elif graph.needs[task.name] & failed:
            finish_times[task.name] = turn
        elif expected := finish_of(turn, past_seconds[task.name], now):
            finish_times[task.name] = max(expected, queued_until.get(task.name, expected))
        else:
            return None
    return max([now, *finish_times.values()])


def _turn_of(graph: Graph, task: str, finish_times: Mapping[str, datetime], start_time: datetime) -> datetime:
    return max(
        [start_time, *(finish_times.get(name, start_time) for name in graph.names(graph.nearest[task]))]
    )
