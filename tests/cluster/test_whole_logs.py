"""A log is stored whole, however late or in whatever company it is read. Otherwise it is marked."""

from datetime import timedelta

import pytest

from tests.support.objects import job, run
from tests.support.waiting import eventually

pytestmark = pytest.mark.node

LINES = 1024
LINE_BYTES = 8192


def test_twelve_large_logs_that_are_read_together_after_an_outage_are_all_stored_whole(space):
    script = f"yes $(printf %0{LINE_BYTES - 1}d 0) | head -n {LINES}; until [ -s /var/run/rota/stop ]; do sleep 1; done"
    history = {"maxLogBytes": 16 * 1024 * 1024, "keepSucceeded": 12}
    space.apply(job("loud", script, history=history, concurrency={"policy": "Allow"}))
    names = [f"r{index}" for index in range(12)]
    space.apply(*(run(name, "loud") for name in names))
    pods = [space.wait("jobruns", name, phase="Running")["podName"] for name in names]
    space.operator.stop()
    for pod in pods:
        space.annotate("pods", pod, {"rota.dev/stop": "now"})
    eventually(lambda: space.open_pods() == [])
    space.db.end_attempts_unread(ago=timedelta(hours=1))
    space.start_operator()

    assert [len(space.db.stored_log(pod)) for pod in pods] == [LINES * LINE_BYTES] * 12


def test_the_first_try_after_a_long_outage_is_not_the_last(bare):
    with bare.box.extra_node() as node:
        bare.start_operator(pod_linger="0s")
        history = {"keepSucceeded": 0}
        script = "echo hello; until [ -s /var/run/rota/stop ]; do sleep 0.2; done"
        bare.apply(job("work", script, pod=node.placement, history=history), run("r", "work"))
        name = bare.running("r")["metadata"]["name"]
        bare.operator.stop()
        bare.annotate("pods", name, {"rota.dev/stop": "now"})
        bare.wait("pods", name, phase="Succeeded")
        node.stop_kubelet()
        bare.db.end_attempts_unread(ago=timedelta(hours=1))

        operator = bare.start_operator(pod_linger="0s")
        eventually(lambda: operator.log.read_text().count("will be retried") >= 2)
        assert bare.get("pods", name)
        node.start_kubelet()
        assert bare.db.stored_log(name) == b"hello\n"


def test_a_log_that_broke_off_is_marked(space, rota):
    with space.box.extra_node() as node:
        script = "trap 'echo ending' TERM; echo hello; while true; do sleep 0.1; done"
        pod = node.placement | {"terminationGracePeriodSeconds": 600}
        space.apply(job("work", script, pod=pod), run("r", "work"))
        name = space.running("r")["metadata"]["name"]
        space.delete("pods", name)
        eventually(lambda: space.db.attempts(log="Following") and "ending" in space.log(name))
        node.stop_kubelet()
        space.delete("pods", name, gracePeriodSeconds=0)

        assert space.db.stored_log(name).startswith(b"hello\n")
    assert "may be incomplete" in rota("logs r").stderr
