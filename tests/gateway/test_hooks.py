"""Tests the HTTP endpoint of JobTriggers with a real gateway and a real operator."""

import base64
import hmac
import json
import time

from tests.gateway.requests import BEARER, Hooks, send, trigger
from tests.support.objects import resource, unplaced_job, variables
from tests.support.waiting import eventually

INVOICE = [{"name": "INVOICE", "type": "Integer", "required": True}, {"name": "NOTE"}]


def paid(event_id, **more):
    return {"type": "invoice.paid", "id": event_id, "customer": "acme", "invoice": {"id": 7}} | more


def test_each_answer_in_the_table(space, hooks, rota):
    note = "$(HOME) '; DROP TABLE runs; -- <b>"
    hooks.apply(
        unplaced_job("receipt", parameters=INVOICE),
        trigger(
            "paid",
            "receipt",
            when='body.type == "invoice.paid"',
            key="body.id",
            group="body.customer",
            parameters={"INVOICE": "body.invoice.id", "NOTE": "has(body.note) ? body.note : null"},
            ttlAfterFinished="0s",
        ),
    )
    space.ready("jobtriggers", "paid")

    status, first = hooks.post("paid", paid("a", note=note))
    spec = space.get("jobruns", first["run"])["spec"]
    assert (status, spec["group"], spec["parameters"]) == (202, "acme", {"INVOICE": "7", "NOTE": note})
    assert hooks.post("paid", paid("a", invoice={"id": "no number"})) == (200, first)
    assert hooks.post("paid", paid("b", type="other")) == (204, None)
    space.wait("jobtriggers", "paid", lambda status: status.get("lastEvent", {}).get("outcome") == "Ignored")
    assert 'because this was false for it: body.type == "invoice.paid"' in rota("why paid").stdout

    refusals = [
        hooks.post(name, paid("c"), token=token) for name, token in (("paid", "x"), ("paid", ""), ("no", "x"))
    ]
    assert refusals == [(401, {"message": "the token or the signature is not accepted"})] * 3
    for body, cause in (
        (b'{"type": ', "body: is not valid JSON"),
        ({"type": "invoice.paid"}, 'key: the event has no "id"'),
        (paid("c", invoice="7"), "parameters.INVOICE: asks for a field, but"),
        (paid("c", note="a\0b"), "parameters.NOTE: has a NUL"),
        (paid("c", invoice={"id": "x"}), 'parameters.INVOICE: "x" is not an Integer'),
    ):
        status, answer = hooks.post("paid", body)
        assert (status, answer["message"][: len(cause)]) == (400, cause)
    status = space.wait("jobtriggers", "paid", lambda status: "Integer" in status["lastRefusal"]["message"])
    assert [status["counts"][name] for name in ("started", "repeated", "ignored")] == [1, 1, 1]
    assert "was refused: parameters.INVOICE" in rota("why trigger/paid").stdout
    padded = json.dumps(paid("a")).encode().ljust(1024 * 1024)
    assert [hooks.post("paid", body)[0] for body in (padded, padded + b" ", iter([padded, b" "]))] == [
        200,
        413,
        413,
    ]

    space.end_pod(space.pod_of(first["run"]), message='{"outputs": {"SENT": "yes"}}')
    eventually(lambda: space.get("jobruns", first["run"]) is None)
    status, repeat = hooks.post("paid?wait=60s", paid("a"))
    assert (status, repeat["run"], repeat["phase"], repeat["outputs"]) == (
        200,
        first["run"],
        "Succeeded",
        {"SENT": "yes"},
    )
    assert hooks.post("paid", paid("a")) == (200, first)
    assert len(rota.json("history receipt")["items"]) == 1
    assert hooks.post("paid?wait=100ms", paid("d"))[0] == 202
    assert hooks.post("paid?wait=soon", paid("e"))[0] == 400
    assert send(hooks.gateway.url, "GET", "/").status == 404


def test_a_sender_is_told_to_try_again_when_the_run_would_be_lost(space, hooks):
    closed = unplaced_job("closed", concurrency={"policy": "Queue", "limit": 0, "maxQueued": 2})
    hooks.apply(
        closed,
        unplaced_job("idle", suspend=True),
        trigger("full", "closed"),
        trigger("idle", "idle"),
        trigger("absent", "absent"),
        trigger("broken", "closed", when="body."),
        trigger("slow", "closed", when="false", http=BEARER | {"rate": {"events": 2, "per": "1h"}}),
    )

    assert [hooks.post("slow", {})[0] for _ in range(3)] == [204, 204, 429]
    assert 1700 < int(hooks.last.headers["Retry-After"]) <= 1800
    assert [hooks.post("full", {}, headers={"Idempotency-Key": "a"})[0] for _ in range(2)] == [202, 200]
    space.wait("jobs", "closed", queued=1)
    eventually(lambda: hooks.post("full", {})[0] == 202)
    space.wait("jobs", "closed", queued=2)
    assert hooks.post("full", {})[0] == 429
    assert hooks.post("full", {}, headers={"Idempotency-Key": "a"})[0] == 200
    for name, cause in (
        ("idle", "is suspended"),
        ("absent", "does not exist"),
        ("broken", "the trigger is invalid"),
    ):
        status, answer = hooks.post(name, {})
        assert (status, cause in answer["message"], "Retry-After" in hooks.last.headers) == (503, True, True)
    assert "when: at line 1" in space.ready("jobtriggers", "broken", "InvalidSpec")["message"]
    space.ready("jobtriggers", "absent", "JobNotFound")
    space.delete("jobtriggers", "idle")
    eventually(lambda: hooks.post("idle", {})[0] == 401)


