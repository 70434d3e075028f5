"""Parses five-field cron as a Kubernetes CronJob does. It also accepts weekday 7, full names and H.

It also accepts the extensions that Airflow has from croniter: L for the last day of the month, L5 for the last
Friday, and 5#3 for the third Friday.
"""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from hashlib import sha256
from typing import TypeVar

from rota.timing import fields
from rota.timing.fields import ExpressionError, Field
from rota.timing.pattern import Days, Pattern, Times

T = TypeVar("T", int, tuple[int, int])

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FIELDS = (fields.MINUTE, fields.HOUR, fields.DAY_OF_MONTH, fields.MONTH, fields.CRON_WEEKDAY)
_HAS_HASH = re.compile(r"(?<![a-z])h(?![a-z])", re.IGNORECASE)
_HASH = re.compile(r"h(?:\((\w+)-(\w+)\))?", re.IGNORECASE)
_QUARTZ_ONLY = re.compile(r"L(-\d+)?W?|\d+W|(\d|[a-z]{3})L|\w+#\d+", re.IGNORECASE)
_NTH_WEEKDAY = re.compile(
    r"(?P<last>L)?(?P<first>[0-9]|[a-z]{3,9})(?:-(?P<through>[0-9]|[a-z]{3,9}))?(?:#(?P<nth>[0-9]{1,9}))?",
    re.IGNORECASE,
)
_SHORTEST_MONTH = 28
_CRON_SATURDAY = 6

_UNIT_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_DURATION_PART = rf"([0-9]{{1,18}}(?:\.[0-9]{{0,18}})?|\.[0-9]{{1,18}})({'|'.join(_UNIT_NANOSECONDS)})"


def parse_cron(expression: str, seed: str = "") -> Pattern | int:
    """Returns the pattern, or for `@every` the seconds between due times. `seed` decides what H stands for."""
    # Without H the seed is left out, so that all schedules with this expression share one pattern.
    return _parse(expression, seed if _HAS_HASH.search(expression) else "")


@lru_cache(maxsize=4096)
def _parse(expression: str, seed: str) -> Pattern | int:
    fields.refuse_zone_prefix(expression)
    words = expression.split()
    if words[:1] == ["@every"]:
        return _read_duration("".join(words[1:]))
    if words and words[0].startswith("@"):
        words = _expand_macro(" ".join(words))
    _check_field_count(len(words))
    last_day, plain_days = _split_off(words[2], _read_last_day)
    nth_weekdays, plain_weekdays = _split_off(words[4], _read_nth_weekdays)
    plain_words = (*words[:2], plain_days, words[3], plain_weekdays)
    minutes, hours, days, months, weekdays = (
        () if word is None else _read_field(field, word, seed)
        for field, word in zip(_FIELDS, plain_words, strict=True)
    )
    # CronJob joins the day fields with "or" unless one is a bare star: 1-31 is not the same as *.
    either_day = not _has_bare_star(words[2]) and not _has_bare_star(words[4])
    weekdays = tuple(sorted({(weekday - 1) % 7 for weekday in weekdays}))
    if either_day and (len(days) == 31 or len(weekdays) == 7):
        days, weekdays, last_day, nth_weekdays, either_day = (), (), (), (), False
    rule = Days(
        months=months,
        days_of_month=days if len(days) < 31 else (),
        weekdays=weekdays if len(weekdays) < 7 else (),
        last_day=bool(last_day) and len(days) < 31,
        nth_weekdays=nth_weekdays if len(weekdays) < 7 else (),
        either_day=either_day,
    )
    return Pattern(rule, Times(hours, minutes, (0,)))


def _split_off(word: str, read: Callable[[str], list[T]]) -> tuple[tuple[T, ...], str | None]:
    """Returns what `read` makes of the field's extensions, and the rest of the field, or None if there is no rest."""
    read_items = {item: read(item) for item in word.split(",")}
    found = tuple(sorted({value for values in read_items.values() for value in values}))
    rest = ",".join(item for item, values in read_items.items() if item and not values)
    return (found, rest or None) if found else ((), word)


def _read_last_day(item: str) -> list[int]:
    return [-1] if item.upper() == "L" else []


