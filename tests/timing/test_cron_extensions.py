"""Tests L, L5 and 5#3 against the calendar, day by day."""

import calendar
from datetime import UTC, date, datetime, timedelta
from itertools import takewhile

import pytest

from rota.resources.base import parse
from rota.resources.schedule import Timing
from rota.timing import compile_schedule


def days_left(day):
    return calendar.monthrange(day.year, day.month)[1] - day.day


def is_nth(day, position, *weekdays):
    return day.isoweekday() in weekdays and (day.day + 6) // 7 == position


@pytest.mark.parametrize(
    ("fields", "matches", "words"),
    [
        ("L * *", lambda day: days_left(day) == 0, "on the last day of the month"),
        (
            "15,l * *",
            lambda day: days_left(day) == 0 or day.day == 15,
            "on the 15th and last day of the month",
        ),
        (
            "* * L5",
            lambda day: day.isoweekday() == 5 and days_left(day) < 7,
            "on the last Friday of the month",
        ),
        ("* * fri#3", lambda day: is_nth(day, 3, 5), "on the 3rd Friday of the month"),
        ("* 2 7#5", lambda day: is_nth(day, 5, 7) and day.month == 2, "on the 5th Sunday of February"),
        ("* * 1-2#1", lambda day: is_nth(day, 1, 1, 2), "on the 1st Monday and the 1st Tuesday of the month"),
        (
            "* * 6,0#2",
            lambda day: day.isoweekday() == 6 or is_nth(day, 2, 7),
            "on Saturday and the 2nd Sunday",
        ),
        (
            "L * 1#1",
            lambda day: days_left(day) == 0 or is_nth(day, 1, 1),
            "of the month and on the 1st Monday",
        ),
        ("L * 0-6", lambda day: True, "every day"),
    ],
)
def test_an_extension_means_the_days_that_it_does_in_airflow(fields, matches, words):
    timetable = compile_schedule(parse(Timing, {"cron": f"0 12 {fields}"}))
    times = takewhile(lambda time: time.year < 2033, timetable.runs_after(datetime(2027, 1, 1, tzinfo=UTC)))
    days = (date(2027, 1, 1) + timedelta(days=number) for number in range(2192))
    assert [time.date() for time in times] == list(filter(matches, days))
    assert words in timetable.summary
