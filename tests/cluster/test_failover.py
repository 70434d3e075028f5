"""Tests crashes, changes of leader, and servers that become unreachable."""

import signal
from datetime import datetime, timedelta

import pytest

from tests.support.database import Database, column
from tests.support.objects import UNTIL_TOLD, instant, job, run, schedule, unplaced_job
from tests.support.waiting import eventually

ANY_NUMBER = {"policy": "Allow"}


def assert_each_second_once(pods):
    times = sorted(map(datetime.fromisoformat, pods.values("ROTA_SCHEDULED_TIME")))
    assert times == [times[0] + timedelta(seconds=index) for index in range(len(times))]


def more_pods(pods, count=3):
    target = len(pods.created) + count
    eventually(lambda: len(pods.created) >= target)


def suspend_and_drain(space, pods):
    space.patch("jobschedules", "often", spec={"suspend": True})
    space.ready("jobschedules", "often")
    eventually(lambda: not space.db.runs(finished=False))
    eventually(lambda: len(pods.created) >= len(space.db.attempts()))


@pytest.fixture
def ticking(space):
    space.apply(unplaced_job("work", concurrency=ANY_NUMBER))
    space.ready("jobs", "work")
    pods = space.watch_pods(end_at_once=True)
    space.apply(schedule("often", "work", every="1s"))
    more_pods(pods)
    return pods


def test_standbys_take_over_with_no_tick_lost_or_doubled(space, ticking):
    first, second = space.operator, space.start_operator(until="Standing by")
    assert (first.metric("rota_leader"), second.metric("rota_leader")) == (1, 0)
    assert first.stop() == 0
    second.wait_for("Leading")
    third = space.start_operator(until="Standing by")
    second.kill()
    third.wait_for("Leading")
    more_pods(ticking, 8)
    suspend_and_drain(space, ticking)

    assert_each_second_once(ticking)
    assert space.db.skips() == []
    assert column(space.db.runs(), "phase") == ["Succeeded"] * len(ticking.created)


def test_a_pod_that_came_and_went_unrecorded_is_recorded_before_a_standby_leads(space):
    space.apply(unplaced_job("work"), run("r", "work"))
    pod = space.pod_of("r")["metadata"]
    leader, standby = space.operator, space.start_operator(until="Standing by")
    standby.process.send_signal(signal.SIGSTOP)
    leader.kill()
    # The create is never sent again, so the standby can learn the pod's uid only from its own watch.
    space.db.forget_created_pods()
    space.delete("pods", pod["name"])
    standby.process.send_signal(signal.SIGCONT)
    standby.wait_for("Leading")

    assert column(space.db.attempts(), "pod_uid") == [pod["uid"]]


def test_a_frozen_leader_wakes_up_as_a_standby(space, ticking):
    frozen, other = space.operator, space.start_operator(until="Standing by")
    frozen.process.send_signal(signal.SIGSTOP)
    other.wait_for("Leading")
    frozen.process.send_signal(signal.SIGCONT)
    frozen.wait_for("No longer the leader")
    assert frozen.metric("rota_leader") == 0
    other.stop()
    eventually(lambda: frozen.metric("rota_leader"))
    more_pods(ticking)
    suspend_and_drain(space, ticking)
    assert_each_second_once(ticking)


def test_an_emptied_database_is_rebuilt_and_nothing_runs_again(space, ticking):
    space.apply(unplaced_job("held", concurrency={"limit": 0}), run("waiting", "held"), run("done", "work"))
    space.finished("done")
    space.db.drop_all_tables()
    space.operator.wait_for("No longer the leader")
    more_pods(ticking, 5)
    space.patch("jobs", "held", spec={"concurrency": {"limit": 1}})
    assert space.finished("waiting")["phase"] == "Succeeded"
    suspend_and_drain(space, ticking)

    assert column(space.db.runs(name="done"), "phase") == ["Succeeded"]
    names = ticking.values("ROTA_RUN")
    assert len(names) == len(set(names))


@pytest.mark.node
def test_a_live_pod_is_adopted_into_an_empty_database_and_keeps_its_slot(space):
    space.apply(job("work", UNTIL_TOLD), run("first", "work"), run("second", "work"))
    pod = space.running("first")
    space.operator.stop()
    space.database_url = space.box.postgres.create_database()
    space.start_operator()

    eventually(lambda: space.db.jobs(running=1, queued=1))
    assert [found["metadata"]["uid"] for found in space.pods()] == [pod["metadata"]["uid"]]
    space.patch("jobruns", "first", spec={"stop": "Graceful"})
    assert space.finished("first")["reason"] == "StoppedBySignal"
    space.running("second")


