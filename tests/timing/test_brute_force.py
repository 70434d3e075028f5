"""Compares the search for due times with a matcher that tries every moment, around daylight saving changes."""

import random
from bisect import bisect_left
from calendar import monthrange
from datetime import UTC, datetime, time, timedelta
from itertools import islice, pairwise

import holidays
import pytest
from croniter import croniter

from rota.resources.base import parse
from rota.resources.job import JobSpec
from rota.timing import compile_hours, find_zone

# Every generated time, and every offset of these zones, is a multiple of the step.
STEP = timedelta(minutes=15)
CHANGES = [
    ("Europe/Warsaw", "2027-03-28"),
    ("Europe/Warsaw", "2027-10-31"),
    ("America/New_York", "2027-11-07"),
    ("America/Santiago", "2027-04-04"),
    ("America/Santiago", "2027-09-05"),
    ("America/Havana", "2027-11-07"),
    ("America/Nuuk", "2027-03-28"),
    ("Australia/Lord_Howe", "2027-04-04"),
    ("Australia/Lord_Howe", "2027-10-03"),
    ("Pacific/Chatham", "2027-09-26"),
    ("Antarctica/Troll", "2027-10-31"),
    ("Pacific/Apia", "2011-12-30"),
    ("Asia/Kathmandu", "2028-02-29"),
    ("UTC", "2027-12-31"),
]
DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
HOLIDAYS = holidays.country_holidays("PL")


def some(rng, values, most):
    return rng.sample(list(values), rng.randint(1, most))


def random_place(rng):
    name, day = rng.choice(CHANGES)
    start = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(days=3)
    return name, [start + STEP * n for n in range(96 * 24)]


def random_spec(rng, zone):
    hours = range(24) if rng.random() < 0.2 else some(rng, [0, 1, 2, 3, 12, 23], 4)
    recurrence = {"hours": list(hours), "minutes": some(rng, [0, 15, 30, 45], 3)}
    recurrence |= rng.choice(
        [
            {},
            {},
            {"daysOfWeek": some(rng, DAYS, 6)},
            {"daysOfMonth": some(rng, [1, 3, 4, 5, 7, 26, 28, -1, -2, -4], 8)},
            {"businessDays": some(rng, [1, 2, 3, 4, -1, -2, -3], 6)},
            {"everyDays": rng.randint(2, 3)},
        ]
    )
    return {
        "recurrence": recurrence,
        "timeZone": zone,
        "daylightSaving": {
            "gap": rng.choice(["Shift", "Skip"]),
            "repeat": rng.choice(["First", "Second", "Both"]),
        },
        "whenExcluded": rng.choice(["Skip", "Defer"]),
    }


def random_window(rng):
    opens, closes = rng.sample(["00:00", "00:30", "01:30", "02:15", "02:45", "03:00", "12:15", "23:15"], 2)
    return {"days": some(rng, DAYS, 4), "from": opens, "to": closes}


def random_calendar(rng, zone, moments):
    begin, end = sorted(rng.sample(moments[: 96 * 8], 2))
    rules = {
        "country": "PL",
        "dates": [str(moment.date()) for moment in some(rng, moments[: 96 * 8], 3)],
        "annual": [f"{rng.choice(moments[: 96 * 8]):%m-%d}"],
        "daysOfMonth": some(rng, [1, 5, 27, -1], 2),
        "windows": [random_window(rng), rng.choice([random_window(rng), {"days": some(rng, DAYS, 2)}])],
        "periods": [{"from": begin, "to": end}],
    }
    exclude = {key: rules[key] for key in some(rng, rules, 3)}
    return {"timeZone": rng.choice([zone, zone, "Asia/Tokyo"]), "exclude": exclude}


def wall(moment, zone):
    return moment.astimezone(find_zone(zone)).replace(tzinfo=None)


def is_numbered(day, numbers):
    return day.day in numbers or day.day - monthrange(day.year, day.month)[1] - 1 in numbers


