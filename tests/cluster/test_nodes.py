"""Tests nodes that evict pods, refuse them, reboot and die. Each test has an extra node with a real kubelet."""

from contextlib import closing

import pytest

from sandbox import versions
from sandbox.operator_process import own_sandbox
from tests.support.objects import UNTIL_TOLD, container, job, run, unplaced_job
from tests.support.space import MERGE, Space
from tests.support.waiting import eventually

pytestmark = pytest.mark.node

AT_ONCE = {"backoff": "0s"}
SHORT_GRACE = {"terminationGracePeriodSeconds": 1}


def result(space, name):
    status = space.finished(name)
    return status["phase"], status["reason"]


def test_a_job_that_exits_0_when_the_kubelet_evicts_it_is_evicted(space):
    low_on_disk = [
        "--eviction-soft=nodefs.inodesFree<99.5%",
        "--eviction-soft-grace-period=nodefs.inodesFree=0s",
        "--eviction-max-pod-grace-period=30",
    ]
    use_up_inodes = "cd /data; seq $(( $(stat -f -c %c .) / 150 )) | xargs touch"
    with space.box.extra_node(low_on_disk) as node:
        main = container(
            f"trap 'exit 0' TERM; {use_up_inodes}; while true; do sleep 0.1; done",
            volumeMounts=[{"name": "data", "mountPath": "/data"}],
        )
        pod = {"containers": [main], "volumes": [{"name": "data", "emptyDir": {}}], **node.placement}
        space.apply(job("work", pod=pod), run("r", "work"))

        assert (*result(space, "r"), space.finished("r")["exitCode"]) == ("Failed", "Evicted", 0)


def test_a_running_pod_that_a_restarted_kubelet_refuses_is_not_a_success(space):
    with space.box.extra_node() as node:

        def label(value):
            patch = {"metadata": {"labels": {"pool": value}}}
            space.client.request("PATCH", f"/api/v1/nodes/{node.name}", patch, MERGE)

        label(space.name)
        pod = node.placement | {"nodeSelector": {"pool": space.name}}
        space.apply(job("work", UNTIL_TOLD, pod=pod), run("r", "work"))
        space.running("r")
        node.stop_kubelet()
        label(None)
        node.start_kubelet()

        assert result(space, "r") == ("Failed", "NodeLost")


def test_a_reboot_is_node_lost_and_is_paid_from_the_disruption_limit(space):
    with space.box.extra_node() as node:
        script = f'[ "$ROTA_ATTEMPT" = 2 ] && exit 0; {UNTIL_TOLD}'
        space.apply(job("work", script, pod=node.placement, retry={"disruptionLimit": 1, **AT_ONCE}))
        space.apply(run("r", "work"))
        space.running("r")
        node.power_off()
        node.power_on()

        assert result(space, "r") == ("Succeeded", "Completed")
        assert space.db.attempt_reasons("r") == ["NodeLost", "Completed"]
        assert space.operator.metric('rota_disrupted_attempts_total{reason="NodeLost"}') == 1


def test_a_deleted_pod_is_lost_even_if_only_its_last_state_is_seen(space):
    space.apply(job("work", UNTIL_TOLD), run("r", "work"))
    name = space.running("r")["metadata"]["name"]
    space.patch("pods", name, metadata={"finalizers": ["example.com/keep"]})
    space.operator.stop()
    space.delete("pods", name)
    eventually(lambda: space.get("pods", name)["metadata"]["deletionGracePeriodSeconds"] == 0)
    space.start_operator()

    assert result(space, "r") == ("Failed", "PodLost")
    space.patch("pods", name, metadata={"finalizers": None})


def test_a_pod_that_the_kubelet_refuses_is_tried_again_for_free_until_start_timeout(space):
    def too_large(name, **spec):
        main = container("true", resources={"requests": {"cpu": "1000"}})
        return job(name, pod={"nodeName": "sandbox", "containers": [main]}, retry={"backoff": "1s"}, **spec)

    space.apply(too_large("fixed"), run("fixed", "fixed"))
    space.apply(too_large("hopeless", startTimeout="4s"), run("hopeless", "hopeless"))
    assert "OutOfcpu" in space.wait("jobruns", "fixed", phase="Queued", reason="Backoff")["message"]
    space.apply(job("fixed", retry={"backoff": "1s"}))

    assert result(space, "fixed") == ("Succeeded", "Completed")
    assert set(space.db.attempt_reasons("fixed")[:-1]) == {"NodeRefused"}
    assert result(space, "hopeless") == ("Failed", "StartTimedOut")
    assert "OutOfcpu" in space.finished("hopeless")["message"]
    assert space.db.attempt_reasons("hopeless")[0] == "NodeRefused"


