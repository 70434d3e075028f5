import re
from dataclasses import replace
from datetime import timedelta
from itertools import chain

import pytest

from rota.model.cycle import CycleResult, CycleStep
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.policy.flows import advance, holds_later_cycles
from rota.policy.flows.naming import run_name
from tests.flows.simulation import START, Simulation, flow, task

DIAMOND = flow(task("a", "b", "c"), task("b", "d"), task("c", "d"), task("d"))
CHECKED = flow(task("a", check={"jobName": "probe", "interval": "1m", "timeout": "5m"}))


def test_a_join_waits_for_all_branches():
    cycle = Simulation(DIAMOND).started()
    cycle.succeed("a", "b")
    assert set(cycle.live) == {"c"}
    cycle.succeed("c", "d")
    assert cycle.ending == CycleResult(Phase.SUCCEEDED, Reason.COMPLETED, "4 of 4 tasks done")


@pytest.mark.parametrize("phase", [Phase.FAILED, Phase.STOPPED, Phase.SKIPPED])
def test_a_broken_task_holds_only_what_comes_after_it(phase):
    cycle = Simulation(DIAMOND).started()
    cycle.succeed("a")
    assert cycle.finish("b", phase).ending is None
    cycle.succeed("c")
    assert cycle.ending == CycleResult(Phase.FAILED, Reason.TASK_FAILED, "To repair: b (Error); held: d")


@pytest.mark.parametrize(
    ("rules", "result", "counted"),
    [
        ({}, Phase.WARNING, Phase.WARNING),
        ({"onWarning": "Succeeded"}, Phase.WARNING, Phase.SUCCEEDED),
        ({"onWarning": "Failed"}, Phase.WARNING, Phase.FAILED),
        ({"onFailed": "Succeeded"}, Phase.FAILED, Phase.SUCCEEDED),
        ({"onFailed": "Warning", "onWarning": "Failed"}, Phase.FAILED, Phase.WARNING),
        ({"onFailed": "Succeeded"}, Phase.STOPPED, Phase.FAILED),
    ],
)
def test_results_are_counted_as_the_task_says(rules, result, counted):
    cycle = Simulation(flow(task("a", "b", **rules), task("b"))).started()
    cycle.finish("a", result)
    cycle.succeed(*cycle.live)
    assert cycle.ending.phase is counted


def test_tasks_out_of_reach_of_the_start_count_as_satisfied():
    cycle = Simulation(DIAMOND, start_at=("b",)).started()
    cycle.succeed("b", "d")
    assert [start.task for start in cycle.starts.values()] == ["b", "d"]
    assert (cycle.ending.phase, cycle.shown("c").reason) == (Phase.SUCCEEDED, Reason.BEFORE_START)


def test_an_unknown_start_fails_the_cycle_for_good():
    cycle = Simulation(DIAMOND, start_at=("b", "x")).started()
    assert cycle.ending == CycleResult(
        Phase.FAILED, Reason.UNKNOWN_TASK, 'startAt[1]: the flow has no task "x"'
    )
    assert cycle.act("Rerun", "b").refusal


def test_a_missing_config_map_or_job_is_waited_for():
    cycle = Simulation(flow(task("a", jobName="late"), configMapName="config")).started()
    assert cycle.status().reason == Reason.CONFIG_MAP_NOT_FOUND
    cycle.config = {}
    assert cycle.started().status().reason == Reason.JOB_NOT_FOUND
    cycle.declared["late"] = []
    assert [start.job_name for start in cycle.step().starts] == ["late"]


def test_a_check_is_repeated_until_it_succeeds():
    cycle = Simulation(CHECKED).started()
    assert (cycle.live["a"].job_name, cycle.live["a"].wake_at) == ("probe", None)
    cycle.wait(seconds=5)
    cycle.finish("a", Phase.SKIPPED, Reason.NOT_YET, message="no file")
    assert cycle.live["a"].wake_at == START + timedelta(seconds=65)
    assert cycle.shown("a").message == "a waits for the check probe: no file"
    cycle.succeed("a")
    assert (cycle.live["a"].job_name, cycle.live["a"].is_check, cycle.wake_at) == ("work", False, None)


def test_no_check_is_planned_past_the_timeout():
    cycle = Simulation(CHECKED).started()
    cycle.wait(minutes=4, seconds=30)
    cycle.finish("a", Phase.SKIPPED, Reason.NOT_YET, message="no file")
    assert (cycle.live, cycle.ending, cycle.wake_at) == ({}, None, START + timedelta(minutes=5))
    cycle.wait(seconds=30)
    assert cycle.shown("a").message == "the check probe did not succeed within 5m; it last said: no file"


