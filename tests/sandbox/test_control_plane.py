"""Tests a sandbox without a node, which any user can run."""

import psycopg
import pytest

from sandbox import Sandbox, SandboxError

pytestmark = [pytest.mark.own_cluster, pytest.mark.xdist_group("sandbox-control-plane")]


@pytest.fixture(scope="module")
def box():
    with Sandbox.start(node=False) as box:
        yield box


def test_it_has_no_node_and_serves_on_loopback(box):
    box.enter_network()
    assert (box.has_node, box.host_address) == (False, "127.0.0.1")
    assert box.kubectl("get", "nodes", "-o", "name").stdout == ""
    with psycopg.connect(box.postgres.create_database()) as database:
        assert database.execute("SELECT 1").fetchone() == (1,)


def test_rbac_and_pod_security_are_enforced(box):
    with pytest.raises(SandboxError, match="Forbidden"):
        box.kubectl("get", "pods", "--as=system:serviceaccount:default:default")
    box.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
    with pytest.raises(SandboxError, match="violates PodSecurity"):
        box.kubectl("run", "root", "--image=busybox:1.37")


def test_the_api_server_keeps_its_objects_across_a_restart(box):
    box.kubectl("create", "configmap", "kept")
    box.stop_component("apiserver")
    assert "refused" in box.kubectl("get", "--raw", "/readyz", check=False).stderr
    box.start_component("apiserver")
    assert box.kubectl("get", "configmap", "kept", "-o", "name").stdout == "configmap/kept\n"


def test_a_component_that_cannot_start_shows_its_log(box):
    box.stop_component("controller-manager")
    with pytest.raises(SandboxError, match="unknown flag: --misspelt"):
        box.start_component("controller-manager", ["--misspelt"])
    box.start_component("controller-manager")
    with pytest.raises(SandboxError, match="already running"):
        box.start_component("controller-manager")


def test_it_builds_no_image_that_it_could_not_hold(box):
    with pytest.raises(SandboxError, match="without a node"):
        box.ensure_rota_image()


def test_an_absent_component_is_refused(box):
    with pytest.raises(SandboxError, match="no component 'kubelet'"):
        box.stop_component("kubelet")
