"""Installs the chart with no values but its image, and checks that it is private and can be recovered."""

import base64
import itertools
import json
import re

import pytest
import yaml

from rota.resources.revision import REVISION, revision_field
from tests.chart.helm import ROOT
from tests.chart.installed.shared import HOME, MARKS, bind
from tests.chart.release import Release
from tests.read_api.callers import account, kubeconfig, rule
from tests.support.cli import Cli
from tests.support.objects import container, core, job, run, unplaced_job
from tests.support.waiting import eventually
from tests.support.workers import apply_worker, worker_job

pytestmark = MARKS

FROM_A_TENANTS_POD = """
import ssl, urllib.error, urllib.request
import psycopg, rota_sdk
from rota.client import Client

def get(url, token=None):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    tls = ssl.create_default_context(cafile="/var/run/rota/ca.crt")
    try:
        return urllib.request.urlopen(request, context=tls).read().decode()
    except urllib.error.HTTPError as error:
        return f"HTTP {error.code}"

def log_in(**options):
    try:
        psycopg.connect(host="rota-postgresql.rota-system", user="rota_operator", dbname="rota", **options)
    except psycopg.Error as error:
        return str(error)

token = open("/var/run/secrets/kubernetes.io/serviceaccount/token").read()
plain, tls = "http://rota.rota-system.svc:8180", "https://rota.rota-system.svc:8443"
runs = f"/api/v1/namespaces/{open('/var/run/secrets/kubernetes.io/serviceaccount/namespace').read()}/runs"
with Client() as rota:
    history = [run.name for run in rota.history("probe").items]
rota_sdk.set_output("SEEN", {
    "history": history,
    "plain": get(plain + runs, token),
    "metrics": get(tls + "/metrics", token),
    "names": any("probe" in get(url + "/metrics") for url in [plain, tls] * 8),
    "unencrypted": "no encryption" in log_in(sslmode="disable"),
    "without password": "no password supplied" in log_in(sslmode="verify-full", sslrootcert="/var/run/rota/ca.crt"),
    "sdk": rota_sdk.settings.report_url(),
    "posted": rota_sdk.set_progress(1) or rota_sdk.flush(60),
})
"""

FROM_AN_APPLICATION = """
from rota_client import Client

# Each client has a connection of its own, so some reach the standby.
for number in range(10):
    with Client() as rota:
        assert rota.call("double", {"N": number}).result()["TWICE"] == 2 * number
with Client() as rota:
    names = rota.submit_many("double", [{"N": number} for number in range(100)])
    print(sum(run.result()["TWICE"] for run in rota.as_completed(names)))
"""


@pytest.fixture(scope="module")
def shared_release(box, tmp_path_factory):
    return Release(box, tmp_path_factory.mktemp("helm"), HOME)


def test_a_tenants_pod_gets_its_own_history_over_tls_and_nothing_else(release, space):
    sdk = {path.name: path.read_text() for path in (ROOT / "sdk/rota_sdk").glob("*.py")}
    space.apply(core("ConfigMap", "sdk", data=sdk))
    account(space, "default", rule("list", "jobruns"))
    main = container("", image=release.image, volumeMounts=[{"name": "sdk", "mountPath": "/sdk/rota_sdk"}])
    main |= {"command": ["python", "-c", FROM_A_TENANTS_POD], "workingDir": "/sdk"}
    pod = {"containers": [main], "volumes": [{"name": "sdk", "configMap": {"name": "sdk"}}]}
    space.apply(job("probe", pod=pod), run("once", "probe"))

    status = space.finished("once")
    assert status["phase"] == "Succeeded", space.log(status["podName"])
    assert status["outputs"]["SEEN"] == {
        "history": ["once"],
        "plain": "HTTP 403",
        "metrics": "HTTP 403",
        "names": False,
        "unencrypted": True,
        "without password": True,
        "sdk": "https://rota.rota-system.svc:8443/api/v1/report",
        "posted": True,
    }
    assert release.db.logins() == "rota_operator|f|t"
    assert release.kubectl("get", "networkpolicy", "-o=name").stdout.split() == [
        "networkpolicy.networking.k8s.io/rota-postgresql"
    ]


