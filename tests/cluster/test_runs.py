"""Tests parameters, retries, results and shards, and the cleanup after runs."""

import json
from base64 import b64decode

import pytest

from tests.support.objects import (
    UNTIL_TOLD,
    container,
    core,
    instant,
    job,
    run,
    schedule,
    unplaced_job,
    variables,
)
from tests.support.waiting import eventually
from tests.support.webhook import injecting

AT_ONCE = {"backoff": "0s"}


def result(status):
    return status["phase"], status["reason"]


def evict(space, pod):
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    space.client.request("POST", f"{space.path('pods', name)}/eviction", eviction)


@pytest.mark.node
def test_parameters_reach_the_process_to_the_letter(space):
    text = "$(ROTA_JOB) $$ $(SECRET) 'one' \"two\" `id`\\n\n  日本語 🙂; --\r\n"
    main = container('printf "%s|%s|%s|%s" "$TEXT" "$1" "$COUNT" "$DRY" | base64', args=["-", "$(TEXT)"])
    declared = [
        {"name": "TEXT"},
        {"name": "COUNT", "type": "Integer"},
        {"name": "DRY", "type": "Boolean", "default": "TRUE"},
    ]
    space.apply(job("work", pod={"containers": [main]}, parameters=declared))
    space.apply(run("r", "work", parameters={"TEXT": text, "COUNT": " 007 "}))
    assert b64decode(space.db.stored_log(space.finished("r")["podName"])).decode() == f"{text}|{text}|7|true"


def test_a_run_that_asks_for_what_the_job_does_not_offer_gets_no_pod(space):
    space.apply(core("ServiceAccount", "reader"))
    space.apply(
        unplaced_job("work", parameters=[{"name": "ID", "required": True}], allowedServiceAccounts=["reader"])
    )
    refused = {
        "missing": ({}, "InvalidParameters", "parameters.ID: is required"),
        "number": ({"parameters": {"ID": 7}}, "InvalidParameters", "quote it"),
        "extra": ({"parameters": {"ID": "7", "PATH": "/"}}, "InvalidParameters", "PATH: is not declared"),
        "nul": ({"parameters": {"ID": "\0"}}, "InvalidParameters", "NUL"),
        "account": (
            {"parameters": {"ID": "7"}, "serviceAccountName": "admin"},
            "ServiceAccountNotAllowed",
            "admin",
        ),
    }
    space.apply(*(run(name, "work", **spec) for name, (spec, _, _) in refused.items()))
    for name, (_, reason, words) in refused.items():
        status = space.finished(name)
        assert (*result(status), words in status["message"]) == ("Failed", reason, True), status
    assert space.pods() == []
    space.apply(run("allowed", "work", parameters={"ID": "7"}, serviceAccountName="reader"))
    assert space.pod_of("allowed")["spec"]["serviceAccountName"] == "reader"


def test_a_retry_frees_its_slot_keeps_its_times_and_gets_the_checkpoint(space):
    due = instant(-86400)
    space.apply(unplaced_job("work", retry={"limit": 5, "backoff": "1h", "exceptExitCodes": [9]}))
    space.apply(run("flaky", "work", scheduledTime=due, retry={"backoff": "3s"}), run("other", "work"))
    first = space.pod_of("flaky")
    space.apply(run("last", "work"))
    space.end_pod(first, 1, json.dumps({"checkpoint": "page $(3)"}))
    other = space.pod_of("other")
    space.wait("jobruns", "flaky", phase="Queued", reason="WaitingForSlot", attempt=1)
    space.end_pod(other)

    second = space.pod_of("flaky", attempt=2)
    assert space.pods("last") == []
    assert (variables(second)["ROTA_CHECKPOINT"], variables(second)["ROTA_SCHEDULED_TIME"]) == (
        "page $$(3)",
        due,
    )
    space.end_pod(second, 9, "no point in trying again")
    status = space.finished("flaky")
    assert (*result(status), status["attempt"], status["exitCode"]) == ("Failed", "Error", 2, 9)
    assert status["message"] == "Container main exited with code 9. no point in trying again"


