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


def record(now: datetime, due: Sequence[Trigger]) -> None:
    earliest = min((trigger.next_due for trigger in due if trigger.next_due), default=now)
    latest.append(Poll(now, len(due), (now - earliest).total_seconds()))
