"""Tests particular objects that are legal but extreme."""

from benchmarks.worst_cases import TOP_OF_THE_HOUR
from rota.resources.flow import MAX_REQUESTED_CYCLE
from tests.flows.driving import Cycle, flow
from tests.flows.simulation import task
from tests.support.objects import instant, resource, schedule, unplaced_job
from tests.support.waiting import eventually


def test_schedules_that_are_always_excluded_say_that_no_run_is_coming(space):
    space.apply(
        resource("JobCalendar", "hours", {"exclude": {"windows": TOP_OF_THE_HOUR}}), unplaced_job("work")
    )
    spec = {"cron": "0 * * * *", "timeZone": "Europe/Warsaw", "calendars": ["hours"]}
    space.apply(*(schedule(f"hourly-{number}", "work", **spec) for number in range(100)))

    for number in range(100):
        assert space.ready("jobschedules", f"hourly-{number}")["message"].startswith("No run is coming")
    assert len(space.operator.entries("Leading")) == 1


def test_scheduled_cycles_get_objects_and_can_be_repaired_after_the_highest_number(space):
    def scheduled_cycle(name):
        space.apply(resource("JobSchedule", name, {"flowName": "f", "at": instant()}))
        (found,) = eventually(lambda: space.list("jobflowruns", f"rota.dev/schedule={name}"))
        return Cycle(space, found["metadata"]["name"])

    allow = {"policy": "Allow"}
    space.apply(unplaced_job("work", concurrency=allow), flow("f", task("a"), concurrency=allow))
    Cycle.start(space, "huge", "f", cycle=MAX_REQUESTED_CYCLE).wait(cycle=MAX_REQUESTED_CYCLE)

    cycle = scheduled_cycle("first")
    assert cycle.play("a", 1)["ROTA_CYCLE"] == str(MAX_REQUESTED_CYCLE + 1)
    cycle.wait(phase="Failed", cycle=MAX_REQUESTED_CYCLE + 1)
    assert cycle.act("Skip", "a")["outcome"] == "Done"
    cycle.wait(phase="Warning")

    space.wait("jobflows", "f", lastCycle=MAX_REQUESTED_CYCLE + 1)
    space.operator.kill()
    space.db.drop_all_tables()
    space.patch("jobflows", "f/status", status={"lastCycle": 2**63 - 1})
    space.start_operator()
    scheduled_cycle("second").wait(cycle=MAX_REQUESTED_CYCLE + 2)
