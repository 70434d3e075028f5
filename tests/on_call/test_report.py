"""The report, and running again what it lists."""

from datetime import timedelta

import pytest

from tests.flows.driving import Cycle, flow
from tests.on_call.playing import arguments_of, play, rows_of
from tests.read_api.callers import HISTORY, account, ask
from tests.support.objects import instant, job, resource, run, schedule, unplaced_job, variables
from tests.support.waiting import eventually

ALLOW = {"policy": "Allow"}


def test_failures_are_grouped_by_cause_and_the_rows_command_repeats_them_once(space, rota):
    declared = [{"name": "REGION", "default": "eu"}, {"name": "SIZE", "type": "Integer"}]
    space.apply(*(unplaced_job(name, parameters=declared, concurrency=ALLOW) for name in ("alpha", "beta")))
    assert "Nothing needs you" in rota("report").stdout
    stands_for = "2026-05-01T10:00:00Z"
    play(
        space,
        "a1",
        "alpha",
        1,
        "db 10.0.0.7 refused order 17",
        scheduledTime=stands_for,
        parameters={"SIZE": 3},
    )
    play(space, "b1", "beta", 1, "db 10.0.3.91 refused order 20412", group="north", priority=4)
    play(space, "b2", "beta", 1, "disk full")
    play(space, "b3", "beta")

    refused, full = rows_of(rota, "Failed")
    assert (refused["count"], refused["jobCount"], full["count"]) == (2, 2, 1)
    assert "Exit code 1: disk full" in rota("report").stdout

    declared[0]["default"] = "us"
    space.apply(unplaced_job("alpha", parameters=declared, concurrency=ALLOW))
    space.ready("jobs", "alpha")
    command = arguments_of(refused)
    assert [row[0] for row in rota.rows(f"{command} --dry-run")] == ["a1", "b1"]
    assert "--yes" in rota(command, exits=2, input="").stderr
    rota(command, exits=1, input="n\n")
    assert len(space.list("jobruns")) == 4

    rota(command, input="y\n")
    repeats = {
        one["spec"]["jobName"]: one for one in space.list("jobruns") if "idempotencyKey" in one["spec"]
    }
    pod = space.pod_of(repeats["alpha"]["metadata"]["name"])
    wanted = {"REGION": "eu", "SIZE": "3", "ROTA_SCHEDULED_TIME": stands_for}
    assert wanted.items() <= variables(pod).items()
    assert (repeats["beta"]["spec"]["group"], repeats["beta"]["spec"]["priority"]) == ("north", 4)

    space.end_pod(pod, 1, "db 10.0.0.7 refused order 17")
    failed_again = repeats["alpha"]["metadata"]["name"]
    space.finished(failed_again)
    rota(f"{command} --yes")
    assert f"jobrun/{failed_again} has already repeated a1" in rota("rerun a1").stdout
    assert len(space.list("jobruns")) == 6
    assert rota(f"{command} --again --dry-run -o name").stdout == f"jobrun/{failed_again}\n"
    assert rota("rerun --failed --cause error --dry-run -o name").stdout == "jobrun/b2\n"
    assert "repeats b3" in rota("rerun b3").stdout


def test_a_tick_that_a_later_success_has_superseded_is_left_out(space, rota):
    labelled = unplaced_job("work", concurrency={"policy": "Queue"})
    labelled["metadata"]["labels"] = {"team": "a"}
    space.apply(labelled, unplaced_job("other"), schedule("often", "work", every="1s"))
    for exit_code in (1, 0, 1):
        (pod,) = eventually(space.open_pods)
        space.end_pod(pod, exit_code)
        space.finished(variables(pod)["ROTA_RUN"])
    play(space, "by-hand", "other", 1)

    planned = rota("rerun --failed -l team=a --dry-run -o name")
    assert planned.stdout == f"jobrun/{variables(pod)['ROTA_RUN']}\n"
    assert "1 failure that a later success has superseded" in planned.stderr
    assert len(rota.rows("rerun --failed --superseded --dry-run")) == 3
    (started,) = rota.json("rerun --failed -l team=a --yes")["items"]
    assert space.get("jobruns", started["name"])["spec"]["scheduleName"] == "often"


