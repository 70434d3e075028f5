"""Who did what."""

import pytest

from tests.flows.driving import Cycle, flow
from tests.read_api.callers import HISTORY, account, ask
from tests.support.objects import instant, run, schedule, unplaced_job
from tests.support.waiting import eventually


def audited(rota, count, options=""):
    def entries():
        return rota.json(f"audit {options}")["items"][::-1]

    eventually(lambda: len(entries()) >= count, describe=entries)
    return entries()


def test_every_kind_of_change_is_listed_with_its_author_and_reason(space, rota):
    person = f"system:serviceaccount:{space.name}:person"
    space.apply(unplaced_job("work", concurrency={"limit": 0}))
    steps = [
        (
            lambda: space.apply(schedule("yearly", "work", cron="0 0 1 6 *", timeZone="UTC")),
            "Create",
            None,
            "",
        ),
        (lambda: rota("run work --name r"), "Start", person, "of work"),
        (lambda: rota("prioritize r 5"), "Prioritize", person, "to 5"),
        (lambda: space.patch("jobruns", "r", spec={"priority": 6}), "Prioritize", None, "to 6"),
        (lambda: rota("stop r"), "Stop", person, "gracefully"),
        (lambda: rota("pause work --for 1h --reason 'a move'"), "Pause", person, "until "),
        (lambda: rota("resume work"), "Resume", person, ""),
        (lambda: space.annotate("jobs", "work", {"rota.dev/paused-until": instant(99)}), "Pause", None, ""),
        (lambda: space.annotate("jobs", "work", {"rota.dev/paused-until": None}), "Resume", None, ""),
        (lambda: rota("pause yearly --for 1h"), "Pause", person, ""),
        (lambda: space.patch("jobs", "work", spec={"timeout": "1m"}), "Edit", None, "timeout, with "),
        (lambda: space.patch("jobschedules", "yearly", spec={"suspend": True}), "Edit", None, "suspend"),
        (lambda: space.delete("jobs", "work"), "Delete", None, ""),
    ]
    for count, (step, action, by, detail) in enumerate(steps, start=2):
        # A creation has only a whole second as its time, so it may be listed before the step ahead of it.
        before = audited(rota, count - 1)
        step()
        (entry,) = [one for one in audited(rota, count) if one not in before]
        assert (entry["action"], entry.get("requestedBy"), entry["verified"]) == (action, by, False)
        assert entry["detail"].startswith(detail)

    assert "a move" in rota("audit work --action pause").stdout
    assert len(rota.rows(f"audit --by {person}")) == 6
    assert len(rota.rows("audit --limit 3")) == 3


@pytest.mark.parametrize(("exemptions", "verified"), [("false", True), ("true", False)])
def test_a_name_is_verified_only_under_an_admission_policy_without_exemptions(bare, exemptions, verified):
    operator = bare.start_operator(admission_policy="true", admission_exemptions=exemptions)
    bare.apply(unplaced_job("step"), flow("f", {"name": "work", "jobName": "step", "approval": {}}))
    bare.apply(run("unsigned", "absent"))
    cycle = Cycle.start(bare, "c", "f", requestedBy="ana")
    cycle.task("work", reason="AwaitingApproval")
    cycle.act("Approve", "work", requestedBy="ben", reason="looks right")
    cycle.play("work", 1, revision=2)
    cycle.finished()
    cycle.act("Release", "work", requestedBy="refused")
    cycle.act("Skip", "work", requestedBy="cleo")

    url = f"{operator.url}/api/v1/namespaces/{bare.name}/audit"
    token = account(bare, "reader", HISTORY, {**HISTORY, "resources": ["jobflowruns"]})
    entries = ask(url, token, job="f", action="start,approve,repair")[1]["items"]
    assert [(one["action"], one["requestedBy"], one["verified"], one["reason"]) for one in entries] == [
        ("Repair", "cleo", verified, ""),
        ("Approve", "ben", verified, "looks right"),
        ("Start", "ana", verified, ""),
    ]
    of_jobs = ask(url, account(bare, "runs-only", HISTORY))[1]["items"]
    assert {(one["name"], one["verified"]) for one in of_jobs} == {("step", False), ("unsigned", False)}
