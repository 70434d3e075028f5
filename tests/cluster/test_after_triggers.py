"""Tests the JobTriggers that start a run when another one ends."""

from tests.gateway.requests import trigger
from tests.support.objects import core, resource, run, unplaced_job, variables
from tests.support.waiting import eventually


def runs_of(space, name, plural="jobruns"):
    return space.list(plural, f"rota.dev/trigger={name}")


def test_the_end_of_a_run_starts_one_run_through_a_refusal_and_a_failover(space, rota):
    parameters = {"ROWS": "body.outputs.ROWS", "DAY": "body.scheduledTime"}
    space.apply(
        unplaced_job("extract"),
        unplaced_job("load", parameters=[{"name": "ROWS"}, {"name": "DAY"}]),
        resource("JobFlow", "repair", {"tasks": [{"name": "a", "jobName": "absent"}]}),
        trigger("on-failure", flowName="repair", after={"jobName": "extract", "phases": ["Failed"]}),
        trigger("loaded", "load", after={"jobName": "extract"}, parameters=parameters),
    )
    space.ready("jobtriggers", "loaded")
    assert "It waits for a run of extract to end as Succeeded" in rota("why loaded").stdout
    space.apply(run("good", "extract", scheduledTime="2027-01-04T02:00:00Z"))
    pod = space.pod_of("good")
    space.apply(core("ResourceQuota", "runs", spec={"hard": {"count/jobruns.rota.dev": "1"}}))

    space.end_pod(pod, message='{"outputs": {"ROWS": 12}}')
    space.wait(
        "jobtriggers", "loaded", lambda status: "quota" in status.get("lastRefusal", {}).get("message", "")
    )
    space.operator.kill()
    space.delete("resourcequotas", "runs")
    space.start_operator()

    (started,) = eventually(lambda: runs_of(space, "loaded"))
    values = variables(space.pod_of(started["metadata"]["name"]))
    assert (values["ROWS"], values["DAY"]) == ("12", "2027-01-04T02:00:00Z")
    space.apply(run("bad", "extract"))
    space.end_pod(space.pod_of("bad"), exit_code=1)
    eventually(lambda: runs_of(space, "on-failure", "jobflowruns"))
    space.apply(run("empty", "extract"))
    space.end_pod(space.pod_of("empty"))
    space.wait("jobtriggers", "loaded", lambda status: 'has no "ROWS"' in status["lastRefusal"]["message"])
    assert len(runs_of(space, "loaded")) == 1


def test_the_trigger_that_closes_a_loop_is_refused(space):
    space.watch_pods(end_at_once=True)
    flow = resource("JobFlow", "flow", {"tasks": [{"name": "a", "jobName": "a"}]})
    space.apply(unplaced_job("a"), unplaced_job("b"), flow, trigger("first", "b", after={"jobName": "a"}))
    space.apply(
        trigger("second", "a", after={"jobName": "b"}),
        trigger("third", flowName="flow", after={"jobName": "b"}),
    )

    assert (
        space.ready("jobtriggers", "second", "InvalidSpec")["message"]
        == "after: this would be a loop: b -> a -> b"
    )
    assert "b -> flow -> a -> b" in space.ready("jobtriggers", "third", "InvalidSpec")["message"]
    space.apply(run("once", "a"))
    space.wait("jobtriggers", "second", counts={"refused": 1})
    assert len(space.list("jobruns")) == 2
    space.delete("jobtriggers", "first")
    space.ready("jobtriggers", "second")
