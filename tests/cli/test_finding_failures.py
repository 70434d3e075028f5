"""A failure is found by the commands that people use the morning after."""

from datetime import timedelta

from tests.flows.driving import Cycle, flow
from tests.support.objects import unplaced_job

WORK = {"name": "work", "jobName": "step"}


def test_a_backfilled_cycle_that_failed_is_found_and_stays_failing_until_it_is_repaired(space, rota):
    space.apply(unplaced_job("step"), flow("nightly", WORK))
    Cycle.start(space, "today", "nightly").play("work")
    old = Cycle.start(space, "old", "nightly", scheduledTime="2024-01-01T00:00:00Z")
    old.play("work", 1)
    old.finished()

    assert "jobflowrun/old" in rota("history --phase Failed --since 12h -o name").stdout.split()
    assert rota("history nightly --phase Failed --since 12h -o name").stdout == "jobflowrun/old\n"
    assert rota.json("why nightly")["summary"].startswith("The latest cycle, old, failed")

    later = Cycle.start(space, "later", "nightly")
    later.play("work")
    later.finished()
    assert [row[0] for row in rota.rows("status --state failing")] == ["flow/nightly"]
    old.act("Rerun", "work")
    old.play("work", revision=2)
    old.wait(phase="Succeeded")
    assert rota("status --state failing -o name").stdout == ""


def test_a_cycles_duration_leaves_out_its_wait_for_a_repair(space, rota):
    space.apply(unplaced_job("step"), flow("nightly", WORK))
    cycle = Cycle.start(space, "c", "nightly")
    cycle.play("work", 1)
    cycle.finished()
    space.db.backdate_finished_cycles(timedelta(hours=5))
    cycle.act("Rerun", "work")
    cycle.play("work", revision=2)

    assert cycle.wait(phase="Succeeded")["repairWaitSeconds"] >= 5 * 3600
    assert (
        "h"
        not in space.wait("jobflows", "nightly", lambda status: "averageDuration" in status)[
            "averageDuration"
        ]
    )
    assert "5h" not in rota("history nightly").stdout
    assert rota.json("status nightly")["statistics"]["longestSeconds"] < 3600


def test_waiting_for_a_cycle_of_an_invalid_flow_ends_with_the_cause(space, rota):
    space.apply(flow("loop", WORK | {"next": ["work"]}), flow("lacking", WORK))
    space.ready("jobflows", "loop", "InvalidSpec")
    assert (
        "the tasks form a loop" in rota("flow run loop --wait --timeout 60s", exits=1).stderr.splitlines()[-1]
    )
    assert (
        'needs the Job "step"'
        in rota("flow run lacking --wait --timeout 60s", exits=1).stderr.splitlines()[-1]
    )