def test_an_application_with_only_the_light_client_calls_a_worker(release, space):
    apply_worker(space, slotsPerPod=2)
    space.apply(worker_job("double", parameters={"N": "Integer"}, concurrency={"limit": 2}))
    space.ready("jobs", "double")
    bind(space, "rota-run", f"system:serviceaccount:{space.name}:default")
    files = {path.name: path.read_text() for path in (ROOT / "sdk/rota_client").glob("*.py")}
    mount = {"name": "client", "mountPath": "/app/rota_client"}
    main = container("", image=space.box.ensure_python_image(), volumeMounts=[mount], workingDir="/app")
    main["command"] = ["python", "-c", FROM_AN_APPLICATION]
    volume = {"name": "client", "configMap": {"name": "client"}}
    pod = {"containers": [main], "volumes": [volume], "restartPolicy": "Never"}
    space.apply(core("ConfigMap", "client", data=files), core("Pod", "shop", spec=pod))

    space.wait("pods", "shop", lambda status: status["phase"] in ("Succeeded", "Failed"))
    assert space.log("shop") == "9900\n"


def test_a_new_team_reads_its_history_and_is_paged_without_an_upgrade(release, space, inbox, tmp_path):
    bind(space, "rota-edit", "ana")
    recipe = re.search(
        r"```sh\n(kubectl create serviceaccount.*?)```", (ROOT / "docs/teams.md").read_text(), re.DOTALL
    )[1]
    for line in recipe.replace("--group billing", "--user ana").replace("billing", space.name).splitlines():
        space.box.kubectl(*line.split()[1:])
    admin = json.loads(space.box.kubeconfig.read_text())["users"][0]["user"]
    rota = Cli(KUBECONFIG=kubeconfig(space, tmp_path / "config", admin | {"as": "ana"}))
    space.apply(core("Secret", "page-us", stringData={"urls": f"json://{inbox.address}/team"}))
    space.apply(
        *yaml.safe_load_all((ROOT / "examples/notify.yaml").read_text().replace("rota:dev", release.image))
    )
    space.ready("jobs", "fragile")

    assert rota("notify test fragile").stdout.endswith("ended as Succeeded\n")
    rota("run fragile --name once --wait", exits=1)
    assert [sent["title"].split(" ", 2)[2] for sent in inbox.wait("/team", 2)] == [
        "sends a test notification",
        "failed",
    ]
    assert "once" in rota("history fragile").stdout
    assert "you cannot get one" in rota("history -n default", exits=1).stderr


def test_a_backup_is_taken_by_itself_and_one_command_restores_it(release, space):
    watch = space.watch_pods(end_at_once=True)
    eventually(lambda: release.backup("list").stdout)
    space.apply(unplaced_job("report"), run("before", "report"))
    space.finished("before")
    space.delete("jobruns", "before")
    good = release.backup("now").stdout.split()[-1]
    space.apply(run("after", "report"), run("forgotten", "report"))
    space.finished("forgotten")
    space.delete("jobruns", "forgotten")
    space.kubectl("delete", "pods", "-l", "rota.dev/run=forgotten")
    kept = release.backup("list").stdout

    def in_backup_pod(script):
        return release.kubectl("exec", "deployment/rota-backup", "--", "sh", "-c", script, check=False)

    assert in_backup_pod("KEEP=1 PGDATABASE=absent rota-backup now").returncode
    assert release.backup("list").stdout == kept
    assert in_backup_pod(
        f"head -c 60000 /backups/{good} > /backups/cut && rota-backup restore cut"
    ).returncode
    assert release.db.phase_of_run(space.name, "forgotten") == "Succeeded"
    assert "TABLE DATA public logs" not in in_backup_pod(f"pg_restore --list /backups/{good}").stdout

    assert release.backup("restore").stdout == f"Restored {good}\n"
    space.apply(run("restored", "report"))
    space.finished("restored")
    assert watch.values("ROTA_RUN") == ["before", "after", "forgotten", "restored"]
    assert release.db.phase_of_run(space.name, "before") == "Succeeded"
    assert release.db.phase_of_run(space.name, "forgotten") == ""


