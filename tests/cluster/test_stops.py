"""Tests stops and timeouts with real pods."""

import pytest

from tests.support.objects import IMAGE, UNTIL_TOLD, core, instant, job, run, schedule, unplaced_job
from tests.support.waiting import eventually

pytestmark = pytest.mark.node

DEAF = "trap 'echo ignoring' TERM; echo hello; while true; do sleep 0.1; done"
IN_UNITS = """
trap 'echo signalled; exit 1' TERM; echo hello
while [ ! -s /var/run/rota/stop ]; do echo begin; sleep 0.3; echo end; done; echo last line
"""
SAFE_POINT = {"mode": "SafePoint"}


def stop(space, name, how="Graceful"):
    space.patch("jobruns", name, spec={"stop": how})


def ending(space, name):
    status = space.finished(name)
    return status["phase"], status["reason"]


def log_of(space, name):
    return space.db.stored_log(space.finished(name)["podName"]).decode().splitlines()


def test_a_signalled_run_is_stopped_even_on_exit_0_and_is_not_retried(space):
    space.apply(
        job("work", UNTIL_TOLD, retry={"limit": 3, "backoff": "0s"}), run("r", "work"), run("queued", "work")
    )
    space.running("r")
    stop(space, "r", "IfQueued")
    stop(space, "queued", "IfQueued")
    assert ending(space, "queued") == ("Stopped", "Cancelled")
    assert space.status("jobruns", "r")["phase"] == "Running"

    stop(space, "r")
    assert ending(space, "r") == ("Stopped", "StoppedBySignal")
    assert (space.finished("r")["exitCode"], len(space.pods()), log_of(space, "r")) == (
        0,
        1,
        ["hello", "bye"],
    )


def test_a_shell_loop_stops_at_its_safe_point_without_a_signal(space):
    space.apply(job("work", IN_UNITS, stopPolicy=SAFE_POINT), run("r", "work"))
    space.running("r", "begin")
    stop(space, "r")
    assert ending(space, "r") == ("Stopped", "StoppedAtSafePoint")
    assert log_of(space, "r")[-2:] == ["end", "last line"]


def test_a_job_that_reaches_no_safe_point_is_signalled_and_then_killed(space):
    policy = SAFE_POINT | {"safePointTimeout": "2s"}
    space.apply(
        job("work", DEAF, stopPolicy=policy, pod={"terminationGracePeriodSeconds": 3}), run("r", "work")
    )
    space.running("r")
    stop(space, "r")
    space.wait("jobruns", "r", phase="Stopping", reason="StopRequested")
    assert ending(space, "r") == ("Stopped", "Killed")
    assert (space.finished("r")["exitCode"], log_of(space, "r")[:2]) == (137, ["hello", "ignoring"])


def test_an_exit_code_that_follows_the_final_phase_is_heard(space):
    space.apply(unplaced_job("work"), run("r", "work"))
    pod = space.pod_of("r")
    status_of_pod = f"{pod['metadata']['name']}/status"
    running = {"name": "main", "image": IMAGE, "imageID": "", "ready": True, "restartCount": 0}
    running["state"] = {"running": {"startedAt": instant()}}
    space.patch("pods", status_of_pod, status={"phase": "Running", "containerStatuses": [running]})
    space.wait("jobruns", "r", phase="Running")
    stop(space, "r")
    eventually(lambda: "activeDeadlineSeconds" in space.pods()[0]["spec"])
    space.patch("pods", status_of_pod, status={"phase": "Failed", "reason": "DeadlineExceeded"})
    space.end_pod(pod, 143)
    assert (ending(space, "r"), space.finished("r")["exitCode"]) == (("Stopped", "StoppedBySignal"), 143)


def test_force_skips_the_safe_point_and_the_grace_period_and_keeps_the_last_line(space):
    space.apply(
        job("work", DEAF, stopPolicy=SAFE_POINT, pod={"terminationGracePeriodSeconds": 3600}),
        run("r", "work"),
    )
    space.running("r")
    stop(space, "r")
    eventually(lambda: "rota.dev/stop" in space.pods()[0]["metadata"]["annotations"])
    stop(space, "r", "Force")
    assert ending(space, "r") == ("Stopped", "Killed")
    eventually(lambda: space.pods() == [])
    assert log_of(space, "r")[:2] == ["hello", "ignoring"]


def test_a_stopped_pending_pod_never_runs(space):
    space.apply(unplaced_job("work"), run("r", "work"))
    space.pod_of("r")
    stop(space, "r")
    assert ending(space, "r") == ("Stopped", "Cancelled")
    assert space.pods() == []


def test_where_a_quota_forbids_the_deadline_the_signal_comes_by_deletion(space):
    space.apply(core("ResourceQuota", "none", spec={"hard": {"pods": "0"}, "scopes": ["Terminating"]}))
    eventually(lambda: space.status("resourcequotas", "none").get("used"))
    space.apply(job("work", UNTIL_TOLD), run("r", "work"))
    space.running("r")
    stop(space, "r")
    assert ending(space, "r") == ("Stopped", "StoppedBySignal")
    assert log_of(space, "r") == ["hello", "bye"]


def test_deleting_a_run_stops_it(space):
    space.apply(job("work", UNTIL_TOLD), run("r", "work"))
    pod = space.running("r")
    space.delete("jobruns", "r")
    (row,) = eventually(lambda: space.db.runs(finished=True))
    assert (row["phase"], row["message"]) == ("Stopped", "Stopped because its object was deleted, by SIGTERM")
    assert space.db.stored_log(pod["metadata"]["name"]) == b"hello\nbye\n"


def test_replace_starts_a_tick_only_once_the_old_run_has_ended(space):
    pods = space.watch_pods()
    space.apply(
        job("work", UNTIL_TOLD, concurrency={"policy": "Replace"}), schedule("often", "work", at=instant())
    )
    old = eventually(lambda: pods.values("ROTA_RUN"))[0]
    space.running(old)
    space.apply(schedule("often", "work", every="1s"))
    assert ending(space, old) == ("Stopped", "StoppedBySignal")
    assert "for a later tick" in space.finished(old)["message"]
    eventually(lambda: len(pods.created) >= 2)
    assert pods.most_at_once == 1
    assert space.db.jobs()[0]["queued"] <= 1


def test_a_timeout_is_retried_and_a_run_timeout_is_not(space):
    retry = {"limit": 1, "backoff": "0s"}
    space.apply(job("each", UNTIL_TOLD, timeout="1s", retry=retry), run("each", "each"))
    space.apply(job("all", UNTIL_TOLD, runTimeout="5s", retry=retry), run("all", "all"))
    for name, attempts in (("each", 2), ("all", 1)):
        assert (*ending(space, name), space.finished(name)["attempt"]) == ("Failed", "TimedOut", attempts)
