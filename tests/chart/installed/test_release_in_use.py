"""Uses an installed release through the examples, the CLI, the gateway and Prometheus.

The test of Prometheus comes after those that cause the series that it looks for. The test of the shared console comes
last, because it upgrades the release.
"""

import json
import re
import sys
from functools import partial

import yaml
from playwright.sync_api import expect

from sandbox import commands
from sandbox.client import path_of
from sandbox.tools import Tools
from tests.chart.helm import ROOT, Helm
from tests.chart.installed.ingress import published_gateway
from tests.chart.installed.shared import HOME, MARKS, bind, may
from tests.chart.prometheus import scraping
from tests.console.pages import button, confirm, log_lines, region
from tests.gateway.provider import entra_groups, sign_in
from tests.gateway.requests import TOKEN, send, trigger
from tests.support.cli import Cli
from tests.support.mutating import mutating
from tests.support.objects import UNTIL_TOLD, core, instant, job, resource, run, schedule, unplaced_job
from tests.support.waiting import eventually
from tests.support.workers import apply_worker

pytestmark = MARKS


def rota(space, *arguments, kubeconfig=None, check=True):
    command = (sys.executable, "-m", "rota", *arguments, "--namespace", space.name)
    return commands.run(*command, env={"KUBECONFIG": str(kubeconfig or space.box.kubeconfig)}, check=check)