def test_the_cronjob_replaces_the_certificates_and_no_pod_restarts(release, box):
    def served():
        """Ask PostgreSQL for a new connection, and the operator for a page, with the authority that is published."""
        authority = release.kubectl("get", "configmap/rota-ca", r"-o=jsonpath={.data.ca\.crt}").stdout
        script = (
            "import ssl, sys, urllib.request, psycopg; open('/tmp/ca', 'w').write(sys.stdin.read());"
            "psycopg.connect(open('/etc/rota-database/uri').read(), sslrootcert='/tmp/ca');"
            "tls = ssl.create_default_context(cafile='/tmp/ca');"
            "urllib.request.urlopen('https://localhost:8180/healthz', context=tls)"
        )
        check = release.kubectl(
            "exec", "-i", "deployment/rota", "--", "python", "-c", script, input=authority, check=False
        )
        return check.returncode == 0 and authority

    def pods():
        found = release.pods("operator") + release.pods("postgresql")
        return {
            pod["metadata"]["name"]: pod["status"]["containerStatuses"][0]["containerID"] for pod in found
        }

    first = eventually(served)
    before = pods()
    release.kubectl(
        "patch", "secret/rota-ca", "-p", json.dumps({"data": {"tls.key": base64.b64encode(b"lost").decode()}})
    )
    release.kubectl("create", "job", "renew", "--from=cronjob/rota-certificates")
    release.kubectl("wait", "--for=condition=Complete", "job/renew", "--timeout=120s")
    rounds = itertools.count()

    def is_renewed():
        # A new annotation makes the kubelet update the pods' files now, and not within 90 seconds.
        release.kubectl("annotate", "--overwrite", "pods", *before, f"example.com/refresh={next(rounds)}")
        return served() not in (False, first)

    eventually(is_renewed)
    assert pods() == before


def test_an_upgrade_that_would_do_harm_is_refused_before_any_replica_is_replaced(release, box, tmp_path):
    def operators():
        return {pod["metadata"]["uid"] for pod in release.pods("operator")}

    before = operators()
    secrets = {
        "empty": {"uri": box.postgres.create_database(host=box.host_address)},
        "open": {"receivers.yaml": "everyones: {apprise: {urls: ['json://localhost']}}"},
    }
    for name, data in secrets.items():
        release.kubectl("apply", "-f", "-", input=json.dumps(core("Secret", name, stringData=data)))

    assert "the Secret empty is empty" in release.refusal(externalDatabase={"existingSecret": "empty"})
    assert "everyones.namespaces: is required" in release.refusal(existingReceiversSecret="open")
    second = Release(box, tmp_path, "second", rbac={"userRoles": False})
    assert "another release of Rota already serves every namespace" in second.refusal(
        watchNamespaces=["default"]
    )
    assert operators() == before


def test_neither_a_rollback_nor_an_upgrade_takes_newer_crds_back(release):
    def status_fields():
        definition = json.loads(release.kubectl("get", "crd/jobs.rota.dev", "-o=json").stdout)
        return definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"][
            "properties"
        ]

    newer = revision_field(REVISION + 1)
    path = f"/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/{newer}"
    patch = [{"op": "add", "path": path, "value": {"type": "boolean"}}]
    release.kubectl("patch", "crd/jobs.rota.dev", "--type=json", "-p", json.dumps(patch))

    release.install(crds={"keep": False})
    assert newer in status_fields()
    release.helm("rollback", "rota", "1", "--wait")
    assert newer in status_fields()

    release.install(crds={"keep": False})
    release.uninstall()
    eventually(lambda: "rota.dev" not in release.kubectl("get", "crds", "-o=name").stdout)
