"""Bounds the work of a search by counting its steps.

Calendars can make a search as long as their author likes, and the leader searches on its event loop. A search
with a budget stops early, and reports how far it got. A step is about as much work as applying one of a
calendar's rules to one instant.
"""

from collections.abc import Callable, Hashable
from datetime import datetime
from typing import NamedTuple

from rota.timing.clock import DAY, to_datetime

SEARCH_STEPS = 6000
STEPS_FOR_A_YEAR_OF_HOLIDAYS = 500
STEPS_FOR_A_YEAR_OF_A_ZONE = 100

_YEAR = 366 * DAY
# Every search needs the present year and often the next, so those are usually loaded already.
_FREE_YEARS = 2


class OutOfStepsError(Exception):
    """A search has used up its budget. What it looked for is not before the instant `reached`."""

    def __init__(self, reached: int) -> None:
        super().__init__(reached)
        self.reached = reached


class Budget:
    """Counts the steps of one search. Its methods raise OutOfStepsError once there are too many."""

    __slots__ = ("_limit", "_paid_for", "_years", "spent")

    def __init__(self, limit: float = float("inf")) -> None:
        self._limit = limit
        self._paid_for: set[Hashable] = set()
        self._years: set[int] = set()
        self.spent = 0

    def spend(self, steps: int, reached: int) -> None:
        self.spent += steps
        if self.spent > self._limit:
            raise OutOfStepsError(reached)

    def pays_for(self, result: Hashable) -> bool:
        """Whether this is the first time that the search needs a result that is cached afterwards."""
        is_new = result not in self._paid_for
        self._paid_for.add(result)
        return is_new

    def spend_on_year(self, steps: int, reached: int) -> None:
        """Pays for loading the holidays and clock changes of the year that the search has reached."""
        if (year := reached // _YEAR) not in self._years:
            self._years.add(year)
            if len(self._years) > _FREE_YEARS:
                self.spend(steps, reached)


class Outlook(NamedTuple):
    """The result of a search with a budget. If neither time is set, what it looked for never comes."""

    time: datetime | None = None
    none_before: datetime | None = None
    """If the budget ran out, how far the search got."""
    steps: int = 0


def search(find: Callable[[Budget], int | None]) -> Outlook:
    """Runs a search with a budget of SEARCH_STEPS."""
    budget = Budget(SEARCH_STEPS)
    try:
        found = find(budget)
    except OutOfStepsError as error:
        return Outlook(none_before=to_datetime(error.reached), steps=budget.spent)
    return Outlook(None if found is None else to_datetime(found), steps=budget.spent)


class LastSearch:
    """Remembers the result of a search, for later searches of the same thing that start a little later."""

    __slots__ = ("_last",)

    def __init__(self) -> None:
        self._last = range(0), Outlook()

    def recall(self, start: int) -> Outlook | None:
        starts, outlook = self._last
        return outlook._replace(steps=0) if start in starts else None

    def keep(self, starts: range, outlook: Outlook) -> Outlook:
        self._last = starts, outlook
        return outlook
