"""Tests cycles after the database was lost or restored. Nothing that the cluster shows as done may run again."""

import pytest

from tests.flows.driving import Cycle, flow
from tests.flows.simulation import task
from tests.support.database import column
from tests.support.objects import instant, resource, unplaced_job, variables
from tests.support.waiting import eventually

TASKS = (
    task("a", "b", parameters={"FILE": "in-{Cycle}"}, propagate=["FILE"]),
    task("b", "c"),
    task("c", "d"),
    task("d", manual=True, parameters={"ALL": "{FILE} {ROWS} {FIXED}"}),
)


@pytest.mark.parametrize("database", ["empty", "restored"])
def test_cycles_are_rebuilt_from_the_cluster(space, database):
    retry = {"limit": 1, "backoff": "0s", "exceptExitCodes": [1]}
    space.apply(unplaced_job("work", parameters=[{"name": "ALL"}], retry=retry), flow("f", *TASKS))
    pods = space.watch_pods()
    old = Cycle.start(space, "old", "f", startAt=["c"])
    old.play("c", 1)
    old.finished()
    cycle = Cycle.start(space, "open", "f", cycle=40)
    cycle.task("a", phase="Starting")
    if database == "restored":
        space.operator.stop()
        replacement = space.db.copy()
        space.start_operator()
    else:
        replacement = space.box.postgres.create_database()

    cycle.play("a", outputs={"ROWS": 12})
    cycle.play("b", 1)
    cycle.finished()
    cycle.act("Skip", "b", outputs={"FIXED": "by hand"}, requestedBy="ada")
    cycle.act("Release", "d")
    assert cycle.act("Rerun", "c")["outcome"] == "Refused"
    Cycle.start(space, "gone", "f", cycle=50).wait(phase="Queued")
    space.delete("jobflowruns", "gone")
    space.wait("jobflows", "f", lastCycle=50)
    before = cycle.wait(lambda status: status["tasks"][2]["phase"] == "Starting")
    space.wait("jobruns", before["tasks"][2]["run"], phase="Starting")

    space.operator.stop()
    for plural in ("pods", "jobruns"):
        space.client.send("DELETE", f"{space.path(plural)}?labelSelector=rota.dev/task%3Da")
    space.end_pod(cycle.pod("c"), 2)
    old.ask("Rerun", "c")
    space.database_url = replacement
    space.start_operator()

    assert cycle.play("c")["ROTA_CYCLE"] == "40"
    old.wait(phase="Queued")
    Cycle.start(space, "new", "f").wait(cycle=51)
    assert cycle.play("d")["ALL"] == "in-40 12 by hand"
    after = cycle.finished()
    assert after["phase"] == "Warning"
    assert (after["actions"], after["tasks"][:2], after["startTime"][:16]) == (
        before["actions"],
        before["tasks"][:2],
        before["startTime"][:16],
    )
    assert column(space.db.revisions(action="Skip"), "requested_by") == ["ada"]
    old.pod("c", 2)
    of_cycle = [env for env in map(variables, pods.created) if env["ROTA_FLOW_RUN"] == "open"]
    assert [env["ROTA_TASK_NAME"] + env["ROTA_ATTEMPT"] for env in of_cycle] == ["a1", "b1", "c1", "c2", "d1"]


def test_a_failed_cycle_still_holds_later_ones_and_its_tick_does_not_fire_again(space):
    space.apply(unplaced_job("work"), flow("f", task("a"), afterFailure="Hold"))
    space.ready("jobflows", "f")
    space.apply(resource("JobSchedule", "once", {"flowName": "f", "at": instant()}))
    failed = Cycle(space, eventually(lambda: space.list("jobflowruns"))[0]["metadata"]["name"])
    failed.play("a", 1)
    failed.finished()

    space.operator.stop()
    later = Cycle.start(space, "later", "f")
    space.database_url = space.box.postgres.create_database()
    space.start_operator()

    later.wait(reason="HeldAfterFailure", cycle=2)
    failed.act("Skip", "a")
    later.pod("a")
    assert (failed.finished()["phase"], len(space.pods()), len(space.list("jobflowruns"))) == (
        "Warning",
        2,
        2,
    )
