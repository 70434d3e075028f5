"""Tests that receivers hear when work is not happening: the events Skipped, Stuck, Invalid and Late."""

import json

import pytest

from tests.cluster import notifying
from tests.cluster.notifying import play, tell, wait_until_all_is_sent
from tests.support.objects import container, core, instant, job, resource, run, schedule, unplaced_job
from tests.support.waiting import eventually

inbox, start, space = notifying.inbox, notifying.start, notifying.space

ONLY_RECOVERED = tell("Recovered", receiver="other")


def told(inbox, path="/oncall"):
    return [event["data"]["event"] for event in inbox.events(path)]


def wait_for_skips(space, name, count):
    space.wait("jobschedules", name, lambda status: status.get("lastSkip", {}).get("count", 0) >= count)
    wait_until_all_is_sent(space)


def is_open(space, event):
    return space.operator.metric(f'rota_open_problems{{event="{event}"}}')


def test_ticks_behind_a_hung_run_are_told_once_and_only_those_told_hear_of_the_recovery(space, inbox):
    rules = tell("Skipped", "Recovered") + ONLY_RECOVERED
    space.apply(unplaced_job("hangs", notify=rules), schedule("often", "hangs", every="1s"))
    wait_for_skips(space, "often", 3)
    (skipped,) = inbox.events("/oncall")
    assert (skipped["type"], skipped["data"]["reason"]) == ("dev.rota.job.skipped", "Overlap")
    assert is_open(space, "Skipped") == 1

    space.patch("jobschedules", "often", spec={"suspend": True})
    space.ready("jobschedules", "often")
    space.end_pod(space.pods()[0])
    inbox.wait("/oncall", 2)
    wait_until_all_is_sent(space)
    assert (told(inbox), told(inbox, "/other")) == (["Skipped", "Recovered"], [])
    assert is_open(space, "Skipped") == 0


def test_a_schedule_tells_of_its_missing_job_and_of_its_own_runs(space, inbox):
    rules = tell("Skipped", "Invalid", "Recovered", "Succeeded")
    space.apply(unplaced_job("report"), schedule("typo", "reprot", every="2s", notify=rules))
    skipped, invalid = inbox.wait("/oncall", 2)
    assert (skipped["data"]["reason"], skipped["data"]["schedule"]) == ("JobNotFound", "typo")
    assert (invalid["type"], invalid["data"]["reason"]) == ("dev.rota.jobschedule.invalid", "JobNotFound")

    space.patch("jobschedules", "typo", spec={"jobName": "report"})
    space.end_pod(eventually(space.pods)[0])
    expected = {"dev.rota.jobschedule.recovered", "dev.rota.job.recovered", "dev.rota.job.succeeded"}
    eventually(lambda: expected <= {event["type"] for event in inbox.events("/oncall")})


def test_a_queue_that_waits_for_a_service_account_is_told_once_across_a_restart(space, start, inbox):
    rules = tell("Stuck", "Recovered") + ONLY_RECOVERED
    space.apply(
        unplaced_job("sync", pod={"serviceAccountName": "absent"}, stuckAfter="3s", notify=rules),
        run("first", "sync"),
    )
    (stuck,) = inbox.wait("/oncall")
    assert (stuck["subject"], stuck["data"]["reason"]) == ("first", "ApiError")
    assert "absent" in stuck["data"]["message"]
    wait_until_all_is_sent(space)

    space.operator.stop()
    start()
    space.apply(run("second", "sync", notify=tell("Stuck", receiver="chat")))
    inbox.wait("/chat")
    assert (
        space.operator.metric(
            f'rota_job_open_problem{{namespace="{space.name}",kind="Job",name="sync",event="Stuck"}}'
        )
        == 1
    )
    space.apply(core("ServiceAccount", "absent"))
    for name in ("first", "second"):
        space.end_pod(space.pod_of(name))
        space.finished(name)
    wait_until_all_is_sent(space)
    assert (told(inbox), told(inbox, "/other")) == (["Stuck", "Recovered"], [])


def test_a_flow_hears_of_its_stuck_task_and_of_its_missing_config_map(space, inbox):
    common = {"stuckAfter": "1s", "notify": tell("Stuck")}
    inline = unplaced_job("any", pod={"serviceAccountName": "absent"})["spec"]["template"]
    space.apply(
        resource("JobFlow", "a", {"tasks": [{"name": "load", "template": inline}], **common}),
        resource(
            "JobFlow", "b", {"tasks": [{"name": "load", "jobName": "x"}], "configMapName": "x", **common}
        ),
        *(resource("JobFlowRun", f"of-{name}", {"flowName": name}) for name in "ab"),
    )
    found = {
        (event["subject"], event["data"].get("task"), event["data"]["reason"])
        for event in inbox.wait("/oncall", 2)
    }
    assert found == {("of-a", "load", "ApiError"), ("of-b", None, "ConfigMapNotFound")}


