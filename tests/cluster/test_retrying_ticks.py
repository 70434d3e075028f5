"""A tick that waits to retry counts as in progress for the overlap policy."""

import pytest

from tests.support.objects import instant, run, schedule, unplaced_job, variables
from tests.support.waiting import eventually


def tick_in_backoff(space, policy, backoff="1h"):
    """Start an every-second schedule, and fail its first tick once. Returns that run's name."""
    concurrency = {"policy": policy}
    space.apply(unplaced_job("export", concurrency=concurrency, retry={"limit": 1, "backoff": backoff}))
    space.apply(schedule("export", "export", every="1s"))
    first = eventually(space.pods)[0]
    space.end_pod(first, 1)
    return variables(first)["ROTA_RUN"]


def waiting_tick(space):
    found = (
        job_run
        for job_run in space.list("jobruns")
        if job_run.get("status", {}).get("reason") == "WaitingForRetry"
    )
    return next(found, None)


def test_skip_skips_the_ticks_that_come_during_the_backoff(space):
    name = tick_in_backoff(space, "Skip")
    space.wait("jobruns", name, reason="Backoff")
    skipped = space.status("jobschedules", "export").get("lastSkip", {}).get("count", 0)
    status = space.wait(
        "jobschedules", "export", lambda status: status.get("lastSkip", {}).get("count", 0) > skipped + 2
    )
    assert (status["lastSkip"]["reason"], len(space.pods())) == ("Overlap", 1)


@pytest.mark.parametrize("policy", ["QueueLatest", "Queue"])
def test_a_later_tick_starts_only_once_the_retry_has_finished(space, policy):
    pods = space.watch_pods()
    name = tick_in_backoff(space, policy, backoff="4s")
    space.end_pod(space.pod_of(name, attempt=2))
    eventually(lambda: len(pods.created) >= 3)
    assert [started == name for started in pods.values("ROTA_RUN")[:3]] == [True, True, False]


def test_a_requested_run_passes_the_ticks_that_wait_for_a_retry(space):
    name = tick_in_backoff(space, "Queue")
    tick = eventually(lambda: waiting_tick(space))["metadata"]["name"]
    space.apply(run("asked", "export"))
    space.end_pod(space.pod_of("asked"))
    space.finished("asked")
    assert {variables(pod)["ROTA_RUN"] for pod in space.pods()} == {name, "asked"}

    space.wait("jobruns", tick, reason="WaitingForRetry")
    space.patch("jobruns", name, spec={"stop": "Graceful"})
    eventually(lambda: len(space.pods()) == 3)


def test_replace_cancels_the_tick_that_waits_to_retry(space):
    space.apply(
        unplaced_job("export", concurrency={"policy": "Replace"}, retry={"limit": 1, "backoff": "1h"})
    )
    space.apply(schedule("first", "export", at=instant()))
    first = eventually(space.pods)[0]
    name = variables(first)["ROTA_RUN"]
    space.end_pod(first, 1)
    space.wait("jobruns", name, reason="Backoff")
    space.patch("jobschedules", "first", spec={"at": instant(2)})

    status = space.finished(name)
    assert (status["phase"], status["message"]) == ("Stopped", "Stopped for a later tick, between attempts")
    eventually(lambda: len(space.pods()) == 2)