def test_last_success_time_is_the_latest_earlier_one(space):
    space.apply(unplaced_job("work", timeZone="Pacific/Auckland"))
    seen = []
    for day, exit_code in ((10, 0), (20, 0), (22, 1), (15, 0), (25, 0)):
        space.apply(run(f"day-{day}", "work", scheduledTime=f"2026-01-{day}T12:00:00Z"))
        pod = space.pod_of(f"day-{day}")
        seen.append(
            (
                variables(pod)["ROTA_SCHEDULED_DATE"][-2:],
                (variables(pod)["ROTA_LAST_SUCCESS_TIME"] or "")[8:10],
            )
        )
        space.end_pod(pod, exit_code)
    assert seen == [("11", ""), ("21", "10"), ("23", "20"), ("16", "10"), ("26", "20")]


def test_exit_codes_and_error_levels_decide_the_outcome(space):
    ladder = [{"level": 10, "phase": "Failed"}, {"level": 9, "count": 2, "phase": "Warning"}]
    space.apply(
        unplaced_job(
            "work", concurrency={"policy": "Allow"}, outcome={"warningExitCodes": [3], "errorLevels": ladder}
        )
    )
    cases = {
        "by-code": (3, "", ("Warning", "WarningExitCode")),
        "too-few": (0, '{"errors": {"9": 1}, "outputs": {"ROWS": 12}}', ("Succeeded", "Completed")),
        "enough": (0, '{"errors": {"9": 2}}', ("Warning", "ErrorsReported")),
        "grave": (3, '{"errors": {"11": 1, "9": 2}}', ("Failed", "ErrorsReported")),
        "binary": (0, "a\0b", ("Succeeded", "Completed")),
    }
    for name, (exit_code, message, _) in cases.items():
        space.apply(run(name, "work"))
        space.end_pod(space.pod_of(name), exit_code, message)
    assert {name: result(space.finished(name)) for name in cases} == {
        name: case[2] for name, case in cases.items()
    }
    assert space.finished("too-few")["outputs"] == {"ROWS": 12}
    assert "1 of level 11, 2 of level 9" in space.finished("grave")["message"]


def test_shards_share_a_slot_retry_alone_and_the_worst_decides(space):
    space.apply(unplaced_job("work", shards={"count": 3, "parallelism": 2}, retry={"limit": 1, **AT_ONCE}))
    pods = space.watch_pods()
    space.apply(run("wide", "work"), run("next", "work"))
    exit_codes = {("0", "1"): 0, ("1", "1"): 1, ("1", "2"): 0, ("2", "1"): 4, ("2", "2"): 4}
    for index in range(len(exit_codes)):
        pod = eventually(
            lambda index=index: [pod for pod in pods.created if variables(pod)["ROTA_RUN"] == "wide"][index:]
        )[0]
        given = variables(pod)
        space.end_pod(pod, exit_codes.pop((given["ROTA_SHARD_INDEX"], given["ROTA_ATTEMPT"])))
        assert given["ROTA_SHARD_COUNT"] == "3"

    status = space.finished("wide")
    assert (status["phase"], status["exitCode"], pods.most_at_once) == ("Failed", 4, 2)
    assert status["message"].startswith("1 of 3 shards ended Failed. Shard 2:")


@pytest.mark.node
def test_an_image_that_cannot_be_pulled_frees_its_slot_and_a_corrected_one_reaches_the_retry(space):
    def with_image(image):
        containers = [container("true", image=image, imagePullPolicy="Never")]
        return job(
            "work", pod={"containers": containers}, startTimeout="8s", retry={"limit": 5, "backoff": "3s"}
        )

    space.apply(with_image("localhost/no-such-image:1"), run("r", "work"))
    status = space.wait(
        "jobruns",
        "r",
        lambda status: "after ErrImageNeverPull" in status.get("message", ""),
        reason="Backoff",
    )
    assert "no-such-image" in status["message"]
    space.apply(with_image("busybox:1.37"))
    assert space.finished("r")["phase"] == "Succeeded"


def test_a_pod_that_cannot_be_placed_says_why_and_fails_at_its_start_timeout(space):
    space.apply(job("work", pod={"nodeSelector": {"disk": "none"}}, startTimeout="4s"), run("r", "work"))
    status = space.finished("r")
    assert (*result(status), "nodes" in status["message"]) == ("Failed", "Unschedulable", True)
    assert space.pods() == []


@pytest.mark.node
def test_a_sidecar_does_not_keep_a_run_alive(space):
    containers = [container("sleep 1; echo worked"), container(UNTIL_TOLD, name="proxy")]
    space.apply(job("work", pod={"containers": containers}, mainContainer="main"), run("r", "work"))
    status = space.finished("r")
    assert result(status) == ("Succeeded", "Completed")
    eventually(lambda: space.open_pods() == [])
    assert set(space.db.stored_log(status["podName"]).split()) == {b"worked", b"hello", b"bye"}


