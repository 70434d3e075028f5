"""Tests what `rota validate` finds in pod templates and references, and the JSON Schemas for editors."""

import json
import random
from copy import deepcopy
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from rota.cli.validation.generate import generated_files
from rota.importers import read_yaml
from tests.cli.pod_cases import ACCEPTED, REFUSED, pod, variable
from tests.support.objects import job, resource, schedule

ROOT = Path(__file__).parents[2]
EXAMPLES = [
    document
    for path in sorted((ROOT / "examples").rglob("*.yaml"))
    for document in read_yaml(path.read_bytes())
    if document.get("apiVersion") == "rota.dev/v1alpha1"
]
SEVERAL_MISTAKES = """\
# A comment
apiVersion: rota.dev/v1alpha1
kind: Job
metadata:
  name: report
  lables: {team: a}
spec:
  timout: 5m
  concurrency: {limit: "3"}
  retry:
    limit: -1
  template:
    spec:
      containers:
        - &main
          name: main
          image: busybox
          comand: [date]
        - <<: *main
          name: second
          volumeMounts:
            - {name: data, mountPath: /data}
---
apiVersion: v1
kind: List
items:
  - apiVersion: rota.dev/v1alpha1
    kind: JobSchedule
    metadata: {name: nightly}
    spec:
      jobName: report
      timezone: UTC
      cron: 0 0 30 2 *
"""


def job_with(pod_spec, name="a"):
    return resource("Job", name, {"template": {"spec": pod_spec}})


def validate(offline, *objects, options="", exits=0):
    return offline(f"validate -f - {options}", input="\n".join(map(json.dumps, objects)), exits=exits)


@pytest.mark.parametrize(("pod_spec", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_mistake_in_a_pod_is_named_once(offline, pod_spec, message):
    mistake, summary = validate(offline, job_with(pod_spec), exits=1).stderr.splitlines()
    assert mistake.startswith(f"standard input: Job a: spec.template.spec.{message}")
    assert summary == "rota: 1 invalid"


@pytest.mark.parametrize("pod_spec", ACCEPTED)
def test_an_unusual_pod_is_valid(offline, pod_spec):
    assert validate(offline, job_with(pod_spec)).stdout == "standard input: Job a: valid\n"


def test_the_api_server_agrees_on_every_pod(bare):
    specs = [*ACCEPTED, *(pod_spec for pod_spec, _ in REFUSED)]
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"p{index}"}, "spec": pod_spec}
        for index, pod_spec in enumerate(specs)
    ]
    command = ("create", "--dry-run=server", "--validate=strict", "-o", "name", "-f", "-")
    created = bare.kubectl(*command, input="\n".join(map(json.dumps, pods)), check=False)
    assert created.stdout.split() == [f"pod/p{index}" for index in range(len(ACCEPTED))], created.stderr
    assert created.stderr.count("Error from server") == len(REFUSED)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_every_mistake_is_reported_with_its_line(offline, line_end):
    text = "\ufeff" + SEVERAL_MISTAKES.replace("\n", line_end)
    *lines, summary = offline("validate -f -", input=text.encode(), exits=1).stderr.splitlines()
    assert [(line.split(": ")[2], int(line.rpartition("(line ")[2][:-1])) for line in lines] == [
        ("metadata.lables", 6),
        ("spec.timout", 8),
        ("spec.concurrency.limit", 9),
        ("spec.retry.limit", 11),
        ("spec.template.spec.containers[0].comand", 18),
        ("spec.template.spec.containers[1].comand", 18),
        ("spec.template.spec.containers[1].volumeMounts[0].name", 22),
        ("spec.timezone", 32),
        ("spec.cron", 33),
    ]
    assert 'did you mean "timeout"?' in lines[1]
    assert summary == "rota: 2 invalid"


def test_lines_in_a_series_of_json_objects(offline):
    objects = (job("fine"), job_with(pod(nodeSelecter={})))
    text = "\n\n" + "\n".join(json.dumps(body, indent=2) for body in objects)
    line = 1 + text[: text.index("nodeSelecter")].count("\n")
    assert f"(line {line})\n" in offline("validate -f -", input=text, exits=1).stderr


