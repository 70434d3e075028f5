"""When runs and cycles are expected to finish, and the event AtRisk."""

from datetime import UTC, datetime, timedelta

from tests.cluster.notifying import inbox, space, start, tell, wait_until_all_is_sent
from tests.flows.driving import Cycle, flow
from tests.on_call.playing import play, rows_of
from tests.support.objects import run, unplaced_job
from tests.support.waiting import eventually

__all__ = ["inbox", "space", "start"]


def minutes_left(space, name, plural="jobruns"):
    status = space.wait(plural, name, lambda status: "expectedFinishTime" in status)
    return (
        round(
            (datetime.fromisoformat(status["expectedFinishTime"]) - datetime.now(UTC)) / timedelta(minutes=10)
        )
        * 10
    )


def test_the_estimate_follows_the_queue_and_at_risk_is_raised_once(space, rota, inbox):
    space.apply(unplaced_job("work", finishWithin="150m", notify=tell("AtRisk")))
    play(space, "first", "work")
    space.db.set_recent_seconds("work", [3600.0, 3600.0])
    space.apply(run("a", "work"))
    assert "expectedFinishTime" not in space.wait("jobruns", "a", phase="Starting")

    space.db.set_recent_seconds("work", [3500.0, 3600.0, 9000.0])
    space.apply(run("b", "work"), run("c", "work"))
    assert [minutes_left(space, name) for name in "abc"] == [60, 120, 180]
    (event,) = inbox.wait("/oncall")
    assert (event["type"].rpartition(".")[2].lower(), event["data"]["run"]) == ("atrisk", "c")
    assert event["data"]["expectedFinishTime"] > event["data"]["deadline"]
    assert "too late for its deadline" in rota("why c").stdout
    assert "in time for its deadline" in rota("why b").stdout
    assert rows_of(rota, "AtRisk")[0]["run"]["name"] == "c"
    eventually(lambda: "AtRisk" in [one["reason"] for one in space.events("c")])

    space.end_pod(space.pod_of("a"))
    assert "expectedFinishTime" not in space.finished("a")
    space.db.set_recent_seconds("work", [3600.0] * 3)
    eventually(lambda: minutes_left(space, "c") == 120)
    assert rows_of(rota, "AtRisk") == []
    wait_until_all_is_sent(space)
    assert len(inbox.events("/oncall")) == 1


def test_a_cycles_estimate_counts_only_the_tasks_that_are_left(space):
    tasks = ({"name": "long", "jobName": "step", "next": ["short"]}, {"name": "short", "jobName": "step"})
    space.apply(unplaced_job("step"), flow("nightly", *tasks, finishWithin="30m"))
    for name in ("one", "two", "three"):
        cycle = Cycle.start(space, name, "nightly")
        cycle.play("long")
        cycle.play("short")
        cycle.finished()
    for name in ("one", "two", "three"):
        space.db.stretch_run(name, timedelta(hours=1))
    space.db.set_recent_seconds("nightly", [3600.0] * 3)

    cycle = Cycle.start(space, "now", "nightly")
    assert minutes_left(space, "now", "jobflowruns") == 60
    cycle.wait(atRisk=True)
    cycle.play("long")
    eventually(lambda: minutes_left(space, "now", "jobflowruns") == 0)
