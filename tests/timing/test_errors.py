"""A mistake is refused with its field and a way to put it right, and never with another exception."""

import random
from datetime import UTC, datetime

import pytest

from rota.resources.base import parse
from rota.resources.calendar import JobCalendarSpec
from rota.resources.errors import SpecError
from rota.timing import check_calendar, preview

NOW = datetime(2027, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("spec", "field", "advice"),
    [
        ({"cron": "0 0 12 * * ?"}, "cron", "belongs under quartz"),
        ({"quartz": "0 12 * * *"}, "quartz", "belong under cron"),
        ({"cron": "CRON_TZ=Asia/Tokyo 0 9 * * *"}, "cron", "set timeZone: Asia/Tokyo"),
        ({"cron": "0 0 30 2 *"}, "cron", "the 30th of February never occurs"),
        ({"quartz": "0 0 0 29 2 ? 2027"}, "quartz", "the 29th of February in 2027 never occurs"),
        ({"cron": "0 0 LW * *"}, "cron", "Quartz syntax"),
        ({"cron": "0 22-2 * * *"}, "cron", "write 22-23,0-2"),
        ({"cron": "@DAILY"}, "cron", "write @daily"),
        ({"cron": "@every soon"}, "cron", "a duration such as"),
        ({"quartz": "0 0 12 ? * 0"}, "quartz", "1 is Sunday"),
        ({"quartz": "0 0 12 * * *"}, "quartz", "must be ?"),
        ({"cron": "@daily", "timeZone": "Europe/Warsow"}, "timeZone", "did you mean Europe/Warsaw?"),
        ({"cron": "@daily", "timeZone": "new york"}, "timeZone", "did you mean America/New_York?"),
        ({"cron": "@daily", "timeZone": "GMT+2"}, "timeZone", "instead of an offset"),
        ({"cron": "@daily", "timeZone": "../zones"}, "timeZone", "not an IANA time zone"),
        ({"cron": "@daily", "calendars": ["office"]}, "calendars", "office was not given"),
        ({"cron": "@daily", "timezone": "UTC"}, "timezone", "unknown field"),
        ({"every": "1500ms"}, "every", "whole number of seconds"),
        ({"at": "2300-01-01T00:00:00Z"}, "at", "2199"),
        ({"at": "2027-01-01T00:00:00Z", "notBefore": "2028-01-01T00:00:00Z"}, "at", "never be due"),
        ({"recurrence": {}}, "recurrence", "is empty"),
        ({"recurrence": {"daysOfWeek": ["Tues"]}}, "recurrence.daysOfWeek", "did you mean Tue?"),
        ({"recurrence": {"daysOfMonth": [0]}}, "recurrence.daysOfMonth", "1 to 31"),
        ({"recurrence": {"businessDays": [24]}}, "recurrence", "24th working day of the month never occurs"),
        ({"recurrence": {"everyDays": 7, "daysOfWeek": ["Mon"]}}, "recurrence", "never occurs"),
    ],
)
def test_schedule_error_teaches(spec, field, advice):
    with pytest.raises(SpecError) as refusal:
        preview(spec, after=NOW, count=1)
    assert refusal.value.field == field
    assert advice in refusal.value.cause


@pytest.mark.parametrize(
    ("exclude", "field", "advice"),
    [
        ({"country": "Polnd"}, "country", "did you mean PL?"),
        ({"country": "DE", "subdivision": "Bayren"}, "subdivision", "did you mean BY?"),
        ({"country": "DE", "subdivision": "XX"}, "subdivision", "BW, BY"),
        ({"subdivision": "BY"}, "subdivision", "needs exclude.country"),
        ({"dates": ["2027-02-30"]}, "dates", "such as 2027-05-04"),
        ({"dates": ["04/05/2027"]}, "dates", "such as 2027-05-04"),
        ({"annual": ["24-12"]}, "annual", "such as 12-24"),
        ({"windows": [{"days": ["Sonday"]}]}, "windows[0].days", "did you mean"),
    ],
)
def test_calendar_error_teaches(exclude, field, advice):
    with pytest.raises(SpecError) as refusal:
        check_calendar(parse(JobCalendarSpec, {"exclude": exclude}))
    assert refusal.value.field == f"exclude.{field}"
    assert advice in refusal.value.cause


def test_invalid_calendar_is_named_by_the_schedule_that_uses_it(timetable):
    with pytest.raises(SpecError, match="calendars: JobCalendar office is invalid: timeZone"):
        timetable({"cron": "@daily"}, office={"timeZone": "Mars"})


def test_naive_time_is_refused():
    with pytest.raises(ValueError, match="after: needs a time zone"):
        preview({"cron": "@daily"}, after=datetime(2027, 1, 1), count=1)


PIECES = [
    *"**?,,--//#LWH()@+. \t0123579",
    *[
        "31",
        "60",
        "2027",
        "9" * 30,
        "MON",
        "feb",
        "H(1-5)",
        "L-",
        "@every ",
        "1h",
        "TZ=",
        "²",
        "٣",
        "İ",
        "\0",
    ],
]


@pytest.mark.parametrize(("form", "valid"), [("cron", "0 9 * * *"), ("quartz", "0 0 9 ? * * *")])
def test_mangled_expression_works_or_is_refused(timetable, form, valid):
    rng, accepted = random.Random(1), 0
    for _ in range(5000):
        words = valid.split()
        for index in rng.sample(range(len(words)), rng.randint(1, 2)):
            words[index] = "".join(rng.choices(PIECES, k=rng.randint(1, 4)))
        try:
            table = timetable({form: " ".join(words)})
        except SpecError as error:
            assert error.field == form
        else:
            tick = table.next_after(NOW)
            assert tick is None or table.count(NOW, tick) == 1
            assert table.summary.endswith("(UTC)")
            accepted += 1
    assert accepted > 100
