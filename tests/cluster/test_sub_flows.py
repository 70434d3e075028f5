"""Tests sub-flows, time limits, restored cycles and other namespaces' results on a cluster."""

import json

import pytest

from sandbox.client import RefusedError
from tests.cluster import notifying
from tests.cluster.notifying import tell
from tests.flows.driving import Cycle, flow
from tests.flows.simulation import calling, task
from tests.support.objects import core, resource, run, unplaced_job, variables
from tests.support.waiting import eventually

inbox = notifying.inbox
start = notifying.start

WORKSPACE = {
    "mountPath": "/work",
    "volumeClaimTemplate": {
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    },
}


def sub_flow(space, caller, task_name):
    def found():
        return space.list("jobflowruns", f"rota.dev/caller={caller.name},rota.dev/task={task_name}")

    return Cycle(space, eventually(found)[0]["metadata"]["name"])


def claim_of(pod):
    return next(
        v["persistentVolumeClaim"]["claimName"]
        for v in pod["spec"]["volumes"]
        if v["name"] == "rota-workspace"
    )


def lose_database(space, start_operator):
    space.operator.stop()
    space.database_url = space.box.postgres.create_database()
    start_operator()


def test_a_sub_flow_inherits_tells_of_its_failure_once_and_is_repaired_across_a_lost_database(
    bare, start, inbox
):
    space = bare
    start(max_running=1)
    notify = tell("Failed")
    ratio = [{"name": "RATIO", "type": "Number"}]
    space.apply(
        unplaced_job("work", parameters=[*ratio, {"name": "X"}]),
        flow(
            "top",
            calling("sub", "chain", "last", parameters={"RATIO": 0.05}),
            task("last"),
            workspace=WORKSPACE,
            notify=notify,
        ),
    )
    assert 'needs the JobFlow "chain"' in space.ready("jobflows", "top", "JobNotFound")["message"]
    space.apply(
        flow("chain", task("a", "b"), task("b"), parameters=ratio, outputs={"X": "{b.N}"}, notify=notify)
    )
    space.ready("jobflows", "top")
    top = Cycle.start(space, "c", "top", scheduledTime="2026-03-01T02:00:00Z", priority=7)
    sub = sub_flow(space, top, "sub")
    claim = claim_of(sub.pod("a"))
    assert space.get("persistentvolumeclaims", claim)["metadata"]["ownerReferences"][0]["name"] == "c"
    given = sub.play("a")
    assert given["RATIO"] == "0.05"
    assert given["ROTA_SCHEDULED_TIME"] == "2026-03-01T02:00:00Z"
    sub.play("b", 1)
    assert top.finished()["phase"] == "Failed"
    assert sub.finished()["priority"] == 7
    eventually(lambda: space.db.count_unsent_notifications() == 0)
    assert [event["data"]["task"] for event in inbox.events("/oncall")] == ["sub/b"]

    top.act("Rerun", "sub")
    sub.task("b", revision=2, phase="Starting")
    top.task("sub", phase="Running")
    lose_database(space, start)
    sub.play("b", 1, revision=2)
    top.task("sub", phase="Failed", revision=2)
    sub.act("Rerun", "b")
    assert claim_of(sub.pod("b", 3)) == claim
    sub.play("b", revision=3, outputs={"N": 5})
    assert top.play("last")["X"] == "5"
    top.wait(phase="Succeeded")
    assert len(sub.pods("a")) == 1


def test_the_time_limit_stops_sub_flows_runs_finally_tasks_and_spares_an_approval(bare, start, inbox):
    space = bare
    start(admission_policy="true", gateway_url="https://rota.example.com")
    space.apply(
        unplaced_job("work"),
        flow("chain", task("a", approval={})),
        flow(
            "top",
            calling("sub", "chain"),
            runTimeout="2s",
            notify=[{"receiver": "oncall"}],
            **{"finally": [task("cleanup", parameters={"R": "{CycleResult}"})]},
        ),
        flow(
            "clock",
            {"name": "wait", "waitFor": {"jobName": "work", "match": "ScheduledTime", "timeout": "3s"}},
        ),
    )
    top = Cycle.start(space, "c", "top")
    top.wait(reason="AwaitingApproval")
    Cycle.start(space, "three-seconds", "clock").finished()
    sub = sub_flow(space, top, "sub")
    (asked,) = inbox.wait("/oncall")
    assert asked["data"]["url"].endswith(f"/flow/{space.name}/chain?cycle={sub.name}&task=a")
    assert sub.act("Approve", "a", requestedBy="someone")["outcome"] == "Done"
    top.play("cleanup")
    assert top.finished()["reason"] == "TimedOut"
    assert top.finished()["phase"] == "Failed"
    assert sub.finished()["phase"] == "Stopped"


