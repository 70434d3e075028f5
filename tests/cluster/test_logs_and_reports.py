"""Tests what Rota keeps of a pod: its log and its reports."""

import json
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from tests.support.objects import job, run, unplaced_job
from tests.support.waiting import eventually

MEGABYTE = 1024 * 1024


def token_of(space, pod, audience="rota.dev"):
    bound = {
        "kind": "Pod",
        "apiVersion": "v1",
        "name": pod["metadata"]["name"],
        "uid": pod["metadata"]["uid"],
    }
    request = {"spec": {"audiences": [audience], "boundObjectRef": bound}}
    return space.client.request("POST", space.path("serviceaccounts", "default/token"), request)["status"][
        "token"
    ]


def post(operator, token, report):
    body = report if isinstance(report, bytes) else json.dumps(report).encode()
    request = urllib.request.Request(
        f"{operator.url}/api/v1/report", body, {"Authorization": f"Bearer {token}"}
    )
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, ""
    except urllib.error.HTTPError as refusal:
        return refusal.status, json.load(refusal)["message"]


def peak_memory(operator):
    status = Path(f"/proc/{operator.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


@pytest.mark.node
def test_the_log_is_there_byte_for_byte_after_the_pod_is_gone(bare):
    bare.start_operator(pod_linger="0s")
    bare.apply(job("work", r"printf 'a\0b\377\376\n'", history={"keepSucceeded": 0}), run("r", "work"))
    name = bare.finished("r")["podName"]
    eventually(lambda: bare.pods() == [])
    assert bare.db.stored_log(name) == b"a\0b\xff\xfe\n"
    assert [text.split()[0] for text in bare.db.attempt_messages()] == ["Started", "Ended"]


@pytest.mark.node
def test_only_the_end_of_a_100_mb_log_is_kept_and_memory_stays_bounded(space):
    before = peak_memory(space.operator)
    # On a busy node, the runtime can drop what a container writes in its last instant.
    script = "yes $(printf %01000d 0) | head -c 100000000; echo the end; sleep 2"
    space.apply(job("work", script), run("r", "work"))
    space.apply(job("silent", "echo secret", history={"maxLogBytes": 0}), run("silent", "silent"))
    log = space.db.stored_log(space.finished("r")["podName"])
    assert (len(log) <= MEGABYTE, log.endswith(b"the end\n")) == (True, True)
    assert peak_memory(space.operator) - before < 40 * MEGABYTE
    assert space.db.stored_log(space.finished("silent")["podName"]) == b""


@pytest.mark.node
def test_quiet_pods_that_are_slow_to_terminate_do_not_keep_other_logs_from_being_stored(space):
    slow = job(
        "slow",
        "echo hi; sleep 600",
        concurrency={"limit": 8},
        pod={"terminationGracePeriodSeconds": 600},
        history={"maxLogBytes": 16 * MEGABYTE},
    )
    space.apply(slow, *(run(f"slow-{number}", "slow") for number in range(8)))
    for number in range(8):
        space.delete("pods", space.running(f"slow-{number}", "hi")["metadata"]["name"])
    eventually(lambda: len(space.db.attempts(log="Following")) == 8)

    space.apply(job("quick", "echo done"), run("quick", "quick"))

    assert space.db.stored_log(space.finished("quick")["podName"]) == b"done\n"


def test_a_pod_reports_on_its_own_open_attempt_through_any_replica(space):
    standby = space.start_operator(until="Standing by")
    space.apply(unplaced_job("work", concurrency={"limit": 2}), run("r", "work"), run("other", "work"))
    pod = space.pod_of("r")
    token, line = token_of(space, pod), {"time": "2027-01-04T00:00:00Z", "text": "'; DROP TABLE runs; --"}
    for _ in range(2):
        assert post(standby, token, {"progress": 400, "outputs": {"A": 1}, "messages": [line]})[0] == 204
    space.wait("jobruns", "r", progress=400, outputs={"A": 1})
    assert post(standby, token, {"outputs": {"B": "two"}, "message": "posted"})[0] == 204
    space.end_pod(pod, message='{"outputs": {"A": 3}}')

    status = space.finished("r")
    assert (status["outputs"], status["message"], status["progress"]) == (
        {"A": 3, "B": "two"},
        "posted",
        1000,
    )
    assert space.db.reported_messages() == [line["text"]]
    space.end_pod(space.pod_of("other"))
    assert "outputs" not in space.finished("other")
    assert post(standby, token, {"progress": 1}) == (409, "this pod's attempt has ended")


def test_reports_past_a_limit_or_without_the_pods_token_are_refused(space):
    space.apply(unplaced_job("work"), run("r", "work"))
    pod, operator = space.pod_of("r"), space.operator
    token = token_of(space, pod)
    for wrong in ("", "nonsense", token_of(space, pod, audience="someone-else")):
        assert post(operator, wrong, {})[0] == 401
    for report, status, words in (
        (b"{", 400, "JSON"),
        ({"run": "other"}, 400, "run: unknown field"),
        ({"progress": 1001}, 400, "progress"),
        ({"checkpoint": "x" * 32768}, 204, ""),
        ({"checkpoint": "x" * 32769}, 400, "32768 bytes"),
        ({"outputs": {f"N{n}": n for n in range(64)}}, 204, ""),
        ({"outputs": {"ONE_MORE": 1}}, 400, "at most 64 outputs"),
        (b" " * (256 * 1024 + 1), 413, "262144 bytes"),
    ):
        answer = post(operator, token, report)
        assert (answer[0], words in answer[1]) == (status, True), answer
    assert (429, "at most 10 reports a second") in (post(operator, token, b"{") for _ in range(2000))


def test_an_attempt_keeps_1000_messages(space):
    space.apply(unplaced_job("work"), run("r", "work"))
    token = token_of(space, space.pod_of("r"))

    def say(numbers):
        return post(space.operator, token, {"messages": [{"text": str(number)} for number in numbers]})

    assert say(range(101))[0] == 400
    assert {say(range(start, start + 100))[0] for start in range(0, 1000, 100)} == {204}
    assert say([1000]) == (400, "messages: an attempt has at most 1000")
    assert len(space.db.reported_messages()) == 1000
