"""Tests concurrency limits, the round-robin order of groups, and what happens to a tick that finds no free slot."""

import pytest

from tests.support.database import column
from tests.support.objects import core, instant, job, run, schedule, unplaced_job, variables
from tests.support.waiting import eventually


def set_limit(space, name, limit):
    space.patch("jobs", name, spec={"concurrency": {"limit": limit}})


@pytest.mark.node
def test_groups_take_turns_within_the_limit_across_a_kill(space):
    space.apply(job("work", concurrency={"limit": 0}))
    space.apply(*(run(f"r{index}", "work", group=group) for index, group in enumerate("AAAAAABBCC")))
    space.wait("jobs", "work", queued=10, waitingReason="WaitingForSlot")
    pods = space.watch_pods()
    set_limit(space, "work", 1)

    eventually(lambda: len(pods.created) >= 2)
    space.operator.kill()
    space.start_operator()

    assert {space.finished(f"r{index}")["phase"] for index in range(10)} == {"Succeeded"}
    assert "".join(pods.values("ROTA_GROUP")) == "ABCABCAAAA"
    assert pods.values("ROTA_RUN") == ["r0", "r6", "r8", "r1", "r7", "r9", "r2", "r3", "r4", "r5"]
    assert pods.most_at_once == 1


def test_a_limit_is_filled_and_never_passed(space):
    pods = space.watch_pods()
    space.apply(unplaced_job("work", concurrency={"limit": 3}), *(run(f"r{n}", "work") for n in range(12)))
    for index in range(12):
        eventually(lambda index=index: len(pods.created) >= min(12, index + 3))
        space.end_pod(pods.created[index])
    space.wait("jobs", "work", running=0, queued=0)
    assert (pods.most_at_once, len(pods.created)) == (3, 12)


def test_a_manual_run_waits_for_a_scheduled_one_and_says_why(space):
    space.apply(unplaced_job("work"), schedule("once", "work", at=instant()))
    (first,) = eventually(space.pods)
    space.apply(run("manual", "work"))
    space.wait("jobruns", "manual", phase="Queued", reason="WaitingForSlot")
    assert len(space.pods()) == 1
    space.end_pod(first)
    space.pod_of("manual")


def test_max_running_is_shared_by_namespace_and_then_by_job(bare):
    other = f"{bare.name}-other"
    bare.client.apply(core("Namespace", other))
    bare.start_operator(max_running=0, watch_namespaces=f"{bare.name}, {other}")
    bare.client.apply(core("ServiceAccount", "default"), other)
    for namespace, name in ((bare.name, "a"), (bare.name, "b"), (other, "c")):
        for body in (
            unplaced_job(name, concurrency={"policy": "Allow"}),
            *(run(f"{name}{n}", name) for n in range(5)),
        ):
            bare.client.apply(body, namespace)
    bare.wait("jobruns", "b4", reason="MaxRunning")
    eventually(lambda: sum(column(bare.db.jobs(), "queued")) == 15)
    bare.operator.stop()
    bare.start_operator(max_running=8, watch_namespaces=f"{bare.name},{other}")

    eventually(lambda: len(bare.pods()) == 4)
    assert {row["name"]: row["running"] for row in bare.db.jobs()} == {"a": 2, "b": 2, "c": 4}
    bare.end_pod(bare.pod_of("a0"))
    bare.finished("a0")
    eventually(lambda: len(bare.db.attempts()) == 9)
    assert sum(column(bare.db.jobs(), "running")) == 8


def test_skip_records_one_series_of_overlaps(space):
    space.apply(unplaced_job("work"), schedule("often", "work", every="1s"))
    status = space.wait(
        "jobschedules", "often", lambda status: status.get("lastSkip", {}).get("count", 0) >= 3
    )
    assert status["lastSkip"]["reason"] == "Overlap"
    assert (len(space.db.skips(reason="Overlap")), len(space.pods()), len(space.list("jobruns"))) == (1, 1, 1)
    assert "Overlap" in eventually(lambda: [event["reason"] for event in space.events("often")])
    assert space.operator.metric('rota_skips_total{reason="Overlap"}') >= 3


