"""More memory after OOMKilled."""

import pytest

from sandbox.client import RefusedError
from tests.flows.driving import Cycle, flow
from tests.support.objects import container, job, resource, run, unplaced_job

RESOURCES = {"limits": {"memory": "64Mi", "cpu": "1"}, "requests": {"memory": "32Mi"}}


def hungry(script="true", **retry):
    pod = {"containers": [container(script, resources=RESOURCES)]}
    return unplaced_job("hungry", pod=pod, retry={"maxMemory": "200Mi", "backoff": "0s"} | retry)


def memory_of(pod):
    resources = pod["spec"]["containers"][0]["resources"]
    return resources["limits"]["memory"], resources["requests"]["memory"]


def end(space, name, attempt, exit_code):
    pod = space.pod_of(name, attempt)
    space.end_pod(pod, exit_code, reason="OOMKilled" if exit_code == 137 else None)
    return memory_of(pod)


def test_memory_doubles_without_spending_a_retry_and_later_runs_start_with_it(space, rota):
    space.apply(hungry(limit=1), run("a", "hungry"))
    assert [end(space, "a", attempt, code) for attempt, code in enumerate((137, 1, 137, 137), start=1)] == [
        ("64Mi", "32Mi"),
        ("128Mi", "64Mi"),
        ("128Mi", "64Mi"),
        ("200Mi", "100Mi"),
    ]
    failed = space.finished("a")
    assert (failed["reason"], failed["attempt"]) == ("OOMKilled", 4)
    assert "at 200Mi; raise retry.maxMemory" in failed["message"]

    space.apply(run("b", "hungry"))
    assert [end(space, "b", 1, 137)[0], end(space, "b", 2, 0)[0]] == ["64Mi", "128Mi"]
    space.wait("jobs", "hungry", memory={"main": "128Mi"})
    assert "Its runs start with a memory limit of 128Mi for main" in rota("why hungry").stdout
    assert memory_of(rota.json("status b")["template"]) == ("128Mi", "64Mi")

    space.apply(hungry(limit=2))
    space.ready("jobs", "hungry")
    space.apply(run("c", "hungry"))
    assert end(space, "c", 1, 0)[0] == "128Mi"
    space.apply(hungry("echo edited"))
    space.ready("jobs", "hungry")
    assert "memory" not in space.status("jobs", "hungry")
    space.apply(run("d", "hungry"))
    assert end(space, "d", 1, 0)[0] == "64Mi"


def test_an_inline_task_may_set_it_and_a_request_may_not(space):
    template = hungry()["spec"]["template"]
    retry = {"maxMemory": "1Gi"}
    space.apply(hungry(), flow("inline", {"name": "work", "template": template, "retry": retry}))
    space.apply(flow("borrowed", {"name": "work", "jobName": "hungry", "retry": retry}))
    assert "set it on the Job hungry" in space.ready("jobflows", "borrowed", "InvalidSpec")["message"]
    for request in (
        run("r", "hungry", retry=retry),
        resource("JobSchedule", "s", {"jobName": "hungry", "every": "1h", "retry": retry}),
    ):
        with pytest.raises(RefusedError, match="maxMemory"):
            space.apply(request)

    cycle = Cycle.start(space, "c", "inline")
    space.end_pod(cycle.pod("work"), 137, reason="OOMKilled")
    assert memory_of(cycle.pod("work", ROTA_ATTEMPT="2"))[0] == "128Mi"


@pytest.mark.node
def test_a_real_container_succeeds_with_more_memory(space):
    main = container(
        "exec dd if=/dev/zero of=/dev/null bs=40M count=1", resources={"limits": {"memory": "32Mi"}}
    )
    space.apply(job("big", pod={"containers": [main]}, retry={"maxMemory": "1Gi"}), run("r", "big"))

    assert space.finished("r")["phase"] == "Succeeded"
    assert space.db.attempt_reasons("r") == ["OOMKilled", "Completed"]
    space.wait("jobs", "big", memory={"main": "64Mi"})
