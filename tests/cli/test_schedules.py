"""Tests `why`, `status`, `queue`, `pause` and `backfill`. The tests set the pods' statuses in place of a kubelet."""

from datetime import UTC, datetime, timedelta

import yaml

from tests.support.objects import instant, resource, run, schedule, unplaced_job, variables
from tests.support.waiting import eventually


def summary(rota, arguments):
    return rota.json(f"why {arguments}")["summary"]


def test_why_tells_of_overlaps_and_waits(space, rota):
    space.apply(unplaced_job("sync"), schedule("often", "sync", every="1s", timeZone="Asia/Tokyo"))
    slow = variables(eventually(space.pods)[0])["ROTA_RUN"]
    space.apply(run("next", "sync", group="tenant a"))
    skip = eventually(
        lambda: [series for series in rota.json("skips often")["items"] if series["count"] > 2]
    )[0]
    space.wait("jobs", "sync", queued=1)

    waits = rota("why next").stdout
    assert waits.startswith("next is waiting because the concurrency limit is reached (WaitingForSlot).")
    assert "It is first in the queue; its group is tenant a." in waits
    assert f"{slow}, Starting since" in waits
    assert summary(rota, "sync").startswith("sync has 1 run waiting because the concurrency limit")

    inside = datetime.fromisoformat(skip["firstTime"]) + timedelta(seconds=1)
    in_tokyo = f"{inside + timedelta(hours=9):%Y-%m-%d %H:%M:%S}"
    then = rota(f"why often --at '{in_tokyo}'").stdout
    assert then.startswith(f"sync did not run at {in_tokyo} JST")
    assert "other ticks of its schedule filled the limit" in then
    assert f"In progress then: {slow}" in then
    assert "was only created at" in summary(rota, "sync --at yesterday")
    assert "will be due at" in summary(rota, "sync --at 'tomorrow 12:00'")

    assert [row[:5] for row in rota.rows("status")] == [["sync", "Ready", "1", "1", ">"]]
    assert [row[:4] for row in rota.rows("queue")] == [["sync", "1", "1", "WaitingForSlot"]]
    queue = yaml.safe_load(rota("queue sync -o yaml").stdout)
    assert [(group["name"], group["head"]) for group in queue["groups"]] == [("tenant a", "next")]
    assert "tenant a   1 " in rota("queue sync").stdout
    assert "Overlap" in rota("status sync").stdout
    assert rota("history sync --limit 1 -o name").stdout in ("jobrun/next\n", f"jobrun/{slow}\n")
    assert "may not list jobruns.rota.dev in all namespaces" in rota("status -A", exits=1).stderr

    space.wait("jobschedules", "often", lambda status: "lastSkip" in status)
    space.operator.kill()
    without_history = rota("why often").stdout
    assert "sync did not run at" in without_history
    assert "This may not be the whole story: no answer from Rota" in without_history


def test_why_tells_of_mistakes_suspensions_and_pauses(space, rota):
    labelled = unplaced_job("billing")
    labelled["metadata"]["labels"] = {"team": "billing"}
    space.apply(labelled, unplaced_job("idle"), unplaced_job("off", suspend=True))
    space.apply(schedule("typo", "biling", cron="@yearly"), schedule("bad", "idle", cron="61 * * * *"))
    space.apply(schedule("new-year", "billing", cron="30 2 1 1 *", timeZone="Europe/Warsaw"))
    space.ready("jobschedules", "typo", "JobNotFound")
    space.ready("jobschedules", "bad", "InvalidSpec")
    space.ready("jobschedules", "new-year")

    assert summary(rota, "typo") == 'The Job biling does not exist, so nothing runs; did you mean "billing"?'
    assert summary(rota, "idle").startswith("The JobSchedule bad is not ready (InvalidSpec). cron: ")
    assert summary(rota, "rjob/off").startswith("The Job off is suspended")
    assert summary(rota, "billing").startswith("billing has not run yet")
    assert summary(rota, "billing --at '2020-05-05 02:30'").startswith(
        "billing was not due at 2020-05-05 02:30:00 CEST"
    )
    assert 'did you mean "billing"?' in rota("why billnig", exits=1).stderr
    assert "02:30:00 CET" in rota("next billing -c 1").stdout
    assert "JobSchedule bad: cron: " in rota("next", exits=1).stderr

    assert rota("pause -l team=billing --for 2h --reason 'db upgrade'").stdout.startswith(
        "job/billing paused until "
    )
    pause = space.wait("jobs", "billing", lambda status: "pause" in status)["pause"]
    assert (pause["reason"], pause["by"]) == ("db upgrade", f"system:serviceaccount:{space.name}:person")
    assert instant(7000) < pause["until"] <= instant(7200)
    assert summary(rota, "billing").endswith(": db upgrade.")
    assert rota("status --state paused -o name").stdout == "rjob/billing\nrjob/off\n"
    assert [row[:2] for row in rota.rows("status -l team=billing")] == [["billing", "Paused"]]

    rota("run billing --name held")
    space.wait("jobruns", "held", reason="Paused")
    assert f"rota resume job/billing -n {space.name}" in rota("why held").stdout
    rota("pause new-year --until 'tomorrow 23:00'")
    assert rota("resume billing").stdout == "job/billing resumed, but jobschedule/new-year is still paused\n"
    assert space.pod_of("held")
    assert rota("resume off").stdout == "job/off was not paused, but job/off has suspend: true\n"
    assert "in the past" in rota("pause idle --until 2020-01-01", exits=1).stderr
    assert "no Job, flow or schedule has the labels" in rota("pause -l team=x --for 1h", exits=1).stderr
    assert "Skipped (JobSuspended)" in rota("run off --wait", exits=1).stderr


