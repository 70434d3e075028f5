"""Tests particular objects that are legal but extreme. `test_fuzz.py` generates others."""

import json

import pytest

from benchmarks.worst_cases import TOP_OF_THE_HOUR
from rota.resources.flow import MAX_REQUESTED_CYCLE
from tests.flows.driving import Cycle, flow
from tests.flows.simulation import task
from tests.support.objects import core, instant, job, resource, run, schedule, unplaced_job
from tests.support.waiting import eventually


def assert_still_works(space, name):
    """Check that a run of the Job `work` succeeds, and that the operator is still in its first term."""
    space.apply(run(name, "work"))
    space.end_pod(space.pod_of(name))
    assert space.finished(name)["phase"] == "Succeeded"
    assert len(space.operator.entries("Leading")) == 1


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


def test_a_cycle_whose_steps_are_cut_short_goes_on_by_itself(space):
    """No run can start, so no task's result asks for the next step."""
    work = unplaced_job("work", parameters=[{"name": "A"}], concurrency={"limit": 0})
    costly = [{"name": "A", "default": "{TaskId}" * 999}]
    space.apply(work, flow("f", *(task(f"t{number}") for number in range(40)), parameters=costly))
    Cycle.start(space, "wide", "f")
    space.wait("jobs", "work", queued=40)


@pytest.mark.parametrize("grace", [99_999_999_999, 10_000_000_000])
def test_a_pod_deleted_with_a_huge_grace_period_keeps_its_slot_and_stops_no_replica(space, grace):
    """The API server overflows with these, and sets a deletion time centuries ahead or centuries ago."""
    stubborn = job("stubborn", pod={"nodeName": "silent"}, lostNodeTimeout="0s")
    space.apply(stubborn, run("held", "stubborn"), unplaced_job("work"))
    name = space.pod_of("held")["metadata"]["name"]
    space.kubectl("delete", "pod", name, f"--grace-period={grace}", "--wait=false")
    assert space.get("pods", name)["metadata"]["deletionGracePeriodSeconds"] == grace

    assert_still_works(space, "before")
    assert space.operator.stop() == 0
    space.start_operator()
    assert_still_works(space, "after")
    assert space.wait("jobruns", "held")["phase"] == "Starting"
    assert space.db.jobs(name="stubborn")[0]["running"] == 1


@pytest.mark.parametrize("depth", [250, 3000])
def test_a_deeply_nested_template_is_refused_and_breaks_no_watch_or_list(space, depth):
    deep = unplaced_job("deep", pod={"extra": "NESTED"})
    text = json.dumps(deep).replace('"NESTED"', '{"a":[' * (depth // 2) + '"]}"' + "]}" * (depth // 2))
    space.kubectl("create", "--raw", space.path("jobs"), "-f", "-", input=text)
    space.apply(unplaced_job("work"))

    assert_still_works(space, "before")
    assert space.operator.stop() == 0
    space.start_operator()
    assert_still_works(space, "after")
    assert "nested too deeply" in space.kubectl("get", "rjob", "deep", "-o", "wide").stdout


def test_times_that_python_cannot_represent_stop_nothing(space):
    year_zero = "0000-01-01T00:00:00Z"
    space.apply(unplaced_job("work", concurrency={"limit": 2}), run("odd", "work"))
    created = space.apply(schedule("yearly", "work", cron="@yearly"))
    space.ready("jobschedules", "yearly")
    managed = [entry | {"time": year_zero} for entry in created["metadata"]["managedFields"]]
    space.patch("jobschedules", "yearly", metadata={"managedFields": managed})
    space.patch("pods", f"{space.pod_of('odd')['metadata']['name']}/status", status={"startTime": year_zero})

    assert_still_works(space, "before")
    assert space.operator.stop() == 0
    space.patch("jobschedules", "yearly/status", status={"lastScheduleTime": year_zero})
    space.start_operator()
    assert_still_works(space, "after")
    space.end_pod(space.pod_of("odd"))
    assert space.finished("odd")["phase"] == "Succeeded"


def test_a_lease_with_extreme_fields_is_taken_over(bare):
    late = "9999-12-31T23:59:59.000000-23:00"
    spec = {"holderIdentity": "gone", "leaseDurationSeconds": 1, "leaseTransitions": 2**31 - 1}
    lease = core("Lease", "rota", spec=spec | {"acquireTime": late, "renewTime": late})
    lease["metadata"]["annotations"] = {"full": "x" * (256 * 1024 - len("full"))}
    bare.client.request("POST", bare.path("leases"), lease | {"apiVersion": "coordination.k8s.io/v1"})

    bare.start_operator()
    assert bare.get("leases", "rota")["spec"]["leaseTransitions"] == 0
