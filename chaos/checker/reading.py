"""Answers the questions about the evidence that several rules ask."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from chaos.evidence import Evidence, History, Pod, Skip

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

HEAD_START_SECONDS = 0.25
"""A tick is decided up to this long before its due time. It may overlap or replace a run that ends in between."""


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def histories(evidence: Evidence) -> list[History]:
    """Return what each of the campaign's databases held in the end, oldest first."""
    return [*(loss.history for loss in evidence.losses), evidence.history]


def ticks_of(evidence: Evidence, skip: Skip) -> range:
    return range(skip.first, skip.last + 1, evidence.due_times[skip.schedule].step)


def skipped_ticks(evidence: Evidence) -> set[tuple[str, int, str]]:
    """Return the schedule, the due time and the reason of every skip in any database."""
    skips = (skip for history in histories(evidence) for skip in history.skips)
    return {(skip.schedule, due, skip.reason) for skip in skips for due in ticks_of(evidence, skip)}


def ended_before(earlier: Pod, later: Pod) -> bool:
    return earlier.closed is not None and earlier.closed < later.opened


def reacted_by(evidence: Evidence, time: float) -> float:
    """Return the time by which Rota must have reacted to something that happened at `time`.

    A fault can delay a reaction for any length of time, so only a quiet stretch sets a deadline. Rota gets twice
    the time that a pod may be late, because it must first notice and then act.
    """
    for stretch in evidence.quiet_stretches:
        if (deadline := max(time, stretch.began) + 2 * evidence.late_seconds) <= stretch.ended:
            return deadline
    return math.inf
