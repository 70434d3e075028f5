"""Runs `rota operator` as a child process, for the demo, the tests and the benchmarks."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

from sandbox.addresses import LOOPBACK
from sandbox.client import Client, path_of
from sandbox.cluster import Sandbox
from sandbox.errors import SandboxError

CRDS = Path(__file__).parent.parent / "crds"

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


def install_crds(box: Sandbox) -> None:
    box.kubectl("apply", "--server-side", "-f", CRDS, "--force-conflicts")
    box.kubectl("wait", "--for=condition=Established", "-f", CRDS)


@cache
def metrics_token(kubeconfig: Path) -> str:
    """Return a token that may read all metrics, as that of a Prometheus would. It needs the admin's kubeconfig."""
    client, name, rbac = Client(kubeconfig), "metrics-reader", "rbac.authorization.k8s.io"
    client.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}, "kube-system")
    client.apply(
        {
            "apiVersion": f"{rbac}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "system:monitoring"},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "kube-system"}],
        }
    )
    path = path_of("serviceaccounts", "kube-system", f"{name}/token")
    return str(client.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"])


@contextmanager
def own_sandbox(*, node: bool) -> Iterator[Sandbox]:
    """Start a sandbox with Rota's CRDs installed, and move this thread into its network."""
    with Sandbox.start(node=node) as box:
        install_crds(box)
        box.enter_network()
        yield box


class OperatorProcess:
    """A running operator. It ends, at the latest, when the thread that started it ends."""

    subcommand = "operator"
    metrics_token = ""
    """Without one, `metric` and `scrape` see only totals."""

    def __init__(
        self,
        log: Path,
        *,
        kubeconfig: Path | str,
        database_url: str = "",
        host: str = LOOPBACK,
        port: int = 0,
        command: Sequence[str | Path] = (sys.executable, "-m", "rota"),
        environment: Mapping[str, str] | None = None,
        **settings: object,
    ) -> None:
        """Start the operator. Each of `settings` becomes a ROTA_* variable."""
        self.log, self._host = log, host
        settings = {"database_url": database_url, "listen": f"{host}:{port}", **settings}
        variables = {name: value for name, value in os.environ.items() if not name.startswith("ROTA_")}
        variables |= {f"ROTA_{name.upper()}": str(value) for name, value in settings.items()}
        self.process = self._start(
            command, {**variables, "KUBECONFIG": str(kubeconfig), **(environment or {})}
        )

    def _start(self, command: Sequence[str | Path], variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
        with self.log.open("wb") as output:
            return subprocess.Popen(
                [*command, self.subcommand],
                env=variables,
                cwd=self.log.parent,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=lambda: _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def entries(self, event: str | None = None) -> list[dict[str, Any]]:
        """Return the entries of the operator's log so far, or only those with this event."""
        lines = self.log.read_text().split("\n")[:-1]
        entries = [
            json.loads(line) if line.startswith("{") else {"event": line, "level": "error"} for line in lines
        ]
        return [entry for entry in entries if event in (None, entry["event"])]

    def wait_for(self, event: str, timeout: float = 60) -> dict[str, Any]:
        deadline = time.monotonic() + timeout
        while not (found := self.entries(event)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise SandboxError(f"the operator never logged {event!r}:\n{self.log.read_text()[-4000:]}")
            time.sleep(0.05)
        return found[-1]

    @property
    def url(self) -> str:
        ports = self.wait_for("Listening")
        has_tls = ports.get("plain_port", ports["port"]) != ports["port"]
        return f"{'https' if has_tls else 'http'}://{self._host}:{ports['port']}"

    def fetch(self, path: str, token: str = "") -> str:
        request = urllib.request.Request(
            self.url + path, headers={"Authorization": f"Bearer {token}"} if token else {}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as page:
            return str(page.read().decode())

    def scrape(self) -> str:
        return self.fetch("/metrics", self.metrics_token)

    def metric(self, series: str) -> float:
        """Return the value of a series, or 0 if it is absent.

        Write the series as /metrics does, for example `rota_runs_total{phase="Failed"}`.
        """
        lines = (line.rpartition(" ") for line in self.scrape().splitlines())
        return next((float(value) for name, _, value in lines if name == series), 0)

    def stop(self) -> int:
        """Send SIGTERM, wait for the operator to exit, and return its exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def kill(self) -> None:
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()
