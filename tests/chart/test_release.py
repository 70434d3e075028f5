"""Tests the real image and the chart on a cluster.

The tests share one release, so those that disturb it come last.
"""

import json
import re
import shutil
import sys
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise

import pytest
import yaml

from sandbox import Sandbox, commands
from sandbox.client import path_of
from sandbox.tools import Tools
from tests.chart.helm import CHART, ROOT, Helm
from tests.chart.prometheus import scraping
from tests.chart.release import Release
from tests.gateway.requests import TOKEN, send, trigger
from tests.monitoring.inbox import Inbox
from tests.support.cli import Cli
from tests.support.objects import UNTIL_TOLD, core, instant, job, resource, run, schedule, unplaced_job
from tests.support.space import Space
from tests.support.waiting import eventually

pytestmark = [
    pytest.mark.node,
    pytest.mark.own_cluster,
    pytest.mark.xdist_group("chart"),
    pytest.mark.timeout(
        1500
    ),  # The first build of the image installs every dependency and compiles the gate.
]

HOME = "rota-system"


@pytest.fixture(scope="module")
def box():
    with Sandbox.start() as box:
        box.ensure_postgres_image()
        box.enter_network()
        yield box


@pytest.fixture(scope="module")
def inbox(box):
    with closing(Inbox(box.host_address)) as inbox:
        yield inbox


@pytest.fixture(scope="module")
def shared_release(box, inbox, tmp_path_factory):
    receivers = {
        "hook": inbox.webhook("/hook"),
        "chat": {"apprise": {"urls": [f"json://{inbox.address}/chat"]}},
    }
    return Release(
        box,
        tmp_path_factory.mktemp("helm"),
        HOME,
        receivers=receivers,
        admissionPolicy={"exemptUsers": ["portal"]},
        containerPort=10250,
        gateway={
            "enabled": True,
            "replicaCount": 1,
            "url": "https://rota.example.com",
            "oidc": {"issuer": "https://issuer.invalid", "clientId": "rota", "existingSecret": "sign-in"},
        },
        rbac={
            "proxySubjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
            "namespaceViewers": {"default": [{"kind": "Group", "name": "analysts"}]},
        },
        networkPolicy={"enabled": True},
    )


@pytest.fixture
def release(shared_release):
    if not shared_release.installed:
        secret = json.dumps(core("Secret", "sign-in", stringData={"sessionKey": "k" * 32}))
        shared_release.kubectl("apply", "-f", "-", input=secret)
        shared_release.install()
    yield shared_release
    print(shared_release.describe())


@pytest.fixture
def space(box, release, tmp_path):
    with closing(Space(box, tmp_path)) as space:
        yield space


def bind(space, role, *users):
    space.kubectl(
        "create", "rolebinding", role, f"--clusterrole={role}", *(f"--user={user}" for user in users)
    )


def may(space, user, *action):
    return space.kubectl("auth", "can-i", f"--as={user}", *action, check=False).returncode == 0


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
        in release.kubectl("get", "--raw", path_of("services", HOME, "rota:http/proxy/")).stdout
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
    assert f"rbac.namespaceViewers for the namespace {space.name}" in elsewhere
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
        '{"spec": {"ports": [{"name": "http", "port": 10251}]}}',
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


def test_the_roles_give_what_they_say_and_no_more(release, space):
    for role in ("view", "edit", "admin", "rota-run"):
        bind(space, role, role)
    operator, logs = f"system:serviceaccount:{HOME}:rota", ("jobruns.rota.dev", "--subresource=log")
    allowed = [
        ("view", "list", "jobschedules.rota.dev"),
        ("view", "get", *logs),
        ("edit", "create", "jobs.rota.dev"),
        ("admin", "patch", "jobruns.rota.dev"),
        ("rota-run", "create", "jobruns.rota.dev"),
    ]
    refused = [
        ("view", "create", "jobruns.rota.dev"),
        ("edit", "patch", "jobruns.rota.dev", "--subresource=status"),
        ("rota-run", "create", "jobs.rota.dev"),
        ("rota-run", "patch", "jobruns.rota.dev"),
        ("rota-run", "get", *logs),
        ("view", "get", "services/other", "--subresource=proxy"),
        (operator, "get", "secrets"),
        (operator, "patch", "jobs.rota.dev"),
    ]

    eventually(lambda: all(may(space, *permission) for permission in allowed))
    assert [permission for permission in refused if may(space, *permission)] == []


def test_the_gateway_starts_runs_and_can_do_little_else(release, space):
    space.apply(unplaced_job("report"), trigger("hook", "report"))
    address = release.kubectl("get", "service/rota-gateway", "-o=jsonpath={.spec.clusterIP}").stdout
    headers = {"Authorization": f"Bearer {TOKEN}"}
    post = partial(send, f"http://{address}", "POST", f"/hooks/{space.name}/hook", "{}", headers)
    name = eventually(lambda: json.loads(post().text).get("run"))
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
        create("b", serviceAccountName="admin"),
    ):
        assert "the gateway may" in refused
    rights = (("create", "pods"), ("get", "secrets"), ("impersonate", "users"), ("create", "jobs.rota.dev"))
    assert [right for right in rights if may(space, gateway, *right)] == []


