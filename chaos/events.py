"""Sends each event three times across two gateway replicas, while the gateways and the leader are killed.

No kubelet is needed, because each pod is marked as succeeded as soon as it exists. The runs' objects are deleted
when they end, so that most repeats can be recognised only by their keys in history.
"""

import hashlib
import http.client
import json
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from chaos.succeeding import on_each_added, succeed, variables_of
from sandbox import Sandbox
from sandbox.client import Client, Json, path_of
from sandbox.gateway_process import GatewayProcess, account_kubeconfig
from sandbox.operator_process import OperatorProcess

_NAMESPACE, _TOKEN = "default", "the-token"
_COPIES, _SENDERS, _SECONDS_BETWEEN_KILLS = 3, 8, 10
_PATIENCE_SECONDS = 300
# An event's copies are at most this many places apart, so that some arrive together and some after the run.
_SPREAD = 1500


def _objects() -> list[Json]:
    pod = {"schedulerName": "nobody", "containers": [{"name": "main", "image": "busybox:1.37"}]}
    job = {
        "template": {"spec": pod},
        "parameters": [{"name": "EVENT"}],
        "concurrency": {"policy": "Allow", "maxQueued": 10_000},
    }
    trigger = {
        "jobName": "handle",
        "http": {"tokenSha256": hashlib.sha256(_TOKEN.encode()).hexdigest()},
        "key": "body.id",
        "parameters": {"EVENT": "body.id"},
        "ttlAfterFinished": "0s",
    }
    return [
        {"apiVersion": "rota.dev/v1alpha1", "kind": kind, "metadata": {"name": "handle"}, "spec": spec}
        for kind, spec in (("Job", job), ("JobTrigger", trigger))
    ]


class _Trial:
    def __init__(self, box: Sandbox, directory: Path) -> None:
        self._box, self._directory, self._client = box, directory, Client(box.kubeconfig)
        self._database_url = box.postgres.create_database()
        self._kubeconfig = account_kubeconfig(box, _NAMESPACE, directory / "kubeconfig")
        self._logs, self._lock = 0, threading.Lock()
        self.operators = [self._start_operator(0) for _ in range(2)]
        self.operator_urls = [operator.url for operator in self.operators]
        self.gateways = [self._start_gateway(place, 0) for place in range(2)]
        self.gateway_urls = [gateway.url for gateway in self.gateways]
        self.pods, self.kills, self.answers = Counter[str](), Counter[str](), Counter[int]()
        self.run_names = defaultdict[int, set[str]](set)

    def _log(self) -> Path:
        self._logs += 1
        return self._directory / f"{self._logs}.log"

    def _start_operator(self, port: int) -> OperatorProcess:
        kubeconfig, url = self._box.kubeconfig, self._database_url
        return OperatorProcess(
            self._log(), kubeconfig=kubeconfig, database_url=url, port=port, pod_linger="0s"
        )

    def _start_gateway(self, place: int, port: int) -> GatewayProcess:
        server = self.operator_urls[place]
        return GatewayProcess(
            self._log(), kubeconfig=self._kubeconfig, server=server, port=port, watch_namespaces=_NAMESPACE
        )

    def prepare(self) -> None:
        on_each_added(self._client, path_of("pods", _NAMESPACE), self._see_pod)
        for body in _objects():
            self._client.apply(body, _NAMESPACE)

    def _see_pod(self, pod: Json) -> None:
        self.pods[variables_of(pod)["EVENT"]] += 1
        succeed(self._client, pod)

    def deliver(self, event: int, first_replica: int) -> None:
        """Send the event until a replica accepts it, as a sender does."""
        give_up, headers = time.monotonic() + _PATIENCE_SECONDS, {"Authorization": f"Bearer {_TOKEN}"}
        replica = first_replica
        while time.monotonic() < give_up:
            address = urlsplit(self.gateway_urls[replica]).netloc
            with (
                suppress(OSError, http.client.HTTPException),
                closing(http.client.HTTPConnection(address, timeout=60)) as connection,
            ):
                connection.request("POST", f"/hooks/{_NAMESPACE}/handle", json.dumps({"id": event}), headers)
                response = connection.getresponse()
                answer = json.loads(response.read())
                with self._lock:
                    self.answers[response.status] += 1
                    if response.status in (200, 202):
                        self.run_names[event].add(answer["run"])
                        return
            replica = 1 - replica
            time.sleep(0.05)

    def kill_one(self, rng: random.Random) -> None:
        """Kill a gateway or the leader in turn, and start another process on its port."""
        if self.kills.total() % 2 == 0:
            self.gateways[place := rng.randrange(2)].kill()
            self.gateways[place] = self._start_gateway(place, urlsplit(self.gateway_urls[place]).port or 0)
            self.kills["gateways"] += 1
            return
        for place, operator in enumerate(self.operators):
            if operator.entries("Leading"):
                operator.kill()
                self.operators[place] = self._start_operator(urlsplit(self.operator_urls[place]).port or 0)
                self.kills["leaders"] += 1
                return

    def unfinished_objects(self) -> int:
        job_runs = self._client.get(path_of("jobruns", _NAMESPACE))["items"]
        return sum("finishTime" not in job_run.get("status", {}) for job_run in job_runs)


def exactly_one_run_each(box: Sandbox, directory: Path, events: int, seed: int) -> bool:
    rng, trial = random.Random(seed), _Trial(box, directory)
    copies = sorted(
        (event + rng.choice((0, rng.uniform(0, _SPREAD))), event, copy % 2)
        for event in range(events)
        for copy in range(_COPIES)
    )
    try:
        trial.prepare()
        with ThreadPoolExecutor(_SENDERS) as pool:
            deliveries = [pool.submit(trial.deliver, event, replica) for _, event, replica in copies]
            while not _wait(deliveries[-1].done, _SECONDS_BETWEEN_KILLS):
                trial.kill_one(rng)
        list(map(Future.result, deliveries))
        settled = _wait(lambda: not trial.unfinished_objects(), _PATIENCE_SECONDS, pause=3)
    finally:
        for process in (*trial.operators, *trial.gateways):
            process.kill()
    wrong = [
        event for event in range(events) if (trial.pods[str(event)], len(trial.run_names[event])) != (1, 1)
    ]
    print(f"Killed: {dict(trial.kills)}. Answers: {dict(trial.answers)}")
    print(
        f"{events} events, {trial.pods.total()} pods; {len(wrong)} events without exactly one run {wrong[:10]}"
    )
    return settled and not wrong and len(trial.kills) == 2


def _wait(condition: Callable[[], bool], seconds: float, pause: float = 0.2) -> bool:
    give_up = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < give_up:
        time.sleep(pause)
    return met
