"""The specs in the manual give the times that it claims."""

import re
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from rota.resources.base import parse
from rota.resources.job import JobSpec
from rota.resources.schedule import JobScheduleSpec
from rota.timing import compile_hours, compile_schedule, preview

DOCS = Path(__file__).parents[2] / "docs"
SCHEDULES = (DOCS / "schedules.md").read_text("utf-8")
QUARTZ = (DOCS / "from-quartz.md").read_text("utf-8")
SCHEDULE, JOB, CALENDAR = (
    yaml.safe_load(text)
    for text in re.findall(r"(?:```yaml|<<'YAML')\n(.*?)\n(?:```|YAML)", SCHEDULES, re.DOTALL)
)


def rows(page, header):
    lines = page[page.index(header) :].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines]


@pytest.mark.parametrize(
    ("goal", "spec", "runs"), rows(SCHEDULES, "| I want | Spec |") + rows(QUARTZ, "| Trigger | Spec |")
)
def test_each_example_gives_the_runs_that_it_lists(coming, goal, spec, runs):
    spec = yaml.safe_load(f"{{{spec}}}")
    calendars = dict.fromkeys(spec.get("calendars", ()), CALENDAR["spec"])
    assert coming(spec, "2027-01-01T00:00:00Z", 2, **calendars) == runs.split(", "), goal


@pytest.mark.parametrize(("spec", "spring", "autumn"), rows(SCHEDULES, "| Spec | 2027-03-28 | 2027-10-31 |"))
def test_the_daylight_saving_examples(spec, spring, autumn):
    spec = yaml.safe_load(f"{{{spec}, timeZone: Europe/Warsaw}}")
    for day, runs in (("2027-03-28", spring), ("2027-10-31", autumn)):
        times = preview(spec, after=datetime.fromisoformat(f"{day}T00:00+02:00"), count=10)
        shown = [
            f"{time:%H:%M %Z}" for time in times if f"{day} 02:00" <= f"{time:%F %H:%M}" <= f"{day} 03:00"
        ]
        assert (", ".join(shown) or "none") == runs


def test_the_manifests_work():
    assert "02:30" in compile_schedule(parse(JobScheduleSpec, SCHEDULE["spec"])).summary
    hours = compile_hours(
        parse(JobSpec, JOB["spec"] | {"template": {"spec": {"containers": [{"name": "a"}]}}})
    )
    monday = datetime.fromisoformat("2027-01-04T10:00+01:00")
    assert hours.limit_at(monday) == 2
    assert hours.next_open(monday) == datetime.fromisoformat("2027-01-09T22:00+01:00")