def test_a_false_requested_by_is_refused(release, space):
    def create(user, name, **spec):
        body = json.dumps(run(name, "absent", **spec))
        return space.kubectl("create", f"--as={user}", "-f", "-", input=body, check=False).stderr

    bind(space, "edit", "ana", "ben", "portal")
    eventually(lambda: may(space, "ana", "create", "jobruns.rota.dev"))

    assert "requestedBy must be your own username, ana, or be left out" in create(
        "ana", "a", requestedBy="ben"
    )
    assert create("ana", "own", requestedBy="ana") == create("ana", "unsigned") == ""
    assert create("portal", "for-ben", requestedBy="ben") == ""
    space.kubectl("patch", "--as=ben", "rrun/own", "--type=merge", "-p", '{"spec": {"stop": "Force"}}')
    assert space.finished("own")["phase"] == "Stopped"


def test_only_an_author_of_jobs_may_write_an_inline_template_or_a_workspace(space):
    def apply(user, name, **spec):
        body = json.dumps(resource("JobFlow", name, {"tasks": [{"name": "a", "jobName": "absent"}]} | spec))
        return space.kubectl("apply", f"--as={user}", "-f", "-", input=body, check=False).stderr

    space.kubectl("create", "role", "flows", "--verb=get,create,patch", "--resource=jobflows.rota.dev")
    space.kubectl("create", "rolebinding", "flows", "--role=flows", "--user=flo")
    bind(space, "edit", "ana")
    eventually(
        lambda: may(space, "ana", "create", "jobs.rota.dev") and may(space, "flo", "create", "jobflows")
    )
    inline = [{"name": "b", "template": job("any")["spec"]["template"]}]
    claim = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
    workspace = {"mountPath": "/work", "volumeClaimTemplate": claim}

    assert apply("flo", "f") == ""
    for powerful in ({"tasks": inline}, {"finally": inline}, {"workspace": workspace}):
        assert "only if you may also create Jobs" in apply("flo", "f", **powerful)
    assert apply("ana", "f", tasks=inline, workspace=workspace) == ""
    assert apply("flo", "f", tasks=inline, workspace=workspace, description="edited") == ""
    space.apply(resource("JobFlowRun", "c", {"flowName": "f"}))
    eventually(lambda: space.list("persistentvolumeclaims"))
    space.delete("jobflowruns", "c")


def test_only_newly_appended_actions_must_be_the_callers(space):
    def append(user, named):
        action = {"task": "load", "action": "Release", "requestedBy": named}
        patch = json.dumps([{"op": "add", "path": "/spec/actions/-", "value": action}])
        return space.kubectl(
            "patch", f"--as={user}", "rcycle/long", "--type=json", "-p", patch, check=False
        ).stderr

    bind(space, "edit", "ana", "ben")
    eventually(lambda: may(space, "ana", "create", "jobflowruns.rota.dev"))
    # This is nearly as many as a cycle may have. The policy must stay within the API server's cost budget.
    actions = [{"task": "load", "action": "Release", "requestedBy": "ana"}] * 998
    cycle = json.dumps(resource("JobFlowRun", "long", {"flowName": "absent", "actions": actions}))

    assert (
        "your own username, ben"
        in space.kubectl("create", "--as=ben", "-f", "-", input=cycle, check=False).stderr
    )
    space.kubectl("create", "--as=ana", "-f", "-", input=cycle)
    assert "your own username, ben" in append("ben", "ana")
    assert append("ben", "ben") == append("ana", "ana") == ""
    space.delete("jobflowruns", "long")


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


def test_an_upgrade_during_an_every_second_schedule_loses_and_doubles_nothing(release, space, tmp_path):
    def uids(component):
        return {pod["metadata"]["uid"] for pod in release.pods(component)}

    def password():
        return release.kubectl("get", "secret/rota-postgresql", "-o=jsonpath={.data.password}").stdout

    watch = space.watch_pods(end_at_once=True)
    space.apply(unplaced_job("clock", concurrency={"policy": "Allow"}), schedule("tick", "clock", every="1s"))
    eventually(lambda: watch.created)
    operators, database = uids("operator"), (uids("postgresql"), password())
    # kubectl now owns the number of replicas, which Helm 4 would report as a conflict.
    release.kubectl("scale", "deployment/rota", "--replicas=1")

    release.install(next_version(tmp_path), podAnnotations={"example.com/revision": "2"})
    upgraded = instant(1)
    eventually(lambda: max(watch.values("ROTA_SCHEDULED_TIME")) > upgraded)
    space.patch("jobschedules", "tick", spec={"suspend": True})
    last = space.wait("jobschedules", "tick", observedGeneration=2)["lastScheduleTime"]
    space.wait("jobs", "clock", lambda _: last in watch.values("ROTA_SCHEDULED_TIME"), running=0, queued=0)

    times = sorted(map(datetime.fromisoformat, watch.values("ROTA_SCHEDULED_TIME")))
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(seconds=1)}
    assert not operators & uids("operator")
    assert len(uids("operator")) == 1
    assert (uids("postgresql"), password()) == database
    assert "Newer." in release.kubectl("get", "crd/jobs.rota.dev", "-o=json").stdout


