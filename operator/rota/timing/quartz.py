"""Parses six- and seven-field expressions as the Quartz documentation describes them."""

import re
from dataclasses import replace
from functools import lru_cache

from rota.timing import fields
from rota.timing.clock import FIRST_YEAR, LAST_YEAR
from rota.timing.fields import DAY_OF_MONTH, QUARTZ_WEEKDAY, ExpressionError, Field
from rota.timing.pattern import Days, Pattern, Times

_YEAR = Field("year", FIRST_YEAR, LAST_YEAR)
_LAST_DAY = re.compile(r"L(?:-([0-9]{1,9}))?(W)?")
_MOST_DAYS_BEFORE_LAST = 30


@lru_cache(maxsize=4096)
def parse_quartz(expression: str) -> Pattern:
    fields.refuse_zone_prefix(expression)
    words = expression.upper().split()
    _check_field_count(words)
    second, minute, hour, day, month, weekday, year = [*words, "*"][:7]
    times = Times(
        seconds=_read_field(fields.SECOND, second),
        minutes=_read_field(fields.MINUTE, minute),
        hours=_read_field(fields.HOUR, hour),
    )
    if (day == "?") == (weekday == "?"):
        raise ExpressionError(
            "exactly one of day of month and day of week must be ?, as in '0 0 12 * * ?' or '0 0 12 ? * MON'"
        )
    days = _read_days_of_month(day) if weekday == "?" else _read_weekdays(weekday)
    years = () if year == "*" else _read_field(_YEAR, year)
    return Pattern(replace(days, months=_read_field(fields.MONTH, month), years=years), times)


def _check_field_count(words: list[str]) -> None:
    if len(words) not in (6, 7):
        is_cron = len(words) == 5 or (words and words[0].startswith("@"))
        raise ExpressionError(
            "needs six or seven fields (second, minute, hour, day of month, month, day of week, year) "
            f"but has {len(words)}{'; five fields and macros belong under cron' if is_cron else ''}"
        )


def _read_days_of_month(word: str) -> Days:
    if "," in word and ("L" in word or "W" in word):
        raise DAY_OF_MONTH.error("L and W cannot be part of a list; use a second schedule, or recurrence")
    if last := _LAST_DAY.fullmatch(word):
        before_last = int(last[1] or 0)
        if before_last > _MOST_DAYS_BEFORE_LAST:
            raise DAY_OF_MONTH.error(f"L can be followed by at most -{_MOST_DAYS_BEFORE_LAST}")
        return Days(days_of_month=(-1 - before_last,), nearest_weekday=bool(last[2]))
    if word == "W":
        raise DAY_OF_MONTH.error("W needs a day before it, as in 15W")
    if word.endswith("W"):
        return Days(days_of_month=(DAY_OF_MONTH.value(word[:-1]),), nearest_weekday=True)
    days = _read_field(DAY_OF_MONTH, word)
    return Days(days_of_month=days if len(days) < 31 else ())


def _read_weekdays(word: str) -> Days:
    if "," in word and ("L" in word or "#" in word):
        raise QUARTZ_WEEKDAY.error("L and # cannot be part of a list; use a second schedule")
    name, marked, position = word.partition("#")
    if marked:
        if position not in ("1", "2", "3", "4", "5"):
            raise QUARTZ_WEEKDAY.error(f"# must be followed by 1 to 5, not {position!r}")
        return Days(weekdays=(_from_monday(QUARTZ_WEEKDAY.value(name)),), nth_weekday=int(position))
    if word != "L" and word.endswith("L"):
        return Days(weekdays=(_from_monday(QUARTZ_WEEKDAY.value(word[:-1])),), nth_weekday=-1)
    # On its own, L is the last day of the week.
    weekdays = _read_field(QUARTZ_WEEKDAY, "SAT" if word == "L" else word)
    return Days(weekdays=tuple(sorted(map(_from_monday, weekdays))) if len(weekdays) < 7 else ())


def _from_monday(quartz_weekday: int) -> int:
    return (quartz_weekday - 2) % 7


def _read_field(field: Field, word: str) -> tuple[int, ...]:
    values = {value for item in word.split(",") if item for value in _read_item(field, item)}
    if not values:
        raise field.error(f"{word!r} names no value")
    return tuple(sorted(values))


def _read_item(field: Field, item: str) -> list[int]:
    if item == "?":
        raise field.error("? can only stand alone, for day of month or day of week")
    if item == "H":
        raise field.error("H works only under cron")
    span, slash, step_text = item.partition("/")
    step = field.step(step_text) if slash else 1
    if step > field.high:
        raise field.error(f"a step can be at most {field.high}; for longer intervals use every")
    if span in ("*", ""):
        low, high = field.low, field.high
    else:
        first, dash, last = span.partition("-")
        low = field.value(first)
        high = field.value(last) if dash else field.high if slash else low
        if step == 0 and not dash:
            # Expression generators write "0/0" to mean "at 0", and Quartz reads it that way.
            return [low]
    if step == 0:
        raise field.error("the step after / must be at least 1")
    if low > high and field is _YEAR:
        raise field.error(f"{span} runs backwards")
    # A range that runs backwards wraps around, as in FRI-MON.
    size = field.high - field.low + 1
    return [field.low + (low - field.low + n) % size for n in range(0, (high - low) % size + 1, step)]
