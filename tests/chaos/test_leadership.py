"""Tests who leads while the API server or PostgreSQL is failing. `python -m chaos leader` measures the times."""

import signal
import time
from contextlib import ExitStack

import pytest

from chaos.environment import LEASE_SECONDS, Environment
from chaos.faults import on_every_api_link, switched
from chaos.links import Interception
from chaos.namespace import instant, resource
from chaos.operators import SOURCE
from chaos.records import read_history
from chaos.workload import simulated_job
from sandbox import Postgres
from tests.support.waiting import eventually

FOREVER = 10**9


def start_ticking(env):
    leader = env.wait_for_standbys()
    env.namespace.apply(simulated_job("work", concurrency={"policy": "Allow"}))
    env.namespace.apply(resource("JobSchedule", "often", spec={"jobName": "work", "every": "1s"}))
    eventually(lambda: env.observer.pods)
    return leader


def assert_every_tick_launches_once(env):
    first, last = env.observer.pods[0].due, int(time.time()) + 2

    def due_times():
        return sorted(pod.due for pod in env.observer.pods if first <= pod.due <= last)

    eventually(lambda: set(due_times()) == set(range(first, last + 1)), describe=due_times)
    assert due_times() == list(range(first, last + 1))


@pytest.mark.parametrize(("link", "value"), [("cut", True), ("writes_stalled", True), ("write_delay", 2)])
def test_the_leader_stays_while_the_api_server_is_slow_for_every_replica(env, link, value):
    leader, terms = start_ticking(env), env.terms_led
    with on_every_api_link(env, link, value):
        time.sleep(3 * LEASE_SECONDS)  # This is how long the fault lasts.
    assert_every_tick_launches_once(env)
    assert (env.leader(), env.terms_led) == (leader, terms)


@pytest.mark.parametrize("link", ["api", "database"])
def test_a_standby_takes_over_from_a_leader_that_alone_is_cut_off(env, link):
    leader = start_ticking(env)
    with switched(getattr(leader, link), "cut"):
        leader.operator.wait_for("No longer the leader")
        assert env.leader() is not leader
        assert_every_tick_launches_once(env)


def test_a_leader_that_loses_the_database_as_it_is_told_to_stop_still_stops(env):
    leader = start_ticking(env)
    process = leader.operator.process
    assert leader.interceptor.intercept(Interception("before fire", process.terminate, drops=True), 90)
    assert process.wait(60) == 0


def test_rota_finds_the_writable_host_after_a_failover(box, tmp_path):
    with ExitStack() as stack:
        env = Environment(
            stack, box, tmp_path, SOURCE, seed=1, postgres=stack.enter_context(Postgres.start())
        )
        start_ticking(env)
        env.postgres.fail_over(env.postgres.add_standby())
        assert_every_tick_launches_once(env)

        env.postgres.add_standby()  # The first host in the URL now answers, but is read-only.
        env.leader().operator.kill()
        assert_every_tick_launches_once(env)


def test_a_run_whose_create_has_an_unknown_outcome_keeps_its_slot_and_says_so(env):
    leader = env.leader()
    env.namespace.apply(simulated_job("work", longest=FOREVER))
    with switched(leader.api, "loses_creates"):
        env.namespace.apply(resource("JobRun", "asked", spec={"jobName": "work"}))

        def status():
            return env.namespace.request("GET", "jobruns", "asked").get("status", {})

        shown = eventually(lambda: (found := status()).get("reason") == "ApiError" and found)
    assert (shown["phase"], shown["message"].startswith("The pod may exist")) == ("Starting", True)
    assert [pod.attempt for pod in eventually(lambda: env.observer.pods)] == [1]


def test_a_new_leader_whose_watch_is_silent_sees_that_a_stopping_pod_has_ended(env):
    leader = env.wait_for_standbys()
    env.namespace.apply(simulated_job("work", longest=FOREVER))
    # Without any schedule the database would look emptied, and the new leader would resync everything anyway.
    env.namespace.apply(
        resource("JobSchedule", "rare", spec={"jobName": "work", "at": "2999-01-01T00:00:00Z"})
    )
    env.namespace.apply(resource("JobRun", "asked", spec={"jobName": "work"}))
    (pod,) = eventually(env.observer.open_pods)
    container = {"name": "main", "image": "", "imageID": "", "ready": True, "restartCount": 0}
    started = {"startedAt": instant(time.time())}

    def report(phase, state):
        status = {"phase": phase, "containerStatuses": [container | {"state": state}]}
        env.namespace.request("PATCH", "pods", f"{pod.name}/status", {"status": status})

    report("Running", {"running": started})
    eventually(lambda: env.namespace.phases() == {"asked": "Running"})
    env.namespace.request("PATCH", "jobruns", "asked", {"spec": {"stop": "Graceful"}})
    eventually(lambda: "activeDeadlineSeconds" in env.namespace.request("GET", "pods", pod.name)["spec"])
    eventually(lambda: env.namespace.phases() == {"asked": "Stopping"})
    leader.operator.process.send_signal(signal.SIGSTOP)
    for replica in env.replicas:
        replica.api.watches_silent = True
    report("Failed", {"terminated": started | {"exitCode": 0, "finishedAt": instant(time.time())}})
    leader.operator.kill()

    env.leader()
    assert [run.phase for run in read_history(env.database).runs] == ["Stopped"]