def test_a_cycle_reruns_only_what_failed(space, rota):
    tasks = [{"name": name, "jobName": "step"} for name in ("left", "right", "good")]
    space.apply(unplaced_job("step", concurrency=ALLOW), flow("nightly", *tasks))
    cycle = Cycle.start(space, "c", "nightly")
    for task, exit_code in (("left", 1), ("right", 2), ("good", 0)):
        cycle.play(task, exit_code)
    cycle.finished()

    assert arguments_of(*rows_of(rota, "Repair")) == f"rerun cycle/c -n {space.name}"
    assert "rota rerun cycle/c" in rota(f"rerun {cycle.tasks()['left']['run']}", exits=1).stderr
    command = f"{arguments_of(rows_of(rota, 'Failed')[0])} --yes"
    assert "jobflowrun/c reruns left, right" in rota(command).stdout
    cycle.play("left", revision=2)
    cycle.play("right", 2, revision=2)
    cycle.task("right", revision=2, phase="Failed")
    cycle.finished()
    rota(command)
    assert "--again" in rota("rerun c").stdout
    assert len(space.get("jobflowruns", "c")["spec"]["actions"]) == 2

    assert "reruns right" in rota(arguments_of(*rows_of(rota, "Repair"))).stdout
    cycle.play("right", revision=3)
    cycle.wait(phase="Succeeded")
    assert cycle.tasks()["good"]["revision"] == 1


def test_the_report_lists_what_waits_was_skipped_or_has_slowed_down(bare):
    operator = bare.start_operator(admission_policy="true")
    gated = flow("gated", {"name": "publish", "jobName": "steady", "approval": {}})
    bare.apply(unplaced_job("steady"), unplaced_job("slowed"), unplaced_job("busy"), gated)
    bare.apply(unplaced_job("pooled", pools=[{"name": "absent"}], stuckAfter="1s"), run("waits", "pooled"))
    bare.apply(schedule("often", "busy", every="1s"), resource("JobFlowRun", "g", {"flowName": "gated"}))
    for name, seconds in (("steady", 55), ("slowed", 20)):
        play(bare, name, name)
        bare.db.copy_run(name, 7, every=timedelta(days=1), seconds=seconds)
        bare.db.stretch_run(name, timedelta(seconds=60))
        bare.db.set_recent_seconds(name, [60.0])
    url = f"{operator.url}/api/v1/namespaces/{bare.name}/report"
    token = account(bare, "reader", HISTORY, {**HISTORY, "resources": ["jobflowruns"]})

    def commands():
        return {
            row["topic"]: row["command"].removesuffix(f" -n {bare.name}")
            for row in ask(url, token)[1]["items"]
        }

    eventually(
        lambda: {"Approval", "Stuck", "Skipped", "NotReady", "Slower"} <= set(commands()), describe=commands
    )
    found = commands()
    assert found["Approval"] == "rota flow approve g publish"
    assert found["Stuck"].startswith("rota why waits@")
    assert found["Skipped"].startswith("rota backfill often --from")
    assert found["NotReady"] == "rota why job/pooled"
    assert found["Slower"] == "rota history job/slowed"
    only_runs = account(bare, "runs-only", HISTORY)
    assert "Approval" not in [row["topic"] for row in ask(url, only_runs)[1]["items"]]


def test_a_job_that_fails_all_the_time_hides_no_other(space, rota):
    space.apply(unplaced_job("noisy"), unplaced_job("nightly"))
    play(space, "rare", "nightly", 3)
    play(space, "often", "noisy", 1)
    space.db.copy_run("often", 5000, every=timedelta(seconds=1))

    report = rota.json("report")
    often, rare = report["items"]
    assert (often["countIsPartial"], rare["countIsPartial"], rare["run"]["name"]) == (True, False, "rare")
    assert often["count"] + report["unreadFailures"] == 5001
    assert len(rota.rows("rerun --failed --dry-run")) == 5002
    assert rows_of(rota, "Failed", f"--since {instant(5)}") == []


@pytest.mark.node
def test_the_end_of_the_log_tells_causes_apart_only_for_a_reader_of_logs(space, rota):
    errors = {"a": "no route to billing", "b": "no route to billing", "c": "bad password"}
    for name, error in errors.items():
        space.apply(job(name, f'echo begun; echo "$(date +%FT%T) {error}"; exit 1'), run(name, name))
    for name in errors:
        space.db.stored_log(space.finished(name)["podName"])

    assert [(row["count"], row["summary"].split(" ", 4)[4]) for row in rows_of(rota, "Failed")] == [
        (2, "no route to billing"),
        (1, "bad password"),
    ]
    url = f"{space.operator.url}/api/v1/namespaces/{space.name}/report"
    (row,) = ask(url, account(space, "reader", HISTORY))[1]["items"]
    assert (row["count"], row["summary"]) == (3, "Exit code 1")
    assert rota.json("status run/a")["attempts"][0]["imageDigests"]["main"].startswith("sha256:")
