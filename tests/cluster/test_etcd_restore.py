"""The cluster goes back to an etcd snapshot, and the database does not."""

from contextlib import closing

import pytest

from sandbox.operator_process import own_sandbox
from tests.support.objects import run, schedule, unplaced_job, variables
from tests.support.space import Space
from tests.support.waiting import eventually

pytestmark = pytest.mark.own_cluster


def labelled(name, version, **spec):
    work = unplaced_job(name, **spec)
    work["spec"]["template"]["metadata"] = {"labels": {"version": version}}
    return work


@pytest.mark.parametrize("operator_is_up", [True, False], ids=["running", "stopped"])
def test_rota_follows_the_restored_cluster_and_runs_no_finished_work_again(tmp_path, operator_is_up):
    with own_sandbox(node=False) as box, closing(Space(box, tmp_path)) as space:
        space.expected_errors += ["kopf"]
        space.start_operator()
        space.apply(labelled("work", "old"), run("started", "work"), run("queued", "work"))
        space.apply(unplaced_job("tick", concurrency={"limit": 0, "policy": "QueueLatest"}))
        space.apply(schedule("often", "tick", every="1s"))
        space.wait("jobruns", "queued", phase="Queued")
        started = space.pod_of("started")
        snapshot = box.snapshot_etcd()

        space.end_pod(started)
        space.end_pod(space.pod_of("queued"))
        assert space.finished("queued")["phase"] == "Succeeded"
        space.delete("jobruns", "queued")
        space.delete("jobschedules", "often")
        space.apply(labelled("work", "new"))
        space.ready("jobs", "work")
        if not operator_is_up:
            space.operator.stop()
        box.restore_etcd(snapshot)
        pods = space.watch_pods()
        if not operator_is_up:
            space.start_operator()

        assert [space.finished(name)["phase"] for name in ("started", "queued")] == ["Succeeded"] * 2
        eventually(lambda: space.get("pods", started["metadata"]["name"]) is None)
        space.apply(run("later", "work"))
        assert space.pod_of("later")["metadata"]["labels"]["version"] == "old"
        assert eventually(lambda: pods.values("ROTA_RUN")) == ["later"]

        space.patch("jobs", "tick", spec={"concurrency": {"limit": 1}})
        (tick,) = eventually(lambda: space.list("pods", "rota.dev/job=tick"))
        shown = variables(tick)["ROTA_SCHEDULED_TIME"]
        space.wait("jobschedules", "often", lambda status: status.get("lastScheduleTime", "") > shown)