def _read_nth_weekdays(item: str) -> list[tuple[int, int]]:
    """Reads L5, 5#3 or 1-5#3 as pairs of a position in the month and a weekday, where Monday is 0."""
    field = fields.CRON_WEEKDAY
    if not (parts := _NTH_WEEKDAY.fullmatch(item)) or bool(parts["last"]) == bool(parts["nth"]):
        return []
    if parts["nth"] and not 1 <= int(parts["nth"]) <= 5:
        raise field.error(f"the number after # must be from 1 to 5, not {parts['nth']}")
    low, high = _read_range(field, parts["first"], parts["through"] or parts["first"])
    return [(int(parts["nth"] or -1), (weekday - 1) % 7) for weekday in range(low, high + 1)]


def _expand_macro(macro: str) -> list[str]:
    if macro in _MACROS:
        return _MACROS[macro].split()
    if macro.lower() in _MACROS:
        raise ExpressionError(f"macros are lower case: write {macro.lower()}")
    raise ExpressionError(f"{macro!r} is not one of {', '.join(_MACROS)} or @every DURATION")


def _check_field_count(count: int) -> None:
    if count != len(_FIELDS):
        hint = "; an expression that starts with seconds belongs under quartz" if count in (6, 7) else ""
        raise ExpressionError(
            f"needs five fields (minute, hour, day of month, month, day of week) but has {count}{hint}"
        )


def _read_duration(text: str) -> int:
    """Parses Go's duration syntax. Like CronJob, it drops fractions of a second and returns at least 1."""
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ExpressionError(f"@every needs a duration such as 90s or 1h30m, not {text!r}")
    total = sum(Fraction(size) * _UNIT_NANOSECONDS[unit] for size, unit in re.findall(_DURATION_PART, text))
    return max(1, total // _UNIT_NANOSECONDS["s"])


def _has_bare_star(word: str) -> bool:
    return any(re.fullmatch(r"[*?](/\+?0*1)?", item) for item in word.split(","))


def _read_field(field: Field, word: str, seed: str) -> tuple[int, ...]:
    values = {value for item in word.split(",") if item for value in _read_item(field, item, seed)}
    if not values:
        raise field.error(f"{word!r} names no value")
    return tuple(sorted(values))


def _read_item(field: Field, item: str, seed: str) -> range:
    span, slash, step_text = item.partition("/")
    step = field.step(step_text) if slash else 1
    if step == 0:
        raise field.error("the step after / must be at least 1")
    # Weekday 7 counts only when it is written out. Otherwise 1/2 would include Sunday.
    top = _CRON_SATURDAY if field is fields.CRON_WEEKDAY else field.high
    if span in ("*", "?"):
        return range(field.low, top + 1, step)
    if hashed := _HASH.fullmatch(span):
        low, high = _read_range(field, hashed[1], hashed[2]) if hashed[1] else (field.low, top)
        return _hashed_values(field, low, high, step if slash else None, seed, bounded=bool(hashed[1]))
    if field in (fields.DAY_OF_MONTH, fields.CRON_WEEKDAY) and _QUARTZ_ONLY.fullmatch(span):
        raise field.error(
            f"{span!r} is Quartz syntax: use quartz, or L as the day of the month, or L5 or 5#3 as the weekday"
        )
    first, dash, last = span.partition("-")
    low, high = _read_range(field, first, last if dash else first)
    return range(low, (max(top, low) if slash and not dash else high) + 1, step)


def _read_range(field: Field, first: str, last: str) -> tuple[int, int]:
    low, high = field.value(first), field.value(last)
    if low > high:
        parts = f"{low}-{field.high}" + (f",{field.low}-{high}" if high > field.low else f",{high}")
        raise field.error(f"{first}-{last} runs backwards; write {parts}")
    return low, high


def _hashed_values(field: Field, low: int, high: int, step: int | None, seed: str, *, bounded: bool) -> range:
    """Returns the values that H stands for.

    Changing this would move the due times of every schedule that uses H.
    """
    number = int.from_bytes(sha256(f"{seed}\n{field.name}".encode()).digest()[:8])
    if field is fields.DAY_OF_MONTH and not bounded:
        high = _SHORTEST_MONTH
    size = high - low + 1
    step = min(step or size, size)
    return range(low + number % step, high + 1, step)
