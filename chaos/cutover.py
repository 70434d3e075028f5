"""Moves every-minute CronJobs to Rota and back with the real CronJob controller, and kills each command halfway.

No kubelet is needed, because each pod is marked as succeeded as soon as it exists.
"""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from chaos.succeeding import on_each_added, succeed, variables_of
from sandbox import Sandbox, SandboxError
from sandbox.client import Client, Json, path_of
from sandbox.gateway_process import account_kubeconfig
from sandbox.operator_process import OperatorProcess

_POLICIES = ("Allow", "Forbid", "Replace")
_PATIENCE_SECONDS = 180


def cronjob(name: str, schedule: str = "* * * * *", **spec: object) -> Json:
    pod = {
        "restartPolicy": "Never",
        "schedulerName": "nobody",
        "containers": [{"name": "main", "image": "busybox:1.37"}],
    }
    spec = {
        "schedule": schedule,
        "timeZone": "UTC",
        "jobTemplate": {"spec": {"template": {"spec": pod}}},
        **spec,
    }
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec}


@dataclass
class Trial:
    """One round trip in a namespace that an operator serves. `environment` is that of the `rota` command."""

    client: Client
    namespace: str
    environment: Mapping[str, str]
    seconds: dict[str, float] = field(default_factory=dict)
    """How long each command ran."""
    starts: list[tuple[str, int, str]] = field(default_factory=list)
    """The name, the due time and the system of every run."""
    _created: dict[str, float] = field(default_factory=dict)

    def run(self, count: int, *, whole_minutes: bool) -> list[str]:
        """Return what was lost or doubled. With `whole_minutes`, each system also runs a due time undisturbed."""
        on_each_added(self.client, self._path("jobs", "batch/v1"), self._see_batch_job)
        on_each_added(self.client, self._path("pods"), self._see_pod)
        for number in range(count):
            body = cronjob(f"cron-{number}", concurrencyPolicy=_POLICIES[number % len(_POLICIES)])
            metadata = self.client.apply(body, self.namespace)["metadata"]
            self._created[metadata["name"]] = datetime.fromisoformat(
                metadata["creationTimestamp"]
            ).timestamp()
        for command, path in (
            ("cutover", self._path("cronjobs", "batch/v1")),
            ("rollback", self._path("jobschedules")),
        ):
            if whole_minutes:
                _sleep_past_a_minute()
            self._kill_halfway(command, path)
            _sleep_past_a_minute()
            self._complete(command)
        if whole_minutes:
            _sleep_past_a_minute()
        return self._breaches(int(time.time()) // 60 * 60)

    def _path(self, plural: str, api_version: str = "") -> str:
        return path_of(plural, self.namespace, api_version=api_version)

    def _start(self, command: str) -> subprocess.Popen[str]:
        arguments = [sys.executable, "-m", "rota", command, "--all", "--namespace", self.namespace]
        return subprocess.Popen(
            arguments, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def _kill_halfway(self, command: str, path: str) -> None:
        """Kill the command as soon as it has suspended half of the objects at this path."""
        began, suspended = time.monotonic(), set[str]()
        with self._start(command) as process:
            for event in self.client.watch(path, timeoutSeconds=str(_PATIENCE_SECONDS)):
                if event["object"]["spec"].get("suspend"):
                    suspended.add(event["object"]["metadata"]["name"])
                if 2 * len(suspended) >= len(self._created):
                    break
            process.kill()
            output = process.communicate()[0]
        if process.returncode >= 0:
            raise SandboxError(f"rota {command} ended before it could be killed:\n{output}")
        self.seconds[f"{command}, until it was killed"] = time.monotonic() - began

    def _complete(self, command: str) -> None:
        began = time.monotonic()
        with self._start(command) as process:
            output = process.communicate()[0]
        if process.returncode:
            raise SandboxError(f"rota {command} failed:\n{output}")
        self.seconds[f"{command}, run again"] = time.monotonic() - began

    def _see_batch_job(self, batch_job: Json) -> None:
        name, _, minute = batch_job["metadata"]["name"].rpartition("-")
        self.starts.append((name, 60 * int(minute), "CronJob"))

    def _see_pod(self, pod: Json) -> None:
        if due_time := variables_of(pod).get("ROTA_SCHEDULED_TIME"):
            name = pod["metadata"]["labels"]["rota.dev/job"]
            self.starts.append((name, int(datetime.fromisoformat(due_time).timestamp()), "Rota"))
        succeed(self.client, pod)

    def _breaches(self, last_due_time: int) -> list[str]:
        expected = [
            (name, due_time)
            for name, created in self._created.items()
            for due_time in range(int(created) // 60 * 60 + 60, last_due_time + 1, 60)
        ]
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while not {start[:2] for start in self.starts}.issuperset(expected) and time.monotonic() < give_up:
            time.sleep(0.2)
        counts = Counter(start[:2] for start in self.starts)
        breaches = [
            f"{name} ran {counts[name, due]} times for {due}"
            for name, due in expected
            if counts[name, due] != 1
        ]
        for body in self.client.get(self._path("cronjobs", "batch/v1"))["items"]:
            # Otherwise the CronJob would still make up a due time that Rota has run.
            name, last = (
                body["metadata"]["name"],
                body["status"].get("lastScheduleTime", "1970-01-01T00:00:00Z"),
            )
            by_rota = (start[1] for start in self.starts if (start[0], start[2]) == (name, "Rota"))
            if body["spec"]["suspend"] or datetime.fromisoformat(last).timestamp() < max(by_rota, default=0):
                breaches.append(f"{name} is suspended, or its lastScheduleTime is too early")
        return breaches


def round_trip(box: Sandbox, directory: Path, count: int) -> tuple[Trial, list[str]]:
    """Run a trial on a sandbox that is not shared, and return it with its breaches."""
    # With the default of 20 requests a second, the controllers themselves could lose due times.
    box.stop_component("controller-manager")
    box.start_component("controller-manager", ["--kube-api-qps=100", "--kube-api-burst=100"])
    kubeconfig = account_kubeconfig(box, "default", directory / "kubeconfig")
    with OperatorProcess(
        directory / "operator.log", kubeconfig=box.kubeconfig, database_url=box.postgres.create_database()
    ) as operator:
        operator.wait_for("Leading")
        environment = {"KUBECONFIG": str(kubeconfig), "ROTA_SERVER": operator.url}
        trial = Trial(Client(box.kubeconfig), "default", environment)
        return trial, trial.run(count, whole_minutes=True)


def _sleep_past_a_minute() -> None:
    time.sleep(61 - time.time() % 60)
