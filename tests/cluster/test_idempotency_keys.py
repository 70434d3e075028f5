"""Tests that a repeated idempotencyKey starts nothing, for as long as the first run is in history."""

from tests.support.objects import resource, run, unplaced_job
from tests.support.waiting import eventually


def test_a_repeat_shows_the_first_run_after_its_object_is_gone_and_through_a_failover(space, rota):
    space.apply(unplaced_job("send", parameters=[{"name": "TO"}]), unplaced_job("other"))
    space.apply(run("first", "send", idempotencyKey="k", ttlAfterFinished="0s"))
    pod = space.pod_of("first")
    space.apply(run("early", "send", idempotencyKey="k", parameters={"TO": "b"}))
    space.apply(run("elsewhere", "other", idempotencyKey="k"))
    space.wait("jobruns", "early", repeatOf="first", phase="Starting")
    space.pod_of("elsewhere")

    space.operator.kill()
    space.end_pod(pod, exit_code=3)
    rota.environment["ROTA_SERVER"] = space.start_operator().url
    space.wait("jobruns", "early", phase="Failed", exitCode=3)
    eventually(lambda: space.get("jobruns", "first") is None)

    for _ in range(2):
        rota("run send --idempotency-key k -p TO=c --ttl 0s --wait", exits=3)
    assert "because the run first already had its idempotencyKey" in rota("why early").stdout
    assert [item["name"] for item in rota.json("history send")["items"]] == ["first"]


def test_a_new_database_learns_the_keys_of_the_runs_in_the_cluster(space):
    watch = space.watch_pods(end_at_once=True)
    flow = resource("JobFlow", "flow", {"tasks": [{"name": "a", "jobName": "send"}]})
    space.apply(unplaced_job("send"), flow)

    def request(name):
        space.apply(run(name, "send", idempotencyKey="k"))
        space.apply(resource("JobFlowRun", name, {"flowName": "flow", "idempotencyKey": "k"}))
        return [space.finished(name, plural).get("repeatOf") for plural in ("jobruns", "jobflowruns")]

    assert (request("z-first"), request("a-second")) == ([None, None], ["z-first", "z-first"])
    space.operator.kill()
    space.start_operator(database_url=space.box.postgres.create_database())

    assert request("third") == ["z-first", "z-first"]
    assert len(watch.created) == 2
