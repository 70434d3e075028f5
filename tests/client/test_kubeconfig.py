"""Tests common kinds of kubeconfig against the real API server."""

import json
import os
import sys

import pytest

from rota.client import Client, ForbiddenError, RotaError, UnavailableError
from tests.read_api.callers import account, kubeconfig

PLUGIN = """import json, os, pathlib, sys
request = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
assert request["spec"]["cluster"]["server"].startswith("https://") and os.environ["GREETING"] == "hello"
print(json.dumps({**request, "status": json.loads(pathlib.Path(sys.argv[1]).read_text())}))
"""


def plugin(command, *arguments, **more):
    entry = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": command,
        "args": list(map(str, arguments)),
    }
    return {"exec": entry | more}


def whoami(path, **options):
    with Client(kubeconfig=path, **options) as rota:
        return rota.whoami().rpartition(":")[2]


def test_each_way_of_authenticating(bare, tmp_path, monkeypatch):
    token, path, answer = account(bare, "robot"), tmp_path / "config", tmp_path / "answer.json"
    (tmp_path / "token").write_text(f"{token}\n")
    (tmp_path / "login").write_text(f"#!{sys.executable}\n{PLUGIN}")
    (tmp_path / "login").chmod(0o755)
    login = plugin("./login", answer, provideClusterInfo=True, env=[{"name": "GREETING", "value": "hello"}])
    admin = json.loads(bare.box.kubeconfig.read_text())["users"][0]["user"]

    assert whoami(kubeconfig(bare, path, {"token": token})) == "robot"
    assert whoami(kubeconfig(bare, path, {"tokenFile": "token"})) == "robot"
    assert whoami(kubeconfig(bare, path, admin | {"as": "someone", "as-groups": ["a", "b"]})) == "someone"

    certificate, key = (
        (bare.box.kubeconfig.parent / name).read_text() for name in ("admin.crt", "admin.key")
    )
    answer.write_text(json.dumps({"clientCertificateData": certificate, "clientKeyData": key}))
    assert whoami(kubeconfig(bare, path, login)) == whoami(bare.box.kubeconfig)

    answer.write_text(json.dumps({"token": "expired"}))
    with Client(kubeconfig=path) as rota:
        answer.write_text(json.dumps({"token": token}))
        assert rota.whoami().endswith(":robot")

    # Of several files, the first chooses the context, and entries may come from any.
    whole = kubeconfig(bare, path, {"token": token})
    names = json.loads(path.read_text())["contexts"][0]["context"] | {"namespace": "chosen"}
    (tmp_path / "empty").touch()
    (tmp_path / "first").write_text(
        json.dumps({"current-context": "mine", "contexts": [{"name": "mine", "context": names}]})
    )
    files = [tmp_path / "missing", tmp_path / "empty", tmp_path / "first", whole]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    with Client() as rota:
        assert (rota.context, rota.namespace, rota.whoami()[-5:]) == ("mine", "chosen", "robot")


def test_a_kubeconfig_that_cannot_authenticate_says_why(bare, tmp_path):
    path = tmp_path / "config"
    users = [
        ({"token": "made-up"}, "does not accept the kubeconfig's credentials"),
        ({"tokenFile": "absent"}, "No such file or directory"),
        ({"username": "a", "password": "b"}, "no longer takes a username"),
        (
            {"client-certificate-data": "AAAA", "client-key-data": "AAAA"},
            "cannot use the kubeconfig's certificates",
        ),
        (plugin("./no-such-login", installHint="Install it first."), "is not installed. Install it first"),
        (plugin("false"), "plugin false exited with 1"),
        (plugin("echo", "hello"), "gave neither a token nor a certificate"),
    ]
    for user, cause in users:
        with pytest.raises(RotaError, match=cause):
            whoami(kubeconfig(bare, path, user))
    with pytest.raises(ForbiddenError, match="system:anonymous"):
        whoami(kubeconfig(bare, path, {}))
    with pytest.raises(RotaError, match='it has no context "prod"; it has: '):
        whoami(bare.box.kubeconfig, context="prod")

    config = json.loads(bare.box.kubeconfig.read_text())
    del config["clusters"][0]["cluster"]["certificate-authority-data"]
    path.write_text(json.dumps(config))
    with pytest.raises(UnavailableError, match="certificate verify failed"):
        whoami(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        ("", "no current context"),
        ("a: [", "not a kubeconfig"),
        ("- 1", "not a kubeconfig"),
    ],
)
def test_a_file_that_is_no_kubeconfig(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "config").write_text(content)
    with pytest.raises(RotaError, match=cause):
        Client(kubeconfig=tmp_path / "config")
