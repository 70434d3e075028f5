"""Tests how the client reaches the read API through the service proxy, and which servers get the caller's token."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rota.client import Client, ForbiddenError, RotaError, UnavailableError
from sandbox.client import path_of
from tests.read_api.callers import HISTORY, account, grant, kubeconfig, rule, service
from tests.support.objects import core, unplaced_job

# The proxy refuses loopback addresses, which are all that a sandbox without a node has.
pytestmark = pytest.mark.node


def proxy_to(name):
    return rule("get", "services/proxy", "", resourceNames=[f"{name}:http"])


def job_names(path, space, **options):
    with Client(kubeconfig=path, namespace=space.name, rota_service=space.name, **options) as rota:
        return [job.name for job in rota.jobs().items]


def test_a_token_or_a_certificate_reaches_rota_through_the_proxy(space, tmp_path):
    space.apply(unplaced_job("work"))
    space.ready("jobs", "work")
    member = {"token": account(space, "member", HISTORY, proxy_to(space.name))}
    outsider = {"token": account(space, "outsider", HISTORY)}
    path = tmp_path / "config"
    with pytest.raises(UnavailableError, match=r"there is no Service .* --rota-namespace"):
        job_names(kubeconfig(space, path), space)

    with service(space, space.name, space.name, space.operator.url):
        assert job_names(kubeconfig(space, path, member), space) == ["work"]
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
        assert job_names(certificate, space, server=space.operator.url, rota_namespace=space.name) == ["work"]

        space.operator.kill()
        with pytest.raises(UnavailableError, match="Rota does not answer at the Service"):
            job_names(certificate, space)
        with pytest.raises(UnavailableError, match="no answer from Rota at http"):
            job_names(kubeconfig(space, path, member), space, server=space.operator.url)


@contextmanager
def recording_server(host):
    tokens = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            tokens.extend(filter(None, (self.headers["X-Rota-Token"], self.headers["Authorization"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"hello")

    with ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{host}:{server.server_port}", tokens
        server.shutdown()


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
