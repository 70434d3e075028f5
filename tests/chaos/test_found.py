"""What campaigns have found, each brought about on purpose."""

from chaos import losses
from chaos.namespace import resource
from chaos.records import read_history
from chaos.stage import LEASE_SECONDS
from chaos.workload import played_job
from tests.support.waiting import eventually

FOREVER = 10**9


def test_a_leader_whose_watches_are_silent_adopts_live_pods_into_an_empty_database(stage):
    leader = stage.leader()
    for replica in stage.replicas:
        replica.operator.wait_for("Standing by")
        replica.api.watches_silent = replica is not leader
    stage.namespace.apply(played_job("work", longest=FOREVER))
    stage.namespace.apply(resource("JobRun", "asked", spec={"jobName": "work"}))
    (pod,) = eventually(stage.witness.open_pods)
    leader.api.cut = True

    losses.empty(stage)

    runs = read_history(stage.database).runs
    assert [(run.name, run.phase, list(run.pod_uids)) for run in runs] == [("asked", "Starting", [pod.uid])]


def test_a_leader_whose_watches_are_silent_finds_waiting_runs_for_an_empty_database(stage):
    leader = stage.leader()
    for replica in stage.replicas:
        replica.operator.wait_for("Standing by")
        replica.api.watches_silent = replica is not leader
    stage.namespace.apply(played_job("work", concurrency={"limit": 0}))
    stage.namespace.apply(resource("JobRun", "asked", spec={"jobName": "work"}))
    eventually(lambda: stage.namespace.phases("jobruns") == {"asked": "Queued"})
    leader.api.cut = True

    losses.empty(stage)

    assert [(run.name, run.phase) for run in read_history(stage.database).runs] == [("asked", "Queued")]


def test_a_leader_whose_watches_are_silent_repeats_no_due_time_that_was_shown_since_the_backup(stage):
    leader = stage.leader()
    stage.namespace.apply(played_job("work", longest=FOREVER))
    eventually(lambda: stage.namespace.items("jobs")[0].get("status"))
    stage.namespace.apply(resource("JobSchedule", "often", spec={"jobName": "work", "every": "1s"}))
    eventually(lambda: read_history(stage.database).skips)
    losses.take_dump(stage)
    for replica in stage.replicas:
        replica.operator.wait_for("Standing by")
        replica.api.watches_silent = replica is not leader
    dumped = read_history(stage.database).skips[-1].last
    eventually(lambda: read_history(stage.database).skips[-1].last > dumped + 3 * LEASE_SECONDS)
    leader.api.cut = True

    losses.restore(stage)

    skips = eventually(lambda: (found := read_history(stage.database).skips)[-1].last > dumped + 1 and found)
    counted_again = [skip for skip in skips if skip.first <= dumped + LEASE_SECONDS <= skip.last]
    assert counted_again == []
