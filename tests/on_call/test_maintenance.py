"""A maintenance window."""

from concurrent.futures import ThreadPoolExecutor

from tests.flows.driving import flow
from tests.support.objects import run, schedule, unplaced_job, variables
from tests.support.waiting import eventually


def pause_of(space, name, plural="jobs"):
    return space.status(plural, name).get("pause", {})


def test_the_window_shortens_no_pause_and_ends_only_its_own(space, rota):
    space.apply(*map(unplaced_job, ("plain", "short", "long")), flow("f", {"name": "a", "jobName": "plain"}))
    rota("pause short --for 1h --reason own")
    rota("pause long --for 9h --reason own")

    began = rota("pause --all --for 3h --reason move").stdout
    assert began.startswith("3 Jobs and 1 flow paused until")
    assert began.endswith("stay so: long\n")
    eventually(
        lambda: (
            [pause_of(space, name).get("reason") for name in ("plain", "short", "long")]
            == ["move", "move", "own"]
        )
    )
    until = eventually(lambda: pause_of(space, "f", "jobflows"))["until"]
    rota("pause --all --for 2h --reason again")
    eventually(lambda: pause_of(space, "f", "jobflows")["reason"] == "again")
    assert pause_of(space, "f", "jobflows")["until"] == until

    assert rota("resume --all").stdout.endswith("which stays: long, short\n")
    eventually(
        lambda: (
            [pause_of(space, name).get("reason") for name in ("plain", "short", "long")]
            == [None, "own", "own"]
        )
    )
    assert len(rota.rows("audit --action resume")) == 4


def test_drain_waits_for_the_attempts_in_progress_and_not_for_the_queue(space, rota):
    space.apply(unplaced_job("work"), run("started", "work"))
    pod = space.pod_of("started")
    space.apply(run("queued", "work"))

    timed_out = rota("pause --all --for 1h --drain --timeout 2s", exits=124)
    assert "the pause stays in force" in timed_out.stderr
    with ThreadPoolExecutor() as threads:
        draining = threads.submit(rota, "pause --all --for 1h --drain")
        space.end_pod(pod)
        assert draining.result().stdout.endswith("No attempt is in progress.\n")
    space.wait("jobruns", "queued", reason="Paused")
    assert space.pods("queued") == []


def test_with_catch_up_each_schedule_that_missed_a_tick_runs_once(space, rota):
    space.apply(*(unplaced_job(name, concurrency={"policy": "Allow"}) for name in ("work", "own", "rare")))
    rota("pause own --for 2h")
    rota("pause --all --for 1h --catch-up")
    eventually(lambda: all(pause_of(space, name) for name in ("work", "own", "rare")))
    space.apply(
        schedule("often", "work", every="1s", startDeadline="1s"), schedule("held", "own", every="1s")
    )
    space.apply(schedule("yearly", "rare", cron="0 0 1 6 *", timeZone="UTC"))
    space.wait("jobschedules", "often", lambda status: status.get("lastSkip", {}).get("count", 0) >= 3)
    space.patch("jobschedules", "often", spec={"suspend": True})
    space.ready("jobschedules", "often")
    assert space.pods() == []

    rota("resume --all")
    (pod,) = eventually(space.pods)
    (started,) = space.db.runs(skipped_tick=False)
    assert variables(pod)["ROTA_RUN"] == started["name"]
    assert started["scheduled_time"] == max(one["scheduled_time"] for one in space.db.runs())
    assert {skip["reason"] for skip in space.db.skips()} == {"Paused"}
