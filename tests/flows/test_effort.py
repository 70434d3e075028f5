"""Tests that a large flow is checked and advanced in parts of bounded work, with the same result."""

import pytest

from benchmarks.costly_specs import NAMES, flows
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.policy.flows import Effort, Graph, check_flow, check_references
from rota.policy.sync.job_objects import check_spec
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec
from rota.resources.runnable import Parameter
from tests.flows.simulation import Simulation, flow, task
from tests.support.models import job_spec

FLOWS = flows()


def test_a_wide_flow_starts_all_its_tasks_over_several_steps():
    cycle = Simulation(parse(JobFlowSpec, FLOWS["1,000 tasks at once"])).started()
    assert len(cycle.live) == 1000
    assert max(len(step.starts) for step in cycle.steps) <= 400


@pytest.mark.parametrize(
    ("default", "pattern", "most"),
    [("{TaskName}" * 999, None, 10), ("x" * 32000, None, 60), ("x" * 5000, "[a-z]*|.{200}", 2)],
    ids=["references", "length", "pattern"],
)
def test_costly_values_make_a_step_start_fewer_tasks(default, pattern, most):
    spec = flow(*(task(f"t{n}") for n in range(2 * most)), parameters=[{"name": "A", "default": default}])
    cycle = Simulation(spec)
    cycle.declared["work"] = [Parameter(name="A", pattern=pattern)]
    assert len(cycle.started().live) == 2 * most
    assert max(len(step.starts) for step in cycle.steps) <= most


def test_a_task_whose_values_take_too_much_work_fails():
    cycle = Simulation(parse(JobFlowSpec, FLOWS["32 defaults full of escapes"]), declared=NAMES).started()
    assert cycle.ending.phase is Phase.FAILED
    assert {revision.reason for revision in cycle.revisions.values()} == {Reason.INVALID_PARAMETERS}
    assert "too much work" in cycle.revisions["t0", 1].message


def test_many_actions_are_taken_in_order_over_several_steps_before_any_task_starts():
    cycle = Simulation(parse(JobFlowSpec, FLOWS["1,000 tasks in a chain"]))
    for _ in range(50):
        cycle.ask("Skip", "t0")
        cycle.ask("Rerun", "t0", downstream=True)
    cycle.step()
    assert [(outcome.index, outcome.refusal) for outcome in cycle.outcomes] == [(n, None) for n in range(100)]
    assert max(len(step.outcomes) for step in cycle.steps) < 50
    assert [(start.task, start.revision) for start in cycle.starts.values()] == [("t0", 100)]


def test_a_mistake_beyond_the_operators_effort_is_left_to_its_task_and_to_the_cli():
    values = dict.fromkeys(NAMES, "{TaskName}")
    spec = flow(*(task(f"t{n}", parameters=values) for n in range(100)), task("odd", parameters={"A": "{"}))
    check_spec(spec)
    assert check_references(Graph(spec), {"work": job_spec()}, None, Effort()) is None
    assert Simulation(spec).started().revisions["odd", 1].reason is Reason.INVALID_PARAMETERS
    with pytest.raises(SpecError, match="task odd"):
        check_flow(spec)
