"""Tests that statuses and commands give the real cause, and report no success that has not happened."""

import pytest

from rota.store.session import DatabaseError, connect
from tests.support.objects import container, instant, job, resource, run, schedule, unplaced_job
from tests.support.waiting import eventually


@pytest.mark.node
def test_a_secret_that_cannot_be_mounted_is_named(space, rota):
    body = job(
        "keyed", startTimeout="20s", pod={"volumes": [{"name": "key", "secret": {"secretName": "absent"}}]}
    )
    body["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "key", "mountPath": "/key"}]
    space.apply(body, run("once", "keyed"))

    status = space.wait("jobruns", "once", reason="FailedMount")
    assert 'secret "absent" not found' in status["message"]
    assert "a volume of its pod cannot be mounted" in rota("why once").stdout
    status = space.finished("once")
    assert (status["phase"], status["reason"]) == ("Failed", "FailedMount")
    assert 'secret "absent" not found' in status["message"]


@pytest.mark.node
def test_a_failed_container_is_named_while_another_still_runs(space):
    containers = [container("exit 1", "backup"), container("sleep 86400", "uploader")]
    space.apply(
        job("half", pod={"containers": containers, "terminationGracePeriodSeconds": 1}), run("once", "half")
    )
    status = space.wait("jobruns", "once", phase="Running", reason="ContainerFailed")
    assert status["message"].startswith("Container backup exited with code 1, and the run waits for uploader")
    assert "mainContainer: backup" in status["message"]


@pytest.mark.node
def test_force_says_how_long_a_grace_period_still_lasts(space, rota):
    script = "trap 'echo term' TERM; echo hello; while true; do sleep 0.1; done"
    space.apply(job("stubborn", script, pod={"terminationGracePeriodSeconds": 25}), run("once", "stubborn"))
    space.running("once")
    rota("stop once")
    pod_name = space.wait("jobruns", "once", phase="Stopping")["podName"]
    eventually(lambda: "term" in space.log(pod_name))

    rota("stop once --force")
    space.wait("jobruns", "once", lambda status: "so the pod is killed at about" in status["message"])
    assert "Kubernetes cannot shorten a grace period" in rota("stop once --force").stdout


def test_a_stop_that_spares_a_retry_fails(space, rota):
    space.apply(unplaced_job("flaky", retry={"limit": 1, "backoff": "1h"}), run("once", "flaky"))
    space.end_pod(space.pod_of("once"), 1)
    space.wait("jobruns", "once", reason="Backoff")
    assert "waits to retry, so it goes on" in rota("stop once --if-queued", exits=1).stderr
    assert rota("stop once --wait").stdout.endswith("Stopped (Cancelled)\n")


def test_why_finds_a_misspelt_job_name_from_either_side(space, rota):
    space.apply(unplaced_job("report"), schedule("nightly", "reprot", cron="@yearly"))
    space.ready("jobschedules", "nightly", "JobNotFound")
    assert 'does not exist, so nothing runs; did you mean "report"?' in rota("why nightly").stdout
    assert 'The schedule nightly names the Job "reprot"' in rota("why report").stdout


def test_logs_of_a_job_are_those_of_the_run_that_started_last(space, rota):
    space.apply(unplaced_job("report", concurrency={"policy": "Allow"}), run("today", "report"))
    space.end_pod(space.pod_of("today"))
    space.apply(run("backfill", "report", scheduledTime=instant(-86400)))
    space.pod_of("backfill")
    assert "(the latest run of report is backfill)" in rota("logs report", exits=None).stderr


def test_status_and_why_say_that_a_locked_or_read_only_database_stops_rota(space, rota):
    space.apply(unplaced_job("report"), schedule("often", "report", every="1s"))
    space.ready("jobs", "report")
    assert "not acting" not in rota("status").output + rota("why report").output

    with space.db.locked("jobs"):
        cause = "has locked the table jobs"
        eventually(lambda: cause in rota("why report").stdout.splitlines()[0])
        assert cause in rota("status", exits=1).stderr

    space.db.make_read_only()
    space.apply(run("once", "report"))
    eventually(lambda: "read-only" in rota("why once").stdout.splitlines()[0])
    assert "Rota is not acting, because it cannot use its database" in rota("status", exits=1).stderr


async def test_a_host_that_does_not_resolve_is_named_when_it_comes_from_pghost(monkeypatch):
    def unknown(*_, **__):
        raise OSError("Name or service not known")

    monkeypatch.setenv("PGHOST", "rota-postgresql")
    monkeypatch.setattr("socket.getaddrinfo", unknown)
    with pytest.raises(DatabaseError, match="failed to resolve host 'rota-postgresql'"):
        await connect("postgresql:///rota")


def test_each_pause_keeps_its_own_reason(space):
    space.apply(unplaced_job("work"))
    for reason in ("migration", "audit"):
        pause = {"rota.dev/paused-until": instant(3600), "rota.dev/pause-reason": reason}
        space.annotate("jobs", "work", pause)
        space.apply(schedule("often", "work", every="1s"))
        eventually(lambda: any(reason in skip["message"] for skip in space.db.skips()))  # noqa: B023
    assert ["migration" in skip["message"] for skip in space.db.skips(reason="Paused")] == [True, False]


def test_a_deferred_tick_is_skipped_when_its_schedule_is_suspended(space):
    closed = {"exclude": {"periods": [{"from": instant(-3600), "to": instant(3600)}]}}
    space.apply(resource("JobCalendar", "closed", closed), unplaced_job("work"))
    space.apply(schedule("once", "work", at=instant(), calendars=["closed"], whenExcluded="Defer"))
    eventually(lambda: space.db.runs(reason="Deferred"))
    space.patch("jobschedules", "once", spec={"suspend": True})
    status = space.wait("jobschedules", "once", lambda status: "lastSkip" in status)
    assert (status["lastSkip"]["reason"], status.get("nextRunTime")) == ("ScheduleSuspended", None)
