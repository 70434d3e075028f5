"""Checks that the machine can run a node, and configures containerd, the kubelet and kube-proxy."""

import os
import subprocess
import sys
from pathlib import Path

from sandbox import addresses, images, pki
from sandbox.commands import flags, run
from sandbox.daemon import cgroups
from sandbox.errors import SandboxError
from sandbox.runtime import SYSTEM_PATH, Program, Runtime
from sandbox.tools import Tools, packages_to_install

PROGRAMS = ("kubelet", "kube-proxy", "runc", "containerd")
KUBELET_PORT = 10250


def node_obstacle() -> str | None:
    """Return one line that says why the node cannot run here, or None if it can."""
    if os.geteuid() != 0:
        return "the sandbox's node needs root"
    if missing := packages_to_install():
        return f"the sandbox's node needs these packages: {', '.join(missing)}"
    command = ["unshare", "--cgroup", "--mount", "--net", "--pid", "--fork", "--mount-proc", "true"]
    if subprocess.run(command, env={"PATH": SYSTEM_PATH}, capture_output=True, check=False).returncode:
        return "the sandbox's node needs to create namespaces, which a container allows only if privileged"
    try:
        parents = cgroups.parents()
    except SandboxError as error:
        return f"the sandbox's node needs cgroups, but {error}"
    if not parents or not all(os.access(parent, os.W_OK) for parent in parents):
        return f"the sandbox's node needs to write to {cgroups.ROOT}"
    return None


def containerd_socket(runtime: Runtime) -> Path:
    return runtime.private / "containerd.sock"


def import_image(runtime: Runtime, tools: Tools, archive: Path) -> None:
    options = flags(address=containerd_socket(runtime), namespace="k8s.io")
    run(tools.path("ctr"), *options, "images", "import", archive, env=tools.node_environment())


def configure_kubelet(
    runtime: Runtime, tools: Tools, node: addresses.NodeAddresses, *, api_port: int
) -> None:
    """Define the programs that every node runs: containerd and the kubelet."""
    network = runtime.write("cni/10-sandbox.conflist", _network(node))
    containerd = flags(config=runtime.write("containerd.toml", _containerd(runtime, tools, network.parent)))
    kubeconfig = pki.kubeconfig(runtime.private, "kubelet", api_port, addresses.BRIDGE)
    kubelet = flags(
        config=runtime.write("kubelet.json", _kubelet(runtime)),
        kubeconfig=runtime.write("kubelet.kubeconfig", kubeconfig),
        node_ip=node.address,
    )
    for name, arguments in (("containerd", containerd), ("kubelet", kubelet)):
        runtime.define(name, Program([str(tools.path(name)), *arguments]))


def start_containerd(runtime: Runtime) -> None:
    # A containerd that was killed leaves its socket behind.
    containerd_socket(runtime).unlink(missing_ok=True)
    runtime.start("containerd")
    runtime.wait("containerd", containerd_socket(runtime).exists)


def import_base_images(runtime: Runtime, tools: Tools) -> None:
    for archive in (images.pause(tools), images.busybox(tools)):
        import_image(runtime, tools, archive)


def configure_services(runtime: Runtime, tools: Tools, *, api_port: int) -> None:
    """Define kube-proxy and the cluster's DNS, which run on the first node and serve all nodes."""
    proxy = flags(
        kubeconfig=runtime.private / "kubeconfig",
        proxy_mode="nftables",
        feature_gates="NFTablesProxyMode=true",  # This is off by default in 1.30.
        masquerade_all="true",
        oom_score_adj=0,
        # Zero leaves these kernel settings unchanged. Some of them apply to the whole machine.
        conntrack_max_per_core=0,
        conntrack_tcp_timeout_established=0,
        conntrack_tcp_timeout_close_wait=0,
    )
    runtime.define("kube-proxy", Program([str(tools.path("kube-proxy")), *proxy]))
    runtime.define(
        "dns", Program([sys.executable, "-m", "sandbox.daemon.dns", str(runtime.private), str(api_port)])
    )


def _network(node: addresses.NodeAddresses) -> dict[str, object]:
    """Return a node's CNI configuration. All nodes share one subnet, whose gateway is the first node."""
    ipam = {
        "type": "host-local",
        "subnet": addresses.POD_RANGE,
        "rangeStart": node.first_pod,
        "rangeEnd": node.last_pod,
        "gateway": addresses.BRIDGE,
        "routes": [{"dst": "0.0.0.0/0", "gw": addresses.BRIDGE}],
    }
    is_gateway = node.address == addresses.BRIDGE
    bridge = {"type": "bridge", "bridge": addresses.BRIDGE_NAME, "isGateway": is_gateway, "hairpinMode": True}
    return {"cniVersion": "0.4.0", "name": "sandbox", "plugins": [{**bridge, "ipam": ipam}]}


def _containerd(runtime: Runtime, tools: Tools, network_directory: Path) -> str:
    return f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]  # creates /opt/containerd on the host

[grpc]
address = "{containerd_socket(runtime)}"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.PAUSE}"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
disable_apparmor = true  # its profile would be loaded for the whole machine

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{tools.cni_plugins()}"
conf_dir = "{network_directory}"
"""


def _kubelet(runtime: Runtime) -> dict[str, object]:
    files = runtime.private
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{containerd_socket(runtime)}",
        "authentication": {"x509": {"clientCAFile": files / "ca.crt"}},
        "port": KUBELET_PORT,
        "tlsCertFile": files / "server.crt",
        "tlsPrivateKeyFile": files / "server.key",
        "maxPods": 250,
        "containerLogMaxSize": "1Gi",  # The API serves nothing that a container wrote before its log was rotated.
        "clusterDNS": [addresses.BRIDGE],
        "clusterDomain": addresses.DOMAIN,
        "resolvConf": "",
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": False,
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
        "volumePluginDir": files / "volume-plugins",  # The default directory would be created on the host.
        "imageGCHighThresholdPercent": 100,  # An image that was garbage-collected could not be pulled again.
        "evictionHard": {"memory.available": "100Mi"},
    }
