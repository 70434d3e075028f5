"""Tests how the client reaches the read API through the service proxy, and which servers get the caller's token."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from rota.client import Client, ForbiddenError, RotaError, UnavailableError
from sandbox.client import path_of
from tests.chart.helm import Helm
from tests.read_api.callers import HISTORY, account, grant, kubeconfig, rule, service
from tests.support.objects import core, unplaced_job
from tests.support.tls import server_context, with_tls, write_certificate
from tests.support.waiting import eventually

# The proxy refuses loopback addresses, which are all that a sandbox without a node has.
pytestmark = pytest.mark.node


def proxy_to(name):
    return rule("get", "services/proxy", "", resourceNames=[f"https:{name}:https"])


def job_names(path, space, **options):
    with Client(kubeconfig=path, namespace=space.name, rota_service=space.name, **options) as rota:
        return [job.name for job in rota.jobs().items]


@contextmanager
def named_by_the_chart(space, helm):
    """Apply the objects by which the chart tells every user that Rota is in the test's namespace."""
    rendered = helm.render(f"--namespace={space.name}")
    kinds = ("ClusterRole", "ClusterRoleBinding")
    try:
        for kind in kinds:
            space.client.apply(rendered.only(kind, "rota-installation"))
        question = ("auth", "can-i", "--as=anyone", "get", "clusterroles/rota-installation")
        eventually(lambda: space.kubectl(*question, check=False).returncode == 0)
        yield
    finally:
        space.kubectl("delete", ",".join(kinds), "rota-installation", "--ignore-not-found")


def test_a_token_or_a_certificate_reaches_rota_through_the_proxy(bare, tmp_path):
    space = bare
    without_tls = space.start_operator()
    space.start_operator(until="Standing by", **with_tls(tmp_path, space.box.host_address))
    space.apply(unplaced_job("work"))
    space.ready("jobs", "work")
    member = {"token": account(space, "member", HISTORY, proxy_to(space.name))}
    outsider = {"token": account(space, "outsider", HISTORY)}
    path = tmp_path / "config"
    with pytest.raises(UnavailableError, match=r"there is no Service .* --rota-namespace"):
        job_names(kubeconfig(space, path), space)

    with service(space, space.name, space.name, space.operator.url):
        with pytest.raises(ForbiddenError, match="not shown your token"):
            job_names(kubeconfig(space, path, member), space)
        assert job_names(kubeconfig(space, path, member, "default"), space, rota_namespace=space.name) == [
            "work"
        ]
        with pytest.raises(ForbiddenError, match="services/proxy"):
            job_names(kubeconfig(space, path, outsider), space)

        certificate = kubeconfig(space, path, namespace="default")
        with pytest.raises(ForbiddenError, match=f"needs a token.*{space.name}/rota-viewer"):
            job_names(certificate, space)
        account(space, "rota-viewer", HISTORY)
        assert job_names(certificate, space) == ["work"]
        assert job_names(certificate, space, server=without_tls.url, rota_namespace=space.name) == ["work"]

        # A Service of the same name in the context's namespace gets nothing, once the chart has named Rota's.
        tenant = f"{space.name}-tenant"
        with (
            recording_server(space.box.host_address) as (url, seen),
            service(space, tenant, space.name, url),
            named_by_the_chart(space, Helm(tmp_path)),
        ):
            grant(space, "member", [proxy_to(space.name)], tenant)
            assert job_names(kubeconfig(space, path, member, tenant), space) == ["work"]
            assert seen == []
            with pytest.raises(RotaError, match="does not answer as Rota does"):
                job_names(path, space, rota_namespace=tenant)
            assert job_names(kubeconfig(space, path, namespace=tenant), space, server=without_tls.url)

        for operator in space.operators:
            operator.kill()
        with pytest.raises(UnavailableError, match="Rota does not answer at the Service"):
            job_names(certificate, space)
        with pytest.raises(UnavailableError, match="no answer from Rota at http"):
            job_names(kubeconfig(space, path, member), space, server=without_tls.url)


@contextmanager
def recording_server(host):
    tokens = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            tokens.extend(filter(None, (self.headers["X-Rota-Token"], self.headers["Authorization"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"hello")

    with ThreadingHTTPServer((host, 0), Handler) as server, TemporaryDirectory() as directory:
        server.socket = server_context(write_certificate(Path(directory))).wrap_socket(
            server.socket, server_side=True
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"https://{host}:{server.server_port}", tokens
        server.shutdown()


@pytest.mark.parametrize("may_list_services", [True, False])
def test_a_service_in_the_contexts_namespace_is_not_sent_the_callers_token(bare, tmp_path, may_list_services):
    everywhere = [rule("list", "services", "")] if may_list_services else []
    token = account(bare, "member", proxy_to(bare.name), everywhere=everywhere)
    with recording_server(bare.box.host_address) as (url, seen), service(bare, bare.name, bare.name, url):
        with pytest.raises(RotaError) as refusal:
            job_names(kubeconfig(bare, tmp_path / "config", {"token": token}), bare)
        assert seen == []
        assert refusal.match(f"not shown your token.*--rota-namespace {bare.name}")


def test_labels_alone_never_earn_a_service_the_callers_token(bare, tmp_path):
    name, tenant, path = bare.name, f"{bare.name}-tenant", tmp_path / "config"
    token = account(bare, "admin", everywhere=[rule("list", "services", ""), proxy_to(name)])

    def visit(context_namespace="default", **options):
        config = kubeconfig(bare, path, {"token": token}, context_namespace)
        with Client(kubeconfig=config, namespace=tenant, rota_service=name, **options) as rota:
            rota.jobs()

    with recording_server(bare.box.host_address) as (url, seen), service(bare, tenant, name, url):
        with pytest.raises(ForbiddenError, match=f"not shown your token.*--rota-namespace {tenant}"):
            visit()
        with service(bare, name, name, url):
            with pytest.raises(RotaError, match="several Services"):
                visit()
            with pytest.raises(ForbiddenError, match="not shown your token"):
                visit(context_namespace=tenant)
        assert seen == []

        bare.client.apply(core("ServiceAccount", "rota-viewer"), tenant)
        grant(bare, "admin", [rule("create", "serviceaccounts/token", "")], tenant)
        with pytest.raises(RotaError, match="does not answer as Rota does"):
            visit()
        reviews = path_of("tokenreviews", None, "", "authentication.k8s.io/v1")
        (owner,) = (
            bare.client.request("POST", reviews, {"spec": {"token": sent_token}})["status"]["user"]
            for sent_token in seen
        )
        assert owner["username"] == f"system:serviceaccount:{tenant}:rota-viewer"

        with pytest.raises(RotaError, match="does not answer as Rota does"):
            visit(rota_namespace=tenant)
        assert seen[-1] == token
