"""Remembers the fire loop's latest polls for due triggers, which the status page shows."""

from collections import deque
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from rota.model.trigger import Trigger


class Poll(NamedTuple):
    time: datetime
    triggers: int
    """How many triggers were due."""
    lag: float
    """How many seconds the earliest of them was overdue."""


latest: deque[Poll] = deque(maxlen=100)


def record(now: datetime, due_triggers: Sequence[Trigger]) -> None:
    earliest_due_time = min(
        (trigger.next_due_time for trigger in due_triggers if trigger.next_due_time), default=now
    )
    latest.append(Poll(now, len(due_triggers), (now - earliest_due_time).total_seconds()))
