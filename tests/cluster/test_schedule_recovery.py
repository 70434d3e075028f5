"""Tests schedules after the database was lost or restored. No due time may be lost, and none may be invented."""

from datetime import datetime

import pytest

from tests.support.database import column
from tests.support.objects import core, instant, schedule, unplaced_job
from tests.support.waiting import eventually


def shown_runs(space):
    """Return the names of the JobRuns in the cluster, by scheduled time."""
    objects = space.list("jobruns")
    return dict(
        sorted((job_run["spec"]["scheduledTime"], job_run["metadata"]["name"]) for job_run in objects)
    )


def hold_ticks(space, policy="Queue", **timing):
    space.apply(unplaced_job("work", concurrency={"limit": 0, "policy": policy}))
    space.ready("jobs", "work")
    space.apply(schedule("often", "work", **timing))


def test_a_status_never_shows_a_due_time_whose_waiting_run_has_no_object(space):
    hold_ticks(space, every="1s")
    seen = set()

    def five_are_seen():
        if latest := space.status("jobschedules", "often").get("lastScheduleTime"):
            assert latest in shown_runs(space)
            seen.add(latest)
        return len(seen) >= 5

    eventually(five_are_seen)


def test_a_status_is_written_although_objects_are_refused(space):
    space.apply(core("ResourceQuota", "none", spec={"hard": {"count/jobruns.rota.dev": "0"}}))
    hold_ticks(space, every="1s")
    space.wait("jobschedules", "often", lambda status: "lastScheduleTime" in status)
    assert shown_runs(space) == {}


@pytest.mark.parametrize(("policy", "outcome"), [("Queue", "Queued"), ("Skip", "Superseded")])
def test_a_due_time_without_a_trace_between_two_runs_is_accounted_for(space, policy, outcome):
    hold_ticks(space, policy, every="1s")
    eventually(lambda: len(shown_runs(space)) >= 3)
    space.operator.stop()
    (first, _), (second, name), (third, _) = list(shown_runs(space).items())[:3]
    space.delete("jobruns", name)
    space.patch("jobschedules", "often/status", status={"lastScheduleTime": first, "nextRunTime": second})
    space.database_url = space.box.postgres.create_database()
    space.start_operator()

    accounted = space.db.tick_outcomes(runs_until=third)
    assert [(row["due"], row["outcome"]) for row in accounted] == [
        (datetime.fromisoformat(due), state)
        for due, state in ((first, "Queued"), (second, outcome), (third, "Queued"))
    ]


def test_a_spec_that_was_replaced_since_the_backup_fires_no_more(space):
    hold_ticks(space, every="1s")
    space.ready("jobschedules", "often")
    space.operator.stop()
    backup = space.db.copy()
    space.start_operator()
    space.patch("jobschedules", "often", spec={"every": None, "at": instant(3600)})
    space.wait("jobschedules", "often", observedGeneration=2)
    space.operator.stop()
    before, later = sorted(column(space.db.runs(), "scheduled_time")), instant(2)
    eventually(lambda: instant() >= later)

    space.database_url = backup
    space.start_operator()

    assert sorted(column(space.db.runs(), "scheduled_time")) == before
    assert column(space.db.schedules(), "generation") == [2]
