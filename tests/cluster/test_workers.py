"""Tests that a run on a worker is an ordinary run, with the SDK's worker in real pods."""

from itertools import pairwise

import pytest

from tests.support.objects import pool, resource, run, schedule
from tests.support.waiting import eventually
from tests.support.workers import apply_worker, caller, worker_job

pytestmark = pytest.mark.node

N = {"N": "Integer"}


def apply_jobs(space, *jobs):
    space.apply(*jobs)
    for job in jobs:
        space.ready("jobs", job["metadata"]["name"])


def test_functions_and_commands_give_results_logs_and_reports_of_their_own(space, rota):
    apply_worker(space)
    apply_jobs(
        space,
        worker_job("double", parameters=N),
        worker_job("double-later", parameters=N),
        worker_job("fail"),
        worker_job("crash"),
        worker_job("missing"),
        worker_job("print-everywhere", parameters={"WORD": "String"}),
        worker_job("print-much", parameters={"LINES": "Integer"}),
        worker_job("resume", retry={"limit": 1, "backoff": "1s"}),
        worker_job("tell-shard", shards={"count": 3}, concurrency={"limit": 3}),
        worker_job("shell", command=["sh", "-c", 'echo "$WORD"; exit 3'], parameters={"WORD": "String"}),
    )
    client = caller(space)

    first = client.call("double", {"N": 21}).result()
    assert first["TWICE"] == 42
    assert client.call("double-later", {"N": 4}).result() == first | {"TWICE": 8}

    failed = client.call("fail")
    assert (failed.phase, failed.message) == ("Failed", "The function raised ValueError: no such document")
    assert 'raise ValueError("no such document")' in rota(f"logs {failed.name}").stdout
    assert "has no attribute 'missing'" in client.call("missing").message
    assert client.call("double", {"N": 1}).outputs["PID"] == first["PID"]

    assert client.call("crash").exit_code == 139
    after_crash = client.call("double", {"N": 1}).result()
    assert after_crash["POD"] == first["POD"]
    assert after_crash["PID"] != first["PID"]

    for word in ("one", "two"):
        printed = client.call("print-everywhere", {"WORD": word})
        assert rota(f"logs {printed.name}").stdout == f"python {word}\nchild {word}\nc {word}\n"
    assert sorted(space.db.reported_messages()) == ["one", "two"]
    much = client.call("print-much", {"LINES": 3000})
    assert rota(f"logs {much.name}").stdout.splitlines() == [f"{line:099}" for line in range(3000)]

    resumed = client.call("resume")
    assert (resumed.attempt, resumed.outputs) == (2, {"FROM": "half way"})
    sharded = client.call("tell-shard")
    assert "shard 2" in rota(f"logs {sharded.name} --shard 2").stdout
    shell = client.call("shell", {"WORD": "$(id) `x`"})
    assert (shell.exit_code, rota(f"logs {shell.name}").stdout) == (3, "$(id) `x`\n")
    assert space.list("jobruns") == []

    space.apply(run("by-hand", "double", parameters={"N": 5}))
    status = space.finished("by-hand")
    assert (status["phase"], status["workerPod"]) == ("Succeeded", first["POD"])
    assert space.pods() == []


def test_the_next_leader_gives_the_same_results_from_the_database(space):
    apply_worker(space)
    apply_jobs(space, worker_job("double", parameters=N), worker_job("crash"))
    told = [caller(space).call("double", {"N": 21}), caller(space).call("crash")]

    space.operator.stop()
    space.start_operator()

    read = caller(space).as_completed([run.name for run in told], timeout=60)
    assert sorted(read, key=lambda run: run.successful, reverse=True) == told


def test_a_thread_of_an_earlier_attempt_neither_reads_nor_reports_a_later_one(space):
    apply_worker(space)
    apply_jobs(space, worker_job("use-thread"))
    client = caller(space)

    first = client.call("use-thread")
    assert first.outputs == {"READ": first.name, "WROTE": "None", "FROM_THREAD": 1, "ADOPTED": first.name}

    second = client.call("use-thread")
    assert "FROM_THREAD" not in second.outputs
    assert "copy_context" in second.outputs["READ"]
    assert "copy_context" in second.outputs["WROTE"]
    assert second.outputs["ADOPTED"] == second.name


