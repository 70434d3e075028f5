"""Tests a sandbox with a node, used in the way that the demo and the other tests use it."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from sandbox import Sandbox, SandboxError

pytestmark = [pytest.mark.node, pytest.mark.own_cluster, pytest.mark.xdist_group("sandbox-node")]

WEB = """
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: peers}
spec: {selector: {app: web}, clusterIP: None}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  serviceName: peers
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      securityContext: {runAsUser: 1000}
      containers:
        - name: web
          image: busybox:1.37
          command: [sh, -c, "echo hello | tee /data/index.html && exec httpd -f -p 8080 -h /data"]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
          resources: {limits: {memory: 32Mi, cpu: 500m}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""


@pytest.fixture(scope="module")
def box():
    with Sandbox.start() as box:
        box.kubectl("apply", "-f", "-", input=WEB)
        box.kubectl("rollout", "status", "statefulset/web", "--timeout=60s")
        yield box


def in_pod(box, script):
    return box.kubectl("exec", "web-0", "--", "sh", "-c", script).stdout


def run_pod(box, name, image, *command):
    box.kubectl("run", name, f"--image={image}", "--restart=Never", "--command", "--", *command)
    box.kubectl("wait", f"pod/{name}", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=60s")
    return box.kubectl("logs", name).stdout


def test_a_pod_has_a_log_and_a_volume(box):
    assert box.kubectl("logs", "web-0").stdout == "hello\n"
    assert in_pod(box, "cat /data/index.html") == "hello\n"


@pytest.mark.parametrize("address", ["web", "web.default.svc", "peers:8080", "web-0.peers:8080"])
def test_a_pod_reaches_a_service_by_name(box, address):
    fetch = f"for try in $(seq 50); do wget -qO- http://{address} && exit; sleep 0.2; done; exit 1"
    assert in_pod(box, fetch) == "hello\n"


def test_an_unknown_name_does_not_exist(box):
    assert "NXDOMAIN" in in_pod(box, "nslookup absent.default.svc.cluster.local || true")


def test_the_api_server_proxies_to_a_service(box):
    assert (
        box.kubectl("get", "--raw", "/api/v1/namespaces/default/services/web:80/proxy/").stdout == "hello\n"
    )


def test_a_pod_reaches_a_process_in_the_sandbox_network(box):
    attached = Sandbox.attach(box.directory)
    attached.enter_network()
    try:
        with socket.create_server((box.host_address, 0)) as server:
            server.settimeout(10)
            in_pod(box, f"echo ping | timeout 1 nc {box.host_address} {server.getsockname()[1]} || true")
            with server.accept()[0] as connection:
                assert connection.recv(10) == b"ping\n"
        with psycopg.connect(box.postgres.create_database(host=box.host_address)) as database:
            assert database.execute("SELECT 1").fetchone() == (1,)
    finally:
        attached.stop()


def test_a_thread_moves_in_and_out_of_the_network(box):
    network = Path("/proc/thread-self/ns/net")
    attached = Sandbox.attach(box.directory)
    attached.enter_network()
    inside = network.readlink()
    with attached.host_network():
        outside = network.readlink()
    assert network.readlink() == inside != outside
    attached.stop()
    assert network.readlink() == outside


def test_a_published_kubeconfig_works_from_the_host(box, tmp_path):
    with box.published() as kubeconfig, box.host_network():
        command = [box.tool("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={tmp_path}"]
        assert subprocess.check_output([*command, "exec", "web-0", "--", "hostname"]) == b"web-0\n"
    assert not kubeconfig.exists()


def test_the_python_image_has_the_standard_library(box):
    script = "import sys, ssl, sqlite3, ctypes, socket; socket.gethostbyname('web'); print(sys.version)"
    assert run_pod(box, "python", box.ensure_python_image(), "python", "-c", script).startswith("3.11.")


def test_a_token_is_valid_for_its_audience_alone(box):
    token = box.kubectl("create", "token", "default", "--audience=rota").stdout

    def accepted(audience):
        spec = {"token": token, "audiences": [audience]}
        review = json.dumps({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": spec})
        answer = box.kubectl("create", "-f", "-", "-o", "json", input=review).stdout
        return json.loads(answer)["status"].get("authenticated", False)

    assert (accepted("rota"), accepted("other")) == (True, False)


def test_another_process_restarts_components(box):
    script = """
import sys
from sandbox import Sandbox
box = Sandbox.attach(sys.argv[1])
box.stop_component("kubelet")
assert box.kubectl("logs", "web-0", check=False).returncode
box.start_component("kubelet", ["--max-pods=251"])
"""
    subprocess.run([sys.executable, "-c", script, box.directory], cwd=Path(__file__).parents[2], check=True)
    box.kubectl("wait", "node/sandbox", "--for=jsonpath={.status.capacity.pods}=251")
    assert run_pod(box, "later", "busybox:1.37", "echo", "again") == "again\n"


def test_a_second_sandbox_shares_nothing_with_the_first(box):
    with Sandbox.start() as second:
        assert second.kubectl("get", "pods", "-o", "name").stdout == ""
        assert run_pod(second, "web-0", "busybox:1.37", "echo", "second") == "second\n"
    assert in_pod(box, "wget -qO- http://web") == "hello\n"


def test_a_file_that_is_no_image_is_refused(box):
    with pytest.raises(SandboxError, match="images import"):
        box.load_image(__file__)
