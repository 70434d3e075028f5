"""English names of weekdays and months, and suggestions for a name that is mistyped."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

from rota.resources.errors import SpecError

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip


def number_names(names: Sequence[str], first: int) -> dict[str, int]:
    """Maps each name, both abbreviated and in full, in lower case, to its number."""
    return {form.lower(): number for number, name in enumerate(names, first) for form in (name[:3], name)}


WEEKDAY_NUMBERS = number_names(WEEKDAYS, 0)
MONTH_NUMBERS = number_names(MONTHS, 1)


def suggestion(typed: str, spellings: Mapping[str, str]) -> str:
    """Returns a "did you mean" clause for the closest match to `typed`, or "" if nothing is close.

    `spellings` maps lower-case names to the text to suggest.
    """
    nearest = get_close_matches(typed.strip().lower()[:64], spellings, n=1)
    return f"; did you mean {spellings[nearest[0]]}?" if nearest else ""


def read_weekdays(names: Iterable[str], field: str) -> tuple[int, ...]:
    """Parses weekday names into numbers, where Monday is 0."""
    return _read_names(names, WEEKDAY_NUMBERS, field, "a weekday such as Mon or Monday")


def read_months(names: Iterable[str], field: str) -> tuple[int, ...]:
    return _read_names(names, MONTH_NUMBERS, field, "a month such as Jan or January")


def _read_names(names: Iterable[str], numbers: Mapping[str, int], field: str, wanted: str) -> tuple[int, ...]:
    found = set()
    for name in names:
        number = numbers.get(name.strip().lower())
        if number is None:
            hint = suggestion(name, {known: known.title() for known in numbers})
            raise SpecError(field, f"{name!r} is not {wanted}{hint}")
        found.add(number)
    return tuple(sorted(found))