def in_window(local, window):
    now, today, yesterday = f"{local:%H:%M}", DAYS[local.weekday()], DAYS[local.weekday() - 1]
    if window["from"] < window["to"]:
        return today in window["days"] and window["from"] <= now < window["to"]
    return (today in window["days"] and now >= window["from"]) or (
        yesterday in window["days"] and now < window["to"]
    )


def excludes_day(calendar, day):
    rules = calendar["exclude"]
    return (
        ("country" in rules and day in HOLIDAYS)
        or str(day) in rules.get("dates", ())
        or str(day)[5:] in rules.get("annual", ())
        or is_numbered(day, rules.get("daysOfMonth", ()))
        or any(
            "from" not in window and DAYS[day.weekday()] in window["days"]
            for window in rules.get("windows", ())
        )
    )


def excludes(calendar, moment):
    rules, local = calendar["exclude"], wall(moment, calendar["timeZone"])
    return (
        excludes_day(calendar, local.date())
        or any("from" in window and in_window(local, window) for window in rules.get("windows", ()))
        or any(period["from"] <= moment < period["to"] for period in rules.get("periods", ()))
    )


def is_working_day(day, calendar):
    if day.weekday() >= 5 or (calendar and excludes_day(calendar, day)):
        return False
    return not any(
        wall(period["from"] - STEP, calendar["timeZone"]).date()
        < day
        < wall(period["to"], calendar["timeZone"]).date()
        for period in (calendar["exclude"].get("periods", ()) if calendar else ())
    )


def matches(local, recurrence, calendar):
    day = local.date()
    if local.hour not in recurrence["hours"] or local.minute not in recurrence["minutes"]:
        return False
    if "businessDays" in recurrence:
        month = [day.replace(day=n + 1) for n in range(monthrange(day.year, day.month)[1])]
        working = [candidate for candidate in month if is_working_day(candidate, calendar)]
        places = {working.index(day) + 1, working.index(day) - len(working)} if day in working else set()
        return bool(places & set(recurrence["businessDays"]))
    return (
        DAYS[day.weekday()] in recurrence.get("daysOfWeek", DAYS)
        and is_numbered(day, recurrence.get("daysOfMonth", [day.day]))
        and (local - datetime(1970, 1, 1)).days % recurrence.get("everyDays", 1) == 0
    )