def test_a_cycle_comes_back_from_history_and_takes_the_latest_definition(space, rota):
    space.apply(unplaced_job("work"), flow("f", task("a", "b"), task("b", when="false"), workspace=WORKSPACE))
    cycle = Cycle.start(space, "c", "f")
    first_claim = claim_of(cycle.pod("a"))
    assert cycle.act("Release", "a")["outcome"] == "Refused"
    cycle.play("a")
    cycle.finished()
    space.delete("jobflowruns", "c")
    eventually(lambda: not rota.json("flow show c")["hasObject"])
    space.apply(flow("f", task("a", "b"), task("b", approval={}), workspace=WORKSPACE))
    space.ready("jobflows", "f", "AdmissionPolicyOff")
    space.apply(flow("f", task("a", "b"), task("b"), workspace=WORKSPACE))
    space.ready("jobflows", "f")

    said = rota("flow rerun c b --wait").stderr
    assert "The workspace of c is gone" in said
    assert "keeps the definition that it had" in said
    rota("flow rerun c b --latest-definition")
    assert claim_of(cycle.pod("b", 3)) != first_claim
    assert len(rota.json("flow show c")["actions"]) == 3
    cycle.task("b", phase="Starting")
    lose_database(space, space.start_operator)
    cycle.play("b", revision=3)
    assert cycle.finished()["phase"] == "Succeeded"
    assert len(cycle.pods("b")) == 1
    assert (
        "restores: history has no cycle"
        in Cycle.start(space, "other", "f", restores="a" * 10).finished()["message"]
    )


def test_a_run_fills_the_tag_of_its_image_and_its_values_cannot_change(space):
    job = unplaced_job(
        "work", parameters=[{"name": "TAG"}, {"name": "FAST", "type": "Boolean", "default": True}]
    )
    job["spec"]["template"]["spec"]["containers"][0]["image"] = "busybox:$(TAG)"
    space.apply(job, run("good", "work", parameters={"TAG": "1.37", "FAST": False}))
    space.apply(
        run("unquoted", "work", parameters={"TAG": 1.37}), run("escape", "work", parameters={"TAG": "1/x"})
    )
    space.ready("jobs", "work")
    assert space.pod_of("good")["spec"]["containers"][0]["image"] == "busybox:1.37"
    assert variables(space.pod_of("good"))["FAST"] == "false"
    assert "quote it" in space.finished("unquoted")["message"]
    assert "not a valid tag" in space.finished("escape")["message"]
    for change in ({"TAG": "2"}, {"FAST": True}, {"FAST": None}, {"OTHER": 1}):
        with pytest.raises(RefusedError, match="parameters cannot be changed"):
            space.patch("jobruns", "good", spec={"parameters": change})


