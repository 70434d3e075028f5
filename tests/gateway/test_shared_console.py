"""Tests the shared console in a real browser, against a real OpenID provider."""

import json
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.gateway.requests import trigger
from tests.gateway.site import PAGES, bind
from tests.read_api.callers import account, kubeconfig, rule
from tests.support.cli import Cli
from tests.support.objects import resource, run, unplaced_job
from tests.support.waiting import eventually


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
        ("GET", f"/api/matches?{where}&span=1h&pattern=a", None),
        ("GET", "/api/report?namespace=*&span=1h", None),
        ("GET", "/api/jobs?namespace=*", None),
        ("GET", "/api/jobs?namespace=default", None),
    ):
        refusal = site.ask(phone, method, path, body)
        assert (refusal.status, refusal.text[:24]) == (403, '{"message": "You may not'), path
    assert "You may not read logs" in site.ask(phone, "GET", f"/api/log?{where}&name=broken").text

    assert "secret-flow" not in site.ask(phone, "GET", f"/api/audit?{where}&span=1h").text
    space.db.stored_log(attempt := space.status("jobruns", "broken")["podName"])
    space.db.store_log(attempt, b"a secret line")
    (failure,) = json.loads(site.ask(phone, "GET", f"/api/report?{where}&span=1h").text)["items"]
    assert failure["summary"] == "Exit code 3"

    editor = site.open_as("editor", f"{site.url}/#/job/{space.name}/report")
    assert "a secret line" in site.ask(editor, "GET", f"/api/report?{where}&span=1h").text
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


def test_a_decision_needs_the_right_to_approve_that_flow(bare, site):
    flow = resource("JobFlow", "nightly", {"tasks": [{"name": "publish", "jobName": "report"}]})
    bare.apply(unplaced_job("report"), flow, resource("JobFlowRun", "c", {"flowName": "nightly"}))
    reader = "oidc:reader@example.com"
    bind(bare, "repair", "User", reader, rule("get list patch", "jobflows jobflowruns"))
    bind(bare, "other-flow", "User", reader, rule("approve", "jobflows", resourceNames=["other"]))
    decision = {"namespace": bare.name, "name": "c", "task": "publish", "action": "Approve"}

    refusal = site.ask(site.open_as("reader", site.url), "POST", "/api/act", decision)
    assert refusal.status == 403
    assert "approve" in refusal.text
    assert "actions" not in bare.get("jobflowruns", "c")["spec"]

    site.ask(site.open_as("editor", site.url), "POST", "/api/act", decision)
    (action,) = bare.get("jobflowruns", "c")["spec"]["actions"]
    assert (action["action"], action["requestedBy"]) == ("Approve", "oidc:editor@example.com")
