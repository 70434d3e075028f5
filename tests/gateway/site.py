"""Runs the shared console with a real OpenID provider, for tests in a real browser."""

import json
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from sandbox import netns
from sandbox.addresses import free_ports
from sandbox.forward import forwarded
from tests.console.conftest import PATIENCE_MILLISECONDS
from tests.gateway.provider import entra_groups, installed, running_provider, sign_in
from tests.gateway.requests import send
from tests.monitoring.inbox import Inbox
from tests.read_api.callers import RBAC, account, rule
from tests.support.objects import core

CLAIMS = {
    "editor": {"groups": ["billing"]},
    "root": {"groups": ["system:masters"]},
    "overage": {
        "_claim_names": {"groups": "src1"},
        "_claim_sources": {"src1": {"endpoint": "https://graph.invalid"}},
    },
    "hasgroups": {"hasgroups": True},
    "crowded": {"groups": entra_groups(400)},
}
PAGES = {"X-Rota-Key": "none"}


def bind(space, name, subject_kind, subject, *rules):
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
    subjects = [{"kind": subject_kind, "name": subject}]
    space.apply(core("Role", name, apiVersion=RBAC, rules=rules))
    space.apply(core("RoleBinding", name, apiVersion=RBAC, roleRef=reference, subjects=subjects))


@pytest.fixture
def site(bare, start_gateway, browser, tmp_path):
    """Run a provider and two gateway replicas on the host's loopback, where the browser is."""
    box = bare.box
    with box.host_network():
        (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    bind(bare, "editors", "Group", "billing", rule("*", "*"))
    bind(bare, "readers", "User", "oidc:reader@example.com", rule("get list", "jobs jobruns"))
    token = account(
        bare,
        "console",
        rule("*", "*"),
        everywhere=[rule("create", "subjectaccessreviews", "authorization.k8s.io")],
    )
    with ExitStack() as stack:
        inbox = stack.enter_context(closing(Inbox("127.0.0.1")))
        (receivers := tmp_path / "receivers").write_text(json.dumps({"hook": inbox.webhook("/hook")}))
        operator = bare.start_operator(host="127.0.0.1", gateway_url=url, receivers_file=receivers)
        config = json.loads(stack.enter_context(box.published()).read_text())
        config["users"][0]["user"] = {"token": token}
        (tmp_path / "published").write_text(json.dumps(config))
        with box.host_network():
            inside = netns.of_process(operator.process.pid)
            operator_port = stack.enter_context(
                forwarded(int(operator.url.rpartition(":")[2]), outside=netns.ORIGINAL, inside=inside)
            )
            settings = {
                "kubeconfig": tmp_path / "published",
                "server": f"http://127.0.0.1:{operator_port}",
                "gateway_url": url,
                "oidc_issuer": stack.enter_context(
                    running_provider(installed(), f"{url}/auth/callback", CLAIMS)
                ),
                "oidc_client_id": "rota",
                "oidc_client_secret": "client-secret",
                "oidc_username_prefix": "oidc:",
                "session_key": "k" * 32,
            }
            first = start_gateway(port=port, **settings)
            second = start_gateway(**settings)
        script_errors = []
        expect.set_options(timeout=PATIENCE_MILLISECONDS)

        def new_browser(**options):
            context = stack.enter_context(closing(browser.new_context(**options)))
            context.set_default_timeout(PATIENCE_MILLISECONDS)
            context.on("weberror", lambda error: script_errors.append(error.error.stack))
            return context

        def open_as(name, link=url, **options):
            (page := new_browser(**options).new_page()).goto(link)
            sign_in(page, name)
            page.wait_for_url(f"{url}/**")
            return page

        def ask_second_replica(page, method, path, body=None, headers=PAGES):
            cookie = "; ".join(
                f"{cookie['name']}={cookie['value']}"
                for cookie in page.context.cookies()
                if "rota" in cookie["name"]
            )
            with box.host_network():
                return send(second.url, method, path, body and json.dumps(body), {"Cookie": cookie} | headers)

        def start_without_provider():
            with box.host_network():
                return start_gateway(**settings | {"oidc_issuer": f"{url}/no-provider"})

        yield SimpleNamespace(
            url=url,
            gateway=first,
            new_browser=new_browser,
            open_as=open_as,
            ask=ask_second_replica,
            inbox=inbox,
            start_without_provider=start_without_provider,
        )
        assert script_errors == []
