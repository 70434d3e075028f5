"""Tests that stored logs are streamed whole, and that their readers are limited."""

import hashlib
import random
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from tests.cluster.test_logs_and_reports import MEGABYTE, peak_memory, post, token_of
from tests.read_api.callers import HISTORY, LOGS, account, ask
from tests.support.objects import run, unplaced_job
from tests.support.waiting import eventually

LARGE = b"".join(b"%07d " % number + b"x" * 55 + b"\n" for number in range(16 * MEGABYTE // 64))


@pytest.fixture
def stored(space):
    """Return the pod of a finished run, the URL of its log, and a token that can read everything."""
    space.apply(unplaced_job("work"), run("r", "work"))
    space.end_pod(space.pod_of("r"))
    url = f"{space.operator.url}/api/v1/namespaces/{space.name}/runs/r/log"
    pod = space.finished("r")["podName"]
    space.db.stored_log(pod)
    return pod, url, account(space, "reader", everywhere=[HISTORY, LOGS])


def test_twenty_readers_of_a_large_log_need_little_memory(space, stored):
    pod, url, token = stored
    assert ask(url, token)[0] == 200
    space.db.store_log(pod, LARGE)

    def digest(_):
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return hashlib.file_digest(response, "sha256").digest()

    before = peak_memory(space.operator)
    with ThreadPoolExecutor(20) as threads:
        assert len(set(threads.map(digest, range(20)))) == 1
    print(f"peak memory: from {before // MEGABYTE} to {peak_memory(space.operator) // MEGABYTE} MiB")
    assert peak_memory(space.operator) - before < 48 * MEGABYTE
    assert ask(url, token)[1]["items"][0]["text"].encode() == LARGE


def test_the_pieces_of_a_log_add_up_to_the_whole_or_to_its_tail(space, stored):
    pod, url, token = stored
    alphabet = [b"\n", b"\0", b"\xff", b'"', b"\\", "€".encode(), "😀".encode(), "😀".encode()[:2]]
    mixed = b"".join(random.Random(1).choices(alphabet, k=1_200_000))
    logs = {"ended": b"a\n\nb\n", "main": b"", "mixed": mixed, "unended": b"a\nb"}
    for container, content in logs.items():
        space.db.store_log(pod, content, container=container, truncated=True)

    def expected(container, tail):
        lines = logs[container].splitlines(keepends=True)
        is_cut = tail is not None and (tail < len(lines) or tail == 0)
        text = b"".join(lines[len(lines) - tail :] if is_cut else lines).decode(errors="replace")
        return {
            "container": container,
            "text": text,
            "truncated": not is_cut,
            "brokeOff": False,
            "alone": False,
        }

    for tail in (None, 0, 1, 2, 3, 100_000, 10**9):
        _, page = ask(url, token, **({} if tail is None else {"tail": tail}))
        assert page == {"items": [expected(container, tail) for container in logs]}, tail


def test_readers_that_stall_hold_no_connection_and_only_their_namespaces_share(space, stored):
    pod, url, token = stored
    space.db.store_log(pod, LARGE)
    address = urlsplit(url)
    with ExitStack() as stack:
        for _ in range(60):
            stalled = stack.enter_context(socket.create_connection((address.hostname, address.port)))
            stalled.sendall(
                f"GET {address.path} HTTP/1.1\r\nHost: a\r\nX-Rota-Token: {token}\r\n\r\n".encode()
            )
            assert ask(url.removesuffix("/log"), token)[0] == 200
        status, refusal = ask(url, token)
        assert (status, "logs" in refusal["message"]) == (429, True)
        assert ask(url.replace(space.name, "other"), token)[0] == 404
    eventually(lambda: ask(url, token, tail=1)[0] == 200)


def test_slow_queries_of_one_namespace_leave_connections_for_other_readers_and_for_reports(space, stored):
    _, url, token = stored
    space.apply(run("open", "work"))
    pod_token = token_of(space, space.pod_of("open"))
    with ThreadPoolExecutor(12) as threads:
        with space.db.locked("logs"):
            slow = [threads.submit(ask, url, token) for _ in range(12)]
            eventually(lambda: space.db.count_waiting_for_locks() >= 2)
            assert ask(f"{space.operator.url}/api/v1/namespaces/other/runs", token)[0] == 200
            assert post(space.operator, pod_token, {"progress": 1})[0] == 204
        assert {answer.result()[0] for answer in slow} == {200}

        with space.db.locked("messages"):
            report = {"messages": [{"text": "slow"}]}
            slow = [threads.submit(post, space.operator, pod_token, report) for _ in range(12)]
            eventually(space.db.count_waiting_for_locks)
            assert ask(url, token)[0] == 200
        assert {answer.result()[0] for answer in slow} <= {204, 429}
