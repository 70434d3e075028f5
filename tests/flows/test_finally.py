"""Tests finally tasks, and stops of a whole cycle."""

from dataclasses import replace

import pytest

from rota.model.phases import Phase, StopLevel
from rota.policy.flows import check_flow
from rota.resources.errors import SpecError
from tests.flows.simulation import Simulation, flow, task

CLEANUP = task("cleanup", parameters={"X": "{CycleResult}:{FailedTasks}"})


@pytest.fixture
def cycle():
    spec = flow(task("a", "b"), task("b"), task("c"), **{"finally": [CLEANUP]})
    check_flow(spec)
    return Simulation(spec, declared=["X", "OUT"]).started()


@pytest.mark.parametrize(
    ("main", "cleanup", "given", "result"),
    [
        (Phase.SUCCEEDED, Phase.SUCCEEDED, "Succeeded:", Phase.SUCCEEDED),
        (Phase.SUCCEEDED, Phase.FAILED, "Succeeded:", Phase.FAILED),
        (Phase.WARNING, Phase.SUCCEEDED, "Warning:", Phase.WARNING),
        (Phase.FAILED, Phase.SUCCEEDED, "Failed:a,c", Phase.FAILED),
    ],
)
def test_they_run_once_nothing_else_can_and_never_improve_the_result(cycle, main, cleanup, given, result):
    cycle.finish("a", main, outputs={"OUT": 1})
    if main.successful:
        cycle.succeed("b")
    assert (list(cycle.live), cycle.shown("cleanup").reason) == (["c"], "WaitingForTasks")
    cycle.finish("c", main)
    assert cycle.live["cleanup"].parameters == {"X": given, "OUT": "1"}
    assert cycle.finish("cleanup", cleanup).ending.phase is result


def test_they_run_again_after_a_repair_which_waits_for_them_to_stop(cycle):
    cycle.finish("a", Phase.FAILED)
    cycle.succeed("c")
    cycle.act("Rerun", "a")
    assert list(cycle.live) == ["cleanup"]
    cycle.finish("cleanup", Phase.STOPPED)
    cycle.succeed("a", "b")
    assert (cycle.live["cleanup"].revision, cycle.live["cleanup"].parameters["X"]) == (2, "Succeeded:")


def stop_main_tasks(cycle):
    for name in "ac":
        cycle.finish(name, Phase.STOPPED)


def test_a_graceful_stop_lets_them_run_until_it_is_forced(cycle):
    assert cycle.act("Stop", None).refusal is None
    stop_main_tasks(cycle)
    assert cycle.live["cleanup"].parameters["X"] == "Stopped:"
    assert cycle.act("Stop", None).refusal == "the cycle is already stopping"
    cycle.act("Stop", None, force=True)
    assert cycle.stops[cycle.live["cleanup"].name] is StopLevel.FORCE
    assert cycle.finish("cleanup", Phase.STOPPED).ending.phase is Phase.STOPPED


@pytest.mark.parametrize("how", [{"stop": StopLevel.FORCE}, {"stop": StopLevel.GRACEFUL, "deleted": True}])
def test_they_do_not_run_after_a_forced_stop_or_a_deletion(cycle, how):
    cycle.cycle = replace(cycle.cycle, **how)
    stop_main_tasks(cycle)
    assert (cycle.ending.phase, cycle.shown("cleanup").reason) == (Phase.STOPPED, "Cancelled")


def test_to_rerun_the_cleanup_of_a_stopped_cycle_starts_nothing_else():
    cycle = Simulation(flow(task("a", "b"), task("b"), **{"finally": [CLEANUP]})).started()
    cycle.stop()
    cycle.succeed("a")
    assert cycle.finish("cleanup", Phase.FAILED).ending.phase is Phase.FAILED
    cycle.act("Rerun", "cleanup")
    cycle.admit()
    assert list(cycle.live) == ["cleanup"]
    assert cycle.finish("cleanup").ending.phase is Phase.STOPPED


def test_they_follow_their_own_order_and_conditions():
    finals = [task("alert", when="values.CycleResult == 'Failed'"), task("first", "second"), task("second")]
    cycle = Simulation(flow(task("a"), **{"finally": finals})).started()
    cycle.succeed("a")
    assert (list(cycle.live), cycle.shown("alert").reason) == (["first"], "ConditionFalse")
    with pytest.raises(SpecError, match="next cannot lead into or out of finally"):
        check_flow(flow(task("a", "second"), **{"finally": finals}))
    with pytest.raises(SpecError, match=r"unknown name \{CycleResult\}"):
        check_flow(flow(CLEANUP))


def test_a_cycle_can_be_stopped_any_number_of_times():
    cycle = Simulation(flow(task("a"))).started()
    for _ in range(3):
        assert cycle.act("Stop", None, force=True).refusal is None
        assert cycle.finish("a", Phase.STOPPED).ending.phase is Phase.STOPPED
        assert cycle.act("Stop", None).refusal == "the cycle has already ended as Stopped"
        cycle.act("Rerun", "a")
        cycle.admit()


def test_a_stop_does_not_wait_behind_the_actions_of_a_cycle_that_has_not_started():
    cycle = Simulation(flow(task("a")), phase=Phase.QUEUED, started=False)
    cycle.ask("Skip", "a")
    cycle.act("Stop", None)
    assert ([bool(outcome.refusal) for outcome in cycle.outcomes], cycle.cycle.phase) == (
        [True, False],
        Phase.STOPPED,
    )


def test_a_second_skip_keeps_the_outputs_of_the_first():
    cycle = Simulation(flow(task("a"), task("b"))).started()
    cycle.act("Skip", "a", outputs={"X": 1, "Y": 1})
    cycle.finish("a", Phase.STOPPED)
    assert cycle.act("Skip", "a").refusal == "a is already skipped"
    cycle.act("Skip", "a", outputs={"Y": 2})
    assert cycle.shown("a").outputs == {"X": 1, "Y": 2}
