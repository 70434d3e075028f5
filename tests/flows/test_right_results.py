"""The values that a task gets and the result of a cycle, where a guess would be wrong."""

import pytest

from rota.model.phases import Phase, StopLevel
from tests.flows.simulation import Simulation, flow, task

CLEANUP = {
    "finally": [
        task("cleanup", parameters={"RESULT": "{CycleResult}"}),
        task("undo", when="values.CycleResult != 'Succeeded'"),
    ]
}


def with_cleanup(*tasks):
    cleanup, undo = CLEANUP["finally"]
    return Simulation(
        flow(*tasks, **{"finally": [cleanup | {"next": ["undo"]}, undo]}), declared=["RESULT"]
    ).started()


@pytest.mark.parametrize(("phase", "undone"), [(Phase.SUCCEEDED, False), (Phase.FAILED, True)])
def test_a_graceful_stop_during_finally_leaves_the_result_to_the_main_tasks(phase, undone):
    cycle = with_cleanup(task("load", "publish"), task("publish"))
    cycle.succeed("load")
    cycle.finish("publish", phase)
    cycle.stop()
    cycle.succeed("cleanup")

    assert ("undo" in cycle.live) == undone
    if undone:
        cycle.succeed("undo")
    assert cycle.ending.phase is phase


def test_a_stop_by_force_during_finally_is_a_stop():
    cycle = with_cleanup(task("load"))
    cycle.succeed("load")
    cycle.stop(StopLevel.FORCE)
    cycle.finish("cleanup", Phase.STOPPED)
    assert cycle.ending.phase is Phase.STOPPED


@pytest.mark.parametrize("cleanup_has_ended", [False, True])
def test_releasing_a_task_behind_a_failure_is_no_repair(cleanup_has_ended):
    cycle = with_cleanup(task("load", "sign"), task("sign", manual=True))
    cycle.finish("load", Phase.FAILED)
    if cleanup_has_ended:
        cycle.succeed("cleanup", "undo")

    assert cycle.act("Release", "sign").refusal is None
    assert not cycle.stops
    assert cycle.shown("cleanup").revision == 1
    assert cycle.cycle.phase is (Phase.FAILED if cleanup_has_ended else Phase.RUNNING)


def test_an_item_whose_values_cannot_be_expanded_fails_alone_and_can_be_skipped():
    items = ["a", "x" * 20000, "b"]
    each = task("each", forEach={"items": items}, parameters={"PAIR": "{ITEM}{ITEM}"})
    cycle = Simulation(flow(each), declared=["PAIR"]).started()
    cycle.succeed(("each", 0), ("each", 2))

    shown = cycle.shown("each")
    assert (shown.reason, shown.items.indexes.failed) == ("ItemsFailed", "1")
    assert "expands to more than" in shown.items.failures[0].message
    assert cycle.act("Skip", "each", item=1).refusal is None
    cycle.admit()
    assert cycle.ending.phase is Phase.WARNING


def test_an_item_that_no_variable_can_hold_fails_alone():
    each = task("each", forEach={"items": "{FILES}"})
    cycle = Simulation(flow(task("list", "each"), each)).started()
    cycle.finish("list", outputs={"FILES": '["a","b\\u0000"]'})
    cycle.succeed(("each", 0))
    assert cycle.shown("each").items.indexes.failed == "1"


def test_outputs_that_are_too_large_fail_only_a_task_that_uses_them():
    each = task("each", "count", "details", forEach={"items": list(range(100))})
    users = task("count", parameters={"A": "{ROWS}"}), task("details", parameters={"A": "{DETAIL}"})
    cycle = Simulation(flow(each, *users), declared=["A"]).started()
    for index in range(100):
        cycle.finish(("each", index), outputs={"ROWS": 1, "DETAIL": "x" * 12000})

    assert cycle.shown("each").phase == "Succeeded"
    assert cycle.live["count"].parameters == {"A": f"[{','.join(['1'] * 100)}]"}
    assert cycle.shown("details").reason == "OutputsTooLarge"
    assert "DETAIL" in cycle.shown("details").message


def test_a_finally_task_gets_the_outputs_of_a_task_that_an_action_stopped():
    spec = flow(
        task("make", forEach={"items": ["a", "b"]}), **{"finally": [task("remove", parameters={"A": "{ID}"})]}
    )
    cycle = Simulation(spec, declared=["A"]).started()
    cycle.finish(("make", 0), outputs={"ID": 7})
    cycle.act("Stop", "make")
    cycle.finish(("make", 1), Phase.STOPPED)
    assert cycle.live["remove"].parameters == {"A": "[7,null]"}
