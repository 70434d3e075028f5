"""Decides how long before a due time the leader begins to work on it.

In that time it fires and dispatches as if the due time had come, so that only the creates and releases are left.
"""

from datetime import datetime, timedelta

MOST_TICKS_COUNTED = 100

_LONGEST = timedelta(milliseconds=250)
_FOR_ANY_TICK, _PER_TICK = timedelta(milliseconds=50), timedelta(milliseconds=3)


def head_start(due_time: datetime, ticks: int, *, busy: bool) -> timedelta:
    """The other loops wait during a head start. Only whole seconds get one, so that they cannot be starved.

    While the leader is `busy`, even a single tick needs the longest one, because it waits behind other batches.
    """
    if due_time.microsecond:
        return timedelta()
    return _LONGEST if busy else min(_FOR_ANY_TICK + ticks * _PER_TICK, _LONGEST)