def test_what_was_deleted_while_the_operator_was_down_stops_firing(space, ticking):
    space.apply(unplaced_job("other", concurrency=ANY_NUMBER), schedule("gone", "other", every="1s"))
    space.wait("jobschedules", "gone", lambda status: "lastScheduleTime" in status)
    space.operator.stop()
    space.delete("jobs", "work")
    space.delete("jobschedules", "gone")
    before, deleted_at = sorted(column(space.db.runs(), "key")), instant()
    space.start_operator()

    assert "work does not exist" in space.ready("jobschedules", "often", "JobNotFound")["message"]
    space.wait(
        "jobschedules", "often", lambda status: status.get("lastSkip", {}).get("time", "") > deleted_at
    )
    assert sorted(column(space.db.runs(), "key")) == before


def test_a_database_that_is_away_is_waited_for(bare):
    name = bare.database_url.rpartition("/")[2] + "_later"
    operator = bare.start_operator(
        database_url=bare.database_url + "_later", until="Waiting for the database"
    )
    assert operator.fetch("/healthz") == "ok\n"
    with pytest.raises(OSError, match="503"):
        operator.fetch("/readyz")
    bare.db.create_database(name)
    operator.wait_for("Leading")


def test_a_lost_connection_begins_a_new_term(space, ticking):
    space.db.disconnect_clients()
    eventually(lambda: len(space.operator.entries("Leading")) >= 2)
    more_pods(ticking)
    suspend_and_drain(space, ticking)
    assert_each_second_once(ticking)


def test_a_namespace_that_is_no_longer_served_is_left_alone_and_resumes_when_it_is(space):
    space.apply(unplaced_job("work"), run("first", "work"), run("second", "work"))
    space.apply(unplaced_job("tick", concurrency=ANY_NUMBER), schedule("tick", "tick", every="1s"))
    first = space.pod_of("first")
    space.wait("jobruns", "second", phase="Queued")
    space.operator.stop()

    space.start_operator(watch_namespaces=f"{space.name}-other")
    assert space.db.schedules() == space.db.jobs(exists=True) == []
    assert space.db.runs(finished=False) == []
    space.operator.stop()
    ticks = len(space.list("pods", "rota.dev/job=tick"))

    space.start_operator()
    space.end_pod(first)
    assert space.finished("first")["phase"] == "Succeeded"
    space.pod_of("second")
    eventually(lambda: len(space.list("pods", "rota.dev/job=tick")) > ticks)


def test_a_standby_does_not_wait_out_the_lease_of_a_leader_that_was_killed(bare):
    leader = bare.start_operator(lease_duration="1h")
    standby = bare.start_operator(lease_duration="1h", until="Standing by")
    leader.kill()
    assert standby.wait_for("Leading")["term"] == 2


def test_a_stop_is_carried_out_on_a_pod_that_the_next_leader_has_to_adopt(space):
    space.apply(unplaced_job("work"), run("r", "work"))
    space.pod_of("r")
    space.operator.stop()
    # This imitates a backup that has the stop request but lacks the attempt.
    space.db.delete_attempts()
    space.db.mark_runs_as_replaced()
    space.start_operator()
    assert space.finished("r")["message"] == "Stopped for a later tick, before it started"


@pytest.mark.parametrize("limit", ["job", "installation"])
def test_a_restored_attempt_gets_no_pod_while_an_adopted_pod_has_its_slot(bare, limit):
    space, settings = bare, {"max_running": 1} if limit == "installation" else {}
    space.start_operator(**settings)
    space.apply(
        unplaced_job("work", concurrency=ANY_NUMBER if settings else {"limit": 1}), run("first", "work")
    )
    first = space.pod_of("first")
    space.operator.stop()
    backup_url = space.db.copy()
    Database(backup_url).mark_attempts_unsent()

    space.start_operator(**settings)
    space.end_pod(first)
    space.apply(run("second", "work"))
    second = space.pod_of("second")
    space.finished("first")
    space.operator.stop()
    # The first run now leaves no trace of having run.
    space.delete("pods", first["metadata"]["name"])
    space.patch("jobruns", "first/status", status={"phase": "Starting"})

    space.start_operator(database_url=backup_url, **settings)
    eventually(lambda: space.pods("first") or space.status("jobruns", "first").get("reason") == "ApiError")
    assert space.pods("first") == []
    space.end_pod(second)
    space.pod_of("first")


def test_a_restored_attempt_gets_no_pod_if_a_later_attempt_has_one(space):
    space.apply(unplaced_job("work", retry={"backoff": "0s", "disruptionLimit": 1}), run("r", "work"))
    first = space.pod_of("r")["metadata"]["name"]
    space.operator.stop()
    backup_url = space.db.copy()
    Database(backup_url).mark_attempts_unsent()

    space.start_operator()
    space.delete("pods", first)
    (second,) = eventually(lambda: [pod for pod in space.pods("r") if pod["metadata"]["name"] != first])
    eventually(lambda: len(space.pods("r")) == 1)
    space.operator.stop()

    space.start_operator(database_url=backup_url)
    space.end_pod(second)
    assert space.finished("r")["phase"] == "Succeeded"
    assert [pod["metadata"]["name"] for pod in space.pods("r")] == [second["metadata"]["name"]]
