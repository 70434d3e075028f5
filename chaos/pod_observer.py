"""Records every pod of a campaign with a direct watch on the API server.

It also simulates the kubelet for the pods that no scheduler takes.
"""

import random
import threading
import time
from contextlib import suppress
from datetime import datetime

from chaos.evidence import Pod
from chaos.namespace import OUTAGES, Namespace, instant
from sandbox.client import Json

SIMULATED_SCHEDULER = "simulated"
FAILURE_RATE, LONGEST_SECONDS = "FAILURE_RATE", "LONGEST_SECONDS"


class PodObserver:
    def __init__(self, namespace: Namespace, seed: int) -> None:
        self._namespace, self._seed = namespace, seed
        self._pods: dict[str, Pod] = {}
        self._closing = threading.Event()
        self._running_simulated_pods: dict[str, Pod] = {}
        self.version = 0
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def pods(self) -> list[Pod]:
        return list(self._pods.values())

    def open_pods(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.closed is None]

    def simulate_kubelet_eviction(self) -> bool:
        """End a simulated pod as an evicting kubelet does: it reports exit code 0 first, and the cause later."""
        if (pod := self._take_simulated_pod()) is None:
            return False
        self._write_status(pod, {"phase": "Running", "containerStatuses": [_exited(pod, 0)]})
        time.sleep(1)
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
        final = {
            "phase": "Succeeded",
            "conditions": [condition | {"lastTransitionTime": instant(time.time())}],
        }
        return self._write_status(pod, final)

    def simulate_refusal(self) -> bool:
        """End a simulated pod as a kubelet does when it has no room for the pod."""
        pod = self._take_simulated_pod()
        message = "Pod was rejected: Node didn't have enough resource: cpu"
        return bool(
            pod and self._write_status(pod, {"phase": "Failed", "reason": "OutOfcpu", "message": message})
        )

    def _take_simulated_pod(self) -> Pod | None:
        with suppress(KeyError):
            return self._running_simulated_pods.popitem()[1]
        return None

    def _write_status(self, pod: Pod, status: Json) -> bool:
        return not pod.gone and bool(
            self._namespace.request("PATCH", "pods", f"{pod.name}/status", {"status": status})
        )

    def close(self) -> None:
        self._closing.set()

    def _follow(self) -> None:
        while not self._closing.is_set():
            with suppress(*OUTAGES, ValueError):
                self._list()
                path = self._namespace.path("pods")
                for event in self._namespace.client.watch(path, resourceVersion=str(self.version)):
                    if event.get("type", "ERROR") == "ERROR" or self._closing.is_set():
                        break
                    self.version = int(event["object"]["metadata"]["resourceVersion"])
                    self._see(event["object"], self.version, gone=event["type"] == "DELETED")

    def _list(self) -> None:
        """List the pods to catch up. A pod that ended while the watch was broken counts as ended when it broke."""
        listed = self._namespace.request("GET", "pods")
        present = {body["metadata"]["uid"] for body in listed["items"]}
        for pod in self.pods:
            if pod.uid not in present and not pod.gone:
                pod.gone, pod.disturbed = True, pod.disturbed or pod.closed is None
                pod.closed = pod.closed or self.version
        for body in listed["items"]:
            self._see(body, self.version, gone=False)
        self.version = int(listed["metadata"]["resourceVersion"])

    def _see(self, body: Json, version: int, *, gone: bool) -> None:
        if (pod := self._pods.get(body["metadata"]["uid"])) is None:
            pod = self._pods[body["metadata"]["uid"]] = _read(body)
            if body["spec"]["schedulerName"] == SIMULATED_SCHEDULER:
                self._simulate(pod, _variables(body))
        pod.gone = gone
        conditions = body["status"].get("conditions", ())
        pod.evicted_by_kubelet |= any(
            condition.get("reason") == "TerminationByKubelet" for condition in conditions
        )
        pod.refused_by_node |= body["status"].get("message", "").startswith("Pod was rejected")
        if pod.delete_deadline is None and (deadline := body["metadata"].get("deletionTimestamp")):
            pod.delete_deadline = datetime.fromisoformat(deadline).timestamp()
        if pod.closed is not None:
            return
        pod.disturbed = gone or "deletionTimestamp" in body["metadata"]
        ends = [
            container_status["state"].get("terminated")
            for container_status in body["status"].get("containerStatuses", ())
        ]
        if ends and ends[0]:
            pod.exit_code = ends[0]["exitCode"]
        if gone or pod.exit_code is not None or body["status"]["phase"] == "Failed":
            pod.closed = max(version, pod.opened)

    def _simulate(self, pod: Pod, variables: dict[str, str]) -> None:
        rng = random.Random(f"{self._seed}/{pod.work}/{pod.attempt}")
        exit_code = int(rng.random() < float(variables[FAILURE_RATE]))
        timer = threading.Timer(
            rng.uniform(0, float(variables[LONGEST_SECONDS])), self._end, [pod, exit_code]
        )
        timer.daemon = True
        self._running_simulated_pods[pod.uid] = pod
        timer.start()

    def _end(self, pod: Pod, exit_code: int) -> None:
        if self._running_simulated_pods.pop(pod.uid, None) and not self._closing.is_set():
            phase = "Failed" if exit_code else "Succeeded"
            self._write_status(pod, {"phase": phase, "containerStatuses": [_exited(pod, exit_code)]})


def _exited(pod: Pod, exit_code: int) -> Json:
    state = {"exitCode": exit_code, "startedAt": instant(pod.seen_at), "finishedAt": instant(time.time())}
    container = {"name": "main", "image": "", "imageID": "", "ready": False, "restartCount": 0}
    return container | {"state": {"terminated": state}}


def _variables(body: Json) -> dict[str, str]:
    return {variable["name"]: variable.get("value", "") for variable in body["spec"]["containers"][0]["env"]}


def _read(body: Json) -> Pod:
    metadata, variables = body["metadata"], _variables(body)
    return Pod(
        uid=metadata["uid"],
        name=metadata["name"],
        job=variables["ROTA_JOB"],
        run=variables["ROTA_RUN"],
        attempt=int(variables["ROTA_ATTEMPT"]),
        opened=int(metadata["resourceVersion"]),
        schedule=metadata["labels"].get("rota.dev/schedule"),
        due=int(datetime.fromisoformat(variables["ROTA_SCHEDULED_TIME"]).timestamp()),
        cycle=metadata["labels"].get("rota.dev/flow-run"),
        task=metadata["labels"].get("rota.dev/task"),
        seen_at=time.time(),
    )
