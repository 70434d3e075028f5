"""Starts the components in order, and checks that each is ready."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sandbox import addresses, control_plane, netns, node, postgres, storage
from sandbox.api import Api
from sandbox.runtime import Runtime
from sandbox.tools import Tools

_NODE = f"/api/v1/nodes/{addresses.NODE_NAME}"


def fetch(tools: Tools, *, with_node: bool) -> None:
    """Download everything first, because the sandbox's own network is not connected to anything."""
    for name in (*control_plane.PROGRAMS, "postgres", *(node.PROGRAMS if with_node else ())):
        tools.path(name)
    if with_node:
        tools.cni_plugins()


def boot(runtime: Runtime, tools: Tools, *, with_node: bool) -> None:
    api, database, *rest = addresses.free_ports(6)
    ports = control_plane.Ports(api, *rest)
    state = {"node": with_node, "kubernetes": tools.kubernetes_version, "postgres": tools.postgres_version}
    runtime.write("cluster.json", {**state, "ports": ports})
    with netns.inside(netns.of_process(runtime.read("pids.json")["inside"])):
        tools.progress(f"Starting Kubernetes {tools.kubernetes_version}")
        control_plane.configure(runtime, tools, ports, node=with_node)
        runtime.start("etcd")
        runtime.start("apiserver")

        tools.progress(f"Starting PostgreSQL {tools.postgres_version}")
        listen = [addresses.LOOPBACK, addresses.BRIDGE] if with_node else [addresses.LOOPBACK]
        postgres.configure(runtime, tools, port=database, listen=listen)
        start(runtime, "postgres")
        if with_node:
            tools.progress("Starting the node")
            _start_containerd(runtime, tools, api)

        client = Api(runtime.private, api)
        runtime.wait("apiserver", lambda: client.answers("/readyz"))
        runtime.start("controller-manager")
        runtime.start("scheduler")
        if with_node:
            _start_node(runtime, client)
        # No pod is admitted without the service account, and none starts without the ConfigMap.
        for path in ("serviceaccounts/default", "configmaps/kube-root-ca.crt"):
            runtime.wait("controller-manager", partial(client.answers, f"/api/v1/namespaces/default/{path}"))


def start(runtime: Runtime, name: str, extra_args: Sequence[str] = ()) -> None:
    """Start one component, and wait for its own health check."""
    if name == "postgres":
        postgres.Postgres(runtime).start(extra_args)
        return
    ports = control_plane.Ports(*runtime.read("cluster.json")["ports"])
    path, port = {
        "etcd": ("/health", ports.etcd),
        "apiserver": ("/readyz", ports.api),
        "controller-manager": ("/healthz", ports.controller_manager),
        "scheduler": ("/healthz", ports.scheduler),
        "kubelet": ("/healthz", node.KUBELET_PORT),
    }[name]
    runtime.start(name, extra_args)
    runtime.wait(name, partial(Api(runtime.private, port).answers, path))


def _start_containerd(runtime: Runtime, tools: Tools, api_port: int) -> None:
    node.configure_kubelet(runtime, tools, addresses.FIRST_NODE, api_port=api_port)
    node.configure_services(runtime, tools, api_port=api_port)
    node.start_containerd(runtime)
    node.import_base_images(runtime, tools)


def _start_node(runtime: Runtime, api: Api) -> None:
    runtime.start("kubelet")
    runtime.start("dns")
    storage.create(api, Path(f"/proc/{runtime.read('pids.json')['inside']}/root"))
    # kube-proxy backs off for seconds if it does not find its node at the first try.
    runtime.wait("kubelet", lambda: api.answers(_NODE))
    runtime.start("kube-proxy")
    runtime.wait("kubelet", lambda: _accepts_pods(api.get(_NODE)))
    through_service = Api(runtime.private, 443, host=addresses.API_SERVICE)
    runtime.wait("kube-proxy", lambda: through_service.answers("/readyz"))


def _accepts_pods(found: Any) -> bool:
    if not found or found["spec"].get("taints"):
        return False
    return any(
        condition["type"] == "Ready" and condition["status"] == "True"
        for condition in found["status"]["conditions"]
    )