def test_backfill_runs_each_past_due_time_once(space, rota):
    space.apply(
        unplaced_job("report", parameters=[{"name": "KIND"}], concurrency={"maxQueued": 10}),
        resource("JobCalendar", "holidays", {"exclude": {"dates": ["2024-03-30"]}}),
        schedule(
            "nightly",
            "report",
            cron="30 0 * * *",
            timeZone="Europe/Warsaw",
            calendars=["holidays"],
            parameters={"KIND": "full"},
        ),
    )
    command = "backfill report --from 2024-03-29 --to 2024-04-01"
    names = [f"nightly-backfill-{time}" for time in ("20240328-233000", "20240330-233000", "20240331-223000")]

    assert [(row[0], row[4]) for row in rota.rows(f"{command} --dry-run")] == [
        (name, "would") for name in names
    ]
    assert space.list("jobruns") == []

    assert [row[-1] for row in rota.rows("backfill nightly --from 2024-03-29 --to '2024-03-31 00:30'")] == [
        "created"
    ] * 2
    assert [row[-1] for row in rota.rows(command)] == ["exists", "exists", "created"]
    pod = space.pod_of(names[0])
    expected = {
        "ROTA_SCHEDULED_TIME": "2024-03-28T23:30:00Z",
        "ROTA_SCHEDULED_DATE": "2024-03-29",
        "KIND": "full",
    }
    assert expected.items() <= variables(pod).items()
    assert [run["metadata"]["name"] for run in space.list("jobruns")] == names

    space.end_pod(pod)
    space.finished(names[0])
    space.delete("jobruns", names[0])
    assert rota.json(f"{command} --missing")["items"][0]["outcome"] == "ran"
    assert summary(rota, "nightly --at 2024-03-29").endswith(f"{names[0]}, succeeded.")
    assert len(rota("history nightly --since 2024-03-01 -o name").stdout.split()) == 3
    assert (
        rota("history report --since 2024-03-01 --until 2024-03-29 -o name").stdout == f"jobrun/{names[0]}\n"
    )

    future = f"{datetime.now(UTC) + timedelta(days=3):%Y-%m-%d}"
    assert "in the future" in rota(f"backfill nightly --from {future} --to {future}", exits=1).stderr
    assert "after the end" in rota("backfill nightly --from 2024-02-02 --to 2024-01-01", exits=1).stderr
    assert "maxQueued" in rota("backfill nightly --from 2023-01-01 --to 2024-01-01", exits=1).stderr


def test_why_names_the_earlier_tick_whose_retry_a_tick_waits_for(space, rota):
    space.apply(unplaced_job("export", concurrency={"policy": "Queue"}, retry={"limit": 1, "backoff": "1h"}))
    space.apply(schedule("export", "export", every="1s"))
    first = eventually(space.pods)[0]
    space.end_pod(first, 1)

    def waiting_ticks():
        return [
            tick
            for tick in space.list("jobruns")
            if tick.get("status", {}).get("reason") == "WaitingForRetry"
        ]

    answer = rota(f"why {eventually(waiting_ticks)[0]['metadata']['name']}").stdout
    assert "(WaitingForRetry)" in answer
    assert f"rota why {variables(first)['ROTA_RUN']}" in answer
