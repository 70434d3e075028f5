"""Events are read as their senders mean them, and one that was accepted is never lost."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from chaos.api_proxy import ApiProxy
from chaos.links import Interceptor, ProxyThread
from rota.client.validation import check_object
from rota.model.custom_object import Name
from rota.policy.triggers.events import event_from_request
from rota.policy.triggers.requests import RunRequest
from rota.resources.errors import SpecError
from rota.resources.kinds import JOB_TRIGGER
from tests.gateway.requests import Hooks, trigger
from tests.support.cases import case
from tests.support.objects import unplaced_job
from tests.support.waiting import eventually

TEXT, FORM = "text/plain", "application/x-www-form-urlencoded"


def request_for(content, headers=(), **spec):
    parsed = check_object(JOB_TRIGGER, trigger("t", "j", **spec)["spec"])
    return RunRequest(Name("n", "t"), parsed, event_from_request(content, headers, parsed.http))


def push(commits, files, last_file):
    def commit(number):
        paths = [f"services/catalog/src/main/resources/module_{index}.py" for index in range(files)]
        return {
            "id": f"{number:040x}",
            "message": "Round totals\n" * 100,
            "added": [],
            "removed": [],
            "modified": paths,
        }

    listed = [commit(number) for number in range(commits)]
    listed[-1]["modified"][-1] = last_file
    return json.dumps({"ref": "refs/heads/main", "commits": listed}).encode()


@pytest.mark.parametrize("size", [(1, 1), (20, 100)])
@pytest.mark.parametrize(("last_file", "wanted"), [("billing/a.py", True), ("other/a.py", False)])
def test_a_filter_on_the_paths_of_a_push_is_evaluated(size, last_file, wanted):
    filters = [body["spec"]["when"] for body in case("push-path-filter")[1:]]
    filters.append("body.commits.exists(c, c.modified.exists(f, f.matches('^billing/.*[.]py$')))")
    for when in filters:
        assert request_for(push(*size, last_file), when=when).is_wanted == wanted


@pytest.mark.parametrize(
    "when",
    [
        "body.all(x, body.all(y, body == body))",
        "body.all(x, body.all(y, !(x + y).matches('(a|b)*c')))",
        "body.all(x, body.all // hidden\n (y, body == body))",
        "body.map(x, body).size() > 0 && body.map(x, body + body).size() > 0",
    ],
)
def test_a_costly_expression_is_stopped(when):
    with pytest.raises(SpecError, match="too much work"):
        request_for(json.dumps(["a" * 50] * 4000).encode(), when=when)


def test_a_string_that_looks_like_a_loop_keeps_its_text():
    run = request_for(b"[1]", parameters={"A": "body.map(x, 'all(y, ' + r'\\d')[0]"}).as_object()
    assert run["spec"]["parameters"] == {"A": "all(y, \\d"}


@pytest.mark.parametrize(
    ("content_type", "content", "body"),
    [
        (TEXT, b"[ALERT] disk full", "[ALERT] disk full"),
        (TEXT, b"{host} is down", "{host} is down"),
        (TEXT, b'{"Type": "Notification"}', {"Type": "Notification"}),
        (f"{TEXT}; charset=ISO-8859-1", "café".encode("latin-1"), "café"),
        (FORM, b"tag=a&tag=b&note=", {"tag": ["a", "b"], "note": ""}),
        (FORM, b"payload=hello", {"payload": "hello"}),
    ],
)
def test_a_body_is_read_as_its_sender_means_it(content_type, content, body):
    assert event_from_request(content, [("Content-Type", content_type)]).body == body


@pytest.mark.parametrize(
    ("content_type", "content", "cause"),
    [
        ("application/json", b'{"id": 1, "id": 2}', '"id" more than once'),
        (FORM, b"name=caf%E9", "not UTF-8"),
        (f"{TEXT}; charset=punycode", b"a", "charset"),
    ],
)
def test_a_body_that_would_lose_a_part_is_refused(content_type, content, cause):
    with pytest.raises(SpecError, match=cause):
        event_from_request(content, [("Content-Type", content_type)])


def test_a_ping_starts_nothing():
    assert not request_for(b'{"zen": "Keep it simple"}', [("X-GitHub-Event", "ping")]).is_wanted
    assert request_for(b"{}", [("X-GitHub-Event", "push")]).is_wanted


def test_cloud_events_with_a_long_source_have_keys_of_their_own():
    keys = [request_for(b"{}", [("ce-source", "s" * 600), ("ce-id", given)]).key for given in "112"]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("signature_format", ["StandardWebhooks", "GitHub"])
def test_no_unsigned_header_changes_the_key_of_a_signed_request(signature_format):
    http = {"signature": {"format": signature_format, "keyName": "k"}}
    unsigned = ["Idempotency-Key", "ce-id", "X-GitHub-Delivery", "webhook-id"]
    keys = {request_for(b"{}", [("webhook-id", "m1"), (name, "other")], http=http).key for name in unsigned}
    assert keys == {request_for(b"{}", [("webhook-id", "m1")], http=http).key}
    assert request_for(b"{ }", [("webhook-id", "m2")], http=http).key not in keys


def test_no_accepted_event_is_dropped_while_the_operator_is_down(space, start_gateway):
    replicas = [Hooks(space, start_gateway()) for _ in range(2)]
    replicas[0].apply(unplaced_job("work", concurrency={"maxQueued": 5}), trigger("t", "work", key="body.id"))
    eventually(lambda: replicas[1].post("t", b"{")[0] == 400)
    space.ready("jobs", "work")
    space.operator.stop()

    statuses = []

    def is_refused_for_longer_than_a_status_takes():
        statuses.extend(hooks.post("t", {"id": f"{len(statuses)}-{id(hooks)}"})[0] for hooks in replicas)
        return statuses[-30:] == [429] * 30

    eventually(is_refused_for_longer_than_a_status_takes)
    accepted = statuses.count(202)
    assert 5 < accepted <= 12
    space.patch("jobs", "work", spec={"suspend": True})
    space.start_operator()
    space.wait("jobs", "work", queued=accepted)


def test_a_run_that_was_turned_away_uses_up_no_key(space, hooks):
    closed = {"exclude": {"windows": [{}]}}
    space.apply(
        {"apiVersion": "rota.dev/v1alpha1", "kind": "JobCalendar", "metadata": {"name": "c"}, "spec": closed}
    )
    hooks.apply(
        unplaced_job("work", calendars=["c"], outsideWindow="Skip"), trigger("t", "work", key="body.id")
    )
    first = hooks.post("t", {"id": "e1"})[1]["run"]
    assert space.finished(first)["reason"] == "OutsideWindow"

    space.apply(unplaced_job("work"))
    space.ready("jobs", "work")
    status, answer = hooks.post("t", {"id": "e1"})
    assert status == 202
    space.pod_of(answer["run"])
    assert hooks.post("t", {"id": "e1"}) == (200, answer)


@pytest.fixture
def proxy(space, start_gateway, tmp_path):
    """Put a proxy between the API server and any gateway that starts afterwards."""
    config = json.loads((tmp_path / "gateway").read_text())
    tls = ssl.create_default_context(cafile=space.box.kubeconfig.parent / "ca.crt")
    api_proxy = ApiProxy(config["clusters"][0]["cluster"]["server"], tls, Interceptor())
    with closing(ProxyThread()) as thread:
        config["clusters"][0]["cluster"] = {"server": thread.run(api_proxy.open())}
        (tmp_path / "gateway").write_text(json.dumps(config))
        yield api_proxy
        thread.run(api_proxy.close())


def test_a_passing_error_of_the_api_server_is_retried(space, start_gateway, proxy):
    hooks = Hooks(space, start_gateway())
    hooks.apply(unplaced_job("work"), trigger("t", "work"))
    proxy.refusal = 503
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(hooks.post, "t", {})
        eventually(lambda: proxy.refused >= 3 or answer.done())
        proxy.refusal = None
        assert answer.result()[0] == 202
    assert len(space.list("jobruns")) == 1
