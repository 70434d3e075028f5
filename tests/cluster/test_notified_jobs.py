"""Tests what notifications reveal, the Jobs that they start, and `rota notify`."""

import json
from contextlib import closing

import pytest

from tests.monitoring.inbox import Inbox
from tests.read_api.callers import EVERYTHING, account, kubeconfig
from tests.support.cli import Cli
from tests.support.objects import job, resource, run, unplaced_job, variables
from tests.support.waiting import eventually

pytestmark = pytest.mark.node

PAGER = unplaced_job("page-us", parameters=[{"name": "NOTIFICATION"}])


@pytest.fixture
def inbox():
    with closing(Inbox()) as inbox:
        yield inbox


@pytest.fixture
def space(bare, inbox, tmp_path):
    receivers = {
        "hook": inbox.webhook("/hook", details=False),
        "chat": inbox.chat("/chat"),
        "trusted": inbox.chat("/trusted", details=True),
    }
    (tmp_path / "receivers").write_text(json.dumps(receivers))
    bare.start_operator(receivers_file=tmp_path / "receivers")
    return bare


def fail_once(space, *notify):
    report = json.dumps({"outputs": {"TOTAL": "salary"}, "message": "the cause"})
    script = f"echo logged-password; echo '{report}' > /dev/termination-log; exit 3"
    space.apply(job("work", script, parameters=[{"name": "CARD"}], notify=list(notify)))
    space.apply(run("once", "work", parameters={"CARD": "card-number"}, group="customer"))


def pager_pods(space):
    return space.list("pods", "rota.dev/job=page-us")


def test_only_a_receiver_with_details_gets_parameters_and_the_log(space, inbox):
    fail_once(space, *({"receiver": name} for name in ("hook", "chat", "trusted")))
    sent = {path: json.dumps(inbox.wait(path)[0]) for path in ("/hook", "/chat", "/trusted")}

    def seen(path):
        return [
            word
            for word in ("the cause", "salary", "customer", "card-number", "logged-password")
            if word in sent[path]
        ]

    assert seen("/chat") == ["the cause"]
    assert f"rota why run/once -n {space.name}" in sent["/chat"]
    assert seen("/hook") == ["the cause", "salary", "customer"]
    assert seen("/trusted") == ["the cause", "salary", "customer", "card-number", "logged-password"]


def test_a_notification_starts_a_job_whose_run_causes_nothing_further(space, inbox):
    pager = unplaced_job(
        "page-us",
        parameters=[{"name": "NOTIFICATION"}],
        notify=[{"jobName": "page-us"}, {"receiver": "hook"}],
    )
    after = {"jobName": "follower", "after": {"jobName": "page-us", "phases": ["Failed"]}}
    space.apply(pager, unplaced_job("follower"), resource("JobTrigger", "after", after))
    fail_once(space, {"jobName": "page-us"})

    (pod,) = eventually(lambda: pager_pods(space))
    notification = variables(pod)["NOTIFICATION"]
    data = json.loads(notification)["data"]
    assert (data["event"], data["run"], data["exitCode"]) == ("Failed", "once", 3)
    assert "logged-password" not in notification

    space.end_pod(pod, 1)
    assert inbox.wait("/hook")[0]["data"]["name"] == "page-us"
    eventually(lambda: space.db.count_unsent_notifications() == 0)
    assert len(space.list("jobruns")) == 2

    sent = Cli(NOTIFICATION=notification, APPRISE_URLS=f" json://{inbox.address}/own\r\n")("notify send")
    assert sent.stdout == "Sent Failed for the Job work\n"
    assert "the cause" in inbox.wait("/own")[0]["message"]
    assert "salary" not in inbox.wait("/own")[0]["message"]
    assert "APPRISE_URLS must have" in Cli(NOTIFICATION=notification)("notify send", exits=2).stderr


def test_a_notification_waits_until_its_job_declares_the_parameter(space, rota):
    space.apply(unplaced_job("page-us"))
    fail_once(space, {"jobName": "page-us"})
    assert "declares the parameter NOTIFICATION" in space.ready("jobs", "work", "ReceiverNotFound")["message"]
    assert "named by Job work" in rota("doctor", exits=1).stdout
    space.finished("once")

    space.apply(PAGER)
    space.ready("jobs", "work")
    eventually(lambda: pager_pods(space))


def test_a_test_notification_reports_what_became_of_it(space, inbox, tmp_path):
    config = kubeconfig(space, tmp_path / "config", {"token": account(space, "person", EVERYTHING)})
    rota = Cli(KUBECONFIG=config, ROTA_SERVER=space.operator.url)
    space.watch_pods(end_at_once=True)
    space.apply(
        PAGER,
        unplaced_job("work", notify=[{"receiver": "hook"}, {"receiver": "chat"}, {"jobName": "page-us"}]),
    )
    space.ready("jobs", "work")
    inbox.statuses["/hook"] = 500

    chat, hook, pager = rota("notify test work", exits=1).stdout.splitlines()
    assert chat == "chat: delivered"
    assert hook == "hook: not delivered: the webhook answered HTTP 500"
    assert pager.startswith("job/page-us: the run page-us-")
    assert pager.endswith("ended as Succeeded")
    assert space.db.count_unsent_notifications() == 0
    assert not space.get("jobs", "work")["metadata"].get("annotations")

    del inbox.statuses["/hook"]
    rota("notify test work")
    assert inbox.wait("/hook")[0]["type"] == "dev.rota.job.test"
    assert "notifies nobody" in rota("notify test page-us", exits=1).stderr


def test_validate_checks_the_job_that_notify_names():
    def validate(*bodies, exits):
        return Cli()("validate -f -", exits=exits, input="\n".join(map(json.dumps, bodies))).stderr

    work = unplaced_job("work", notify=[{"jobName": "page-us"}])
    assert validate(work, PAGER, exits=0) == ""
    assert "does not declare the parameter NOTIFICATION" in validate(work, unplaced_job("page-us"), exits=1)
    both = unplaced_job("work", notify=[{"jobName": "page-us", "receiver": "hook"}])
    assert "exactly one of receiver and jobName" in validate(both, exits=1)
