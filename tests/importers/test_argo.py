"""Tests the conversion of Argo's workflows, and runs one that was converted."""

import copy
import random
from pathlib import Path

import pytest

from rota.importers import convert_argo, read_yaml
from rota.resources.errors import SpecError
from tests.flows.driving import Cycle

REPORT = read_yaml((Path(__file__).parent / "argo-report.yaml").read_bytes())
SAY = {
    "name": "say",
    "inputs": {"parameters": [{"name": "text", "value": "hello"}]},
    "container": {"image": "busybox", "command": ["echo", "{{inputs.parameters.text}}"]},
}


def step(name, text=None, template="say", **fields):
    arguments = {"arguments": {"parameters": [{"name": "text", "value": text}]}} if text else {}
    return {"name": name, "template": template, **arguments, **fields}


def workflow(main, *templates, **spec):
    spec = {"entrypoint": "main", "templates": [{"name": "main", **main}, *(templates or [SAY])], **spec}
    return {"kind": "WorkflowTemplate", "metadata": {"name": "w"}, "spec": spec}


def tasks_of(document):
    return {task["name"]: task for task in convert_argo([document]).objects[-1]["spec"]["tasks"]}


def container_of(task):
    return task["template"]["spec"]["containers"][0]


def test_a_cron_workflow_becomes_a_flow_a_schedule_and_a_pool():
    objects = {
        (body["kind"], body["metadata"]["name"]): body["spec"]
        for body in convert_argo(REPORT, suspended=True).objects
    }
    flow = objects["JobFlow", "report"]
    assert objects["JobSchedule", "report"] == {
        "flowName": "report",
        "cron": "30 5 L * *",
        "timeZone": "Europe/Warsaw",
        "suspend": True,
        "misfire": {"policy": "Skip"},
    }
    assert (flow["concurrency"], flow["parameters"]) == (
        {"policy": "Skip"},
        [{"name": "min_rows", "default": "2"}],
    )
    assert flow["tasks"][1]["retry"] == {"limit": 2, "backoff": "5s", "maxBackoff": "1m"}
    assert objects["JobPool", "limits-warehouse"] == {"limit": 3}
    assert objects["Job", "report-sum"]["pools"] == [{"name": "limits-warehouse"}]


def test_nested_templates_are_flattened_in_order():
    inner = {
        "name": "pair",
        "inputs": SAY["inputs"],
        "steps": [[step("x", "{{inputs.parameters.text}}!")], [step("y")]],
    }
    dag = [step("c", depends="a && b.Succeeded"), step("a", "hi", "pair"), step("b", dependencies=["a"])]
    tasks = tasks_of(workflow({"dag": {"tasks": dag}}, SAY, inner))
    assert {name: task.get("next") for name, task in tasks.items()} == {
        "a-x": ["a-y"],
        "a-y": ["b", "c"],
        "b": ["c"],
        "c": None,
    }
    assert container_of(tasks["a-x"])["command"] == ["echo", "hi!"]


def test_a_loop_becomes_for_each_unless_its_items_are_needed_earlier():
    plain = step("plain", "{{item}}", withSequence={"start": "9", "end": "10", "format": "day-%02d"})
    maps = step("maps", "{{item.os}}", withItems=[{"os": "a"}, {"os": "b"}])
    tasks = tasks_of(workflow({"steps": [[plain, maps]]}))
    assert tasks["plain"]["forEach"] == {"items": ["day-09", "day-10"], "as": "ITEM"}
    assert [container_of(task)["command"][1] for task in tasks.values()] == ["$(ITEM)", "a", "b"]


@pytest.mark.parametrize(
    ("when", "cel"),
    [
        ("{{steps.a.outputs.result}} == heads", 'values.a_result == "heads"'),
        ("'{{steps.a.outputs.result}}' != 'x y'", 'values.a_result != "x y"'),
        ("{{ steps.a.outputs.result }} >= 1.5", 'double(values.a_result) >= double("1.5")'),
        (
            "({{steps.a.status}} == Succeeded || x =~ y)",
            '( tasks["a"].phase == "Succeeded" || "x".matches("y") )',
        ),
    ],
)
def test_a_condition_becomes_cel_and_a_skipped_step_does_not_skip_the_next(when, cel):
    tasks = tasks_of(workflow({"steps": [[step("a")], [step("b", when=when)], [step("c")]]}))
    assert (tasks["b"]["when"], tasks["a"]["next"]) == (cel, ["b", "c"])


def test_a_claim_template_becomes_the_workspace():
    mounting = {
        "container": SAY["container"]
        | {"command": ["true"], "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    }
    claim = {"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"]}}
    spec = convert_argo([workflow(mounting, volumeClaimTemplates=[claim])]).objects[0]["spec"]
    assert spec["workspace"] == {"mountPath": "/data", "volumeClaimTemplate": {"spec": claim["spec"]}}
    assert "volumeMounts" not in container_of(spec["tasks"][0])


def test_every_field_that_is_not_kept_is_named():
    say = SAY | {
        "memoize": {},
        "outputs": {"artifacts": []},
        "retryStrategy": {"limit": 1, "expression": "x"},
    }
    document = workflow(
        {"steps": [[step("a", hooks={})]], "parallelism": 1}, say, {"name": "spare"}, podGC={}
    )
    warnings = "\n".join(convert_argo([document]).warnings)
    for path in (
        "[say].memoize",
        "[say].outputs",
        "retryStrategy.expression",
        "steps[a].hooks",
        "[main].parallelism",
        "spec.podGC",
        "[spare]",
    ):
        assert path in warnings


@pytest.mark.parametrize(
    ("main", "cause"),
    [
        ({"resource": {"action": "create"}}, "resource: has no equivalent"),
        ({"steps": [[step("again", template="main")]]}, "no recursion"),
        ({"dag": {"tasks": [step("a"), step("b", depends="a.Failed")]}}, "use finally and when"),
        ({"steps": [[step("a", "{{=1 + 1}}")]]}, "has no equivalent"),
        ({"steps": [[step("a", when="1 % 2 == 0")]]}, "write it in CEL"),
        ({"steps": [[{"name": "a", "templateRef": {"name": "x", "template": "y"}}]]}, "give its file too"),
    ],
)
def test_what_would_run_differently_is_refused_with_its_place(main, cause):
    with pytest.raises(SpecError, match=rf"WorkflowTemplate w: spec.templates\[main\].*{cause}"):
        convert_argo([workflow(main)])


def test_a_value_of_the_wrong_type_anywhere_gives_a_message():
    def places(holder):
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            yield holder, key
            if isinstance(holder[key], dict | list):
                yield from places(holder[key])

    chance, refused = random.Random(1), 0
    for _ in range(400):
        documents = copy.deepcopy(REPORT)
        holder, key = chance.choice(list(places(documents)))
        holder[key] = chance.choice([None, 7, "", "{{x", True, [], [7], {}, {"name": []}, [{"name": {}}]])
        try:
            convert_argo(documents)
        except SpecError:
            refused += 1
    assert 100 < refused < 400


@pytest.mark.node
def test_a_converted_workflow_runs(space):
    space.apply(*convert_argo(REPORT, suspended=True).objects)
    pods = space.watch_pods()
    status = Cycle.start(space, "c", "report").finished()
    assert (status["phase"], status["tasks"][2]["reason"]) == ("Succeeded", "ConditionFalse")
    assert sorted(space.db.stored_log(pod["metadata"]["name"]).decode() for pod in pods.created) == [
        '["north", "south"]\n',
        "c ended Succeeded\n",
        "region north\n",
        "region south\n",
        'say "hi"\t\\\n$(min) 2\n',
    ]
