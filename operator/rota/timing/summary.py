"""Describes a schedule in plain English.

The text is built from the compiled form, so it says what will really happen.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo

from rota.timing.clock import DAY, END_OF_TIME, HOUR, LAST_YEAR, MINUTE
from rota.timing.names import MONTHS, WEEKDAYS
from rota.timing.pattern import ALL_HOURS, ALL_MONTHS, Days, Times
from rota.timing.ticks import Interval, Once, Ticks

_MAX_LISTED = 6


def describe_ticks(ticks: Ticks, zone: ZoneInfo) -> str:
    if isinstance(ticks, Once):
        return f"Once, at {_format_instant(ticks.instant, zone)} ({zone.key})"
    if isinstance(ticks, Interval):
        return f"Every {_duration(ticks.seconds)} ({zone.key})"
    times, days = _describe_times(ticks.pattern.times), describe_days(ticks.pattern.days)
    if days == "every day" and "every" in times.lower():
        return f"{times} ({zone.key})"
    return f"{times} {days} ({zone.key})"


def describe_bounds(start: int, end: int, zone: ZoneInfo) -> str:
    since = f", from {_format_instant(start, zone)}" if start > 0 else ""
    return since + (f", until {_format_instant(end - 1, zone)}" if end < END_OF_TIME else "")


def describe_calendars(names: Sequence[str], *, defers: bool) -> str:
    if not names:
        return ""
    return f", {'deferring' if defers else 'skipping'} times excluded by {_join(names, 'or')}"


def describe_days(days: Days) -> str:
    rules = [rule for rule in (_days_of_month(days), _weekdays(days), _business_days(days)) if rule]
    text = " and ".join(f"on {rule}" for rule in rules)
    if len(rules) > 1 and not days.either_day:
        text = f"on days that are {' and also '.join(rules)}"
    if days.every_days > 1:
        text = f"every {days.every_days} days" + (f", only {text}" if text else "")
    text = text or "every day"
    if days.months != ALL_MONTHS:
        months = _list_with_ranges(days.months, lambda number: MONTHS[number - 1])
        if len(rules) == 1 and text.endswith(" of the month"):
            text = f"{text.removesuffix('the month')}{months}"
        else:
            text += f"{',' if len(rules) > 1 else ''} in {months}"
    return text + (f" in {_years(days.years)}" if days.years else "")


def _describe_times(times: Times) -> str:
    def clock(index: int) -> str:
        hour, rest = divmod(times.nth(index), HOUR)
        return f"{hour:02}:{rest // MINUTE:02}" + (f":{rest % MINUTE:02}" if times.seconds != (0,) else "")

    if len(times) <= _MAX_LISTED:
        return f"At {_join([clock(index) for index in range(len(times))])}"
    units = [(times.seconds, "second", 60), (times.minutes, "minute", 60), (times.hours, "hour", 24)]
    while units[0][0] == (0,):
        del units[0]
    span = ""
    repeats = len(times.hours) > 1 or _even_step(times.minutes, 60)
    if repeats and times.hours != ALL_HOURS and len(_consecutive(times.hours)) == 1:
        span = f" from {clock(0)} to {clock(len(times) - 1)}"
        units[-1] = (ALL_HOURS, "hour", 24)
    phrases = [_describe_unit(*units[0])]
    for values, name, size in units[1:]:
        # "Every 5 minutes of every hour" says no more than "every 5 minutes".
        if len(values) < size or not phrases[-1].startswith("every"):
            phrases.append(_describe_unit(values, name, size))
    if len(phrases) == 1 and (step := _even_step(units[0][0], units[0][2])) > 1:
        phrases = [f"every {step} {units[0][1]}s"]
    text = " of ".join(phrases) + span
    return text.capitalize() if text.startswith("every") else f"At {text}"


def _describe_unit(values: tuple[int, ...], name: str, size: int) -> str:
    if step := _even_step(values, size):
        return f"every {name}" if step == 1 else f"every {_ordinal(step)} {name}"
    return f"{name}{'s' if len(values) > 1 else ''} {_list_with_ranges(values, str)}"


def _even_step(values: tuple[int, ...], size: int) -> int:
    """Returns the step if the values divide their unit evenly from 0, and otherwise 0.

    For example, */7 does not mean "every 7 minutes", because the last interval of each hour is shorter.
    """
    step = size // len(values)
    return step if len(values) > 1 and size % step == 0 and values == tuple(range(0, size, step)) else 0


def _days_of_month(days: Days) -> str:
    if days.last_day:
        days = replace(days, days_of_month=(*days.days_of_month, -1))
    if not days.days_of_month:
        return ""
    noun = " day" if days.days_of_month[-1] < 0 else ""
    nearest = "the weekday nearest " if days.nearest_weekday else ""
    if nearest and days.days_of_month == (-1,):
        return "the last weekday of the month"
    return f"{nearest}the {_list_with_ranges(days.days_of_month, _ordinal)}{noun} of the month"


def _weekdays(days: Days) -> str:
    names = _list_with_ranges(days.weekdays, WEEKDAYS.__getitem__) if days.weekdays else ""
    if positioned := [
        f"the {_ordinal(position)} {WEEKDAYS[weekday]}" for position, weekday in days.nth_weekdays
    ]:
        return f"{_join([names, *positioned] if names else positioned)} of the month"
    return f"the {_ordinal(days.nth_weekday)} {names} of the month" if days.nth_weekday else names


def _business_days(days: Days) -> str:
    return (
        f"the {_list_with_ranges(days.business.positions, _ordinal)} working day of the month"
        if days.business
        else ""
    )


def _years(years: tuple[int, ...]) -> str:
    steps = {later - earlier for earlier, later in pairwise(years)}
    if len(years) > _MAX_LISTED and len(steps) == 1 and years[-1] + (step := steps.pop()) > LAST_YEAR:
        return f"every {'year' if step == 1 else f'{_ordinal(step)} year'} from {years[0]}"
    return _list_with_ranges(years, str)


def _list_with_ranges(values: Sequence[int], word: Callable[[int], str]) -> str:
    """Lists values, and shortens three or more consecutive ones to "first to last"."""
    parts: list[str] = []
    for group in _consecutive(values):
        parts += [f"{word(group[0])} to {word(group[-1])}"] if len(group) > 2 else map(word, group)
    return _join(parts)


def _consecutive(values: Sequence[int]) -> list[list[int]]:
    groups = groupby(enumerate(values), key=lambda pair: pair[1] - pair[0])
    return [[value for _, value in group] for _, group in groups]


def _join(parts: Sequence[str], conjunction: str = "and") -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} {conjunction} {parts[-1]}"


def _ordinal(number: int) -> str:
    if number < 0:
        return "last" if number == -1 else f"{_ordinal(-number)}-to-last"
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def _duration(seconds: int) -> str:
    parts = []
    for name, size in (("day", DAY), ("hour", HOUR), ("minute", MINUTE), ("second", 1)):
        count, seconds = divmod(seconds, size)
        if count:
            parts.append(f"{count} {name}{'s' if count > 1 else ''}")
    text = " ".join(parts)
    # An interval is elapsed time. Calling it "every day" would promise a fixed wall-clock time.
    return "24 hours" if text == "1 day" else text.removeprefix("1 ") if len(parts) == 1 else text


def _format_instant(instant: int, zone: ZoneInfo) -> str:
    return datetime.fromtimestamp(instant, zone).strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00")
