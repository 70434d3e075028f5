import pytest

from rota.model.reasons import Reason
from rota.policy.flows import ReferenceProblem, check_flow, check_references, checkable_parameters
from rota.resources.errors import SpecError
from tests.flows.simulation import flow, task
from tests.support.models import job_spec


def with_values(**parameters):
    return task("a", parameters=parameters)


MISTAKES = {
    'tasks[2].name: "a" is also the name of tasks[0]': flow(task("a"), task("b"), task("a")),
    'tasks[0].next[1]: a -> c: the flow has no task "c"': flow(task("a", "b", "c"), task("b")),
    "tasks[0].next: the tasks form a loop: a -> a": flow(task("a", "a")),
    "tasks[3].next: the tasks form a loop: b -> c -> d -> b": flow(
        task("a", "b"), task("b", "c"), task("c", "d"), task("d", "b")
    ),
    "tasks[0].parameters: task a: X: unknown name {DAY}": flow(with_values(X="{DAY}")),
    "tasks[0].parameters: task a: X: unknown name {X}": flow(with_values(X="{X}")),
    "tasks[1].parameters: task a: circular reference: X -> Y -> X": flow(
        task("first", "a"), with_values(X="{Y}", Y="{X}")
    ),
    'tasks[0].parameters: task a: X: the "{" at character 1 is not part of a {Name};'
    ' write "{{" for a literal one': flow(with_values(X='{"a": 1}')),
    "tasks[0].propagate: task a: X is to be propagated, but has no value": flow(task("a", propagate=["X"])),
    "parameters[0].default: circular reference: the flow's A -> the flow's B -> the flow's A": flow(
        task("a"), parameters=[{"name": "A", "default": "{B}"}, {"name": "B", "default": "{A}"}]
    ),
    "directories.D: circular reference: the directory D -> the directory D": flow(
        task("a"), directories={"D": "x;D"}
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(SpecError) as raised:
        check_flow(MISTAKES[message])
    assert str(raised.value) == message


def test_values_and_directories_are_named_like_variables():
    with pytest.raises(SpecError, match=r'^tasks\[0\].parameters: "a b" is not a name'):
        flow(task("a", parameters={"a b": "x"}))
    with pytest.raises(SpecError, match=r'^directories: "" is not a name'):
        flow(task("a"), directories={"": "/data"})


def test_a_long_loop_is_shortened():
    with pytest.raises(SpecError, match=r"t0 -> t1 .* t9 -> \.\.\. -> t991 .* t999 -> t0$"):
        check_flow(flow(*(task(f"t{n}", f"t{(n + 1) % 1000}") for n in range(1000))))


@pytest.mark.parametrize(
    "spec",
    [
        flow(task("first", "a"), with_values(X="{AN_OUTPUT}")),
        flow(with_values(X="{FROM_CONFIG}"), configMapName="config"),
        flow(with_values(X="{DAY}"), parameters=[{"name": "DAY"}]),
        flow(with_values(X="{OUT}", Y="y"), parameters=[{"name": "OUT", "default": "{Y}/{Executor}"}]),
    ],
)
def test_a_name_that_may_come_later_is_accepted(spec):
    assert check_flow(spec).spec is spec


def test_only_plain_defaults_are_typed_before_a_task_starts():
    defaults = {"A": "{ScheduledDate}", "B": "x;DATA", "C": "{{", "D": "x;y", "E": 5}
    declared = [{"name": name, "default": default, "required": True} for name, default in defaults.items()]
    plain = checkable_parameters(flow(task("a"), parameters=declared, directories={"DATA": "/data"}))
    assert [(parameter.default, parameter.required) for parameter in plain] == [
        *[(None, False)] * 3,
        ("x;y", True),
        (5, True),
    ]


def test_references_are_judged_one_by_one():
    checked = task("a", parameters={"X": "{HOST}"}, check={"jobName": "probe"})
    graph = check_flow(flow(checked, configMapName="config"))
    jobs = {"work": job_spec(parameters=[{"name": "PORT", "required": True}]), "probe": job_spec()}

    assert check_references(graph, {"work": job_spec()}, None) == ReferenceProblem(
        Reason.JOB_NOT_FOUND, 'tasks[0].check.jobName: task a needs the Job "probe"'
    )
    assert check_references(graph, jobs, None).reason is Reason.CONFIG_MAP_NOT_FOUND
    assert check_references(graph, jobs, {}).message.endswith("X: unknown name {HOST}")
    assert check_references(graph, jobs, {"HOST": "db"}).message.endswith("requires PORT, which has no value")
    assert check_references(graph, jobs, {"HOST": "db", "PORT": "5432"}) is None
