"""Reproduces, on purpose, the bugs that campaigns have found."""

from chaos import losses
from chaos.environment import LEASE_SECONDS
from chaos.namespace import resource
from chaos.records import read_history
from chaos.workload import simulated_job
from tests.support.waiting import eventually

FOREVER = 10**9


def test_a_leader_whose_watches_are_silent_adopts_live_pods_into_an_empty_database(env):
    leader = env.leader()
    for replica in env.replicas:
        replica.operator.wait_for("Standing by")
        replica.api.watches_silent = replica is not leader
    env.namespace.apply(simulated_job("work", longest=FOREVER))
    env.namespace.apply(resource("JobRun", "asked", spec={"jobName": "work"}))
    (pod,) = eventually(env.observer.open_pods)
    leader.api.cut = True

    losses.empty(env)

    runs = read_history(env.database).runs
    assert [(run.name, run.phase, list(run.pod_uids)) for run in runs] == [("asked", "Starting", [pod.uid])]


def test_a_leader_whose_watches_are_silent_finds_waiting_runs_for_an_empty_database(env):
    leader = env.leader()
    for replica in env.replicas:
        replica.operator.wait_for("Standing by")
        replica.api.watches_silent = replica is not leader
    env.namespace.apply(simulated_job("work", concurrency={"limit": 0}))
    env.namespace.apply(resource("JobRun", "asked", spec={"jobName": "work"}))
    eventually(lambda: env.namespace.phases("jobruns") == {"asked": "Queued"})
    leader.api.cut = True

    losses.empty(env)

    assert [(run.name, run.phase) for run in read_history(env.database).runs] == [("asked", "Queued")]


def test_a_leader_whose_watches_are_silent_repeats_no_due_time_that_was_shown_since_the_backup(env):
    leader = env.leader()
    env.namespace.apply(simulated_job("work", longest=FOREVER))
    eventually(lambda: env.namespace.items("jobs")[0].get("status"))
    env.namespace.apply(resource("JobSchedule", "often", spec={"jobName": "work", "every": "1s"}))
    eventually(lambda: read_history(env.database).skips)
    losses.take_dump(env)
    for replica in env.replicas:
        replica.operator.wait_for("Standing by")
        replica.api.watches_silent = replica is not leader
    dumped = read_history(env.database).skips[-1].last
    eventually(lambda: read_history(env.database).skips[-1].last > dumped + 3 * LEASE_SECONDS)
    leader.api.cut = True

    losses.restore(env)

    skips = eventually(lambda: (found := read_history(env.database).skips)[-1].last > dumped + 1 and found)
    counted_again = [skip for skip in skips if skip.first <= dumped + LEASE_SECONDS <= skip.last]
    assert counted_again == []