def test_a_dead_node_frees_its_slots_by_timeout_and_by_force(space):
    with space.box.extra_node() as node:
        pod = node.placement | SHORT_GRACE
        space.apply(job("deleted", UNTIL_TOLD, pod=pod, lostNodeTimeout="15s"), run("deleted", "deleted"))
        space.apply(job("stopped", UNTIL_TOLD, pod=pod, lostNodeTimeout="0s"), run("stopped", "stopped"))
        space.apply(job("patient", UNTIL_TOLD, pod=pod, lostNodeTimeout="Never"), run("patient", "patient"))
        names = {name: space.running(name)["metadata"]["name"] for name in ("deleted", "stopped", "patient")}
        space.apply(run("next", "deleted"))
        node.power_off()
        space.delete("pods", names["deleted"])  # Kubernetes would do this after five minutes.
        space.delete("pods", names["patient"])
        space.patch("jobruns", "stopped", spec={"stop": "Graceful"})

        assert node.name in space.wait("jobruns", "patient", reason="NodeUnreachable")["message"]
        assert result(space, "deleted") == ("Failed", "NodeLost")
        space.pod_of("next")
        assert result(space, "stopped") == ("Stopped", "NodeLost")
        assert space.get("pods", names["stopped"])["metadata"]["deletionGracePeriodSeconds"] == 1

        assert space.status("jobruns", "patient")["phase"] == "Running"
        series = f'rota_job_node_unreachable_runs{{namespace="{space.name}",kind="Job",name="patient"}}'
        assert space.operator.metric(series) == 1
        space.patch("jobruns", "patient", spec={"stop": "Force"})
        assert result(space, "patient") == ("Stopped", "NodeLost")
        assert all(space.get("pods", name) for name in names.values())


def test_a_gated_pod_waits_without_using_up_start_timeout(space):
    gates = {"schedulingGates": [{"name": "example.com/admission"}]}
    space.apply(unplaced_job("gated", pod=gates, startTimeout="2s"), run("gated", "gated"))
    status = space.wait("jobruns", "gated", phase="Starting", reason="SchedulingGated")
    assert "example.com/admission" in status["message"]
    space.apply(unplaced_job("control", startTimeout="3s"), run("control", "control"))
    assert result(space, "control") == ("Failed", "StartTimedOut")
    assert space.status("jobruns", "gated")["reason"] == "SchedulingGated"

    space.patch("pods", status["podName"], spec={"schedulingGates": None})
    assert result(space, "gated") == ("Failed", "StartTimedOut")


@pytest.mark.own_cluster
@pytest.mark.skipif(versions.kubernetes() < "1.34", reason="containers have no restart policy before 1.34")
def test_an_attempt_lasts_while_the_kubelet_restarts_its_container(tmp_path):
    gate = ["--feature-gates=ContainerRestartRules=true"]
    with own_sandbox(node=True) as box:
        box.stop_component("apiserver")
        box.start_component("apiserver", gate)
        with box.extra_node(gate) as node, closing(Space(box, tmp_path)) as space:
            space.start_operator()
            main = container(
                "[ -e /data/tried ] && exit 0; touch /data/tried; exit 42",
                volumeMounts=[{"name": "data", "mountPath": "/data"}],
                restartPolicy="Never",
                restartPolicyRules=[{"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}],
            )
            pod = {"containers": [main], "volumes": [{"name": "data", "emptyDir": {}}], **node.placement}
            space.apply(job("work", pod=pod), run("r", "work"))

            assert result(space, "r") == ("Succeeded", "Completed")
            assert space.pod_of("r")["status"]["containerStatuses"][0]["restartCount"] == 1
