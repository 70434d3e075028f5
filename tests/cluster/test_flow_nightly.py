"""Runs the nightly example on real pods, with a real volume, and repairs a failed item."""

from pathlib import Path

import pytest

from tests.flows.driving import Cycle
from tests.support.objects import core
from tests.support.waiting import eventually

pytestmark = pytest.mark.node

EXAMPLE = Path(__file__).parents[2] / "examples" / "flows" / "nightly-load.yaml"


def test_the_nightly_pipeline_is_repaired_in_place(space):
    def log_of(task):
        pod_name = space.finished(cycle.task(task)["run"])["podName"]
        return space.db.stored_log(pod_name).decode().strip()

    # The sandbox has no provisioner. /run is a file system of the node's own.
    volume = {
        "capacity": {"storage": "5Gi"},
        "accessModes": ["ReadWriteMany"],
        "hostPath": {"path": f"/run/{space.name}", "type": "DirectoryOrCreate"},
    }
    space.client.apply(core("PersistentVolume", space.name, spec=volume))
    pods = space.watch_pods()
    space.kubectl("apply", "-f", EXAMPLE)
    space.patch("configmaps", "nightly", data={"DAMAGED": "b.csv"})
    space.ready("jobflows", "nightly")

    cycle = Cycle.start(space, "tonight", "nightly", scheduledDate="2027-01-04")
    assert "the cycle of the JobFlow ingest for 2027-01-04" in cycle.wait(reason="WaitingForRun")["message"]
    Cycle.start(space, "feed", "ingest", scheduledDate="2027-01-04")
    cycle.task("load", phase="Failed")
    assert cycle.finished()["message"] == "To repair: load (ItemsFailed); held: total, publish"
    assert "b.csv is damaged" in cycle.task("load")["message"]
    assert log_of("cleanup") == "The cycle ended Failed, because of load"

    space.patch("configmaps", "nightly", data={"DAMAGED": ""})
    space.operator.kill()
    space.start_operator()
    cycle.act("Rerun", "load")
    cycle.wait(phase="Succeeded")
    assert cycle.task("load")["outputs"] == {"ROWS": "[10,10,10]"}
    assert log_of("publish") == "Publishing 30 rows from a.csv b.csv c.csv"
    assert (log_of("cleanup"), cycle.task("cleanup")["revision"]) == ("The cycle ended Succeeded", 2)
    assert pods.values("ROTA_TASK_NAME").count("load") == 4

    (claim,) = space.list("persistentvolumeclaims")
    assert claim["metadata"]["ownerReferences"][0]["name"] == "tonight"
    space.delete("jobflowruns", "tonight")
    eventually(
        lambda: all(
            "deletionTimestamp" in claim["metadata"] for claim in space.list("persistentvolumeclaims")
        )
    )
