"""Tests calendars and a Job's hours with examples."""

from datetime import date, datetime, timedelta

import pytest

from rota.resources.base import parse
from rota.resources.calendar import JobCalendarSpec
from rota.resources.job import JobSpec
from rota.resources.runnable import RunnableSpec
from rota.timing import compile_hours

at = datetime.fromisoformat
NEW_YEAR = "2027-01-01T00:00:00Z"
WEEKEND = {"exclude": {"windows": [{"days": ["Sat", "Sun"]}]}}


def job_hours(spec, **calendars):
    job = parse(JobSpec, {"template": {"spec": {"containers": [{"name": "main"}]}}, **spec})
    return compile_hours(
        job,
        calendars={name: parse(JobCalendarSpec, calendar_spec) for name, calendar_spec in calendars.items()},
    )


def test_holidays_move_the_working_days(coming):
    spec = {"recurrence": {"businessDays": [1], "hours": [22]}, "timeZone": "Europe/Warsaw"}
    assert coming(spec, NEW_YEAR, 1) == ["2027-01-01 22:00"]
    assert coming(spec, NEW_YEAR, 1, office={"exclude": {"country": "pl"}}) == ["2027-01-04 22:00"]
    assert coming(spec, NEW_YEAR, 1, office={"weekend": ["Fri", "Sat"]}) == ["2027-01-03 22:00"]


@pytest.mark.parametrize(("subdivision", "is_holiday"), [("by", True), ("DE-BY", True), ("Berlin", False)])
def test_subdivision_has_its_own_holidays(timetable, subdivision, is_holiday):
    table = timetable(
        {"cron": "@daily"}, office={"exclude": {"country": "Germany", "subdivision": subdivision}}
    )
    assert table.is_excluded(at("2027-01-06T12:00Z")) is is_holiday


def test_excluded_time_is_due_but_does_not_run(timetable):
    table, friday = timetable({"cron": "0 9 * * *"}, office=WEEKEND), at("2027-01-01T09:00Z")
    assert table.next_after(friday) == at("2027-01-02T09:00Z")
    assert table.next_run_after(friday) == at("2027-01-04T09:00Z")
    assert table.summary == "At 09:00 every day (UTC), skipping times excluded by office"


def test_missing_calendar_is_left_out(timetable):
    table = timetable({"cron": "0 9 * * *", "calendars": ["absent", "office"]}, office=WEEKEND)
    assert table.next_run_after(at("2027-01-01T09:00Z")) == at("2027-01-04T09:00Z")


def test_deferring_keeps_the_wall_time_over_a_clock_change(coming):
    spec = {"cron": "0 9,15 * * SAT", "timeZone": "Europe/Warsaw", "whenExcluded": "Defer"}
    assert coming(spec, "2027-03-26T00:00Z", 2, office=WEEKEND) == ["2027-03-29 09:00", "2027-03-29 15:00"]


def test_ticks_in_a_blackout_start_at_its_end(coming):
    freeze = {"exclude": {"periods": [{"from": NEW_YEAR, "to": "2028-01-01T06:30:00Z"}]}}
    times = coming({"every": "1s", "whenExcluded": "Defer"}, NEW_YEAR, 2, freeze=freeze)
    assert times == ["2028-01-01 06:30", "2028-01-01 06:30:01"]


@pytest.mark.parametrize("policy", ["Skip", "Defer"])
@pytest.mark.parametrize(
    "exclude",
    [
        {"windows": [{}]},
        {"daysOfMonth": list(range(1, 32)), "country": "PL"},
        {"windows": [{"from": "06:00", "to": "06:00"}]},
        {
            "windows": [
                {"days": ["Sun"]},
                {"days": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat"], "from": "00:00", "to": "12:00"},
                {"from": "12:00", "to": "24:00"},
            ]
        },
        {"periods": [{"from": NEW_YEAR, "to": "9999-01-01T00:00:00Z"}]},
    ],
)
def test_calendar_that_never_opens_gives_no_run(timetable, exclude, policy):
    table = timetable({"every": "1s", "whenExcluded": policy}, closed={"exclude": exclude})
    assert table.next_run_after(at(NEW_YEAR)) is None
    assert table.deferred_to(at(NEW_YEAR)) is None


def test_schedule_that_is_always_excluded_gives_no_run(coming):
    nightly = {"exclude": {"windows": [{"from": "02:00", "to": "03:00"}]}}
    assert coming({"cron": "30 2 * * *"}, NEW_YEAR, 1, nightly=nightly) == []
    assert coming({"cron": "0 0 25 12 *"}, NEW_YEAR, 1, office={"exclude": {"country": "PL"}}) == []


@pytest.mark.parametrize("policy", ["Skip", "Defer"])
def test_the_one_open_day_in_four_years_is_found(coming, policy):
    ordinary_year = [f"{date(2027, 1, 1) + timedelta(days=n):%m-%d}" for n in range(365)]
    spec = {"cron": "0 9 * * *", "whenExcluded": policy}
    times = coming(spec, NEW_YEAR, 2, closed={"exclude": {"annual": ordinary_year}})
    assert times == ["2028-02-29 09:00", "2032-02-29 09:00"]


def test_job_without_hours_is_always_open():
    hours, now = job_hours({}), at("2027-01-01T00:00:00.5Z")
    assert (hours.zone.key, hours.is_open(now), hours.next_open(now)) == ("UTC", True, now)
    assert (hours.limit_at(now), hours.next_limit_change(now)) == (None, None)


def test_job_opens_when_both_windows_and_calendars_allow():
    spec = {
        "timeZone": "Europe/Warsaw",
        "windows": [{"from": "22:00", "to": "06:00"}],
        "calendars": ["office"],
    }
    hours = job_hours(spec, office=WEEKEND)
    assert hours.next_open(at("2027-01-01T12:00+01:00")) == at("2027-01-01T22:00+01:00")
    assert hours.next_open(at("2027-01-02T00:00+01:00")) == at("2027-01-04T00:00+01:00")


def test_window_that_a_calendar_always_covers_never_opens():
    hours = job_hours(
        {"timeZone": "UTC", "windows": [{"days": ["Sun"]}], "calendars": ["office"]}, office=WEEKEND
    )
    assert hours.next_open(at(NEW_YEAR)) is None


def test_limit_that_always_holds_never_changes():
    hours = job_hours(
        {"timeZone": "UTC", "concurrency": {"limitSchedule": [{"limit": 0}, {"days": ["Mon"], "limit": 2}]}}
    )
    assert (hours.limit_at(at(NEW_YEAR)), hours.next_limit_change(at(NEW_YEAR))) == (0, None)


def test_work_without_windows_still_follows_its_limit_schedule():
    rule = {"from": "09:00", "to": "18:00", "limit": 2}
    hours = compile_hours(parse(RunnableSpec, {"timeZone": "UTC", "concurrency": {"limitSchedule": [rule]}}))
    assert hours.is_open(at(NEW_YEAR))
    assert (hours.limit_at(at(NEW_YEAR)), hours.limit_at(at("2027-01-01T09:00:00Z"))) == (None, 2)
