"""Tests the stand-in for PostgreSQL's image, in pods as restricted as the chart's. tests/chart tests Rota's own
image.
"""

import json

import pytest

from sandbox import Sandbox

pytestmark = [pytest.mark.node, pytest.mark.own_cluster, pytest.mark.xdist_group("sandbox-images")]

HARDENED = {
    "runAsNonRoot": True,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
DATABASE = {"POSTGRES_USER": "owner", "POSTGRES_PASSWORD": "it's secret", "POSTGRES_DB": "my-jobs"}


@pytest.fixture(scope="module")
def box():
    with Sandbox.start() as box:
        yield box


def create_pod(box, name, *, env=None, writable=(), restart="Never", **container):
    mounts = [{"name": f"volume-{number}", "mountPath": path} for number, path in enumerate(writable)]
    variables = [{"name": key, "value": value} for key, value in (env or {}).items()]
    spec = {
        "restartPolicy": restart,
        "containers": [{"name": "main", "env": variables, "volumeMounts": mounts, **container}],
        "volumes": [{"name": mount["name"], "emptyDir": {}} for mount in mounts],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    box.kubectl("create", "-f", "-", input=json.dumps(pod))


def log_once(box, name, field, value):
    wanted = f"--for=jsonpath={{.status.{field}}}={value}"
    waited = box.kubectl("wait", f"pod/{name}", wanted, "--timeout=60s", check=False)
    log = box.kubectl("logs", name, check=False)
    assert waited.returncode == 0, log.stdout + log.stderr
    return log.stdout


def start_postgres(box, name, **pod):
    probe = {"exec": {"command": ["pg_isready", "-h", "127.0.0.1", "-U", "owner"]}, "periodSeconds": 1}
    create_pod(box, name, image=box.ensure_postgres_image(), readinessProbe=probe, **pod)
    log_once(box, name, "containerStatuses[0].ready", "true")


@pytest.mark.parametrize("uid", [999, 12345])
def test_postgres_serves_its_user_and_database_under_any_uid(box, uid):
    name = f"postgres-{uid}"
    start_postgres(
        box,
        name,
        env=DATABASE | {"PGDATA": "/var/lib/postgresql/data/pgdata"},
        writable=["/var/lib/postgresql/data", "/var/run/postgresql", "/tmp"],
        securityContext=HARDENED | {"runAsUser": uid},
    )

    def connect(password):
        script = 'PGPASSWORD="$0" psql -h "$(hostname -i)" -U owner my-jobs -Atc "SELECT current_database()"'
        return box.kubectl("exec", name, "--", "sh", "-c", script, password, check=False)

    assert connect("it's secret").stdout == "my-jobs\n"
    assert "password authentication failed" in connect("wrong").stderr


def test_postgres_gives_up_root_and_keeps_its_data_across_a_restart(box):
    start_postgres(
        box,
        "restarted",
        env=DATABASE,
        args=["-c", "max_connections=42"],
        writable=["/var/lib/postgresql/data"],
        restart="Always",
    )

    def inside(*command):
        return box.kubectl("exec", "restarted", "--", *command).stdout

    assert inside("stat", "-c", "%u", "/proc/1") == "999\n"
    inside("psql", "-U", "owner", "my-jobs", "-c", "SELECT current_setting('max_connections') INTO kept")
    box.kubectl("exec", "restarted", "--", "kill", "-INT", "1", check=False)
    log_once(box, "restarted", "containerStatuses[0].restartCount", 1)
    log_once(box, "restarted", "containerStatuses[0].ready", "true")
    assert "\n42\n" in inside("pg_dump", "-U", "owner", "my-jobs")


def test_postgres_refuses_to_start_without_a_password(box):
    create_pod(box, "careless", image=box.ensure_postgres_image())
    assert "POSTGRES_PASSWORD" in log_once(box, "careless", "phase", "Failed")
