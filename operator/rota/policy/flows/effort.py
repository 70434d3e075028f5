"""Counts the work of a decision about a flow, so that the decision can stop before it blocks the leader.

A unit is about as much work as looking up one name. The count depends only on the input, never on a clock.
"""

from dataclasses import dataclass

CHARACTERS_PER_UNIT = 100
UNITS_PER_DECISION = 20_000


@dataclass(slots=True)
class Effort:
    limit: float = UNITS_PER_DECISION
    spent: int = 0

    @property
    def exhausted(self) -> bool:
        return self.spent >= self.limit
