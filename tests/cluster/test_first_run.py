"""Follows a run from `kubectl apply` to a real pod, and its result back to `kubectl get`."""

import json

import pytest

from tests.support.objects import job, run, schedule, variables
from tests.support.waiting import eventually

pytestmark = pytest.mark.node


def test_a_requested_run_succeeds_and_kubectl_can_wait_for_it(space):
    manifests = [
        job("report", "echo $ROTA_JOB $ROTA_RUN $ROTA_GROUP $ROTA_ATTEMPT $ROTA_NODE"),
        run("once", "report"),
    ]
    space.kubectl("apply", "-f", "-", input="\n".join(map(json.dumps, manifests)))
    space.kubectl("wait", "--for=condition=Succeeded", "rrun/once", "--timeout=90s")

    status, (pod,) = space.status("jobruns", "once"), space.pods()
    assert (status["phase"], status["reason"], status["exitCode"]) == ("Succeeded", "Completed", 0)
    assert (status["attempt"], status["podName"]) == (1, pod["metadata"]["name"])
    assert status["startTime"] <= status["finishTime"]
    assert pod["metadata"]["labels"] == {
        "rota.dev/job": "report",
        "rota.dev/run": "once",
        "velero.io/exclude-from-backup": "true",
    }
    assert [
        (owner["kind"], owner["name"], owner["controller"]) for owner in pod["metadata"]["ownerReferences"]
    ] == [("Job", "report", True)]
    assert (
        space.db.stored_log(status["podName"]).decode()
        == f"report once default 1 {pod['spec']['nodeName']}\n"
    )
    shown = space.wait("jobs", "report", lambda status: "lastRun" in status, running=0, queued=0)
    assert (shown["lastRun"]["name"], shown["lastSuccessTime"]) == ("once", status["finishTime"])
    assert eventually(lambda: space.events("once"))[0]["reason"] == "Succeeded"
    assert "Succeeded" in space.kubectl("get", "rota").stdout
    assert space.operator.metric('rota_runs_total{phase="Succeeded"}') == 1
    assert space.operator.metric("rota_launch_delay_seconds_count") == 1
    assert (space.operator.fetch("/healthz"), space.operator.fetch("/readyz")) == ("ok\n", "ok\n")


def test_a_schedule_starts_real_pods_and_shows_its_runs(space):
    space.apply(job("clock", "date"), schedule("often", "clock", every="2s", timeZone="Pacific/Kiritimati"))

    name = space.wait("jobs", "clock", lambda status: "lastSuccessTime" in status)["lastRun"]["name"]
    assert space.finished(name)["phase"] == "Succeeded"
    made, (pod,) = space.get("jobruns", name), space.pods(name)
    assert made["spec"]["scheduledTime"] == variables(pod)["ROTA_SCHEDULED_TIME"]
    assert made["metadata"]["ownerReferences"][0]["name"] == "clock"
    status = space.wait("jobschedules", "often", lambda status: "lastScheduleTime" in status)
    assert status["summary"] == "Every 2 seconds (Pacific/Kiritimati)"
    assert status["nextRunTime"] > status["lastScheduleTime"] >= made["spec"]["scheduledTime"]