def kubeconfig_with_token(space, account, role, directory):
    space.apply(core("ServiceAccount", account))
    space.kubectl(
        "create", "rolebinding", account, f"--clusterrole={role}", f"--serviceaccount={space.name}:{account}"
    )
    config = json.loads(space.box.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": space.kubectl("create", "token", account).stdout.strip()}
    (directory / account).write_text(json.dumps(config))
    return directory / account


def test_two_replicas_run_under_the_restricted_profile_and_pass_helm_test(release):
    pods = release.pods("operator") + release.pods("postgresql")
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0, 0, 0]
    assert all(pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"] for pod in pods)
    log = release.log()
    assert "Leading" in log, "the operator's log could not be read"
    # Without this check, periodic lists would hide broken watches, and only make Rota slow.
    assert "The watches failed" not in log
    assert "leads, reaches its database" in release.helm("test", "rota", "--logs").stdout
    assert release.kubectl("get", "pdb/rota", "-o=jsonpath={.status.disruptionsAllowed}").stdout == "1"
    assert (
        "Slots in use"
        in release.kubectl("get", "--raw", path_of("services", HOME, "https:rota:https/proxy/")).stdout
    )


def test_the_examples_run_with_the_charts_own_rights(release, space):
    space.kubectl("apply", "-f", ROOT / "examples", "-f", ROOT / "examples/flows")
    rota(space, "flow", "release", "january", "close-period")
    space.running("transfer-1", "debit")
    space.patch("jobruns", "transfer-1", spec={"stop": "Graceful"})

    bodies = [
        body for path in (ROOT / "examples").glob("*.yaml") for body in yaml.safe_load_all(path.read_text())
    ]
    phases = {}
    for kind, name in ((body["kind"], body["metadata"]["name"]) for body in bodies):
        if kind == "JobRun":
            phases[name] = space.finished(name)["phase"]
        elif kind != "JobFlowRun":
            space.ready(f"{kind.lower()}s", name)
    assert (phases.pop("transfer-1"), phases.pop("index-document-42")) == ("Stopped", "Warning")
    assert set(phases.values()) == {"Succeeded"}
    space.finished(space.wait("jobs", "hello", lambda status: "lastSuccessTime" in status)["lastRun"]["name"])
    assert space.finished("january", "jobflowruns")["phase"] == "Succeeded"
    released = "rota.dev/job=on-the-second,!rota.dev/held"
    eventually(
        lambda: [
            pod
            for pod in space.list("pods", released)
            if pod["spec"].get("initContainers") and pod["status"]["phase"] == "Succeeded"
        ]
    )
    assert space.events("export-a1")
    eventually(lambda: "Exporting for tenant-a" in release.db.text_of_all_logs())
    metrics = "".join(release.fetch(pod, "/metrics") for pod in release.pods("operator"))
    assert 'code="200"' in metrics
    assert 'code="403"' not in metrics


def test_a_pod_reports_through_the_service_and_the_receivers_are_told(release, space, inbox):
    report = (
        'until wget -qO- --header "Authorization: Bearer $(cat /var/run/rota/token)"'
        """ --post-data '{"outputs": {"ROWS": 12}}' "$ROTA_REPORT_URL"; do sleep 1; done; """
    )
    notify = [{"receiver": name, "events": ["Stopped"]} for name in ("hook", "chat")]
    space.apply(job("talk", report + UNTIL_TOLD, notify=notify), run("once", "talk", ttlAfterFinished="1s"))
    space.running("once")
    space.patch("jobruns", "once", spec={"stop": "Graceful"})

    data = inbox.wait("/hook")[0]["data"]
    assert (data["outputs"], data["reason"]) == ({"ROWS": 12}, "StoppedBySignal")
    assert data["logTail"].endswith("hello\nbye\n")
    assert "talk" in inbox.wait("/chat")[0]["title"]
    eventually(lambda: space.get("jobruns", "once") is None)


def test_the_cli_reads_history_and_stored_logs_with_a_token_and_with_a_certificate(space, tmp_path):
    viewer = kubeconfig_with_token(space, "viewer", "view", tmp_path)
    starter = kubeconfig_with_token(space, "starter", "rota-run", tmp_path)
    space.apply(job("report", "echo forty-two"))
    rota(space, "run", "report", "--name", "once", "--wait", kubeconfig=starter)
    eventually(lambda: "forty-two" in rota(space, "logs", "once", check=False).stdout)
    assert space.get("jobruns", "once")["spec"]["requestedBy"].endswith(f":{space.name}:starter")
    space.delete("jobruns", "once")
    space.kubectl("delete", "pods", "--all")

    for kubeconfig in (viewer, space.box.kubeconfig):
        assert re.search("once .*Succeeded", rota(space, "history", "report", kubeconfig=kubeconfig).stdout)
        assert rota(space, "logs", "once", kubeconfig=kubeconfig).stdout == "forty-two\n"
    assert "report" in rota(space, "status", kubeconfig=viewer).stdout
    refused = rota(space, "logs", "once", kubeconfig=starter, check=False)
    assert (refused.stdout, "jobruns.rota.dev/log" in refused.stderr) == ("", True)


def user_without_token(box, directory, user, *groups):
    """Return `rota` for a kubeconfig that has a certificate, and only the rights of this user and these groups."""
    config = json.loads(box.kubeconfig.read_text())
    config["users"][0]["user"] |= {"as": user, "as-groups": groups}
    (directory / user).write_text(json.dumps(config))
    return Cli(KUBECONFIG=str(directory / user))


def test_a_team_with_certificates_reads_only_its_own_namespace(box, space, tmp_path):
    bind(space, "rota-edit", "stranger", "analyst")
    eventually(lambda: may(space, "stranger", "list", "jobs.rota.dev"))
    stranger = user_without_token(box, tmp_path, "stranger")
    analyst = user_without_token(box, tmp_path, "analyst", "analysts")

    assert "rbac.proxySubjects" in stranger(f"status -n {space.name}", exits=1).stderr
    assert analyst.json("history -n default") == {"items": []}
    elsewhere = analyst(f"history -n {space.name}", exits=1).stderr
    assert f"create a rota-viewer in the namespace {space.name}" in elsewhere
    assert "rbac.viewerTokenSubjects" in analyst("history -A", exits=1).stderr
    assert not may(space, "system:serviceaccount:default:rota-viewer", "list", "jobruns.rota.dev")
    assert "no delivery is failing" in rota(space, "doctor").stdout


def test_behind_a_firewall_only_a_caller_who_may_forward_ports_reads_history(box, release, space, tmp_path):
    """A second Service leads to a port of the operator's pods for which the sandbox's network drops packets."""
    viewer = Cli(KUBECONFIG=str(kubeconfig_with_token(space, "viewer", "view", tmp_path)))
    release.kubectl(
        "expose",
        "deployment/rota",
        "--name=blocked",
        "--port=10251",
        "--labels=a=b",
        "--overrides",
        '{"spec": {"ports": [{"name": "https", "port": 10251}]}}',
    )
    release.kubectl("create", "role", "blocked", "--verb=get", "--resource=services/proxy")
    release.kubectl(
        "create", "rolebinding", "blocked", "--role=blocked", f"--serviceaccount={space.name}:viewer"
    )
    space.apply(unplaced_job("report"), run("once", "report"))
    space.pod_of("once")
    nft = partial(commands.run, box.tool("nft"), env=Tools.from_environment().node_environment())
    nft("table ip firewall { chain out { type filter hook output priority 0; tcp dport 10251 drop; }; }")
    history = f"history -n {space.name} --rota-namespace {HOME} --rota-service blocked"

    refusal = viewer(history, exits=1).stderr
    forwarded = Cli(KUBECONFIG=str(box.kubeconfig))(history).stdout

    assert all(words in refusal for words in ("firewall rule", "containerPort"))
    assert "forward" not in refusal
    assert "once" in forwarded


def test_the_database_asks_for_its_password_on_localhost(release):
    def connect(*options):
        command = ("psql", "--no-password", "-U", "rota", *options, "-c", "SELECT 1")
        return release.kubectl("exec", "rota-postgresql-0", "--", *command, check=False).stderr

    assert "no password supplied" in connect("-h", "127.0.0.1")
    assert connect() == ""


def test_the_gateway_starts_runs_and_can_do_little_else(release, space, tmp_path):
    def add_marks(body):
        for field in ("labels", "annotations"):
            body["metadata"].setdefault(field, {})["example.com/cost-center"] = "42"

    space.apply(unplaced_job("report"), trigger("hook", "report"))
    address = release.kubectl("get", "service/rota-gateway", "-o=jsonpath={.spec.clusterIP}").stdout
    headers = {"Authorization": f"Bearer {TOKEN}"}
    post = partial(send, f"http://{address}", "POST", f"/hooks/{space.name}/hook", "{}", headers)
    with mutating(space, tmp_path, "jobruns", add_marks):
        name = eventually(lambda: json.loads(post().text).get("run"))
    assert space.get("jobruns", name)["metadata"]["labels"]["example.com/cost-center"] == "42"
    space.wait("jobtriggers", "hook", lambda status: status.get("lastEvent", {}).get("run") == name)
    assert send(f"http://{address}", "GET", "/api/session", headers={"X-Rota-Key": "none"}).status == 401
    assert 'code="202"' in send(f"http://{address}:8281", "GET", "/metrics").text
    gateway = f"system:serviceaccount:{HOME}:rota-gateway"

    def refusal(*arguments, **options):
        return space.kubectl(*arguments, f"--as={gateway}", check=False, **options).stderr

    def patch(target, **change):
        return refusal("patch", target, "--type=merge", "-p", json.dumps(change))

    def create(name, metadata=None, **spec):
        body = resource("JobRun", name, {"jobName": "report", **spec}, **metadata or {})
        return refusal("create", "-f", "-", input=json.dumps(body))

    for until in (instant(3600), None):
        assert patch("rjob/report", metadata={"annotations": {"rota.dev/paused-until": until}}) == ""
    assert patch(f"rrun/{name}", spec={"stop": "Force"}) == create("for-ana", requestedBy="ana") == ""
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "a"}
    for refused in (
        patch("rjob/report", spec={"suspend": True}),
        patch("rjob/report", metadata={"labels": {"a": "b"}}),
        patch("rjob/report", metadata={"annotations": {"a": "b"}}),
        patch("rjob/report", metadata={"ownerReferences": [owner]}),
        create("a", {"annotations": {"rota.dev/identity": "{}"}}),
        create("a", {"labels": {"rota.dev/schedule": "nightly"}}),
        create("b", serviceAccountName="admin"),
    ):
        assert "the gateway may" in refused
    rights = (("create", "pods"), ("get", "secrets"), ("impersonate", "users"), ("create", "jobs.rota.dev"))
    assert [right for right in rights if may(space, gateway, *right)] == []