@pytest.mark.node
def test_an_injected_sidecar_neither_keeps_a_run_alive_nor_has_a_say(space):
    with injecting(space, container("trap 'exit 5' TERM; while true; do sleep 0.1; done", name="mesh")):
        space.apply(job("work"), run("r", "work"))
        assert result(space.finished("r")) == ("Succeeded", "Completed")
    eventually(lambda: space.open_pods() == [])
    states = {
        container_status["name"]: container_status["state"]
        for container_status in space.pods()[0]["status"]["containerStatuses"]
    }
    assert states["mesh"]["terminated"]["exitCode"] != 0


@pytest.mark.node
def test_an_evicted_pod_that_exits_0_is_no_success_and_a_deleted_one_is_lost(space):
    space.apply(job("work", UNTIL_TOLD, retry={"disruptionLimit": 1, **AT_ONCE}), run("r", "work"))
    evict(space, first := space.running("r"))
    space.wait("jobruns", "r", attempt=2, phase="Running")
    space.delete("pods", space.running("r")["metadata"]["name"])

    assert result(space.finished("r")) == ("Failed", "PodLost")
    endings = [(attempt["reason"], attempt["exit_code"]) for attempt in space.db.attempts()]
    assert endings == [("Evicted", 0), ("PodLost", 0)]
    assert first["metadata"]["name"] not in [pod["metadata"]["name"] for pod in space.pods()]


def test_a_pod_that_vanishes_keeps_its_slot_for_its_grace_period(space):
    space.apply(
        unplaced_job("work", pod={"terminationGracePeriodSeconds": 4}), run("r", "work"), run("next", "work")
    )
    name = space.pod_of("r")["metadata"]["name"]
    eventually(lambda: space.db.attempts(state="Created"))
    space.operator.stop()
    space.delete("pods", name)
    space.start_operator()
    assert "keeps its slot" in space.wait("jobruns", "r", phase="Starting", reason="PodLost")["message"]
    assert result(space.finished("r")) == ("Failed", "PodLost")
    assert space.pod_of("next")["metadata"]["creationTimestamp"] >= space.finished("r")["finishTime"]


@pytest.mark.node
def test_a_failed_init_container_fails_the_run_and_leaves_its_log(space):
    space.apply(
        job("work", pod={"initContainers": [container("echo no input; exit 7", name="fetch")]}),
        run("r", "work"),
    )
    status = space.finished("r")
    assert (status["exitCode"], status["message"]) == (7, "Container fetch exited with code 7")
    assert space.db.stored_log(status["podName"]) == b"no input\n"


def test_only_the_latest_pods_and_objects_stay_and_history_expires(bare):
    bare.start_operator(pod_linger="0s")
    history = {"keepSucceeded": 1, "keepFailed": 0}
    bare.apply(unplaced_job("work", history=history), run("asked", "work"))
    bare.end_pod(bare.pod_of("asked"), 1)
    pods = bare.watch_pods(end_at_once=True)
    bare.apply(schedule("often", "work", every="1s"))
    eventually(lambda: len(pods.created) >= 3)
    bare.patch("jobschedules", "often", spec={"suspend": True})
    bare.ready("jobschedules", "often")

    def only_the_last_is_left():
        last = pods.values("ROTA_RUN")[-1]
        objects = {job_run["metadata"]["name"] for job_run in bare.list("jobruns")}
        return objects == {"asked", last} and [variables(pod)["ROTA_RUN"] for pod in bare.pods()] == [last]

    eventually(only_the_last_is_left)
    assert len(bare.db.runs(skipped_tick=False)) == len(pods.created) + 1
    bare.patch("jobs", "work", spec={"history": {"retention": "1s"}})
    eventually(lambda: len(bare.db.runs()) == len(bare.db.attempts()) == 1)
    # The user's JobRun has outlived its history, and still does not run again.
    bare.operator.stop()
    bare.start_operator()
    assert (bare.db.runs(name="asked"), bare.status("jobruns", "asked")["phase"]) == ([], "Failed")


def test_finished_pods_are_capped_over_the_installation(bare):
    bare.start_operator(max_finished_pods=2)
    bare.watch_pods(end_at_once=True)
    for name in "abcd":
        bare.apply(unplaced_job(name), run(name, name))
        bare.finished(name)
    eventually(lambda: {variables(pod)["ROTA_RUN"] for pod in bare.pods()} == {"c", "d"})
