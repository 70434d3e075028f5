"""Repairs a failed cycle from the command line. The test sets the pods' statuses in place of a kubelet."""

from tests.support.objects import resource, unplaced_job, variables
from tests.support.waiting import eventually

FLOW = {
    "parameters": [{"name": "DAY", "type": "Date", "required": True}],
    "tasks": [
        {"name": "load", "jobName": "step", "next": ["merge"], "resumable": True},
        {"name": "merge", "jobName": "step", "next": ["publish"]},
        {"name": "publish", "jobName": "step", "manual": True},
    ],
}


def test_a_cycle_is_run_shown_explained_and_repaired(space, rota):
    space.apply(unplaced_job("step", parameters=[{"name": "ROWS"}]), resource("JobFlow", "nightly", FLOW))
    space.ready("jobflows", "nightly")

    def pod_of(task):
        return eventually(
            lambda: [pod for pod in space.open_pods() if variables(pod)["ROTA_TASK_NAME"] == task]
        )[0]

    def fail(task):
        space.end_pod(pod_of(task), 2, "file missing")
        space.wait("jobflowruns", "c", phase="Failed")

    assert "parameters.DAY: is required" in rota("flow run nightly", exits=1).stderr
    assert 'did you mean "load"' in rota("flow run nightly -p DAY=2027-01-04 --start-at laod", exits=1).stderr
    assert rota("flow run nightly -p DAY=2027-01-04 --cycle 7 --name c").stdout == "jobflowrun/c submitted\n"
    fail("load")
    assert (
        "c Failed (TaskFailed)" in rota("flow run nightly -p DAY=2027-01-04 --name c --wait", exits=1).stderr
    )
    why = rota("why nightly").stdout
    assert "The task load failed because its program ended with an error (Error)." in why
    assert "rota flow rerun c load" in why

    assert 'did you mean "load"' in rota("flow rerun c laod", exits=1).stderr
    assert (
        rota("flow rerun c load --reason 'file fixed'").stdout
        == "jobflowrun/c: Rerun of load done, as revision 2\n"
    )
    fail("load")
    rota("flow resume c load")
    space.end_pod(pod_of("load"))
    pod_of("merge")
    assert "was refused: merge is in progress" in rota("flow rerun c merge", exits=1).stderr
    rota("flow skip c merge --set ROWS=12")
    space.wait("jobflowruns", "c", reason="WaitingForRelease")
    why = rota("why cycle/c").stdout
    assert why.startswith("c is running, but a manual task has not been released (WaitingForRelease).")
    assert "rota flow release c publish" in why
    rota("flow release c publish")
    assert variables(pod_of("publish"))["ROWS"] == "12"
    rota("flow stop c publish --wait", exits=1)

    cycle = rota.json("flow show nightly")
    load, merge, _ = cycle["tasks"]
    assert (cycle["cycle"], load["next"], merge["revisions"][-1]["phase"]) == (7, ["merge"], "Warning")
    assert [(revision["phase"], revision.get("action")) for revision in load["revisions"]] == [
        ("Failed", None),
        ("Failed", "Rerun"),
        ("Succeeded", "Resume"),
    ]
    assert (load["revisions"][1]["why"], cycle["actions"][0]["requestedBy"][-7:]) == ("file fixed", ":person")
    assert rota("flow show c --revisions").stdout.count("\nload ") == 3
    task_run = rota.json(f"status {load['revisions'][0]['run']}")
    assert (task_run["flow"], task_run["flowRun"], task_run["task"]) == ("nightly", "c", "load")
    assert [row[:3] for row in rota.rows("history nightly")] == [["c", "nightly", "7"]]

    rota("flow run nightly -p DAY=2027-01-05 --start-at publish --name d")
    space.wait("jobflowruns", "d", reason="WaitingForRelease")
    assert "jobflowrun/d Stopped" in rota("flow stop d --wait").stdout
    assert "```mermaid" in rota("flow doc nightly").stdout
