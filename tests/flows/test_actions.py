from dataclasses import replace

import pytest

from rota.model.cycle import CycleStep, RunState
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from tests.flows.simulation import Simulation, flow, task

CHAIN = flow(
    task("a", "b"),
    task("b", "c", resumable=True, onWarning="Failed", parameters={"FILE": "f"}, propagate=["FILE"]),
    task("c"),
)
GATED = flow(task("a", "b"), task("b", "c"), task("c", manual=True))


@pytest.fixture
def running():
    cycle = Simulation(CHAIN, declared=["FILE", "ROWS"]).started()
    cycle.succeed("a")
    return cycle


@pytest.fixture
def failed(running):
    running.finish("b", Phase.FAILED, checkpoint="row 40", outputs={"ROWS": 40})
    return running


@pytest.mark.parametrize(("verb", "checkpoint"), [("Rerun", None), ("Resume", "row 40")])
def test_a_repair_reopens_the_cycle_and_waits_for_a_slot(failed, verb, checkpoint):
    outcome = failed.act(verb, "b", reason="file fixed", requestedBy="ada")
    assert (outcome.revision, outcome.refusal, failed.live) == (2, None, {})
    (start,) = failed.admit().starts
    assert (start.revision, start.checkpoint, start.variables["ROTA_CYCLE"]) == (2, checkpoint, "7")
    failed.succeed("b", "c")
    first, second = failed.revisions["b", 1], failed.revisions["b", 2]
    assert (first.phase, failed.ending.phase) == (Phase.FAILED, Phase.SUCCEEDED)
    assert (second.action, second.requested_by, second.why) == (verb, "ada", "file fixed")


def test_skip_stands_in_for_the_task(failed):
    failed.act("Skip", "b", outputs={"ROWS": "{0}"}, reason="loaded by hand", requestedBy="ada")
    failed.admit()
    assert failed.live["c"].parameters == {"FILE": "f", "ROWS": "{0}"}
    failed.succeed("c")
    assert (failed.ending.phase, failed.shown("b").message) == ("Warning", "skipped by ada: loaded by hand")


def test_skip_can_be_repeated_only_to_correct_its_outputs(failed):
    failed.act("Skip", "b")
    assert failed.act("Skip", "b").refusal == "b is already skipped"
    failed.act("Skip", "b", outputs={"ROWS": 1})
    assert failed.admit().starts[0].parameters["ROWS"] == "1"


def test_skip_lets_the_rest_go_on_only_once_the_run_has_ended(running):
    running.act("Skip", "b")
    assert (list(running.stops), running.shown("b").phase) == ([running.live["b"].name], "Stopping")
    assert "c" not in running.live
    running.finish("b", Phase.STOPPED)
    assert set(running.live) == {"c"}


def test_skipping_ahead_does_not_let_later_tasks_overtake():
    cycle = Simulation(CHAIN).started()
    assert (cycle.act("Skip", "b").revision, set(cycle.live)) == (1, {"a"})
    cycle.succeed("a")
    assert set(cycle.live) == {"c"}


def test_resume_right_after_stop_gets_the_checkpoint_saved_on_the_way_out(running):
    running.ask("Stop", "b")
    running.ask("Resume", "b")
    assert running.step().starts == ()
    (start,) = running.finish("b", Phase.STOPPED, checkpoint="last").starts
    assert (start.revision, start.checkpoint) == (3, "last")


def test_a_stop_can_be_forced(running):
    running.act("Stop", "b")
    assert running.act("Stop", "b").refusal == "b is already stopping"
    running.act("Stop", "b", force=True)
    assert list(running.stops.values()) == [StopLevel.FORCE]
    running.finish("b", Phase.FAILED, Reason.EVICTED)
    assert (running.shown("b").phase, running.ending.phase) == ("Stopped", Phase.FAILED)


def test_rerun_alone_leaves_finished_tasks_but_holds_waiting_ones():
    cycle = Simulation(GATED).started()
    cycle.succeed("a", "b")
    cycle.act("Rerun", "a")
    cycle.act("Release", "c")
    assert set(cycle.live) == {"a"}
    cycle.succeed("a")
    assert set(cycle.live) == {"c"}


def test_rerun_downstream_stops_and_repeats_all_after_it_and_asks_for_a_new_release():
    cycle = Simulation(GATED).started()
    cycle.act("Release", "c")
    cycle.succeed("a", "b")
    cycle.act("Rerun", "a", downstream=True)
    assert list(cycle.stops) == [cycle.live["c"].name]
    cycle.finish("c", Phase.STOPPED)
    cycle.succeed("a", "b")
    assert [task.revision for task in cycle.status().tasks] == [2, 2, 2]
    assert (cycle.ending, cycle.status().reason) == (None, Reason.WAITING_FOR_RELEASE)
    assert cycle.act("Release", "c").refusal is None
    assert cycle.act("Release", "c").refusal == "c is already released"


def test_a_cycle_stopped_between_two_tasks_can_go_on(running):
    running.cycle = replace(running.cycle, stop=StopLevel.GRACEFUL)
    running.runs[running.live["b"].name] = RunState(phase=Phase.SUCCEEDED)
    assert running.act("Rerun", "a").refusal.startswith("the cycle is stopping")
    assert running.ending.phase is Phase.STOPPED
    running.act("Rerun", "c")
    assert [start.task for start in running.admit().starts] == ["c"]


def test_actions_wait_for_the_first_start_and_need_one():
    cycle = Simulation(CHAIN, phase=Phase.QUEUED, started=False)
    cycle.ask("Skip", "a")
    assert cycle.step() == CycleStep()
    cycle.cycle = replace(cycle.cycle, phase=Phase.STOPPED)
    assert cycle.step().outcomes[0].refusal == "the cycle never started; create another"


@pytest.mark.parametrize(
    ("state", "verb", "name", "fields", "refusal"),
    [
        ("running", "Rerun", "x", {}, 'this cycle has no task "x"'),
        ("running", "Rerun", "b", {}, "b is in progress; Stop it first"),
        ("running", "Resume", "b", {}, "b is in progress; Stop it first"),
        ("running", "Stop", "a", {}, "a has already ended as Succeeded"),
        ("running", "Release", "c", {}, "c is not manual"),
        ("failed", "Rerun", "c", {}, "c is still waiting to start"),
        ("failed", "Resume", "a", {}, "a is not resumable; Rerun it"),
        ("failed", "Skip", "a", {}, "a has already ended as Succeeded, and holds nothing"),
        ("failed", "Stop", "c", {}, "the cycle has ended, so nothing in it runs"),
        ("failed", "Skip", "b", {"downstream": True}, "downstream goes only with Rerun"),
        ("failed", "Rerun", "b", {"outputs": {"A": 1}}, "outputs goes only with Skip"),
        ("failed", "Skip", "b", {"outputs": {"\0": "\0"}, "reason": "\0"}, "the name of an output"),
    ],
)
def test_a_senseless_action_is_refused_and_changes_nothing(request, state, verb, name, fields, refusal):
    cycle = request.getfixturevalue(state)
    cycle.ask(verb, name, **fields)
    step = cycle.step()
    assert step == CycleStep(outcomes=step.outcomes)
    (shown,) = cycle.status().actions
    assert (shown.outcome, shown.revision) == ("Refused", None)
    assert shown.message.startswith(refusal)


def test_a_task_that_ran_to_its_end_is_not_resumed(running):
    running.succeed("b")
    assert "nothing to resume" in running.act("Resume", "b").refusal
