"""Tests the queueing, statuses and actions of flows. The tests set the pods' statuses in place of a kubelet."""

import pytest

from sandbox.client import RefusedError
from tests.flows.driving import Cycle, flow
from tests.flows.simulation import task
from tests.support.database import column
from tests.support.objects import core, instant, resource, run, unplaced_job, variables
from tests.support.waiting import eventually


def work(name="work", *names, **spec):
    parameters = [{"name": parameter} for parameter in names]
    return unplaced_job(name, **{"parameters": parameters, "concurrency": {"policy": "Allow"}} | spec)


def test_ready_names_what_is_wrong_and_a_cycle_waits_for_what_is_missing(space):
    space.apply(flow("f", task("a", "b"), task("b", "a")))
    assert "a -> b -> a" in space.ready("jobflows", "f", "InvalidSpec")["message"]
    cycle = Cycle.start(space, "c", "f")
    cycle.wait(phase="Queued", reason="JobInvalid", cycle=1)

    space.apply(flow("f", task("a", parameters={"X": "{Y}"}), configMapName="values"))
    assert (
        'tasks[0].jobName: task a needs the Job "work"'
        in space.ready("jobflows", "f", "JobNotFound")["message"]
    )
    cycle.wait(phase="Running", reason="ConfigMapNotFound")
    space.apply(core("ConfigMap", "values", data={"Y": "$(HOME) \0 {{x}}"}))
    cycle.wait(reason="JobNotFound")
    space.apply(work("work", "X"))
    assert cycle.play("a")["X"] == "$$(HOME) \ufffd {x}"
    space.ready("jobflows", "f")

    space.delete("configmaps", "values")
    space.apply(work("work", "X", "Z"))
    space.ready("jobflows", "f", "ConfigMapNotFound")


def test_tasks_are_ordinary_runs_and_a_cycle_takes_no_place_from_them(bare):
    bare.start_operator(max_running=1)
    retrying = work("work", "ROWS", retry={"limit": 1, "backoff": "0s"})
    bare.apply(retrying, flow("f", task("a", "b"), task("b")))
    cycle = Cycle.start(bare, "same", "f")
    cycle.play("a", 1)
    bare.apply(flow("f", task("a")))
    name = cycle.task("a", phase="Starting")["run"]
    bare.end_pod(cycle.pod("a", ROTA_ATTEMPT="2"), message='{"outputs": {"ROWS": 12}}')
    given = cycle.play("b")

    assert {
        name: given[name] for name in ("ROWS", "ROTA_FLOW", "ROTA_FLOW_RUN", "ROTA_CYCLE", "ROTA_TASK_ID")
    } == {
        "ROWS": "12",
        "ROTA_FLOW": "f",
        "ROTA_FLOW_RUN": "same",
        "ROTA_CYCLE": "1",
        "ROTA_TASK_ID": "2",
    }
    assert given["ROTA_EXECUTOR"] == "$(ROTA_NODE)"
    bare.kubectl("wait", "--for=condition=Succeeded", "rcycle/same", "--timeout=90s")
    assert cycle.task("a")["outputs"] == bare.finished(name)["outputs"] == {"ROWS": 12}
    assert (
        bare.wait("jobflows", "f", lambda status: "lastRun" in status, lastCycle=1)["lastRun"]["name"]
        == "same"
    )

    bare.apply(run("same", "work"))
    bare.pod_of("same")
    bare.delete("jobflowruns", "same")
    eventually(lambda: bare.db.runs(is_cycle=True, has_object=False))
    (namesake,) = bare.db.runs(name="same", is_cycle=False)
    assert (namesake["has_object"], namesake["stop"]) == (True, 0)


def test_a_cycle_that_cannot_start_says_why_and_gives_up_its_number(space):
    space.apply(work(), flow("f", task("a", "b"), task("b"), parameters=[{"name": "DAY", "type": "Date"}]))
    space.ready("jobflows", "f")
    typo = Cycle.start(space, "typo", "f", cycle=7, parameters={"DAY": "4 Jan"})
    lost = Cycle.start(space, "lost", "f", cycle=7, startAt=["c"])
    assert [refused.finished()["reason"] for refused in (typo, lost)] == ["InvalidParameters", "UnknownTask"]
    assert typo.act("Rerun", "a")["message"] == "the cycle never started; create another"

    first = Cycle.start(space, "first", "f", cycle=7, startAt=["b"])
    first.task("a", phase="Skipped", reason="BeforeStart")
    twin = Cycle.start(space, "twin", "f", cycle=7).finished()
    assert (twin["reason"], "first" in twin["message"]) == ("CycleExists", True)
    Cycle.start(space, "next", "f").wait(phase="Queued", reason="WaitingForSlot", cycle=8)

    assert first.act("Rerun", "b")["message"] == "b is in progress; Stop it first"
    assert eventually(lambda: space.events("first"))[0]["reason"] == "ActionRefused"
    with pytest.raises(RefusedError, match="can only be appended to"):
        first.set(actions=[])


