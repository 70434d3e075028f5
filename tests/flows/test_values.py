import pytest

from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.resources.runnable import Parameter
from tests.flows.simulation import Simulation, flow, task


def evaluated(parameters, *, config=None, given=None, **fields):
    spec = flow(task("a", parameters=parameters), **fields)
    return Simulation(spec, declared=["X"], config=config, parameters=given or {}).started()


@pytest.mark.parametrize("first", range(6))
def test_the_order_of_look_up(first):
    sources = ["task", "handed", "given", "default", "config"]
    own, handed, given, default, config = (
        {"Cycle": source} if place >= first else {} for place, source in enumerate(sources)
    )
    spec = flow(
        task("a", "b"),
        task("b", parameters={"X": "{Cycle}", **own}),
        parameters=[{"name": "Cycle", "default": default.get("Cycle")}],
    )
    cycle = Simulation(spec, declared=["X"], config=config, parameters=given).started()
    cycle.finish("a", outputs=handed)
    assert cycle.live["b"].parameters == {"X": [*sources, "7"][first]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{DAY}/cif_{DAY}.dat;DATA", "/data/2027-01-04/cif_2027-01-04.dat"),
        ("/x;DATA", "/data/x"),
        (";DATA", "/data/"),
        ("x;IN", "/data/in/7/x"),
        ("x;ELSE", "x;ELSE"),
        ("{{DAY}} $(HOME)", "{DAY} $(HOME)"),
        ("{X}.bak", "from-config.bak"),
        ("{TaskName} {TaskId} {FlowRun} {Revision} {ScheduledTime}", "a 1 nightly-7 1 2027-01-04T01:30:00Z"),
        ("{GIVEN}", "{DAY};DATA"),
        ("{Executor}", ("", "")),
        ("$(ROTA_NODE)/{Executor}/x;DATA", ("/data/$(ROTA_NODE)/", "/x")),
        (7, 7),
    ],
)
def test_expansion(text, expected):
    spec = flow(
        task("a", parameters={"X": text, "HELPER": "unused"}),
        parameters=[{"name": "DAY", "default": "{ScheduledDate}"}, {"name": "GIVEN"}],
        directories={"DATA": "/data/", "IN": "in/{Cycle};DATA"},
    )
    given = {"GIVEN": "{DAY};DATA"}
    cycle = Simulation(spec, declared=["X", "UNSET"], config={"X": "from-config"}, parameters=given).started()
    assert cycle.live["a"].parameters == {"X": expected}


def test_built_ins_are_variables_whatever_hides_their_names():
    assert evaluated({"Cycle": "hidden"}).live["a"].variables == {
        "ROTA_FLOW": "nightly",
        "ROTA_TASK_NAME": "a",
        "ROTA_TASK_ID": "1",
        "ROTA_CYCLE": "7",
        "ROTA_FLOW_RUN": "nightly-7",
        "ROTA_REVISION": "1",
        "ROTA_SCHEDULED_TIME": "2027-01-04T01:30:00Z",
        "ROTA_SCHEDULED_DATE": "2027-01-04",
        "ROTA_EXECUTOR": ("", ""),
    }


def test_the_node_cannot_go_where_it_would_have_to_be_checked():
    cycle = Simulation(flow(task("a", parameters={"X": "{Executor}"})))
    cycle.declared["work"] = [Parameter(name="X", pattern="n.*")]
    assert "unknown until the pod is placed" in cycle.started().shown("a").message


def doubling(seed, levels):
    return {"X": f"{{V{levels}}}", "V0": seed} | {f"V{n + 1}": f"{{V{n}}}" * 2 for n in range(levels)}


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (doubling("ha", 50), "more than 32768 characters"),
        (doubling("{Executor}", 50), "more than 32768 characters"),
        (doubling("", 5000), "nested more than 64 deep"),
        ({"X": "{V}" * 2000, "V": ""}, "more than 1000 references"),
        ({"X": "{V0}", "V9": "x" * 30000} | {f"V{n}": f"{{V{n + 1}}}" for n in range(9)}, "more than 131072"),
        ({"X": "{V}", "V": "{X}"}, "circular reference: the ConfigMap's X -> the ConfigMap's V"),
    ],
)
def test_expansion_is_bounded(config, cause):
    shown = evaluated({}, config=config).shown("a")
    assert (shown.phase, shown.reason) == ("Failed", Reason.INVALID_PARAMETERS)
    assert cause in shown.message


def test_a_value_is_worked_out_once_however_often_it_is_used():
    assert evaluated({}, config=doubling("", 60)).live["a"].parameters == {"X": ""}


def test_outputs_and_propagated_values_reach_all_later_tasks_unexpanded():
    first = task("a", "b", parameters={"FILE": "{{x}}@{Executor}", "OWN": "x"}, propagate=["FILE"])
    spec = flow(first, task("b", "c"), task("c"), task("apart"))
    cycle = Simulation(spec, declared=["FILE", "OWN", "ROWS", "TEXT"]).started()
    cycle.finish("a", outputs={"ROWS": 1, "TEXT": "{Cycle}"}, node="n1")
    cycle.finish("b", outputs={"ROWS": 2})
    assert cycle.live["c"].parameters == {"FILE": "{x}@n1", "ROWS": "2", "TEXT": "{Cycle}"}
    assert cycle.live["apart"].parameters == {}


def joined(left, right, **fields):
    spec = flow(task("left", "join"), task("right", "join"), task("join", "last", **fields), task("last"))
    cycle = Simulation(spec).started()
    cycle.finish("left", outputs=left)
    cycle.finish("right", outputs=right)
    return cycle


def test_branches_that_disagree_fail_the_task_that_uses_the_name():
    cycle = joined({"N": 1}, {"N": 2}, parameters={"X": "{N}"})
    assert cycle.shown("join").message == (
        'N is handed on with different values: "1" from left and "2" from right'
    )
    assert cycle.ending.phase is Phase.FAILED


def test_branches_may_agree():
    assert "join" in joined({"N": 1}, {"N": "1"}, parameters={"X": "{N}"}).live


@pytest.mark.parametrize(("outputs", "phase"), [({}, "Failed"), ({"N": 3}, "Running")])
def test_a_disagreement_passes_through_until_it_is_settled(outputs, phase):
    cycle = joined({"N": 1}, {"N": 2})
    cycle.declared["work"] = [Parameter(name="N")]
    cycle.finish("join", outputs=outputs)
    assert cycle.shown("last").phase == phase


def test_a_redundant_edge_is_no_second_branch():
    cycle = Simulation(flow(task("a", "b", "c"), task("b", "c"), task("c")), declared=["N"]).started()
    cycle.finish("a", outputs={"N": 1})
    cycle.finish("b", outputs={"N": 2})
    assert cycle.live["c"].parameters == {"N": "2"}


def test_a_task_that_was_passed_over_still_propagates_down_the_longest_chain():
    first = task("t0", "t1", parameters={"FILE": "f{Cycle}", "LOST": "{NO}"}, propagate=["FILE", "LOST"])
    spec = flow(first, *(task(f"t{n}", f"t{n + 1}") for n in range(1, 999)), task("t999"))
    cycle = Simulation(spec, declared=["FILE", "LOST"], start_at=("t999",)).started()
    assert cycle.live["t999"].parameters == {"FILE": "f7"}
