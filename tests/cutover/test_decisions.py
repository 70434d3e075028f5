"""Tests the decisions of a cutover that need no cluster."""

import json
from datetime import datetime

import pytest

from chaos.cutover import cronjob
from rota.cutover.cronjobs import handover_time
from rota.cutover.ownership import owning_tool
from rota.cutover.verify import cronjob_timetable
from tests.support.cli import Cli
from tests.support.objects import schedule


def at(time):
    return datetime.fromisoformat(f"2027-01-04T{time}Z")


@pytest.mark.parametrize(
    ("now", "last_started", "spec", "active", "expected"),
    [
        ("10:00:20", "10:00:00", {}, False, "10:00:20"),
        ("10:59:58", "10:00:00", {}, False, None),
        ("11:00:05", "10:00:00", {}, False, None),
        ("11:05:00", "10:00:00", {}, False, "10:59:59"),
        ("11:00:05", "08:00:00", {}, False, "10:59:59"),
        ("11:00:05", "10:00:00", {"concurrencyPolicy": "Forbid"}, True, "10:59:59"),
        ("11:05:00", "10:00:00", {"startingDeadlineSeconds": 60}, False, "11:05:00"),
    ],
)
def test_the_handover_includes_the_due_time_that_the_cronjob_would_still_make_up(
    now, last_started, spec, active, expected
):
    body = cronjob("hourly", "0 * * * *", **spec)
    body["metadata"]["creationTimestamp"] = "2027-01-01T00:00:00Z"
    body["status"] = {"lastScheduleTime": at(last_started).isoformat(), "active": [{}] * active}

    assert handover_time(body, cronjob_timetable(body), at(now)) == (expected and at(expected))


@pytest.mark.parametrize(
    ("metadata", "tool"),
    [
        ({"annotations": {"argocd.argoproj.io/tracking-id": "a"}}, "Argo CD"),
        (
            {
                "labels": {"app.kubernetes.io/managed-by": "Helm"},
                "managedFields": [{"manager": "argocd-controller"}],
            },
            "Argo CD",
        ),
        ({"labels": {"helm.toolkit.fluxcd.io/name": "a", "app.kubernetes.io/managed-by": "Helm"}}, "Flux"),
        ({"labels": {"app.kubernetes.io/managed-by": "Helm"}}, "Helm"),
        ({"labels": {"app.kubernetes.io/instance": "a"}, "managedFields": [{"manager": "kubectl"}]}, None),
    ],
)
def test_the_owning_tool(metadata, tool):
    assert owning_tool({"metadata": metadata}) == tool


def verify(*bodies, exits):
    text = json.dumps({"kind": "List", "items": bodies})
    return Cli(KUBECONFIG="absent")("import cronjob --verify -", input=text, exits=exits).stdout


def test_verify_shows_where_the_due_times_differ():
    assert verify(cronjob("a"), exits=0) == "default/a: the next 100 due times are the same\n"
    assert "neither is ever due" in verify(cronjob("a", "0 0 31 2 *"), exits=0)

    # A hundred Sundays span both clock changes. CronJob skips the one 02:30, and runs the other twice.
    lines = verify(cronjob("a", "30 2 * * 0", timeZone="Europe/Warsaw"), exits=1).splitlines()
    assert any("-03-" in line and "03:00:00" in line and "only the JobSchedule" in line for line in lines)
    assert any("-10-" in line and "02:30:00" in line and "only the CronJob" in line for line in lines)

    edited = verify(cronjob("a", "0 * * * *"), schedule("a", "a", cron="0 */2 * * *"), exits=1)
    assert ("only the CronJob" in edited, "only the JobSchedule" in edited) == (True, False)