def test_another_namespace_learns_only_what_is_declared_and_only_while_it_is_listed(bare):
    space = bare
    other = f"{space.name}-other"
    space.client.apply(core("Namespace", other))
    space.start_operator(watch_namespaces=f"{space.name},{other}")
    source = {"flowName": "nightly", "namespace": other}

    def nightly(**spec):
        body = flow("nightly", task("publish"), parameters=[{"name": "SECRET", "default": "s3cret"}], **spec)
        space.client.apply(body, other)

    for body in (
        core("ServiceAccount", "default"),
        unplaced_job("work", outputs=[{"name": "ROWS", "type": "Integer"}]),
    ):
        space.client.apply(body, other)
    after = {"jobName": "work", "after": source | {"task": "publish"}, "parameters": {"X": "body"}}
    space.apply(
        unplaced_job("work", parameters=[{"name": "X"}], concurrency={"limit": 2}, visibleTo=[other]),
        flow(
            "report",
            {"name": "feed", "waitFor": source | {"task": "publish"}, "next": ["send"]},
            task("send", parameters={"X": "{feed.ROWS}"}),
        ),
        resource("JobTrigger", "follow", after),
    )
    absent = [
        space.ready(*one, "JobNotFound")["message"]
        for one in (("jobflows", "report"), ("jobtriggers", "follow"))
    ]
    nightly()
    report = Cycle.start(space, "r", "report", scheduledDate="2026-03-02")
    report.wait(
        lambda status: status.get("message", "").endswith("does not list this namespace in visibleTo")
    )
    assert all("visibleTo" in message for message in absent)

    nightly(visibleTo=[space.name])
    space.ready("jobtriggers", "follow")
    space.client.apply(
        resource("JobFlowRun", "hidden-name", {"flowName": "nightly", "scheduledDate": "2026-03-02"}), other
    )
    (pod,) = eventually(lambda: space.client.get(f"/api/v1/namespaces/{other}/pods")["items"])
    space.end_pod(pod, 0, json.dumps({"outputs": {"ROWS": 3, "PRIVATE": 1}}))
    assert variables(report.pod("send"))["X"] == "3"
    assert report.task("feed", phase="Succeeded")["outputs"] == {"ROWS": 3}
    (started,) = eventually(lambda: space.list("jobruns", "rota.dev/trigger=follow"))
    body = json.loads(started["spec"]["parameters"]["X"])
    assert body["outputs"] == {"ROWS": 3}
    assert body.keys() == {"name", "task", "phase", "reason", "scheduledTime", "scheduledDate", "outputs"}
    assert "hidden-name" not in json.dumps([started, space.get("jobflowruns", "r")])

    back = {"flowName": "nightly", "after": {"jobName": "work", "namespace": space.name}}
    space.client.apply(resource("JobTrigger", "back", back), other)

    def loop_message():
        conditions = space.client.get(f"/apis/rota.dev/v1alpha1/namespaces/{other}/jobtriggers/back").get(
            "status"
        )
        return conditions and conditions["conditions"][0]["message"]

    assert f"this would be a loop: {space.name}/work -> nightly -> {space.name}/work" in eventually(
        loop_message
    )


def test_a_value_fills_the_tag_of_an_inline_template(space):
    template = unplaced_job("any")["spec"]["template"]
    template["spec"]["containers"][0]["image"] = "busybox:$(TAG)"
    tasks = [{"name": "a", "parameters": {"TAG": "v{ScheduledTime.year}"}, "template": template}]
    space.apply(flow("tagged", *tasks))
    space.ready("jobflows", "tagged")
    pod = Cycle.start(space, "c", "tagged", scheduledTime="2026-03-01T02:00:00Z").pod("a")
    assert pod["spec"]["containers"][0]["image"] == "busybox:v2026"


def test_a_late_item_without_an_object_repeats_nothing_after_a_lost_database(space):
    for_each = {"items": "{LIST}", "parallelism": 2}
    # An item that is null is skipped, so only the late one runs.
    parameters = [{"name": "LIST", "default": json.dumps([None] * 100 + ["x"])}]
    space.apply(
        unplaced_job("work"),
        flow("chain", task("a", "b"), task("b"), parameters=[{"name": "ITEM"}]),
        flow("top", calling("sub", "chain", forEach=for_each), parameters=parameters),
    )
    space.ready("jobflows", "top")

    def pods_of(name):
        return space.list("pods", f"rota.dev/task={name}")

    top = Cycle.start(space, "c", "top")
    (first,) = eventually(lambda: pods_of("a"))
    space.end_pod(first)
    (second,) = eventually(lambda: pods_of("b"))
    top.task("sub", phase="Running")
    assert len(space.list("jobflowruns")) == 1
    lose_database(space, space.start_operator)
    space.end_pod(second)
    assert top.task("sub", phase="Warning")["items"]["succeeded"] == 1
    assert {pod["metadata"]["uid"] for pod in space.list("pods")} <= {
        pod["metadata"]["uid"] for pod in (first, second)
    }