def test_prometheus_scrapes_it_and_has_every_series_that_rules_and_dashboard_name(box, space, tmp_path):
    parts = {name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "dashboard")}
    rendered, totals = (
        Helm(tmp_path).render(metrics=parts | {"perJob": per_job}) for per_job in (True, False)
    )
    expressions = [
        *(
            rule["expr"]
            for variant in (rendered, totals)
            for rule in variant.only("PrometheusRule")["spec"]["groups"][0]["rules"]
        ),
        *dashboard_queries(json.loads(rendered.only("ConfigMap", "rota-dashboard")["data"]["rota.json"])),
    ]
    selectors = {
        selector for text in expressions for selector in re.findall(r"\b(?:rota|process)_\w+(?:{.*?})?", text)
    }
    cause_every_kind_of_trouble(space)
    apply_worker(space)

    with scraping(
        box, tmp_path, rendered.only("ServiceMonitor"), rendered.only("PrometheusRule")
    ) as prometheus:

        def absent():
            return [selector for selector in selectors if not prometheus.query(selector)]

        eventually(lambda: not absent(), describe=absent)
        for expression in expressions:
            prometheus.query(expression)  # This raises if Prometheus refuses the expression.
        eventually(lambda: len(prometheus.query("up == 1")) == 2)
        (running,) = prometheus.query(f'rota_job_running_runs{{namespace="{space.name}",name="slow"}}')
        assert running["value"][1] == "1"
        missed = (
            f'ALERTS{{alertname="RotaTicksMissed",alertstate="firing",namespace="{space.name}",name="slow"}}'
        )
        eventually(lambda: prometheus.query(missed))
        eventually(lambda: not prometheus.query('ALERTS{alertname="RotaNoLeader"}'))
    space.client.send("DELETE", "/api/v1/nodes/dead")


