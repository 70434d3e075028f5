"""Tests who may read what, with real service accounts."""

import json
import re

from tests.read_api.callers import CYCLES, HISTORY, LOGS, account, ask, rule, token_of
from tests.support.objects import core, resource, run, unplaced_job
from tests.support.waiting import eventually


def required_in_query(operation):
    parameters = operation.get("parameters", [])
    return [each["name"] for each in parameters if each["in"] == "query" and each.get("required")]


def test_each_caller_gets_only_what_rbac_allows(bare):
    other = f"{bare.name}-other"
    bare.client.apply(core("Namespace", other))
    url = bare.start_operator(watch_namespaces=f"{bare.name},{other}").url
    ours, theirs = (f"{url}/api/v1/namespaces/{namespace}" for namespace in (bare.name, other))
    bare.client.apply(run("secret", "payroll", parameters={"SALARY": 1}), other)
    flow = resource("JobFlow", "nightly", {"tasks": [{"name": "a", "jobName": "work", "manual": True}]})
    bare.apply(
        unplaced_job("work"),
        flow,
        resource("JobFlowRun", "first", {"flowName": "nightly"}),
        run("mine", "work"),
    )
    bare.end_pod(bare.pod_of("mine"))
    bare.finished("mine")
    reader, logs, cycles = (account(bare, *grant) for grant in (("r", HISTORY), ("l", LOGS), ("c", CYCLES)))
    one_log = account(bare, "one", rule("get", "jobruns/log", resourceNames=["another"]))
    auditor = account(bare, "auditor", everywhere=[HISTORY])
    eventually(
        lambda: ask(f"{theirs}/runs/secret", auditor)[0] == ask(f"{ours}/cycles/first", cycles)[0] == 200
    )

    def names(path, token, **query):
        return [item["name"] for item in ask(path, token, **query)[1]["items"]]

    for path, operations in ask(f"{url}/api/v1/openapi.json", None)[1]["paths"].items():
        foreign = url + path.format(namespace=other, name="secret" if "/runs/" in path else "payroll")
        query = dict.fromkeys(required_in_query(operations["get"]), "a")
        statuses = [ask(foreign, token, **query)[0] for token in (None, "made-up", reader, logs, cycles)]
        assert statuses == [401, 401, 403, 403, 403], path
    assert ask(f"{ours}/runs", token_of(bare, "r", audiences=["rota.dev"]))[0] == 401

    assert names(f"{ours}/runs", reader) == ["mine"]
    assert sorted(names(f"{url}/api/v1/runs", auditor)) == ["mine", "secret"]
    assert ask(f"{ours}/runs/secret", reader)[0] == ask(f"{ours}/runs", reader, job="payroll")[0] == 404

    status, refusal = ask(f"{ours}/runs/mine/log", reader)
    assert status == 403
    assert (
        f"{bare.name}:r may not get jobruns.rota.dev/log in the namespace {bare.name}" in refusal["message"]
    )
    assert [ask(f"{ours}/runs/mine/log", token)[0] for token in (logs, one_log)] == [200, 403]
    assert ask(f"{ours}/runs/mine", logs)[0] == 403

    assert (names(f"{ours}/jobs", reader), names(f"{ours}/jobs", cycles)) == (["work"], ["nightly"])
    assert [ask(f"{ours}/{path}", reader)[0] for path in ("cycles", "cycles/first", "flows/nightly")] == [
        403
    ] * 3
    assert ask(f"{ours}/skips", reader, kind="JobFlow")[0] == 403
    assert ask(f"{ours}/runs/first", reader)[0] == ask(f"{ours}/cycles/mine", cycles)[0] == 404


def test_mistakes_are_named_and_the_description_is_complete(space):
    token, root = account(space, "reader", HISTORY), f"{space.operator.url}/api/v1/namespaces/{space.name}"
    mistakes = [
        ("runs", {"limit": "0"}, "limit: "),
        ("runs", {"limit": "9" * 30}, "limit: "),
        ("runs", {"since": "yesterday"}, "since: "),
        ("runs", {"until": "2027-01-01T00:00:00"}, "until: "),
        ("runs", {"phase": "Failed,Broken"}, "phase[1]: "),
        ("runs", {"group": "a"}, "group: needs a job"),
        ("runs", {"pahse": "Failed"}, "pahse: unknown field"),
        ("runs", {"after": "é!"}, "after: "),
        ("jobs", {"after": "WyJcdTAwMDAiLCIiLCIiXQ"}, "after: "),
        ("jobs", {"search": "a\0"}, "search: "),
        ("runs/A%00", {}, "name: "),
    ]
    for path, query, start in mistakes:
        status, answer = ask(f"{root}/{path}", token, **query)
        assert (status, answer["message"][: len(start)]) == (400, start), (query, answer)
    assert ask(f"{root}/jobs", token, search="'%_\\") == (200, {"items": [], "total": 0})
    assert ask(f"{root}/runs", token, until="9999-12-31T23:59:59Z", phase="failed") == (200, {"items": []})

    description = ask(f"{space.operator.url}/api/v1/openapi.json", None)[1]
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(description)))
    assert referred == description["components"]["schemas"].keys()
    operations = [path["get"] for path in description["paths"].values()]
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    history = description["paths"]["/api/v1/namespaces/{namespace}/runs"]["get"]
    assert {"namespace", "job", "phase", "since", "limit", "after"} <= {
        parameter["name"] for parameter in history["parameters"]
    }
