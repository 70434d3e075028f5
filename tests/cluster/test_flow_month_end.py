"""Runs the month-end example on real pods, makes it fail in every way that it offers, and repairs it."""

from collections import Counter
from pathlib import Path

import pytest

from tests.flows.driving import Cycle
from tests.support.objects import variables
from tests.support.waiting import eventually

pytestmark = pytest.mark.node

EXAMPLE = Path(__file__).parents[2] / "examples" / "flows"
FLOW = "month-end-load"


def configure(space, **data):
    space.patch("configmaps", FLOW, data=data)


def logs(cycle, task):
    """Return the lines of the stored log of each revision of the task."""
    rows = cycle.space.db.runs(origin="Task", cycle_name=cycle.name, task_name=task)
    return [cycle.space.db.stored_log(row["attempt_name"]).decode().splitlines() for row in rows]


def evict(space, pod):
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    space.client.request("POST", f"{space.path('pods', name)}/eviction", eviction)


def test_a_month_end_load_is_repaired_in_place_and_run_again_later(space):
    pods = space.watch_pods()
    space.kubectl("apply", "-f", EXAMPLE / f"{FLOW}.yaml")
    space.ready("jobflows", FLOW)
    configure(space, DELIVERED="no", EUR_RATE="", LOCKED_BATCH="3", AUDIT_SERVICE="down")
    space.kubectl("apply", "-f", EXAMPLE / "january.yaml")
    january = Cycle(space, "january")

    eventually(lambda: "sales_2027-01-31.dat is not there" in january.task("load-sales").get("message", ""))
    configure(space, DELIVERED="yes")
    assert january.finished()["message"].startswith("To repair: fetch-rates (Error); held: convert")
    assert "no rate for EUR" in january.task("fetch-rates")["message"]

    configure(space, EUR_RATE="4.25")
    assert january.act("Rerun", "fetch-rates", reason="rate is in", requestedBy="ada")["revision"] == 2
    eventually(lambda: "convert" in pods.values("ROTA_TASK_NAME"))
    space.operator.kill()
    space.start_operator()
    assert january.finished()["message"].startswith("To repair: post-ledger (Error), audit (Error)")

    configure(space, LOCKED_BATCH="0", SECONDS_PER_BATCH="600")
    january.act("Resume", "post-ledger")
    january.act("Skip", "audit", outputs={"VERDICT": "waived"}, reason="service down")
    january.task("post-ledger", revision=2, progress=750)
    configure(space, SECONDS_PER_BATCH="0")
    evict(space, january.pod("post-ledger", 2))
    january.wait(reason="WaitingForRelease")
    january.act("Release", "close-period")

    status = january.finished()
    assert (status["phase"], status["cycle"], status["progress"]) == ("Warning", 202701, 1000)
    assert logs(january, "post-ledger") == [
        ["Posted batch 1", "Posted batch 2"],
        ["Posted batch 3"],
        ["Posted batch 4"],
    ]
    assert logs(january, "open-period") == [
        [f"Opening 2027-01-31#202701 on {january.task('open-period')['node']}"]
    ]
    assert logs(january, "convert") == [["Converting 3200 sales and 3600 purchases at 4.25"]]
    assert logs(january, "report") == [["Writing /data/reports/close_2027-01-31.pdf, audit waived"]]
    assert logs(january, "close-period") == [["Closing 2027-01-31#202701"]]
    assert [revision for revision in space.db.revisions() if revision["why"]] == [
        {"task": "audit", "number": 2, "action": "Skip", "requested_by": None, "why": "service down"},
        {"task": "fetch-rates", "number": 2, "action": "Rerun", "requested_by": "ada", "why": "rate is in"},
        {"task": "post-ledger", "number": 3, "action": None, "requested_by": None, "why": "Evicted"},
    ]
    started = Counter(
        env["ROTA_TASK_NAME"] for env in map(variables, pods.created) if env["ROTA_JOB"] != "load-delivered"
    )
    assert started == dict.fromkeys(january.tasks(), 1) | {"fetch-rates": 2, "post-ledger": 3}

    configure(space, AUDIT_SERVICE="up")
    release = {"task": "close-period", "action": "Release"}
    again = Cycle.start(space, "january-again", FLOW, scheduledTime="2027-01-31T21:00:00Z", actions=[release])
    assert again.finished()["phase"] == "Succeeded"
    assert logs(again, "close-period") == [["Closing 2027-01-31#202702"]]
    assert set(pods.values("ROTA_SCHEDULED_TIME")) == {"2027-01-31T21:00:00Z"}
    assert "202702" in space.kubectl("get", "rcycle").stdout
