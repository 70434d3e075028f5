"""Tests `waitFor`, start checks that cannot run, a task's time limit, large values, and repeated stops."""

import json

import pytest

from tests.flows.driving import Cycle, flow
from tests.flows.simulation import task
from tests.support.objects import container, instant, job, resource, run, unplaced_job
from tests.support.waiting import eventually


def waiting(name, **wait_for):
    return {"name": name, "waitFor": wait_for}


def test_a_task_waits_for_the_cycle_of_the_same_date_and_goes_on_when_that_is_repaired(space):
    space.apply(unplaced_job("work"), flow("f", waiting("feed", flowName="ingest")))
    assert 'there is no JobFlow "ingest"' in space.ready("jobflows", "f", "JobNotFound")["message"]
    cycle = Cycle.start(space, "c", "f", scheduledDate="2026-03-02")
    cycle.wait(lambda status: status.get("message", "").endswith("the JobFlow does not exist"))
    space.apply(flow("ingest", task("a"), timeZone="Asia/Tokyo"))
    space.ready("jobflows", "f")

    Cycle.start(space, "day-after", "ingest", scheduledTime="2026-03-02T15:00:00Z").play("a")
    same_day = Cycle.start(space, "same-day", "ingest", scheduledTime="2026-03-01T15:00:00Z")
    same_day.play("a", 1)
    cycle.wait(
        lambda status: status["message"].endswith("same-day is Failed; repair it"), reason="WaitingForRun"
    )
    space.operator.stop()
    space.database_url = space.box.postgres.create_database()
    space.start_operator()
    same_day.act("Skip", "a")
    assert cycle.finished()["phase"] == "Succeeded"


def test_a_task_waits_for_a_run_of_the_same_time_until_its_timeout(space):
    time = instant(-3600)
    tasks = (
        waiting("exact", jobName="work", match="ScheduledTime"),
        waiting("short", jobName="other", timeout="1s"),
    )
    space.apply(unplaced_job("work"), unplaced_job("other"), flow("f", *tasks))
    space.apply(run("earlier", "work", scheduledTime=instant(-3700)))
    space.end_pod(space.pod_of("earlier"))
    cycle = Cycle.start(space, "c", "f", scheduledTime=time)
    assert cycle.task("short", reason="WaitTimedOut")["message"].startswith(
        "waited 1s for the run of the Job other"
    )
    assert cycle.task("exact")["phase"] == "Waiting"
    space.apply(run("same", "work", scheduledTime=time))
    space.end_pod(space.pod_of("same"))
    assert cycle.task("exact", phase="Succeeded")["message"].startswith("same, ")


def test_a_stop_action_works_after_force_and_survives_a_lost_database(space):
    finals = {"finally": [task("cleanup")]}
    space.apply(unplaced_job("work"), flow("f", task("a", "b"), task("b"), **finals))
    cycle = Cycle.start(space, "c", "f")
    cycle.pod("a")
    queued = Cycle.start(space, "queued", "f", actions=[{"action": "Stop"}])
    assert queued.finished()["phase"] == "Stopped"
    assert cycle.act("Stop", None, force=True)["outcome"] == "Done"
    assert cycle.finished()["phase"] == "Stopped"

    cycle.act("Rerun", "a")
    cycle.pod("a", 2)
    cycle.act("Stop", None)
    cycle.task("cleanup", phase="Starting")
    space.operator.stop()
    space.database_url = space.box.postgres.create_database()
    space.start_operator()
    cycle.play("cleanup")
    assert cycle.finished()["phase"] == "Stopped"


@pytest.mark.node
def test_a_check_that_cannot_run_fails_at_once_and_a_task_has_its_own_time_limit(space):
    def with_container(name, **fields):
        return resource("Job", name, {"template": {"spec": {"containers": [container("true") | fields]}}})

    checks = {
        "not-found": job("not-found", "no-such-command"),
        "no-program": with_container("no-program", command=["/no-such-program"]),
        "no-image": with_container("no-image", image="absent:1", imagePullPolicy="Never"),
        "other-code": job("other-code", "exit 2"),
    }
    tasks = [task(name, check={"jobName": name}) for name in checks]
    tasks[-1]["check"]["notYetExitCodes"] = [1]
    slow = job("work", "sleep 600", timeout="1h", pod={"terminationGracePeriodSeconds": 1})
    space.apply(*checks.values(), slow, flow("f", *tasks, task("slow", timeout="1s")))
    cycle = Cycle.start(space, "c", "f")
    shown = {entry["name"]: entry for entry in cycle.finished()["tasks"]}
    assert "code 127" in shown["not-found"]["message"]
    assert "its command could not be run" in shown["no-program"]["message"]
    assert [entry["reason"] for entry in shown.values()] == [
        "Error",
        "Error",
        "ErrImageNeverPull",
        "Error",
        "TimedOut",
    ]


@pytest.mark.node
def test_a_large_array_is_posted_and_reaches_the_next_pod_as_a_file(space):
    post = """seq -w 10000 | sed 's/.*/"s3:-bucket-with-a-long-name-&.csv"/' | paste -sd, > /tmp/items
        echo "{\\"outputs\\": {\\"FILES\\": [$(cat /tmp/items)]}}" > /tmp/report
        token=$(cat /var/run/rota/token)
        wget -q -O- --header "Authorization: Bearer $token" --post-file /tmp/report "$ROTA_REPORT_URL"
    """
    count = 'echo "${FILES-unset} $(wc -c < "$FILES_FILE")" > /dev/termination-log'
    space.apply(
        job("work", post),
        job("count", count, parameters=[{"name": "FILES", "required": True}]),
        unplaced_job("load", parameters=[{"name": "ITEM"}]),
        flow(
            "f",
            task("list", "count", "load"),
            task("count", jobName="count"),
            task("load", jobName="load", forEach={"items": "{FILES}", "parallelism": 1}),
        ),
    )
    cycle = Cycle.start(space, "c", "f")
    space.apply(run("alone", "work"))
    files = json.dumps(
        [f"s3:-bucket-with-a-long-name-{n:05}.csv" for n in range(1, 10_001)], separators=(",", ":")
    )
    assert cycle.task("count", phase="Succeeded")["message"] == f"unset {len(files)}"
    assert cycle.task("list")["omittedOutputs"] == ["FILES"]
    assert cycle.play("load")["ITEM"] == "s3:-bucket-with-a-long-name-00001.csv"
    assert space.finished("alone")["phase"] == "Failed"
    eventually(lambda: cycle.task("load")["items"]["indexes"].get("succeeded") == "0")
