"""Searching the logs of many runs."""

import random

import pytest

from tests.flows.driving import Cycle, flow
from tests.on_call.playing import play
from tests.read_api.callers import HISTORY, LOGS, account, ask
from tests.support.objects import UNTIL_TOLD, job, run, unplaced_job
from tests.support.waiting import eventually


def with_log(space, name, job_name, content):
    pod_name = play(space, name, job_name)["podName"]
    space.db.stored_log(pod_name)
    space.db.store_log(pod_name, content)


def test_matching_lines_come_with_their_runs_newest_first(space, rota):
    space.apply(unplaced_job("a"), unplaced_job("b"), flow("outer", {"name": "sub", "flowName": "inner"}))
    space.apply(flow("inner", {"name": "work", "jobName": "b"}))
    with_log(space, "old", "a", b"order 17 placed\nother\norder 17 paid\r\n")
    with_log(space, "new", "b", b"\xff ORDER 17 \x1b[2J sent")
    cycle = Cycle.start(space, "c", "outer")
    (pod,) = eventually(space.open_pods)
    space.end_pod(pod)
    cycle.finished()
    space.db.stored_log(pod["metadata"]["name"])
    space.db.store_log(pod["metadata"]["name"], b"in a task\n")

    assert rota("logs --grep 'order 17' -i").stdout.splitlines() == [
        "new: \ufffd ORDER 17 \\x1b[2J sent",
        "old: order 17 placed",
        "old: order 17 paid",
    ]
    assert rota("logs --grep '^oth.r$' a").stdout == rota("logs --grep other old").stdout == "old: other\n"
    for name in ("outer", "inner", "c"):
        assert rota(f"logs --grep . {name}").stdout.endswith(": in a task\n")
        assert len(rota(f"logs --grep . {name}").stdout.splitlines()) == 1
    rota("logs --grep 'placed.other'", exits=1)
    assert "is not an RE2 expression" in rota("logs --grep '(?=x)'", exits=1).stderr
    assert "is too large" in rota("logs --grep '\\pL{10}'", exits=1).stderr

    url = f"{space.operator.url}/api/v1/namespaces/{space.name}/logs"
    assert ask(url, account(space, "reader", HISTORY), pattern="order")[0] == 403
    assert ask(f"{space.operator.url}/api/v1/logs", account(space, "local", LOGS), pattern="order")[0] == 403


def test_pages_of_any_size_give_every_line_of_large_logs_once(space):
    generator = random.Random(1)
    space.apply(unplaced_job("a"))
    expected = []
    for name in ("first", "second"):
        lines = [f"{'x' * generator.randrange(3000)} {name} {number}" for number in range(2000)]
        lines[700] = f"{'x' * (2**20 + 50)} {name} 700"
        with_log(space, name, "a", "\n".join(lines).encode())
        expected = [f"{name} {number}" for number in range(0, 2000, 50)] + expected
    url = f"{space.operator.url}/api/v1/namespaces/{space.name}/logs"
    token = account(space, "reader", LOGS)

    for limit in (7, 500):
        found = []
        cursor = {}
        while cursor is not None:
            _, page = ask(url, token, pattern=r" (0|\d*[05]0)$", limit=limit, **cursor)
            found += [match["line"].split(" ", 1)[1] for match in page["items"]]
            cursor = {"after": page["next"]} if "next" in page else None
        assert found == expected


@pytest.mark.node
def test_the_log_of_a_running_pod_is_searched_too(space, rota):
    space.apply(job("slow", UNTIL_TOLD), run("r", "slow"))
    space.running("r")
    assert rota("logs --grep hel+o").stdout == "r: hello\n"