def dashboard_queries(dashboard):
    variables = {"$__rate_interval": "1m", "$__range": "1h", "$namespace": ".*", "$name": ".*"}
    texts = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
    lookups = (
        re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])
        for variable in dashboard["templating"]["list"]
    )
    texts += [found[1] for found in lookups if found]
    return [re.sub(r"\$\w+", lambda found: variables[found[0]], text) for text in texts]


def cause_every_kind_of_trouble(space):
    space.apply(unplaced_job("slow", finishWithin="1s", concurrency={"policy": "Queue"}), run("good", "slow"))
    space.end_pod(space.pod_of("good"))
    space.apply(run("endless", "slow"))
    space.pod_of("endless")
    space.apply(
        run("waiting", "slow"),
        schedule("missed", "slow", every="2s", startDeadline="1s"),
        schedule("typo", "slow", cron="61 * * * *"),
    )
    # Once three of these runs have succeeded, Rota expects the last ones to be late.
    space.apply(job("crowded", "sleep 2", finishWithin="1m", concurrency={"policy": "Queue"}))
    space.apply(*(run(f"crowded-{number}", "crowded") for number in range(50)))
    space.apply(resource("JobPool", "closed", {"limit": 0}))
    space.apply(
        unplaced_job("refused", pod={"serviceAccountName": "absent"}, stuckAfter="1s"),
        schedule("overlapping", "refused", every="2s"),
    )
    on_dead_node = {"nodeName": "dead", "terminationGracePeriodSeconds": 1}
    space.client.apply(core("Node", "dead", spec={"unschedulable": True}))
    space.apply(
        unplaced_job("stranded", pod=on_dead_node, lostNodeTimeout="Never"), run("stranded", "stranded")
    )
    space.delete("pods", space.pod_of("stranded")["metadata"]["name"])


def test_the_shared_console_on_two_pods_behind_tls(release, space, tmp_path):
    groups = entra_groups(200)
    space.kubectl("create", "rolebinding", "team", "--clusterrole=rota-edit", f"--group={groups[-1]}")
    with published_gateway(release, tmp_path, {"ada": {"groups": groups}}) as site:
        page = site.browser.new_page()
        page.goto(site.url)
        sign_in(page, "ada")
        page.get_by_role("link", name="Jobs", exact=True).click()
        expect(page.get_by_text(f"No Jobs in {space.name}")).to_be_visible()
        expect(page.get_by_label("Namespace").get_by_role("option")).to_have_text([space.name, "Another…"])

        space.apply(job("talk", "trap 'echo bye; exit 0' TERM; echo hello; while true; do sleep 0.1; done"))
        button(page, "Run talk").click()
        confirm(page, "Run")
        expect(log_lines(page)).to_have_text(["hello"])
        expect(region(page, "Log")).to_contain_text("Live")
        expect(page.get_by_role("alert")).to_have_count(0)
        # This goes through the API server's proxy, for an account that has no rights on pods.
        viewer = kubeconfig_with_token(space, "viewer", "rota-view", tmp_path)
        assert rota(space, "logs", "talk", kubeconfig=viewer).stdout == "hello\n"
        button(page, "Stop").click()
        confirm(page, "Stop")
        expect(log_lines(page)).to_have_text(["hello", "bye"])
        expect(region(page, "Details")).to_contain_text("gracefully, by ada@example.com")

        button(page, "Sign out").click()
        expect(button(page, "End")).to_be_visible()
        page.goto(site.url)
        expect(page.get_by_text("You are signed out")).to_be_visible()
        assert len(site.pods_that_answered()) == 2
