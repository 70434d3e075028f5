"""Tests the shared console in a real browser, against a real OpenID provider."""

import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from sandbox import netns
from sandbox.forward import forwarded
from tests.console.conftest import PATIENCE_MILLISECONDS
from tests.gateway.provider import running_provider
from tests.gateway.requests import send, trigger
from tests.monitoring.inbox import Inbox
from tests.read_api.callers import RBAC, account, kubeconfig, rule
from tests.support.cli import Cli
from tests.support.objects import core, resource, run, unplaced_job
from tests.support.waiting import eventually

GROUPS = {"editor": ["billing"], "reader": [], "stranger": [], "root": ["system:masters"]}
PAGES = {"X-Rota-Key": "none"}


def bind(space, name, subject_kind, subject, *rules):
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
    subjects = [{"kind": subject_kind, "name": subject}]
    space.apply(core("Role", name, apiVersion=RBAC, rules=rules))
    space.apply(core("RoleBinding", name, apiVersion=RBAC, roleRef=reference, subjects=subjects))


@pytest.fixture
def site(bare, start_gateway, browser, tmp_path):
    """Run a provider and two gateway replicas on the host's loopback, where the browser is."""
    if not shutil.which("npm"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs node and npm on the PATH")
    box = bare.box
    with box.host_network(), socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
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
                "oidc_issuer": stack.enter_context(running_provider(f"{url}/auth/callback", GROUPS)),
                "oidc_client_id": "rota",
                "oidc_client_secret": "client-secret",
                "oidc_username_prefix": "oidc:",
                "session_key": "k" * 32,
            }
            start_gateway(port=port, **settings)
            second = start_gateway(**settings)
        expect.set_options(timeout=PATIENCE_MILLISECONDS)

        def open_as(name, link=url, **options):
            context = stack.enter_context(closing(browser.new_context(**options)))
            context.set_default_timeout(PATIENCE_MILLISECONDS)
            (page := context.new_page()).goto(link)
            page.get_by_label("Name").fill(name)
            page.get_by_role("button", name="Continue").click()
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

        yield SimpleNamespace(url=url, open_as=open_as, ask=ask_second_replica, inbox=inbox)


def test_each_user_has_their_own_rights(bare, site, tmp_path):
    space, where = bare, f"namespace={bare.name}"
    flow = resource("JobFlow", "secret-flow", {"tasks": [{"name": "a", "jobName": "report"}]})
    notify = [{"receiver": "hook", "events": ["Failed"]}]
    space.apply(
        unplaced_job("report", notify=notify), flow, trigger("on-upload", "report"), run("broken", "report")
    )
    space.end_pod(space.pod_of("broken"), exit_code=3)
    link = site.inbox.wait("/hook")[0]["data"]["url"]
    token = account(space, "cli", rule("*", "*"))
    rota = Cli(
        KUBECONFIG=kubeconfig(space, tmp_path / "cli", {"token": token}), ROTA_SERVER=space.operator.url
    )
    assert link == f"{site.url}/#/run/{space.name}/broken"
    # Playwright keeps an event loop running in this thread, and the command needs one of its own.
    with ThreadPoolExecutor() as other_thread:
        assert f"In the console: {link}" in other_thread.submit(rota, "why broken").result().stdout

    phone = site.open_as("reader", link, viewport={"width": 360, "height": 740}, is_mobile=True)
    expect(phone.get_by_role("heading", level=1)).to_have_text("broken")
    fits = "[document.documentElement, ...document.querySelectorAll('.jobs .scroll')].every(e => e.scrollWidth <= 360)"
    assert phone.evaluate(fits)
    phone.get_by_role("link", name="Jobs").first.click()
    expect(phone.locator(".jobs tbody tr")).to_have_count(1)
    assert phone.evaluate(fits)
    job = {"namespace": space.name, "name": "report"}
    for method, path, body in (
        ("POST", "/api/start", job),
        ("POST", "/api/pause", job | {"kind": "Job", "length": "1h"}),
        ("GET", f"/api/job?{where}&name=secret-flow&kind=JobFlow", None),
        ("GET", f"/api/history?{where}&kind=JobFlow", None),
        ("GET", "/api/jobs?namespace=*", None),
        ("GET", "/api/jobs?namespace=default", None),
    ):
        refusal = site.ask(phone, method, path, body)
        assert (refusal.status, refusal.text[:24]) == (403, '{"message": "You may not'), path
    assert "You may not read stored logs" in site.ask(phone, "GET", f"/api/log?{where}&name=broken").text

    editor = site.open_as("editor", f"{site.url}/#/job/{space.name}/report")
    expect(editor.locator(".identity")).to_have_text("oidc:editor@example.com")
    expect(editor.get_by_text("on-upload")).to_be_visible()
    started = json.loads(site.ask(editor, "POST", "/api/start", job).text)["name"]
    assert site.ask(editor, "POST", "/api/pause", job | {"kind": "Job", "length": "1h"}).status == 200
    assert space.get("jobruns", started)["spec"]["requestedBy"] == "oidc:editor@example.com"
    assert (
        space.wait("jobs", "report", lambda status: "pause" in status)["pause"]["by"]
        == "oidc:editor@example.com"
    )
    for headers in ({}, PAGES | {"Origin": "https://elsewhere.example"}):
        assert site.ask(editor, "POST", "/api/start", job, headers).status == 403
    (cookie,) = (cookie for cookie in editor.context.cookies() if "rota" in cookie["name"])
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")
    space.kubectl("delete", "rolebinding", "editors")
    eventually(lambda: site.ask(editor, "GET", f"/api/jobs?{where}").status == 403)
    editor.get_by_role("button", name="Sign out").click()
    expect(editor.get_by_text("You are not signed in")).to_be_visible()
    assert site.ask(editor, "GET", "/api/session").status == 401

    stranger = site.open_as("stranger")
    assert json.loads(site.ask(stranger, "GET", "/api/session").text)["namespaces"] == []
    assert site.ask(stranger, "GET", "/auth/callback?code=a&state=b").status == 400
    expect(site.open_as("root").get_by_text("The name system:masters is refused")).to_be_visible()