def test_a_stopped_cycle_can_be_reopened_and_deletions_stop_it(space):
    space.apply(work(), flow("f", task("a", "b"), task("b")))
    cycle = Cycle.start(space, "c", "f")
    cycle.pod("a")
    cycle.set(stop="Graceful")
    assert (cycle.finished()["phase"], cycle.task("a")["phase"]) == ("Stopped", "Stopped")

    cycle.act("Rerun", "a")
    cycle.pod("a", 2)
    cycle.act("Skip", "a")
    cycle.pod("b")
    space.patch(
        "jobruns",
        eventually(lambda: space.list("jobruns", "rota.dev/task=b"))[0]["metadata"]["name"],
        spec={"stop": "Force"},
    )
    assert cycle.finished()["message"] == "To repair: b (Cancelled)"

    cycle.act("Rerun", "a", downstream=True)
    cycle.pod("a", 4)
    space.delete("jobflowruns", "c")
    eventually(lambda: not cycle.pods())
    other = Cycle.start(space, "d", "f")
    other.pod("a")
    space.delete("jobflows", "f")
    assert other.finished()["message"] == "Stopped because its JobFlow was deleted; 0 of 2 tasks done"


def test_a_failed_cycle_holds_later_ticks_until_it_is_repaired_or_given_up(space):
    nothing_kept = {"keepFailed": 0, "keepSucceeded": 0}
    space.apply(work(), flow("f", task("a"), afterFailure="Hold", history=nothing_kept))
    space.ready("jobflows", "f")

    def tick(name):
        space.apply(resource("JobSchedule", name, {"flowName": "f", "at": instant()}))
        (made,) = eventually(lambda: space.list("jobflowruns", f"rota.dev/schedule={name}"))
        assert made["metadata"]["ownerReferences"][0]["kind"] == "JobFlow"
        return Cycle(space, made["metadata"]["name"])

    first = tick("first")
    first.play("a", 1)
    first.finished()
    second, third, fourth = tick("second"), tick("third"), tick("fourth")
    assert first.name in fourth.wait(reason="HeldAfterFailure", cycle=4)["message"]
    space.wait("jobflows", "f", waitingReason="HeldAfterFailure", queued=3)
    assert column(space.db.runs(name=first.name), "kept") == [True]

    first.act("Rerun", "a")
    first.play("a", revision=2)
    second.play("a", 1)
    assert second.name in third.wait(lambda status: second.name in status["message"])["message"]
    second.set(stop="Graceful")
    third.play("a", 1)
    fourth.wait(lambda status: third.name in status["message"])
    space.delete("jobflowruns", third.name)
    fourth.pod("a")


def test_a_not_yet_is_no_failure_and_a_check_can_time_out(space):
    patient = task("a", "b", check={"jobName": "probe", "interval": "100ms"})
    hasty = task("b", check={"jobName": "probe", "timeout": "1s"})
    space.apply(work(), work("probe"), flow("f", patient, hasty))
    cycle = Cycle.start(space, "c", "f")
    cycle.play("a", 1, message="no file")
    assert "no file" in eventually(lambda: "no file" in (said := cycle.task("a")["message"]) and said)
    (probe,) = space.db.jobs(name="probe")
    assert (probe["last_run"], probe["failing"]) == (None, False)
    assert space.operator.metric('rota_runs_total{phase="Skipped"}') == 1

    assert (cycle.play("a")["ROTA_JOB"], cycle.play("a")["ROTA_JOB"]) == ("probe", "work")
    assert cycle.finished()["message"] == "To repair: b (CheckTimedOut)"


def test_a_paused_flow_holds_its_tasks_wherever_they_wait(space):
    space.apply(work(), work("closed", concurrency={"limit": 0}))
    space.apply(flow("f", task("a", "b"), task("b"), task("c", jobName="closed")))
    cycle = Cycle.start(space, "c", "f")
    cycle.task("c", phase="Queued")
    space.annotate("jobflows", "f", {"rota.dev/paused-until": instant(3600)})
    space.wait("jobflows", "f", lambda status: "pause" in status)
    space.apply(work("closed"))
    cycle.play("a")
    cycle.task("b", phase="Waiting", reason="Paused")
    cycle.task("c", phase="Queued", reason="Paused")
    assert len(cycle.pods()) == 1

    space.annotate("jobflows", "f", {"rota.dev/paused-until": None})
    cycle.play("b")
    cycle.play("c")
    assert cycle.finished()["phase"] == "Succeeded"


def test_each_shard_resumes_from_its_own_checkpoint(space):
    space.apply(work(shards={"count": 2}), flow("f", task("a", resumable=True)))
    cycle = Cycle.start(space, "c", "f")
    space.end_pod(cycle.pod("a", ROTA_SHARD_INDEX="0"), 1)
    space.end_pod(cycle.pod("a", ROTA_SHARD_INDEX="1"), 1, '{"checkpoint": "row \\"7\\""}')
    cycle.finished()
    cycle.act("Resume", "a")
    resumed = [variables(cycle.pod("a", 2, ROTA_SHARD_INDEX=shard)) for shard in "01"]
    assert [env["ROTA_CHECKPOINT"] for env in resumed] == [None, 'row "7"']
