"""Repairs a failed cycle from the command line. The test sets the pods' statuses in place of a kubelet."""

from tests.flows.driving import Cycle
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


def test_items_and_waits_are_explained_and_a_cycle_stops_every_time(space, rota):
    tasks = [
        {"name": "load", "jobName": "step", "forEach": {"items": ["a.csv", "b.csv"]}},
        {"name": "feed", "waitFor": {"jobName": "ingest"}},
    ]
    space.apply(unplaced_job("step"), resource("JobFlow", "f", {"tasks": tasks}))
    space.apply(
        *(
            resource("JobSchedule", name, {"flowName": "f", "cron": "0 0 1 1 *", "timeZone": "Asia/Tokyo"})
            for name in "xy"
        )
    )
    rota("flow run f --name c --scheduled-time 2026-12-21T16:30+01:00")
    cycle = Cycle(space, "c")
    for index in "01":
        space.end_pod(cycle.pod("load", ROTA_ITEM_INDEX=index), int(index), "damaged")
    cycle.task("load", phase="Failed")
    why = rota("why cycle/c").stdout
    assert "waits for the run of the Job ingest for 2026-12-22: the Job does not exist" in " ".join(
        why.split()
    )
    assert '1, "b.csv": ' in why
    assert "rota flow skip c load --item 1" in why
    assert "b.csv" in rota("flow show c").stdout
    assert "Skip of load[1] done" in rota("flow skip c load --item 1").stdout

    space.delete("jobschedules", "x")
    space.delete("jobschedules", "y")
    rota("flow run f --name d --scheduled-time 2026-12-22T00:30+01:00")
    assert space.get("jobflowruns", "d")["spec"]["scheduledDate"] == "2026-12-22"
    space.wait("jobflowruns", "d", reason="WaitingForSlot")
    assert "takes it up when the cycle starts" in rota("flow skip d feed").stdout
    assert "Stop of the cycle done" in rota("flow stop d --reason 'not needed'").stdout

    for stop in ("flow stop c --force --wait", "stop c --wait", "flow stop c --force --wait"):
        assert "jobflowrun/c Stopped" in rota(stop).stdout
        rota("flow rerun c feed")
        cycle.wait(phase="Running")
    assert space.operator.metric('rota_flow_tasks_total{phase="Failed",reason="ItemsFailed"}') == 1
