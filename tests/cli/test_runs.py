"""Tests `rota run`, `rota logs` and `rota stop` with real pods."""

import os
import signal
import subprocess
import sys

import pytest

from tests.read_api.callers import HISTORY, LOGS, account, kubeconfig
from tests.support.objects import UNTIL_TOLD, container, job, run
from tests.support.waiting import eventually

pytestmark = pytest.mark.node

FLAKY = """echo "try $ROTA_ATTEMPT: $WORD"; printf 'no newline \\377'
echo '{"outputs": {"ROWS": 7}, "message": "a \\u001b[31m b"}' > /dev/termination-log; exit 3"""


def test_a_followed_run_prints_each_attempt_and_exits_as_it_did(space, rota, tmp_path):
    space.apply(job("flaky", FLAKY, parameters=[{"name": "WORD"}], retry={"limit": 1, "backoff": "1s"}))

    result = rota("run flaky -p 'WORD=a=b é' --name r --follow", exits=3)
    first, second = (f"try {number}: a=b é\nno newline \ufffd" for number in (1, 2))
    assert result.stdout == first + second
    assert "r Failed (Error)" in result.stderr
    assert "ROWS=7" in result.stderr
    assert "\x1b" not in result.output + rota("status r").output + rota("why r").output

    why = rota("why flaky").stdout
    assert why.startswith("The latest run, r, failed because its program ended with an error (Error).")
    assert "attempt 1 failed" in why
    assert "try 2: a=b é" in why

    for pod in space.pods("r"):
        space.db.stored_log(pod["metadata"]["name"])
        space.delete("pods", pod["metadata"]["name"])
    space.delete("jobruns", "r")
    assert (rota("logs r").stdout, rota("logs flaky --attempt 1").stdout) == (second, first)
    assert (rota("logs r --tail 1").stdout, rota("logs r --tail 0").stdout) == ("no newline \ufffd", "")
    assert "it has had 2" in rota("logs r --attempt 3", exits=1).stderr
    assert "there is: main" in rota("logs r -c other", exits=1).stderr
    assert [row[:4] for row in rota.rows("history --phase failed")] == [["r", "flaky", "Failed", "Error"]]

    reader = kubeconfig(space, tmp_path / "reader", {"token": account(space, "reader", HISTORY)})
    assert "may not get jobruns.rota.dev/log" in rota(f"logs r --kubeconfig {reader}", exits=1).stderr
    allowed = kubeconfig(space, tmp_path / "allowed", {"token": account(space, "allowed", HISTORY, LOGS)})
    assert rota(f"--kubeconfig {allowed} logs r").stdout == second


def test_logs_by_shard_and_container(space, rota):
    pod = {"initContainers": [container("echo ready", "setup")]}
    space.apply(job("split", "echo shard $ROTA_SHARD_INDEX", pod=pod, shards={"count": 2}))

    assert rota.json("run split --name r --wait")["phase"] == "Succeeded"
    assert rota("logs r --shard 1 -c main").stdout == "shard 1\n"
    for pod in space.pods("r"):
        space.db.stored_log(pod["metadata"]["name"])
    both = rota("logs r --shard 0")
    assert sorted(both.stderr.splitlines()) == ["==> main <==", "==> setup <=="]
    assert sorted(both.stdout.splitlines()) == ["ready", "shard 0"]
    assert "has no shard 2" in rota("logs r --shard 2", exits=1).stderr


def test_a_live_log_is_followed_through_a_stop_and_ctrl_c_stops_nothing(space, rota):
    space.apply(job("long", UNTIL_TOLD), run("r", "long"))

    def start(*arguments):
        environment = {name: value for name, value in (os.environ | rota.environment).items() if value}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-m", "rota", *arguments],
            env=environment,
            # If the tests were started in the background, the child would inherit an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **pipes,
        )

    with (
        start("logs", "r", "-f", f"-n={space.name}") as following,
        start("run", "long", "--name", "r", "-f") as waiting,
    ):
        try:
            assert following.stdout.readline() == waiting.stdout.readline() == "hello\n"
            waiting.send_signal(signal.SIGINT)
            assert (waiting.wait(60), waiting.stderr.readlines()[-1]) == (
                130,
                "r goes on; `rota stop r` stops it\n",
            )

            space.wait("jobruns", "r", phase="Running")
            assert rota(f"logs r --server {space.operator.url}/elsewhere").stdout == "hello\n"
            assert "goes on" in rota("run long --name queued --timeout 100ms", exits=124).stderr
            assert "has not started yet" in eventually(lambda: rota("logs queued", exits=1).stderr)
            stops = rota("stop job/long --if-queued").stdout
            assert stops == "jobrun/queued asked to stop\njobrun/r has started, and goes on\n"
            assert rota("stop r --wait").stdout.endswith("jobrun/r Stopped (StoppedBySignal)\n")
            assert (following.communicate(timeout=60), following.returncode) == (("bye\n", ""), 0)
        finally:
            following.kill()
            waiting.kill()
    assert rota("stop r").stdout == "jobrun/r had finished already\n"
    assert "say job/long" in rota("stop long", exits=1).stderr
    assert 'no JobRun "nothing"' in rota("stop nothing", exits=1).stderr
