"""Runs `rota gateway` as a child process, for the tests, the fault campaign and the benchmarks."""

import json
import time
import urllib.error
from contextlib import suppress
from pathlib import Path
from typing import Self

from sandbox.cluster import Sandbox
from sandbox.operator_process import OperatorProcess


class GatewayProcess(OperatorProcess):
    """It takes the same arguments as an operator, with `server` in place of a database."""

    subcommand = "gateway"

    def until_ready(self) -> Self:
        while True:
            with suppress(urllib.error.HTTPError):
                self.fetch("/readyz")
                return self
            time.sleep(0.05)


def account_kubeconfig(box: Sandbox, namespace: str, path: Path) -> Path:
    """Write a kubeconfig with a token, which the read API needs. Its account may do anything in the namespace."""
    box.kubectl("create", "serviceaccount", "gateway", "--namespace", namespace)
    binding = ("--clusterrole=cluster-admin", f"--serviceaccount={namespace}:gateway")
    box.kubectl("create", "rolebinding", "gateway", *binding, "--namespace", namespace)
    config = json.loads(box.kubeconfig.read_text())
    token = box.kubectl(
        "create", "token", "gateway", "--namespace", namespace, "--duration=24h"
    ).stdout.strip()
    config["users"][0]["user"] = {"token": token}
    path.write_text(json.dumps(config))
    return path
