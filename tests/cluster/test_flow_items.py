"""Tests items, workspaces and inline templates in a cluster. The tests set the pods' statuses in place of a kubelet."""

import json

import pytest

from tests.flows.driving import Cycle, flow
from tests.flows.simulation import task
from tests.support.objects import core, run, unplaced_job, variables
from tests.support.waiting import eventually

TEMPLATE = unplaced_job("any")["spec"]["template"]
WORKSPACE = {
    "mountPath": "/work",
    "volumeClaimTemplate": {
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Ti"}}}
    },
}


def inline(name, *following, template=TEMPLATE, **fields):
    return {"name": name, "template": template, "next": following, **fields}


def end_item(cycle, index, exit_code=0, *, revision=1, attempt=1, **report):
    pod = cycle.pod("load", revision, ROTA_ITEM_INDEX=str(index), ROTA_ATTEMPT=str(attempt))
    cycle.space.end_pod(pod, exit_code, json.dumps(report))
    return pod


@pytest.mark.parametrize("database", ["empty", "restored"])
def test_items_and_their_volumes_survive_a_lost_database(space, database):
    load = inline(
        "load",
        "total",
        forEach={"items": list("abcd"), "as": "FILE", "parallelism": 2},
        retry={"limit": 1, "backoff": "0s"},
    )
    space.apply(flow("f", load, inline("total", parameters={"COUNTS": "{ROWS}"}), workspace=WORKSPACE))
    pods = space.watch_pods()
    cycle = Cycle.start(space, "c", "f")
    cycle.pod("load", ROTA_ITEM_INDEX="1")
    if database == "restored":
        space.operator.stop()
        replacement = space.db.copy()
        space.start_operator()
    else:
        replacement = space.box.postgres.create_database()
    end_item(cycle, 0, outputs={"ROWS": 1})
    cycle.act("Skip", "load", item=3, outputs={"ROWS": 4})
    cycle.wait(lambda status: status["tasks"][0]["items"]["indexes"].get("running") == "1-2")
    eventually(lambda: len(space.list("jobruns")) == 3)

    space.operator.stop()
    space.database_url = replacement
    end_item(cycle, 1, outputs={"ROWS": 2})
    space.start_operator()
    third = eventually(lambda: [pod for pod in cycle.pods("load") if variables(pod)["FILE"] == "c"])[0]
    space.end_pod(third, 1)
    retry = end_item(cycle, 2, revision=variables(third)["ROTA_REVISION"], attempt=2, outputs={"ROWS": 3})

    (claim,) = space.list("persistentvolumeclaims")
    assert {
        "name": "rota-workspace",
        "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]},
    } in retry["spec"]["volumes"]
    assert (retry["metadata"]["ownerReferences"][0]["kind"], variables(retry)["FILE"]) == ("JobFlow", "c")
    assert cycle.play("total")["COUNTS"] == "[1,2,3,4]"
    assert cycle.finished()["phase"] == "Warning"
    assert sorted(variables(pod).get("FILE", "") for pod in pods.created) == ["", "a", "b", "c", "c"]


def test_the_pods_of_finished_items_leave_while_the_cycle_is_busy(bare):
    bare.start_operator(pod_linger="0s")
    load = inline("load", forEach={"items": [0] * 10_000, "parallelism": 5})
    bare.apply(flow("f", load, history={"keepSucceeded": 0}))
    pods = bare.watch_pods(end_at_once=True)
    cycle = Cycle.start(bare, "c", "f")
    eventually(lambda: pods.created)
    first = pods.created[0]["metadata"]["name"]
    eventually(lambda: first not in [pod["metadata"]["name"] for pod in bare.pods()])
    assert (cycle.task("load")["items"]["total"], pods.most_at_once <= 5) == (10_000, True)


def test_a_refused_claim_is_explained_and_tried_again(space):
    space.apply(core("ResourceQuota", "none", spec={"hard": {"persistentvolumeclaims": 0}}))
    space.apply(flow("f", inline("a"), workspace=WORKSPACE))
    cycle = Cycle.start(space, "c", "f")
    assert "quota" in cycle.wait(reason="WaitingForVolume")["message"]
    space.delete("resourcequotas", "none")
    mounts = cycle.pod("a")["spec"]["containers"][0]["volumeMounts"]
    assert {"name": "rota-workspace", "mountPath": "/work"} in mounts


def test_an_inline_template_is_checked_can_be_fixed_and_is_only_the_flows_to_run(space):
    misspelt = {"spec": TEMPLATE["spec"] | {"nodeSelectr": {}}}
    space.apply(flow("f", inline("a", "b", template=misspelt, parameters={"N": 7}), inline("b")))
    assert space.ready("jobflows", "f", "InvalidTemplate")["message"].startswith("tasks[0].template: ")
    cycle = Cycle.start(space, "c", "f")
    cycle.task("a", phase="Failed", reason="PodRejected")

    space.apply(flow("f", inline("a")))
    space.ready("jobflows", "f")
    cycle.act("Rerun", "a")
    given = cycle.play("a", revision=2)
    assert given["N"] == "7"
    cycle.pod("b")
    space.apply(run("direct", given["ROTA_JOB"], parameters={"LD_PRELOAD": "x"}))
    assert "is an inline task of the JobFlow f" in space.finished("direct")["message"]
    assert space.list("jobs") == []
    space.delete("jobflows", "f")
    assert cycle.finished()["phase"] == "Stopped"


def test_the_differing_outputs_of_shards_are_reported_and_offered_as_an_array(space):
    space.apply(unplaced_job("work", shards={"count": 2}), flow("f", task("a")), run("alone", "work"))
    for pod in eventually(lambda: len(pods := space.pods("alone")) == 2 and pods):
        shard = int(variables(pod)["ROTA_SHARD_INDEX"])
        space.end_pod(pod, message=json.dumps({"outputs": {"ROWS": shard + 5, "SAME": "x"}}))
    status = space.finished("alone")
    assert status["outputs"] == {"SAME": "x", "ROWS_BY_SHARD": "[5,6]"}
    assert "different values for ROWS" in status["message"]

    cycle = Cycle.start(space, "c", "f")
    for shard in "01":
        space.end_pod(cycle.pod("a", ROTA_SHARD_INDEX=shard), message='{"outputs": {"ROWS": 5}}')
    assert cycle.task("a", phase="Succeeded")["outputs"] == {"ROWS": 5, "ROWS_BY_SHARD": "[5,5]"}