def test_a_check_that_runs_into_the_timeout_is_stopped():
    cycle = Simulation(CHECKED).started()
    assert cycle.wait(minutes=5).stops == {cycle.live["a"].name: StopLevel.GRACEFUL}
    cycle.finish("a", Phase.STOPPED)
    assert (cycle.ending.phase, cycle.shown("a").reason) == (Phase.FAILED, Reason.CHECK_TIMED_OUT)


def test_a_check_that_can_never_succeed_fails_the_task_at_once():
    cycle = Simulation(CHECKED).started()
    cycle.finish("a", Phase.FAILED, Reason.INVALID_PARAMETERS, message="FILE is required")
    assert (cycle.ending.phase, cycle.shown("a").message) == ("Failed", "the check probe: FILE is required")


def test_a_disrupted_task_is_resumed_three_times_without_another_check():
    cycle = Simulation(flow(task("a", resumable=True, manual=True, check={"jobName": "probe"}))).started()
    cycle.act("Release", "a")
    cycle.succeed("a")
    for saved in ("10", None, "30", "40"):
        cycle.finish("a", Phase.FAILED, Reason.EVICTED, checkpoint=saved)
    runs = [(start.revision, start.checkpoint) for start in cycle.starts.values() if not start.is_check]
    assert runs == [(1, None), (2, "10"), (3, "10"), (4, "30")]
    assert cycle.ending.phase is Phase.FAILED


@pytest.mark.parametrize(("resumable", "reason"), [(False, Reason.EVICTED), (True, Reason.ERROR)])
def test_nothing_else_is_resumed_unasked(resumable, reason):
    cycle = Simulation(flow(task("a", resumable=resumable))).started()
    assert cycle.finish("a", Phase.FAILED, reason, checkpoint="10").ending.phase is Phase.FAILED


def test_a_stopped_cycle_ends_after_its_runs_and_starts_nothing():
    cycle = Simulation(DIAMOND).started()
    cycle.succeed("a")
    assert cycle.stop(StopLevel.IF_QUEUED) == CycleStep()
    assert list(cycle.stop().stops.values()) == [StopLevel.GRACEFUL] * 2
    assert cycle.finish("b").ending is None
    assert cycle.stop(StopLevel.FORCE).stops == {cycle.live["c"].name: StopLevel.FORCE}
    cycle.succeed("c")
    assert (cycle.ending.phase, cycle.live) == (Phase.STOPPED, {})


def test_a_run_that_is_no_longer_on_record_fails_its_task():
    cycle = Simulation(DIAMOND).started()
    step = advance(cycle.graph, replace(cycle.state(), runs={}), START)
    assert step.ending.message.startswith("To repair: a (RunDeleted)")


def test_a_step_in_a_large_flow_returns_only_what_changed():
    pairs = [(task(f"t{n}", f"t{n + 500}"), task(f"t{n + 500}")) for n in range(500)]
    cycle = Simulation(flow(*chain(*pairs))).started()
    step = cycle.finish("t3")
    assert [revision.task for revision in step.revisions] == ["t3", "t503"]
    assert len(step.starts) == 1


def test_run_names_are_labels_and_differ():
    cycle = Simulation(DIAMOND).cycle
    cycles = [cycle, replace(cycle, uid="other"), replace(cycle, uid="long", name="a." * 126 + "a")]
    tasks = ["load", "Load", "a_b", "a.b", "x" * 63, "x" * 62 + "y"]
    names = [run_name(c, t, r, n) for c in cycles for t in tasks for r in (1, 4000) for n in (0, 10**9)]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[a-z0-9][-a-z0-9]{,61}[a-z0-9]", name) for name in names)
    assert names[0].startswith("nightly-7-load-1-")


@pytest.mark.parametrize(
    ("policy", "change", "holds"),
    [
        ("Hold", {}, True),
        ("Continue", {}, False),
        ("Hold", {"stop": StopLevel.GRACEFUL}, False),
        ("Hold", {"stop": StopLevel.IF_QUEUED}, True),
        ("Hold", {"started": False}, False),
        ("Hold", {"phase": Phase.RUNNING}, False),
        ("Hold", {"phase": Phase.QUEUED, "reopened_from": Phase.FAILED}, True),
        ("Hold", {"phase": Phase.RUNNING, "reopened_from": Phase.SUCCEEDED}, False),
        ("Hold", {"phase": Phase.WARNING, "reopened_from": Phase.FAILED}, False),
    ],
)
def test_a_failed_cycle_holds_later_ones_until_it_is_repaired_or_stopped(policy, change, holds):
    failed = {"phase": Phase.FAILED, "stop": StopLevel.NONE, "started": True, "reopened_from": None}
    assert holds_later_cycles(flow(task("a"), afterFailure=policy), **failed | change) is holds
