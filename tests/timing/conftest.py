from datetime import datetime

import pytest

from rota.resources.base import parse
from rota.resources.calendar import JobCalendarSpec
from rota.resources.schedule import Timing
from rota.timing import compile_schedule, preview


@pytest.fixture(scope="session")
def timetable():
    """Compile a spec. Each calendar given by keyword is added to it."""

    def build(spec, seed="", **calendars):
        specs = {name: parse(JobCalendarSpec, calendar) for name, calendar in calendars.items()}
        return compile_schedule(parse(Timing, {"calendars": list(specs), **spec}), seed=seed, calendars=specs)

    return build


@pytest.fixture(scope="session")
def coming():
    """Give a function that returns the next due times of a spec, as wall-clock times in its zone."""

    def list_times(spec, after, count, seed="", **calendars):
        spec = {"calendars": list(calendars), **spec}
        times = preview(
            spec, after=datetime.fromisoformat(after), count=count, calendars=calendars, seed=seed
        )
        return [time.strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00") for time in times]

    return list_times