def due_times(spec, calendar, moments):
    recurrence, saving = spec["recurrence"], spec["daylightSaving"]
    follows_clock = len(recurrence["hours"]) == 24
    walls = [wall(moment, spec["timeZone"]) for moment in moments]
    showings = {}
    for moment, local in zip(moments, walls, strict=True):
        showings.setdefault(local, []).append(moment)
    chosen = {"First": slice(1), "Second": slice(-1, None), "Both": slice(None)}
    due = set()
    for local, instants in showings.items():
        if matches(local, recurrence, calendar):
            due.update(instants if follows_clock else instants[chosen[saving["repeat"]]])
    if saving["gap"] == "Shift" and not follows_clock:
        for moment, (before, local) in zip(moments[1:], pairwise(walls), strict=True):
            if any(
                matches(before + STEP * n, recurrence, calendar) for n in range(1, (local - before) // STEP)
            ):
                due.add(moment)
    return sorted(due - {moments[0]})


def deferred(tick, zone, calendar, moments):
    """Return the time to which a tick is deferred, or None if that lies beyond `moments`."""
    position, target = bisect_left(moments, tick), wall(tick, zone)
    try:
        while excludes_day(calendar, wall(moments[position], calendar["timeZone"]).date()):
            target += timedelta(days=1)
            while wall(moments[position], zone) < target:
                position += 1
        while excludes(calendar, moments[position]):
            position += 1
    except IndexError:
        return None
    return moments[position]


def step_through(table, after, until):
    ticks = []
    while (after := table.next_after(after)) and after <= until:
        ticks.append(after)
    return ticks


@pytest.mark.parametrize("seed", range(200))
def test_schedule_agrees_with_brute_force(timetable, seed):
    rng = random.Random(seed)
    zone, moments = random_place(rng)
    week = moments[: 96 * 7]
    spec = random_spec(rng, zone)
    calendar = random_calendar(rng, zone, moments) if seed % 4 else None
    table = timetable(spec, office=calendar) if calendar else timetable(spec)
    due = due_times(spec, calendar, week)

    assert step_through(table, week[0], week[-1]) == due
    for _ in range(10):
        after, until = (moment + timedelta(seconds=rng.choice([0, 0.5, 1])) for moment in rng.sample(week, 2))
        between, limit = [tick for tick in due if after < tick <= until], rng.randint(1, 12)
        assert table.count(after, until) == len(between)
        assert table.latest(after, until, limit) == between[-limit:]

    excluded = [tick for tick in due if calendar and excludes(calendar, tick)]
    assert [tick for tick in due if table.is_excluded(tick)] == excluded
    moved = {tick: deferred(tick, zone, calendar, moments) for tick in excluded}
    assert all(table.deferred_to(tick) == start for tick, start in moved.items() if start)
    starts = set(due) - set(excluded) | set(moved.values() if spec["whenExcluded"] == "Defer" else ())
    starts = sorted(start for start in starts if start and start <= week[-1])
    runs = list(islice(table.runs_after(week[0]), len(starts) + 1))
    assert [run for run in runs if run <= week[-1]] == starts


@pytest.mark.parametrize("seed", range(40))
def test_job_hours_agree_with_brute_force(seed):
    rng = random.Random(seed)
    zone, moments = random_place(rng)
    windows = [random_window(rng) for _ in range(2)]
    rules = [{**random_window(rng), "limit": rng.randint(0, 2)} for _ in range(3)]
    spec = {"timeZone": zone, "windows": windows, "concurrency": {"limitSchedule": rules}}
    hours = compile_hours(parse(JobSpec, {**spec, "template": {"spec": {"containers": [{"name": "main"}]}}}))
    walls = [wall(moment, zone) for moment in moments]
    is_open = [any(in_window(local, window) for window in windows) for local in walls]
    limits = [next((rule["limit"] for rule in rules if in_window(local, rule)), None) for local in walls]

    for index in range(96 * 2, 96 * 5, 3):
        moment, later = moments[index], range(index, len(moments))
        assert (hours.is_open(moment), hours.limit_at(moment)) == (is_open[index], limits[index])
        assert hours.next_open(moment) == next(moments[n] for n in later if is_open[n])
        assert hours.next_limit_change(moment) == next(
            moments[n] for n in later if limits[n] != limits[index]
        )


@pytest.mark.parametrize("seed", range(30))
def test_seconds_are_found_and_counted_across_midnight(timetable, seed):
    rng = random.Random(seed)
    seconds, minutes = some(rng, range(60), 20), some(rng, [0, 1, 2, 57, 58, 59], 4)
    table = timetable({"recurrence": {"seconds": seconds, "minutes": minutes}})
    start = datetime.combine(datetime(2027, 12, 31), time(23, 56), UTC)
    moments = [start + timedelta(seconds=n) for n in range(480)]
    due = [moment for moment in moments if moment.second in seconds and moment.minute in minutes]
    after, until = sorted(rng.sample(moments, 2))

    assert step_through(table, start, moments[-1]) == due
    assert table.count(after, until) == sum(after < tick <= until for tick in due)


@pytest.mark.parametrize("seed", range(40))
def test_plain_cron_agrees_with_croniter(timetable, seed):
    rng = random.Random(seed)
    ranges = [range(60), range(24), range(1, 29), range(1, 13), range(7)]
    expression = " ".join(rng.choice(["*", ",".join(map(str, some(rng, allowed, 4)))]) for allowed in ranges)
    after = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(10**6))
    oracle = croniter(expression, after)
    expected = [oracle.get_next(datetime) for _ in range(20)]
    assert step_through(timetable({"cron": expression}), after, expected[-1]) == expected