def test_queue_keeps_every_tick_up_to_max_queued(space):
    space.apply(unplaced_job("work", concurrency={"policy": "Queue", "maxQueued": 2}))
    space.apply(schedule("often", "work", every="1s"))
    space.wait(
        "jobschedules", "often", lambda status: status.get("lastSkip", {}).get("reason") == "QueueFull"
    )
    space.wait("jobs", "work", running=1, queued=2)
    space.apply(run("manual", "work"))
    assert (space.finished("manual")["phase"], space.finished("manual")["reason"]) == ("Skipped", "QueueFull")


def test_queue_latest_keeps_only_the_newest_tick(space):
    space.apply(
        unplaced_job("work", concurrency={"policy": "QueueLatest"}), schedule("often", "work", every="1s")
    )
    eventually(lambda: any(row["count"] >= 3 for row in space.db.skips(reason="Superseded")))
    space.patch("jobschedules", "often", spec={"suspend": True})
    space.ready("jobschedules", "often")
    (series,) = space.db.skips(reason="Superseded")
    space.end_pod(space.pods()[0])

    (second,) = eventually(space.open_pods)
    assert variables(second)["ROTA_SCHEDULED_TIME"] > series["last_time"].strftime("%FT%TZ")
    eventually(lambda: len(space.list("jobruns")) == 2)


def test_a_limit_of_zero_holds_ticks_too(space):
    space.apply(unplaced_job("work", concurrency={"limit": 0}), schedule("often", "work", every="1s"))
    space.wait("jobs", "work", lambda status: status["queued"] >= 2, running=0)
    assert [skip for skip in space.db.skips() if skip["reason"] != "JobNotFound"] == []


def test_not_before_and_time_to_live(space):
    start = instant(4)
    space.apply(
        unplaced_job("work"), run("later", "work", notBefore=start, ttlAfterFinished="1s"), run("now", "work")
    )
    space.end_pod(space.pod_of("now"))
    pod = space.pod_of("later")
    assert pod["metadata"]["creationTimestamp"] >= start
    space.end_pod(pod)
    eventually(lambda: space.get("jobruns", "later") is None)
    assert space.finished("now")["phase"] == "Succeeded"
    assert column(space.db.runs(), "phase") == ["Succeeded", "Succeeded"]


def test_a_full_quota_waits_and_spends_no_attempt(bare):
    quota = core("ResourceQuota", "few", spec={"hard": {"count/pods": "1"}})
    bare.apply(quota)
    eventually(lambda: bare.status("resourcequotas", "few").get("used"))
    bare.start_operator()
    bare.apply(unplaced_job("work", concurrency={"limit": 5}), run("first", "work"))
    first = bare.pod_of("first")
    bare.apply(run("second", "work"))

    status = bare.wait("jobruns", "second", phase="Queued", reason="QuotaExceeded")
    assert "exceeded quota: few" in status["message"]
    assert "attempt" not in status
    # The first pod still counts against the quota after it has finished, so Rota deletes it early.
    bare.end_pod(first)
    bare.end_pod(bare.pod_of("second"))
    assert (bare.finished("second")["phase"], bare.finished("second")["attempt"]) == ("Succeeded", 1)


def test_suspending_a_job_skips_new_runs_and_holds_waiting_ones(space):
    space.apply(unplaced_job("work", concurrency={"limit": 0}), run("waiting", "work"))
    space.wait("jobs", "work", queued=1)
    space.patch("jobs", "work", spec={"suspend": True, "concurrency": {"limit": 1}})
    space.wait("jobruns", "waiting", phase="Queued", reason="JobSuspended")
    space.apply(run("new", "work"))
    assert (space.finished("new")["phase"], space.finished("new")["reason"]) == ("Skipped", "JobSuspended")
    assert space.pods() == []
    space.patch("jobs", "work", spec={"suspend": False})
    space.pod_of("waiting")


def test_a_run_that_leaves_at_once_gets_an_event_only_for_trouble(space):
    space.apply(unplaced_job("work"), *(run(name, "work", ttlAfterFinished="0s") for name in ("good", "bad")))
    space.end_pod(space.pod_of("good"))
    space.end_pod(space.pod_of("bad"), 1)
    eventually(lambda: space.list("jobruns") == [])

    assert [[event["reason"] for event in space.events(name)] for name in ("good", "bad")] == [[], ["Failed"]]
