"""Configures etcd, the API server, the controller manager and the scheduler."""

from typing import NamedTuple

from sandbox import addresses, pki
from sandbox.commands import flags
from sandbox.runtime import Program, Runtime
from sandbox.tools import Tools

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "openssl")


class Ports(NamedTuple):
    api: int
    etcd: int
    etcd_peer: int
    controller_manager: int
    scheduler: int


def configure(runtime: Runtime, tools: Tools, ports: Ports, *, node: bool) -> None:
    files = runtime.private
    pki.create(files, tools.path("openssl"))
    kubeconfig = runtime.write("kubeconfig", pki.kubeconfig(files, "admin", ports.api))
    kubeconfig.chmod(0o600)
    etcd_url, peer_url = (f"https://{addresses.LOOPBACK}:{port}" for port in (ports.etcd, ports.etcd_peer))
    client = flags(
        kubeconfig=kubeconfig,
        leader_elect="false",
        bind_address=addresses.LOOPBACK,
        tls_cert_file=files / "server.crt",
        tls_private_key_file=files / "server.key",
    )
    controllers = flags(
        secure_port=ports.controller_manager,
        root_ca_file=files / "ca.crt",
        service_account_private_key_file=files / "tokens.key",
        # The default directory would be created on the host.
        flex_volume_plugin_dir=files / "volume-plugins",
    )
    for name, program, arguments in (
        ("etcd", "etcd", _etcd(runtime, etcd_url, peer_url)),
        ("apiserver", "kube-apiserver", _apiserver(runtime, etcd_url, ports.api, node=node)),
        ("controller-manager", "kube-controller-manager", client + controllers),
        ("scheduler", "kube-scheduler", client + flags(secure_port=ports.scheduler)),
    ):
        runtime.define(name, Program([str(tools.path(program)), *arguments]))


def _etcd(runtime: Runtime, url: str, peer_url: str) -> list[str]:
    files = runtime.private
    return flags(
        data_dir=files / "etcd",
        logger="zap",
        listen_client_urls=url,
        advertise_client_urls=url,
        listen_peer_urls=peer_url,
        initial_advertise_peer_urls=peer_url,
        initial_cluster=f"default={peer_url}",
        # Without a node, other users of the machine share this loopback.
        client_cert_auth="true",
        trusted_ca_file=files / "ca.crt",
        cert_file=files / "server.crt",
        key_file=files / "server.key",
        peer_client_cert_auth="true",
        peer_trusted_ca_file=files / "ca.crt",
        peer_cert_file=files / "server.crt",
        peer_key_file=files / "server.key",
        # Without it, lists and watches of a quiet resource fail with "Too large resource version".
        experimental_watch_progress_notify_interval="1s",
    )


def _apiserver(runtime: Runtime, etcd_url: str, port: int, *, node: bool) -> list[str]:
    files = runtime.private
    if node:
        reach = flags(bind_address="0.0.0.0", advertise_address=addresses.BRIDGE)
    else:  # Kubernetes does not allow a loopback address as an endpoint.
        reach = flags(
            bind_address=addresses.LOOPBACK,
            advertise_address=addresses.LOOPBACK,
            endpoint_reconciler_type="none",
        )
    return reach + flags(
        secure_port=port,
        etcd_servers=etcd_url,
        etcd_cafile=files / "ca.crt",
        etcd_certfile=files / "admin.crt",
        etcd_keyfile=files / "admin.key",
        tls_cert_file=files / "server.crt",
        tls_private_key_file=files / "server.key",
        client_ca_file=files / "ca.crt",
        authorization_mode="Node,RBAC",
        enable_admission_plugins="NodeRestriction",
        allow_privileged="true",
        service_cluster_ip_range=addresses.SERVICE_RANGE,
        service_account_issuer=f"https://kubernetes.default.svc.{addresses.DOMAIN}",
        service_account_key_file=files / "tokens.key",
        service_account_signing_key_file=files / "tokens.key",
        kubelet_certificate_authority=files / "ca.crt",
        kubelet_client_certificate=files / "admin.crt",
        kubelet_client_key=files / "admin.key",
        kubelet_preferred_address_types="InternalIP",
    )
