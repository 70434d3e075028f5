"""Tests each form of schedule with examples."""

import pickle
from datetime import UTC, datetime, timedelta

import pytest

from rota.timing import find_zone, preview

NEW_YEAR = "2027-01-01T00:00:00Z"
START = datetime.fromisoformat(NEW_YEAR)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"cron": "0 0 * * 7"}, ["2027-01-03 00:00", "2027-01-10 00:00"]),
        ({"cron": " 0  0 * january  Saturday-7 "}, ["2027-01-02 00:00", "2027-01-03 00:00"]),
        ({"cron": "@every 1.5h"}, ["2027-01-01 01:30", "2027-01-01 03:00"]),
        ({"quartz": "0 0 0 31W * ?"}, ["2027-01-29 00:00", "2027-03-31 00:00", "2027-05-31 00:00"]),
        ({"quartz": "0 0 0 ? * MON/2"}, ["2027-01-04 00:00", "2027-01-06 00:00", "2027-01-08 00:00"]),
        ({"quartz": "0 0/0 1 * * ?"}, ["2027-01-01 01:00", "2027-01-02 01:00"]),
        ({"every": "90m", "notBefore": "2027-01-01T00:10:00Z"}, ["2027-01-01 00:10", "2027-01-01 01:40"]),
        ({"every": "7d"}, ["2027-01-07 00:00", "2027-01-14 00:00"]),
        ({"recurrence": {"months": [" MARCH "]}}, ["2027-03-01 00:00", "2028-03-01 00:00"]),
        ({"recurrence": {"months": ["Mar"], "hours": [1]}}, ["2027-03-01 01:00", "2027-03-02 01:00"]),
        ({"recurrence": {"daysOfWeek": ["Mon"], "minutes": [5]}}, ["2027-01-04 00:05", "2027-01-04 01:05"]),
        ({"recurrence": {"daysOfMonth": [13], "daysOfWeek": ["Fri"]}}, ["2027-08-13 00:00"]),
        ({"recurrence": {"businessDays": [-1]}}, ["2027-01-29 00:00", "2027-02-26 00:00"]),
        (
            {
                "recurrence": {"everyDays": 3, "hours": [9]},
                "timeZone": "asia/TOKYO ",
                "notBefore": "2027-01-09T20:00:00Z",
            },
            ["2027-01-10 09:00", "2027-01-13 09:00"],
        ),
        ({"jobName": "report", "cron": "@daily", "misfire": {"policy": "FireAll"}}, ["2027-01-02 00:00"]),
    ],
)
def test_coming_times(coming, spec, expected):
    assert coming(spec, NEW_YEAR, len(expected)) == expected


def test_schedule_ends(coming):
    assert coming({"at": "2027-06-01T12:00:00+02:00"}, NEW_YEAR, 3) == ["2027-06-01 10:00"]
    assert coming({"at": NEW_YEAR}, NEW_YEAR, 3) == []
    assert coming({"cron": "@daily", "notAfter": "2027-01-02T00:00:00Z"}, NEW_YEAR, 3) == ["2027-01-02 00:00"]
    assert coming({"cron": "@daily", "notBefore": "9999-01-01T00:00:00Z"}, NEW_YEAR, 3) == []


def test_time_that_always_falls_in_a_skipped_gap_is_never_due(timetable):
    spec = {"quartz": "0 30 2 ? MAR SUNL", "timeZone": "Europe/Berlin", "daylightSaving": {"gap": "Skip"}}
    assert timetable(spec).next_after(START) is None


def test_extreme_times_are_accepted(timetable):
    table = timetable({"cron": "@yearly", "timeZone": "Pacific/Auckland"})
    earliest, latest = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
    assert table.next_after(latest) is None
    assert table.count(earliest, latest) == len(range(1971, 2201))


@pytest.mark.parametrize("spec", [{"every": "1s"}, {"quartz": "* * * * * ?", "timeZone": "Europe/Warsaw"}])
def test_ten_years_of_seconds_are_counted(timetable, spec):
    table, until = timetable(spec), START.replace(year=2037)
    assert table.count(START, until) == (until - START).total_seconds()
    assert table.latest(START, until, 2) == [until - timedelta(seconds=1), until]
    assert table.latest(START, until, 0) == []


def test_hash_is_stable_and_spreads_over_the_whole_day(timetable):
    def tick(expression, seed):
        return timetable({"cron": expression}, seed).next_after(START)

    seeds = [f"team/job-{n}" for n in range(3000)]
    assert tick("H H * * *", "team/report") == datetime(2027, 1, 1, 11, 28, tzinfo=UTC)
    assert len({tick("H H * * *", seed) for seed in seeds}) > 1200
    assert {tick("0 1 H * *", seed).day for seed in seeds[:400]} == set(range(1, 29))
    assert {tick("H(10-14) 1 * * *", seed).minute for seed in seeds[:100]} == {10, 11, 12, 13, 14}
    assert {tick("H/15 1 * * *", seed).minute for seed in seeds[:200]} == set(range(15))
    assert len({tick("@daily", seed) for seed in seeds[:10]}) == 1


def test_previewed_times_are_in_the_zone_and_can_be_pickled():
    [time] = preview({"cron": "@daily", "timeZone": "Europe/Warsaw"}, after=START, count=1)
    assert pickle.loads(pickle.dumps(time)).tzinfo is find_zone("europe/warsaw")


@pytest.mark.parametrize(
    ("spec", "summary"),
    [
        ({"cron": "30 2 * * *", "timeZone": "europe/warsaw"}, "At 02:30 every day (Europe/Warsaw)"),
        ({"cron": "* * * * *"}, "Every minute (UTC)"),
        ({"cron": "*/15 9-17 * * 1-5"}, "Every 15 minutes from 09:00 to 17:45 on Monday to Friday (UTC)"),
        ({"cron": "*/25 * * * *"}, "At minutes 0, 25 and 50 of every hour (UTC)"),
        ({"cron": "0 0 13 * 5"}, "At 00:00 on the 13th of the month and on Friday (UTC)"),
        ({"cron": "0 0 * * 6"}, "At 00:00 on Saturday (UTC)"),
        ({"quartz": "0 15 10 ? * 6L"}, "At 10:15 on the last Friday of the month (UTC)"),
        ({"quartz": "*/10 * * * * ?"}, "Every 10 seconds (UTC)"),
        (
            {"quartz": "5 0 9 15W 2 ? 2030"},
            "At 09:00:05 on the weekday nearest the 15th of February in 2030 (UTC)",
        ),
        ({"every": "90m", "notBefore": NEW_YEAR}, "Every 1 hour 30 minutes (UTC), from 2027-01-01 00:00"),
        ({"at": NEW_YEAR, "timeZone": "Asia/Tokyo"}, "Once, at 2027-01-01 09:00 (Asia/Tokyo)"),
        ({"recurrence": {"businessDays": [-1]}}, "At 00:00 on the last working day of the month (UTC)"),
        ({"recurrence": {"everyDays": 3, "hours": [1]}}, "At 01:00 every 3 days (UTC)"),
        (
            {"recurrence": {"daysOfMonth": [13], "daysOfWeek": ["Fri"]}},
            "At 00:00 on days that are the 13th of the month and also Friday (UTC)",
        ),
    ],
)
def test_summary(timetable, spec, summary):
    assert timetable(spec).summary == summary