def test_an_invalid_edit_is_told_to_the_receivers_of_the_last_valid_version(space, inbox):
    space.apply(unplaced_job("report", notify=tell("Invalid", "Recovered") + ONLY_RECOVERED))
    space.ready("jobs", "report")
    space.patch(
        "jobs", "report", spec={"timeZone": "Mars/Olympus", "notify": tell("Invalid", receiver="other")}
    )
    (invalid,) = inbox.wait("/oncall")
    assert (invalid["type"], invalid["data"]["reason"]) == ("dev.rota.job.invalid", "InvalidSpec")

    space.patch("jobs", "report", spec={"timeZone": "Mars/Tharsis"})
    space.ready("jobs", "report", "InvalidSpec")
    space.patch("jobs", "report", spec={"timeZone": "UTC"})
    inbox.wait("/oncall", 2)
    wait_until_all_is_sent(space)
    assert (told(inbox), told(inbox, "/other")) == (["Invalid", "Recovered"], [])


def test_a_forgotten_pause_is_late_once_but_a_suspension_and_a_calendar_never(space, inbox):
    flow = {"tasks": [{"name": "load", "jobName": "load"}], "finishWithin": "2s"}
    always = {"exclude": {"periods": [{"from": instant(-3600), "to": instant(3600)}]}}
    space.apply(
        unplaced_job("load", concurrency={"policy": "Allow"}), resource("JobCalendar", "closed", always)
    )
    for name, more in {"paused": {}, "suspended": {"suspend": True}, "excluded": {}}.items():
        body = resource("JobFlow", name, flow | more | {"notify": tell("Late", "Recovered")})
        body["metadata"]["annotations"] = {"rota.dev/paused-until": instant(3600)}
        timing = {"flowName": name, "every": "1s", "calendars": ["closed"] if name == "excluded" else []}
        space.apply(body, resource("JobSchedule", name, timing))
    for name in ("paused", "suspended", "excluded"):
        wait_for_skips(space, name, 6)
    (late,) = inbox.events("/oncall")
    assert (late["type"], late["data"]["name"], late["data"]["reason"]) == (
        "dev.rota.jobflow.late",
        "paused",
        "Paused",
    )
    assert is_open(space, "Late") == 1

    space.patch("jobflows", "paused", spec={"finishWithin": "1h"})
    space.ready("jobflows", "paused")
    space.annotate("jobflows", "paused", {"rota.dev/paused-until": None})
    space.end_pod(eventually(space.pods)[0])
    inbox.wait("/oncall", 2)
    assert told(inbox) == ["Late", "Recovered"]


def test_a_held_run_is_late_at_finish_by(space, inbox):
    due = instant(-3600)
    minute_after = instant(-3480)[11:16]
    held = {"concurrency": {"limit": 0, "policy": "Queue"}, "finishBy": minute_after, "notify": tell("Late")}
    space.apply(unplaced_job("export", **held))
    space.ready("jobs", "export")
    space.apply(schedule("once", "export", at=due, misfire={"after": "2h"}))
    (late,) = inbox.wait("/oncall")
    assert (late["data"]["phase"], late["data"]["deadline"][11:16]) == ("Queued", minute_after)


def test_the_receivers_file_is_followed_and_gives_each_namespace_its_default(space, inbox, tmp_path):
    path = tmp_path / "receivers.yaml"
    space.apply(unplaced_job("plain"), unplaced_job("own", notify=tell("Failed", receiver="added")))
    space.apply(unplaced_job("silent", notify=[]))
    space.ready("jobs", "own", "ReceiverNotFound")
    default = inbox.webhook("/default") | {"defaultEvents": {space.name: ["Failed"], "*": ["Succeeded"]}}
    path.write_text(json.dumps({"team": default, "added": inbox.webhook("/added")}))
    space.ready("jobs", "own")

    path.write_text("team: [")
    eventually(lambda: space.operator.metric("rota_receivers_file_invalid") == 1)
    for name in ("plain", "own", "silent"):
        play(space, name, name, 1)
    play(space, "good", "plain")
    wait_until_all_is_sent(space)
    assert [[event["subject"] for event in inbox.events(path)] for path in ("/default", "/added")] == [
        ["plain"],
        ["own"],
    ]


@pytest.mark.node
def test_a_failed_flow_names_its_task_with_the_deciding_containers_log_first(space, inbox):
    body = job("load", "sleep 1; echo the cause; exit 3", mainContainer="main")
    body["spec"]["template"]["spec"]["containers"].append(container("seq 5000") | {"name": "agent"})
    rules = tell("Failed") + tell("Failed", receiver="chat")
    flow = {"tasks": [{"name": "orders", "jobName": "load"}], "notify": rules}
    space.apply(
        body, resource("JobFlow", "nightly", flow), resource("JobFlowRun", "c", {"flowName": "nightly"})
    )

    (failed,), (chat,) = inbox.wait("/oncall"), inbox.wait("/chat")
    assert (failed["data"]["task"], failed["data"]["exitCode"]) == ("orders", 3)
    assert failed["data"]["logTail"].startswith("[main]\nthe cause\n[agent]\n")
    assert "Task: orders" in chat["message"]
    assert "[main]\nthe cause\n" in chat["message"]