def test_signed_requests_and_cloud_events(space, start_gateway, tmp_path):
    key = b"k" * 32
    keys = {
        "github": {"secret": "shared", "namespaces": [space.name]},
        "standard": {"secret": f"whsec_{base64.b64encode(key).decode()}", "namespaces": ["*"]},
        "foreign": {"secret": "shared", "namespaces": ["another"]},
    }
    (keys_file := tmp_path / "keys.yaml").write_text(json.dumps(keys))
    hooks = Hooks(space, start_gateway(keys_file=keys_file))

    def signed(name, format_name):
        return trigger(name, "build", http={"signature": {"format": format_name, "keyName": name}})

    hooks.apply(
        unplaced_job("build", parameters=[{"name": "WHAT"}]),
        resource(
            "JobFlow",
            "load",
            {"tasks": [{"name": "a", "jobName": "build"}], "parameters": [{"name": "WHAT"}]},
        ),
        signed("github", "GitHub"),
        signed("foreign", "GitHub"),
        signed("standard", "StandardWebhooks"),
        trigger("cloud", flowName="load", parameters={"WHAT": "headers['ce-type'] + ':' + body.file"}),
    )
    body = b'{"ref": "main"}'
    github = {
        "X-Hub-Signature-256": f"sha256={hmac.digest(b'shared', body, 'sha256').hex()}",
        "X-GitHub-Delivery": "1",
    }

    def standard(timestamp):
        signature = base64.b64encode(hmac.digest(key, f"m1.{timestamp}.".encode() + body, "sha256")).decode()
        return {
            "webhook-id": "m1",
            "webhook-timestamp": str(timestamp),
            "webhook-signature": f"v1,old v1,{signature}",
        }

    now = int(time.time())
    requests = [
        ("github", body, github, 202),
        ("github", body, github, 200),
        ("github", body + b" ", github, 401),
        ("foreign", body, github, 401),
        ("standard", body, standard(now), 202),
        ("standard", body, standard(now - 1), 200),
        ("standard", body, standard(now - 600), 401),
        ("standard", body + b" ", standard(now), 401),
    ]
    statuses = [
        hooks.post(name, content, token=None, headers=headers)[0] for name, content, headers, _ in requests
    ]
    assert statuses == [status for *_, status in requests]
    keys_file.write_text(json.dumps(keys | {"foreign": {"secret": "shared", "namespaces": ["*"]}}))
    eventually(lambda: hooks.post("foreign", body, token=None, headers=github)[0] == 202)

    attributes = {"specversion": "1.0", "id": "e1", "source": "bucket", "type": "created"}
    binary = {f"ce-{name}": value for name, value in attributes.items()}
    status, first = hooks.post("cloud", {"file": "a.csv"}, headers=binary)
    structured = {"Content-Type": "application/cloudevents+json; charset=utf-8"}
    assert hooks.post("cloud", attributes | {"data": {"file": "a.csv"}}, headers=structured) == (200, first)
    assert (status, space.get("jobflowruns", first["run"])["spec"]["parameters"]) == (
        202,
        {"WHAT": "created:a.csv"},
    )


def test_the_cli_sets_a_token_and_tries_an_event(space, hooks, rota, tmp_path):
    bodies = (
        unplaced_job("receipt", parameters=INVOICE),
        trigger("paid", "receipt", parameters={"INVOICE": "body.n"}),
    )
    hooks.apply(*bodies)
    (manifest := tmp_path / "all.json").write_text(json.dumps({"kind": "List", "items": bodies}))

    for source in ("paid", "", f"--manifest {manifest}"):
        tried = rota(f"trigger test {source} -f - -H 'Idempotency-Key: 1'", input='\ufeff{"n": 5}\r\n').stdout
        assert all(words in tried for words in ("INVOICE: ", "idempotencyKey: paid/1"))
        assert "is not an Integer" in rota(f"trigger test {source} -f -", input='{"n": "x"}', exits=1).stderr
    assert space.list("jobruns") == []
    assert "JobTrigger paid: valid" in rota(f"validate {manifest}").stdout

    token = rota("trigger token paid").stdout.split()[1]
    eventually(lambda: hooks.post("paid", {"n": 1}, token=token)[0] == 202)
    assert hooks.post("paid", {"n": 1})[0] == 401
    assert variables(eventually(space.pods)[0])["INVOICE"] == "1"
