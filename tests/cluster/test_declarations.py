"""Tests applying, editing and deleting objects, including invalid ones."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rota.kube import resync
from sandbox.client import RefusedError
from tests.support.database import column
from tests.support.objects import container, instant, job, resource, run, schedule, unplaced_job, variables
from tests.support.waiting import eventually


def test_objects_may_be_applied_in_any_order(space):
    space.apply(run("asked", "work"), schedule("once", "work", at=instant(), calendars=["days-off"]))
    space.wait("jobruns", "asked", phase="Queued", reason="JobNotFound")
    space.apply(
        unplaced_job("work", concurrency={"policy": "Allow"}), resource("JobCalendar", "days-off", {})
    )
    space.ready("jobschedules", "once")
    eventually(lambda: len(space.pods()) == 2)


@pytest.mark.node
def test_names_of_253_characters_work(space):
    name = ".".join(["a" * 63, "b" * 63, "c" * 63, "d" * 61])
    space.apply(job(name, "echo $ROTA_JOB $ROTA_RUN", concurrency={"limit": 2}), run(name, name))
    space.apply(schedule(name, name, at=instant()))

    status = space.finished(name)
    assert space.db.stored_log(status["podName"]).decode() == f"{name} {name}\n"
    eventually(
        lambda: (
            [job_run["status"]["phase"] for job_run in space.list("jobruns") if "status" in job_run]
            == ["Succeeded"] * 2
        )
    )
    assert eventually(lambda: space.events(name))


def test_an_edit_fires_no_past_time_and_applying_again_changes_nothing(space):
    yearly = schedule("ticks", "work", cron="0 0 29 2 *")
    space.apply(unplaced_job("work", concurrency={"policy": "Allow"}), yearly)
    space.ready("jobschedules", "ticks")
    created = space.get("jobschedules", "ticks")
    space.apply(yearly)
    eventually(lambda: instant(-3) > created["metadata"]["creationTimestamp"])
    assert space.get("jobschedules", "ticks") == created

    edited_at = instant()
    space.apply(schedule("ticks", "work", every="1s", misfire={"policy": "FireAll"}))
    assert min(variables(pod)["ROTA_SCHEDULED_TIME"] for pod in eventually(space.pods)) > edited_at


def test_resuming_fires_nothing_from_the_suspension(space):
    space.apply(
        unplaced_job("work", concurrency={"policy": "Allow"}),
        schedule("often", "work", every="1s", suspend=True),
    )
    assert "nextRunTime" not in space.wait("jobschedules", "often", observedGeneration=1)
    suspended_at = instant()
    eventually(lambda: instant(-2) > suspended_at)
    resumed_at = instant()
    space.patch("jobschedules", "often", spec={"suspend": None})
    assert min(variables(pod)["ROTA_SCHEDULED_TIME"] for pod in eventually(space.pods)) > resumed_at
    assert space.db.skips() == []


def test_each_mistake_is_named_and_disturbs_nothing_else(space):
    misspelt = unplaced_job("misspelt", pod={"containers": [container("true", imagePulPolicy="Always")]})
    mistakes = [
        (schedule("six-fields", "good", cron="0 0 0 * * *"), "InvalidSpec", "quartz"),
        (
            schedule("no-zone", "good", cron="0 0 * * *", timeZone="Europe/Warsow"),
            "InvalidSpec",
            "Europe/Warsaw",
        ),
        (schedule("no-job", "nothing", cron="0 0 * * *"), "JobNotFound", "jobName: Job nothing"),
        (
            schedule("no-calendar", "good", cron="0 0 * * *", calendars=["x"]),
            "CalendarNotFound",
            "JobCalendar x",
        ),
        (
            schedule("no-parameter", "good", cron="0 0 1 1 *", parameters={"X": "1"}),
            "InvalidParameters",
            "parameters.X",
        ),
        (misspelt, "InvalidTemplate", "imagePulPolicy"),
        (
            unplaced_job("no-image", pod={"containers": [{"name": "main"}]}),
            "InvalidTemplate",
            "image: Required",
        ),
        (unplaced_job("no-main", mainContainer="other"), "InvalidSpec", "mainContainer"),
        (
            unplaced_job("pattern", parameters=[{"name": "X", "pattern": "("}]),
            "InvalidSpec",
            "parameters[0].pattern",
        ),
        (unplaced_job("nul", description="a\0b"), "InvalidSpec", "description"),
        (unplaced_job("no-receiver", notify=[{"receiver": "x"}]), "ReceiverNotFound", "notify"),
        (
            resource("JobCalendar", "no-country", {"exclude": {"country": "XX"}}),
            "InvalidSpec",
            "exclude.country",
        ),
    ]
    space.apply(
        unplaced_job("good"), *(body for body, _, _ in mistakes), run("bad", "misspelt"), run("fine", "good")
    )

    for body, reason, words in mistakes:
        name = body["metadata"]["name"]
        ready = space.ready(f"{body['kind'].lower()}s", name, reason)
        assert (ready["status"], words in ready["message"]) == ("False", True), ready
        eventually(
            lambda name=name, reason=reason: reason in [event["reason"] for event in space.events(name)]
        )
    assert (space.finished("bad")["phase"], space.finished("bad")["reason"]) == ("Failed", "PodRejected")
    space.pod_of("fine")


def test_an_invalid_edit_leaves_the_last_valid_version_working(space):
    space.apply(unplaced_job("work", concurrency={"policy": "Allow"}), schedule("often", "work", every="1s"))
    space.ready("jobs", "work")
    space.apply(unplaced_job("work", concurrency={"policy": "Allow"}, pod={"nodeSelektor": {}}))
    space.patch("jobschedules", "often", spec={"timeZone": "Mars/Olympus"})
    assert "last valid version" in space.ready("jobs", "work", "InvalidTemplate")["message"]
    assert "last valid version" in space.ready("jobschedules", "often", "InvalidSpec")["message"]
    count = len(space.pods())
    eventually(lambda: len(space.pods()) > count)
    assert space.db.runs(phase="Failed") == []

    space.patch("jobschedules", "often", spec={"suspend": True})
    space.wait("jobschedules", "often", observedGeneration=3, nextRunTime=None)


@pytest.mark.node
def test_a_recreated_job_keeps_its_history_and_does_not_overlap_the_old_pod(space):
    slow_to_end = job("work", "trap 'sleep 3; exit' TERM; echo hello; while true; do sleep 0.1; done")
    pods = space.watch_pods()
    space.apply(slow_to_end, run("old", "work"), run("waiting", "work"))
    space.running("old")
    space.delete("jobs", "work")
    assert (space.finished("waiting")["phase"], space.finished("waiting")["reason"]) == (
        "Stopped",
        "Cancelled",
    )
    space.apply(job("work"), run("new", "work"))

    assert [space.finished(name)["phase"] for name in ("old", "new")] == ["Stopped", "Succeeded"]
    assert (pods.most_at_once, pods.values("ROTA_RUN")) == (1, ["old", "new"])
    assert len(set(column(space.db.runs(), "job_id"))) == 1


def test_rota_writes_only_status_and_copies_no_metadata(space):
    marked = unplaced_job("work")
    marked["metadata"] |= {"labels": {"team": "a"}, "annotations": {"note": "b"}}
    space.apply(marked, schedule("once", "work", at=instant()))
    (pod,), (made,) = eventually(space.pods), eventually(lambda: space.list("jobruns"))
    space.ready("jobs", "work")

    for own, expected in ((pod["metadata"], {"velero.io/exclude-from-backup"}), (made["metadata"], set())):
        others = {key for key in own["labels"] | own["annotations"] if not key.startswith("rota.dev/")}
        assert others == expected
    metadata = space.get("jobs", "work")["metadata"]
    assert (metadata["labels"], metadata["annotations"], metadata.get("finalizers")) == (
        {"team": "a"},
        {"note": "b"},
        None,
    )
    assert {
        entry.get("subresource") for entry in metadata["managedFields"] if entry["manager"] == "rota"
    } == {"status"}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (schedule("x", "j"), "exactly one of cron"),
        (schedule("x", "j", cron="* * * * *", every="1m"), "exactly one of cron"),
        (schedule("x", "j", every="soon"), "such as 90s"),
        (job("x", pod={"restartPolicy": "OnFailure"}), "must be Never"),
        (job("x", concurrency={"policy": "Allow", "limit": 2}), "Allow means no limit"),
        (job("x", windows=[{"from": "01:00", "to": "02:00"}]), "timeZone is required"),
        (job("x", parameters=[{"name": "ROTA_JOB"}]), "Rota's own"),
    ],
)
def test_the_api_server_refuses_what_the_schema_can_see(bare, body, words):
    with pytest.raises(RefusedError, match=words):
        bare.apply(body)


def test_a_run_is_immutable_and_its_stop_only_grows(bare):
    bare.apply(run("x", "j", stop="Graceful"))
    for change, words in (
        ({"group": "b"}, "cannot be changed"),
        ({"stop": "IfQueued"}, "stronger"),
        ({"stop": None}, "stronger"),
    ):
        with pytest.raises(RefusedError, match=words):
            bare.patch("jobruns", "x", spec=change)
    bare.patch("jobruns", "x", spec={"stop": "Force"})
    assert (
        "How many runs may be in progress at once" in bare.kubectl("explain", "rjob.spec.concurrency").stdout
    )


def test_a_start_among_many_objects_knows_them_all_and_hears_of_what_follows(bare):
    names = [f"c{number}" for number in range(resync.PRELOAD_THRESHOLD)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(bare.apply, (resource("JobCalendar", name, {}) for name in names)))
    bare.start_operator()
    assert set(column(bare.db.calendars(), "name")) == set(names)

    bare.delete("jobcalendars", "c0")
    bare.patch("jobcalendars", "c1", spec={"weekend": ["Sun"]})
    bare.wait("jobcalendars", "c1", observedGeneration=2)
    eventually(lambda: not bare.db.calendars(name="c0"))
