"""A flow never runs a task on a made-up value, and never loses a cycle or a volume that is still needed."""

import pytest

from tests.flows.driving import Cycle, flow
from tests.support.cases import case
from tests.support.objects import container, resource, run, unplaced_job, variables
from tests.support.waiting import eventually

CLAIM = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Mi"}}}}


def unplaced(objects):
    """Keep the pods of a case from being scheduled, so that the test can end them itself."""
    for body in objects:
        for owner in (body["spec"], *body["spec"].get("tasks", ())):
            if "template" in owner:
                owner["template"]["spec"]["schedulerName"] = "the-test"
    return objects


@pytest.mark.node
def test_a_missing_output_fails_its_task_even_after_an_empty_list(space, rota):
    space.apply(*case("missing-output"))
    for name in ("missing-one-extra", "missing-no-extras"):
        upload = space.finished(name, "jobflowruns")["tasks"][2]
        assert (upload["phase"], upload["reason"]) == ("Failed", "InvalidParameters")
        assert "{BUCKET}" in upload["message"]
    assert "outputs: [{name: BUCKET}]" in upload["message"]
    assert "BUCKET" in rota("doctor", exits=None).stdout


@pytest.mark.node
def test_a_finally_task_gets_the_outputs_of_the_items_that_succeeded_before_a_stop(space):
    space.apply(*case("cleanup-after-stop"))
    cycle = Cycle(space, "machines-1")
    eventually(lambda: cycle.tasks().get("make", {}).get("items", {}).get("succeeded") == 2)
    cycle.set(stop="Graceful")

    assert cycle.finished()["phase"] == "Stopped"
    assert cycle.task("remove")["message"] == 'removing ["vm-east","vm-west",null]'


@pytest.mark.node
def test_an_item_that_was_skipped_is_skipped_in_the_next_task_too(space, rota):
    space.apply(*case("skipped-item-in-a-chain"))
    cycle = Cycle(space, "chain-1")
    cycle.finished()
    rota("flow skip chain-1 fetch --item 1")

    store = cycle.task("store", phase="Warning")
    assert store["items"]["indexes"] == {"succeeded": "0", "skipped": "1"}
    assert store["outputs"] == {"STORED": '["archive/good.csv",null]'}


def test_a_ttl_does_not_delete_a_cycle_that_holds_later_ones(space):
    objects = unplaced(case("hold-with-trigger"))
    objects[-1]["spec"]["ttlAfterFinished"] = "0s"
    space.apply(*objects)
    space.ready("jobtriggers", "post")

    def arrive(name):
        space.apply(run(name, "arrive", ttlAfterFinished="1s"))
        space.end_pod(space.pod_of(name))
        eventually(lambda: space.get("jobruns", name) is None)

    arrive("first")
    (first,) = (
        Cycle(space, cycle["metadata"]["name"]) for cycle in eventually(lambda: space.list("jobflowruns"))
    )
    first.play("work", 1)
    eventually(lambda: space.db.runs(name=first.name, phase="Failed"))
    arrive("second")
    eventually(lambda: space.db.runs(reason="HeldAfterFailure"))
    assert first.wait()["phase"] == "Failed"

    first.set(stop="Graceful")
    eventually(lambda: space.get("jobflowruns", first.name) is None)
    eventually(lambda: space.db.runs(is_cycle=True, phase="Running"))


def test_a_wait_for_a_job_ends_only_with_the_whole_task(space):
    space.apply(*unplaced(case("wait-for-mapped-job")))
    loading, reporting = Cycle(space, "loading-1"), Cycle(space, "reporting-1")
    for region, exit_code in (("north", 0), ("south", 1), ("west", 0)):
        space.end_pod(loading.pod("load", REGION=region), exit_code)
    loading.finished()
    eventually(lambda: "the task load of loading-1 is Failed" in reporting.task("wait").get("message", ""))
    assert reporting.tasks()["wait"]["phase"] == "Waiting"

    loading.act("Rerun", "load")
    space.end_pod(loading.pod("load", revision=2))
    reporting.task("wait", phase="Succeeded")


def test_the_workspace_replaces_only_an_empty_dir(space):
    def mounting(source):
        main = container("true", volumeMounts=[{"name": "data", "mountPath": "/work/"}])
        return unplaced_job("step", pod={"containers": [main], "volumes": [{"name": "data", **source}]})

    workspace = {
        "mountPath": "/work",
        "volumeClaimTemplate": {"spec": CLAIM["spec"] | {"storageClassName": "none"}},
    }
    space.apply(mounting({"persistentVolumeClaim": {"claimName": "archive"}}))
    space.apply(flow("f", {"name": "work", "jobName": "step"}, workspace=workspace))
    assert "data" in space.ready("jobflows", "f", "InvalidTemplate")["message"]
    cycle = Cycle.start(space, "c", "f")
    assert cycle.task("work", phase="Failed")["reason"] == "InvalidTemplate"

    space.apply(mounting({"emptyDir": {}}))
    space.ready("jobflows", "f")
    space.ready("jobs", "step")
    cycle.act("Rerun", "work")
    assert variables(cycle.pod("work", revision=2))["ROTA_TASK_NAME"] == "work"


def test_a_full_quota_costs_the_oldest_successful_cycle_its_claim(space):
    quota, scratch, ticking = unplaced(case("workspace-quota"))
    scratch["spec"]["workspace"]["volumeClaimTemplate"]["spec"]["storageClassName"] = "none"
    ticking["spec"]["every"] = "1s"
    space.apply(quota, scratch, resource("JobFlowRun", "mine", {"flowName": "scratch"}))
    Cycle(space, "mine").play("work")
    space.apply(ticking)

    played = []
    for _ in range(3):
        pod = eventually(space.open_pods)[0]
        played.append(variables(pod)["ROTA_FLOW_RUN"])
        space.end_pod(pod)
    assert space.get("jobflowruns", played[0]) is None
    assert space.get("jobflowruns", "mine")