def test_a_flows_own_templates_and_its_claim_are_checked(offline):
    spec = {
        "workspace": {"mountPath": "/work", "volumeClaimTemplate": {"spec": {"accessMode": []}}},
        "tasks": [{"name": "a", "template": {"spec": pod({"comand": []})}}],
        "finally": [{"name": "b", "template": {"spec": pod({"image": ""})}}],
    }
    errors = validate(offline, resource("JobFlow", "f", spec), exits=1).stderr
    assert "spec.workspace.volumeClaimTemplate.spec.accessMode: unknown field" in errors
    assert "spec.tasks[0].template.spec.containers[0].comand: unknown field" in errors
    assert "spec.finally[0].template.spec.containers[0].image: is required" in errors


def test_a_field_is_accepted_from_the_version_that_added_it(offline):
    body = job_with(pod(resources={"limits": {"cpu": 1}}))
    for options in ("", "--kubernetes-version 1.32", "--kubernetes-version ' V1.34.1-eks-113cf36'"):
        validate(offline, body, options=options)
    refused = validate(offline, body, options="--kubernetes-version 1.31", exits=1)
    assert "spec.resources: is not in Kubernetes 1.31; it came with 1.32" in refused.stderr
    for version in ("1.3", "1.99", "latest"):
        unknown = validate(offline, body, options=f"--kubernetes-version {version}", exits=2)
        assert "must be from 1.30 to" in unknown.stderr


def test_strict_fails_on_a_reference_to_an_object_that_the_files_lack(offline):
    def other(kind, name):
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}

    pod_spec = variable(valueFrom={"secretKeyRef": {"name": "token", "key": "k"}}) | {
        "serviceAccountName": "reporter",
        "volumes": [{"name": "a", "configMap": {"name": "extra", "optional": True}}],
    }
    objects = [job_with(pod_spec, "report"), schedule("s", "reprot", cron="@daily")]
    absent_job = 'the Job "reprot" is not in these files; did you mean "report"?'
    assert validate(offline, *objects).stderr == f"standard input: JobSchedule s: note: {absent_job}\n"

    errors = validate(offline, *objects, options="--strict", exits=1).stderr
    assert f"spec.jobName: {absent_job} (line 2)" in errors
    assert 'serviceAccountName: the ServiceAccount "reporter" is not in these files' in errors
    assert 'secretKeyRef.name: the Secret "token" is not in these files' in errors
    assert "extra" not in errors

    objects += [job("reprot"), other("ServiceAccount", "reporter"), other("SealedSecret", "token")]
    assert validate(offline, *objects, options="--strict").stderr == ""


def places_in(value):
    for key, child in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(child, dict | list):
            yield from places_in(child)


def test_any_value_in_any_field_gives_a_verdict(offline):
    chance = random.Random(17)
    odd_values = [None, "", "a b", -1, 1.5, True, [], [None], [[]], [{}], {}, {"name": []}, "9e99999"]
    originals = [*EXAMPLES, *(job_with(pod_spec) for pod_spec in ACCEPTED)]
    for _ in range(10):
        objects = deepcopy(chance.sample(originals, 20))
        for body in objects:
            owner, key = chance.choice([*places_in(body["spec"]), *places_in(body["metadata"])])
            owner[key] = chance.choice(odd_values)
        result = validate(offline, *objects, options="--strict", exits=1)
        invalid = int(result.stderr.splitlines()[-1].split()[1])
        assert result.stdout.count(": valid\n") + invalid == len(objects)


def editor_errors(body):
    path = ROOT / "schemas" / "rota.dev" / f"{body['kind'].lower()}_v1alpha1.json"
    return [error.json_path for error in Draft7Validator(json.loads(path.read_text())).iter_errors(body)]


def test_the_editors_schemas_accept_the_examples_and_find_typos():
    assert len(EXAMPLES) > 10
    assert [error for body in EXAMPLES for error in editor_errors(body)] == []
    assert editor_errors(job("a", timout="5m")) == ["$.spec"]
    assert editor_errors(job_with(pod({"comand": []}))) == ["$.spec.template.spec.containers[0]"]


def test_the_schemas_are_current():
    generated = generated_files()
    assert [name for name, text in generated.items() if (ROOT / name).read_text() != text] == []
    for text in list(generated.values())[1:]:
        Draft7Validator.check_schema(json.loads(text))
