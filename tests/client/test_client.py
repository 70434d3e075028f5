"""Tests the Python client as a program would use it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest

from rota.client import (
    Client,
    InvalidError,
    NotFoundError,
    RotaError,
    WaitTimeoutError,
    daily,
    every_minute,
    every_minutes,
)
from rota.timing import preview
from tests.read_api.callers import EVERYTHING, account, kubeconfig, rule
from tests.support.objects import resource, schedule, unplaced_job, variables
from tests.support.waiting import eventually


def client_for(space, tmp_path, name="program", rights=EVERYTHING):
    path = kubeconfig(space, tmp_path / name, {"token": account(space, name, rights)})
    return Client(kubeconfig=path, server=space.operator.url if space.operators else None)


def test_registering_leaves_what_exists_alone_unless_refreshed(bare, tmp_path):
    with client_for(bare, tmp_path) as rota:
        assert rota.register(
            "report",
            image="a:1",
            command=["date"],
            schedule=daily("2:30", "Europe/Warsaw"),
            spec={"timeout": "1h"},
        )
        rota.pause("report", until=datetime.now(UTC) + timedelta(hours=1))
        first = [bare.get(plural, "report") for plural in ("jobs", "jobschedules")]

        assert not rota.register("report", image="a:2", schedule=every_minutes(7))
        assert [bare.get(plural, "report") for plural in ("jobs", "jobschedules")] == first

        assert rota.register("report", image="a:2", schedule=every_minutes(7), refresh=True)
        assert not rota.register("report", image="a:2", schedule=every_minutes(7), refresh=True)
        job = bare.get("jobs", "report")
        assert (job["spec"]["template"]["spec"]["containers"], "timeout" in job["spec"]) == (
            [{"name": "main", "image": "a:2"}],
            False,
        )
        assert [job["metadata"][key] for key in ("uid", "annotations")] == [
            first[0]["metadata"][key] for key in ("uid", "annotations")
        ]
        assert bare.get("jobschedules", "report")["spec"] == {"jobName": "report", "every": "7m"}

        for name, timing, cause in [("Other", None, "not a valid name"), ("other", "61 * * * *", "cron: ")]:
            with pytest.raises(InvalidError, match=cause):
                rota.register(name, image="a", schedule=timing)
        assert bare.get("jobs", "other") is None
    with pytest.raises(RotaError, match="closed"):
        rota.find("Job")


def test_the_schedule_helpers_mean_what_they_say():
    def times(spec):
        return [
            f"{time:%d %H:%M}" for time in preview(spec, after=datetime(2027, 1, 1, 12, tzinfo=UTC), count=2)
        ]

    assert times(every_minute()) == ["01 12:01", "01 12:02"]
    assert times(every_minutes(90)) == ["01 13:30", "01 15:00"]
    assert times(daily("02:30", "Asia/Tokyo")) == ["02 02:30", "03 02:30"]
    for mistake in (lambda: every_minutes(0), lambda: daily("25:00"), lambda: daily("noon")):
        with pytest.raises(InvalidError):
            mistake()


def test_submitting_waiting_and_cancelling(space, tmp_path):
    declared = [
        {"name": "DAY", "type": "Date", "required": True},
        {"name": "DRY", "type": "Boolean"},
        {"name": "CODE"},
    ]
    space.apply(
        unplaced_job("work", parameters=declared),
        schedule("hourly", "work", cron="0 0 1 * *", parameters={"DAY": "2027-01-01"}),
    )
    values = {"DAY": date(2027, 1, 4), "DRY": True, "CODE": "007"}
    with (
        client_for(space, tmp_path) as rota,
        client_for(space, tmp_path, "narrow", rule("create get", "jobruns")) as narrow,
    ):
        with pytest.raises(NotFoundError, match='did you mean "work"'):
            rota.submit("wrok")
        with pytest.raises(InvalidError) as refusal:
            rota.submit("work", {"DAY": "4 January"})
        assert (refusal.value.field, space.list("jobruns")) == ("parameters.DAY", [])

        assert [rota.submit("work", values, name="once") for _ in range(2)] == ["once", "once"]
        with pytest.raises(InvalidError, match="exists already"):
            rota.submit("work", values | {"DRY": False}, name="once")
        pod = space.pod_of("once")
        assert [variables(pod)[name] for name in values] == ["2027-01-04", "true", "007"]
        with pytest.raises(WaitTimeoutError):
            rota.wait("once", timeout=0)

        waiting = [narrow.submit("work", values, group=group) for group in "aaab"]
        eventually(lambda: rota.job("work").queued == 4)
        assert [(group.name, group.size) for group in rota.groups("work").items] == [("a", 3), ("b", 1)]
        assert [rota.run(name).ahead for name in waiting] == [0, 2, 3, 1]
        page = rota.queue("work", limit=3)
        assert [run.name for run in page.items + rota.queue("work", after=page.next).items] == waiting
        assert all(rota.cancel(name) for name in waiting)
        assert {(run.phase, run.reason) for run in map(narrow.wait, waiting)} == {("Stopped", "Cancelled")}

        space.end_pod(pod, message='{"outputs": {"ROWS": 12}}')
        result = rota.wait("once")
        assert (result.phase, result.outputs) == ("Succeeded", {"ROWS": 12})
        assert result.requested_by == f"system:serviceaccount:{space.name}:program"
        assert not rota.cancel("once")

        space.delete("jobruns", "once")
        assert rota.wait("once").outputs == {"ROWS": 12}
        assert rota.statistics("work").phases == {"Succeeded": 1, "Stopped": 4}

        job = eventually(lambda: (found := rota.job("work")).next_run_time and found)
        (coming,) = rota.coming([job], until=job.next_run_time + timedelta(days=65))
        assert [(run.time.day, run.schedule) for run in coming] == [(1, "hourly")] * 3


async def test_it_works_inside_an_event_loop_and_loses_no_concurrent_action(bare, tmp_path):
    bare.apply(*(resource("JobFlowRun", f"c{number}", {"flowName": "nightly"}) for number in range(3)))
    assert asyncio.get_running_loop()
    with client_for(bare, tmp_path) as rota, ThreadPoolExecutor(6) as threads:
        tasks = [f"t{number}" for number in range(6)]
        for cycle in ("c0", "c1", "c2"):
            indexes = list(threads.map(rota.act, [cycle] * 6, tasks, ["Skip"] * 6))
            written = [action["task"] for action in bare.get("jobflowruns", cycle)["spec"]["actions"]]
            assert ([written[index] for index in indexes], len(written)) == (tasks, 6)