def test_stops_and_timeouts_end_only_their_own_attempt(space, rota):
    apply_worker(space, slotsPerPod=4)
    apply_jobs(
        space,
        worker_job("hang"),
        worker_job("work-in-units", stopPolicy={"mode": "SafePoint"}),
        worker_job("nap", parameters={"SECONDS": "Number"}),
        worker_job("slow", "nap", parameters={"SECONDS": "Number"}, timeout="1s"),
    )
    client = caller(space)
    (hanging,) = client.submit_many("hang", [{}])
    (working,) = client.submit_many("work-in-units", [{}])
    (napping,) = client.submit_many("nap", [{"SECONDS": 600}])
    for name in (hanging, working, napping):
        eventually(lambda name=name: "hello" in rota(f"logs {name}", exits=None).stdout)

    assert client.call("slow", {"SECONDS": 600}).reason == "TimedOut"
    rota(f"stop {hanging} --force")
    rota(f"stop {working}")
    ended = {finished.name: finished for finished in client.as_completed([hanging, working], timeout=60)}
    assert ended[hanging].phase == "Stopped"
    assert ended[working].reason == "StoppedAtSafePoint"
    assert rota(f"logs {working}").stdout.endswith("begin\nend\n")
    assert space.db.runs(name=napping)[0]["phase"] == "Running"
    rota(f"stop {napping}")
    assert next(client.as_completed([napping], timeout=60)).reason == "StoppedBySignal"


def test_groups_take_turns_and_priorities_and_pools_apply(space):
    space.apply(worker_job("nothing", parameters=N, concurrency={"limit": 8}))
    space.ready("jobs", "nothing", "WorkerNotFound")
    client = caller(space)
    names = client.submit_many("nothing", [{"N": n} for n in range(6)], groups=list("aaabbb"))
    (urgent,) = client.submit_many("nothing", [{"N": 9}], groups="c", priority=10)
    eventually(lambda: {found["reason"] for found in space.db.runs()} == {"WorkerNotFound"})

    apply_worker(space)
    order = [finished.name for finished in client.as_completed([*names, urgent], timeout=60)]
    assert order == [urgent, *(names[index] for index in (0, 3, 1, 4, 2, 5))]

    apply_worker(space, "wide", slotsPerPod=4)
    space.apply(pool("database", limit=1))
    pooled = worker_job("nap", worker="wide", parameters={"SECONDS": "Number"}, concurrency={"limit": 4})
    pooled["spec"]["pools"] = [{"name": "database"}]
    apply_jobs(space, pooled)
    names = client.submit_many("nap", [{"SECONDS": 0.05}] * 4)
    assert all(finished.successful for finished in client.as_completed(names, timeout=60))
    spans = sorted((found["start_time"], found["finish_time"]) for found in space.db.runs(job_name="nap"))
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


def test_ticks_and_tasks_run_on_a_worker_without_objects(space, rota):
    apply_worker(space, minPods=1, slotsPerPod=2)
    apply_jobs(space, worker_job("tell-time"), worker_job("double", parameters=N))
    space.wait("jobworkers", "erp", readyPods=1, slots=2)
    space.apply(schedule("often", "tell-time", every="1s"))
    tasks = [
        {"name": "first", "jobName": "double", "parameters": {"N": 2}, "next": ["second"]},
        {"name": "second", "jobName": "double", "parameters": {"N": "{first.TWICE}"}, "next": ["inline"]},
        {"name": "inline", "worker": {"name": "erp", "command": ["test", "$(N)", "=", "8"]}}
        | {"parameters": {"N": "{second.TWICE}"}},
    ]
    space.apply(resource("JobFlow", "chain", {"tasks": tasks}))
    space.apply(resource("JobFlowRun", "cycle", {"flowName": "chain"}))
    assert space.finished("cycle", "jobflowruns")["phase"] == "Succeeded"

    def ticks():
        found = space.db.runs(job_name="tell-time", phase="Succeeded")
        return len(found) >= 3 and found

    for tick in eventually(ticks):
        assert float(tick["outputs"]["NOW"]["json"]) >= tick["scheduled_time"].timestamp()
    assert space.list("jobruns") == []
    assert space.pods() == []