def next_version(directory):
    chart = shutil.copytree(CHART, directory / "rota")
    changes = {
        "Chart.yaml": (r"(?m)^version: .*", "version: 99.0.0"),
        "templates/crds/jobs.yaml": ("The desired state, which you write.", "Newer."),
    }
    for name, (old, new) in changes.items():
        (chart / name).write_text(re.sub(old, new, (chart / name).read_text()))
    return chart


def test_a_restored_backup_brings_history_back_and_runs_nothing_again(release, space):
    watch = space.watch_pods(end_at_once=True)
    space.apply(unplaced_job("report"), run("before", "report"))
    space.finished("before")
    space.delete("jobruns", "before")
    dump = release.kubectl("exec", "rota-postgresql-0", "--", "pg_dump", "-U", "rota", "rota").stdout
    space.apply(run("after", "report"))
    space.finished("after")

    release.kubectl("scale", "deployment/rota", "--replicas=0")
    eventually(lambda: not release.pods("operator"))
    for command in (("dropdb", "--force"), ("createdb",), ("psql", "-1", "-v", "ON_ERROR_STOP=1", "-f", "-")):
        given = dump if command[0] == "psql" else ""
        release.kubectl("exec", "-i", "rota-postgresql-0", "--", *command, "-U", "rota", "rota", input=given)
    release.kubectl("scale", "deployment/rota", "--replicas=2")
    release.wait_for_leader()

    space.apply(run("restored", "report"))
    space.finished("restored")
    assert watch.values("ROTA_RUN") == ["before", "after", "restored"]
    assert release.db.phase_of_run(space.name, "before") == "Succeeded"


def test_after_uninstall_the_objects_stay_and_their_namespace_deletes(box, release, tmp_path):
    space = Space(box, tmp_path)
    space.apply(unplaced_job("report"), schedule("daily", "report", cron="@daily"), run("open", "report"))
    space.apply(resource("JobCalendar", "days", {}))
    space.pod_of("open")

    release.uninstall()

    assert space.get("jobs", "report")
    assert "rota" not in box.kubectl("get", "clusterroles,validatingadmissionpolicies", "-o=name").stdout
    box.kubectl("delete", "namespace", space.name, "--timeout=120s")
    assert space.client.get(path_of("namespaces", name=space.name)) is None


def test_two_namespaced_releases_each_serve_only_their_own(box, shared_release, tmp_path):
    """One release reuses the volume of an uninstalled release, which knows other namespaces.

    The other has an external database.
    """
    if shared_release.installed:
        shared_release.uninstall()
    first, second, unserved = (Space(box, tmp_path) for _ in range(3))
    shared_release.install(watchNamespaces=[first.name], replicaCount=1, gateway={"enabled": False})
    url = box.postgres.create_database(host=box.host_address)
    second.apply(core("Secret", "database", stringData={"uri": url}))
    tenant = Release(box, tmp_path, second.name, externalDatabase={"existingSecret": "database"})
    tenant.install(
        watchNamespaces=[second.name],
        replicaCount=1,
        crds={"enabled": False},
        admissionPolicy={"enabled": False},
        rbac={"userRoles": False, "reviews": False},
    )

    hardened = {"runAsUser": 1000, "runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    for space in (unserved, first, second):
        body = job("report", pod={"securityContext": hardened})
        confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        body["spec"]["template"]["spec"]["containers"][0]["securityContext"] = confined
        space.apply(body, run("once", "report"))
    assert [space.finished("once")["phase"] for space in (first, second)] == ["Succeeded"] * 2
    assert (len(first.pods()), len(second.pods()), unserved.status("jobruns", "once")) == (1, 1, {})
    operator = f"system:serviceaccount:{HOME}:rota"
    assert not may(unserved, operator, "list", "pods")
    for space, code in ((first, 0), (unserved, 1)):
        assert (
            space.kubectl("get", "namespace", space.name, f"--as={operator}", check=False).returncode == code
        )
    for log in (tenant.log(), shared_release.log()):
        assert "Leading" in log, "the operator's log could not be read"
        assert "forbidden" not in log
    for installed in (tenant, shared_release):
        installed.uninstall()
