"""Tests /metrics and the status page of real operators."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

from prometheus_client.parser import text_string_to_metric_families

from rota.telemetry import polls
from sandbox.tools import Tools
from tests.support.objects import container, core, instant, run, schedule, unplaced_job
from tests.support.waiting import eventually


def samples(operator, name="", **labels):
    families = text_string_to_metric_families(operator.scrape())
    return [
        sample
        for family in families
        for sample in family.samples
        if name in ("", sample.name) and labels.items() <= sample.labels.items()
    ]


def of_job(operator, job_name):
    """Return the Job's metric values, keyed by the metric's name and by its phase or reason, if it has one."""
    return {
        (
            sample.name.removeprefix("rota_job_"),
            sample.labels.get("phase") or sample.labels.get("reason"),
        ): sample.value
        for sample in samples(operator)
        if sample.labels.get("name") == job_name
    }


def state(operator):
    return json.loads(operator.fetch("/api/v1/scheduler"))


def test_a_jobs_series_follow_its_runs_and_go_with_it(space):
    operator = space.operator
    # PostgreSQL's JSON functions refuse a NUL.
    space.apply(unplaced_job("report", finishWithin="1s", pod={"containers": [container("\0 \\u0000")]}))
    space.apply(schedule("later", "report", at="2100-01-01T00:00:00Z"))
    space.wait("jobs", "report", nextRunTime="2100-01-01T00:00:00Z")
    assert of_job(operator, "report") == {
        ("running_runs", None): 0,
        ("queued_runs", None): 0,
        ("failing", None): 0,
        ("runs_total", "Succeeded"): 0,
        ("runs_total", "Failed"): 0,
        ("next_run_timestamp_seconds", None): 4102444800,
    }

    space.apply(run("first", "report", group="tenant-a"))
    space.pod_of("first")
    space.apply(run("second", "report"), run("third", "report"))
    eventually(lambda: of_job(operator, "report").get(("overdue_runs", None)) == 3)
    busy = of_job(operator, "report")
    assert (busy["running_runs", None], busy["queued_runs", None]) == (1, 2)
    assert busy["queue_stalled_seconds", "WaitingForSlot"] == busy["queue_wait_seconds", None] >= 1
    assert not {"tenant-a", "first"} & {
        value for sample in samples(operator) for value in sample.labels.values()
    }

    space.end_pod(space.pod_of("first"))
    space.end_pod(space.pod_of("second"), 1)
    space.finished("second")
    after = of_job(operator, "report")
    assert (after["runs_total", "Succeeded"], after["runs_total", "Failed"], after["failing", None]) == (
        1,
        1,
        1,
    )
    assert after["last_success_timestamp_seconds", None] > 0
    assert operator.metric('rota_failing_jobs{kind="Job"}') == 1

    space.delete("jobs", "report")
    eventually(lambda: not of_job(operator, "report"))
    assert operator.metric('rota_failing_jobs{kind="Job"}') == 0


def test_a_queue_that_moves_is_not_stalled(space):
    space.apply(unplaced_job("busy"), run("first", "busy"))
    space.pod_of("first")
    space.apply(run("second", "busy"), run("third", "busy"))
    eventually(lambda: space.operator.metric('rota_queued_runs{kind="Job"}') == 2)
    space.db.backdate_queued_runs(timedelta(hours=2))
    assert space.operator.metric('rota_queue_stalled_seconds{reason="WaitingForSlot"}') >= 7200

    space.end_pod(space.pod_of("first"))
    space.finished("first")
    shown = of_job(space.operator, "busy")
    assert shown["queue_wait_seconds", None] >= 7200 > shown["queue_stalled_seconds", "WaitingForSlot"]


def test_a_rare_counter_shows_zero_first_and_a_miss_is_dated_at_once(space):
    space.apply(
        unplaced_job("held", concurrency={"limit": 0}),
        schedule("once", "held", at=instant(2), startDeadline="1s"),
    )
    space.wait("jobschedules", "once", lambda status: "lastSkip" in status)

    first, second = of_job(space.operator, "held"), of_job(space.operator, "held")
    assert (first["skips_total", "Missed"], second["skips_total", "Missed"]) == (0, 1)
    assert first["last_missed_timestamp_seconds", None] > 0
    assert space.operator.metric("rota_last_missed_timestamp_seconds") > 0


def test_only_the_leader_tells_of_jobs_and_its_successor_goes_on(space):
    leader, standby = space.operator, space.start_operator(until="Standing by", max_running=7)
    space.apply(
        unplaced_job("report"), run("failed", "report"), schedule("typo", "report", cron="61 * * * *")
    )
    space.end_pod(space.pod_of("failed"), 1)
    space.finished("failed")
    space.ready("jobschedules", "typo", "InvalidSpec")
    space.apply(run("open", "report"))
    space.pod_of("open")

    assert [sample for sample in samples(standby) if "kind" in sample.labels] == []
    assert (leader.metric("rota_leader"), standby.metric("rota_leader")) == (1, 0)
    eventually(lambda: state(standby)["leader"] == state(leader)["identity"])
    assert (state(standby)["leading"], state(standby)["triggerPolls"]) == (False, [])
    assert state(standby)["slots"] == {"inUse": 1, "limit": 7, "queued": 0}
    assert "1 of 7" in standby.fetch("/")

    leader.stop()
    standby.wait_for("Leading")
    shown = of_job(standby, "report")
    assert (shown["failing", None], shown["running_runs", None], shown["runs_total", "Failed"]) == (1, 1, 0)
    assert of_job(standby, "typo") == {("rota_resource_invalid", "InvalidSpec"): 1}
    promtool = [Tools.from_environment(print).path("promtool"), "check", "metrics"]
    checked = subprocess.run(promtool, input=standby.fetch("/metrics"), capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_without_per_job_series_the_totals_cover_every_page_of_jobs(bare):
    operator = bare.start_operator(per_job_metrics="false")
    bare.apply(unplaced_job("first"), run("one", "first"), schedule("typo", "first", cron="nonsense"))
    bare.pod_of("one")
    bare.db.add_missing_jobs(450, queued=2)

    eventually(lambda: operator.metric('rota_invalid_resources{kind="JobSchedule"}') == 1)
    assert operator.metric('rota_queued_runs{kind="Job"}') == 900
    assert operator.metric('rota_running_runs{kind="Job"}') == 1
    assert [sample for sample in samples(operator) if sample.labels.keys() & {"name", "namespace"}] == []


def test_one_namespace_has_series_for_only_so_many_objects(bare):
    neighbour = f"{bare.name}-neighbour"
    bare.client.apply(core("Namespace", neighbour))
    operator = bare.start_operator(
        metrics_objects_per_namespace=2, watch_namespaces=f"{bare.name},{neighbour}"
    )
    for name in ("oldest", "older", "a", "b", "c"):
        bare.apply(unplaced_job(name), schedule(name, name, cron="nonsense"))
        bare.ready("jobs", name)
    bare.client.apply(unplaced_job("quiet"), neighbour)
    bare.apply(run("counted", "c"))
    bare.pod_of("counted")

    def jobs_with_series():
        return {sample.labels["name"] for sample in samples(operator, kind="Job") if "name" in sample.labels}

    eventually(lambda: jobs_with_series() == {"oldest", "older", "quiet"}, describe=jobs_with_series)
    eventually(lambda: operator.metric(f'rota_objects_without_series{{namespace="{bare.name}"}}') == 6)
    assert operator.metric(f'rota_objects_without_series{{namespace="{neighbour}"}}') == 0
    assert len(samples(operator, "rota_resource_invalid", namespace=bare.name)) == 2
    assert operator.metric('rota_running_runs{kind="Job"}') == 1
    assert operator.metric('rota_invalid_resources{kind="JobSchedule"}') == 5

    bare.delete("jobs", "oldest")
    eventually(lambda: jobs_with_series() == {"older", "a", "quiet"})


def test_the_status_page_shows_the_latest_polls_first_and_names_nothing(space):
    space.apply(unplaced_job("confidential"), schedule("private", "confidential", every="1s"))
    eventually(lambda: any(poll["triggersDue"] for poll in state(space.operator)["triggerPolls"]))

    shown, page = state(space.operator), space.operator.fetch("/")
    times = [poll["time"] for poll in shown["triggerPolls"]]
    assert times == sorted(times, reverse=True)
    assert shown["startTime"] < times[-1]
    assert (shown["leading"], shown["leader"], shown["problem"]) == (True, shown["identity"], None)
    assert shown["api"]["requests"] == sum(shown["api"]["byCode"].values()) + shown["api"]["connectionErrors"]
    assert (shown["identity"] in page, times[0] in page) == (True, True)
    assert not any(word in page + json.dumps(shown) for word in ("confidential", "private", space.name))


def test_a_hundred_polls_are_kept():
    times = [datetime.fromtimestamp(second, UTC) for second in range(150)]
    for time in times:
        polls.record(time, [])
    assert [poll.time for poll in polls.latest] == times[50:]


def test_the_page_and_the_metrics_work_without_the_database(bare):
    absent = bare.database_url.replace(bare.db.name, "absent")
    operator = bare.start_operator(database_url=absent, until="Waiting for the database")

    shown = state(operator)
    assert (shown["slots"], shown["problem"], shown["leader"]) == (None, "waiting for the database", None)
    assert "Not working: waiting for the database" in operator.fetch("/")
    assert operator.metric("rota_database_errors_total") >= 1
