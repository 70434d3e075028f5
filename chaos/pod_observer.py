"""Records the pod of every attempt of a campaign, with a direct watch on the API server.

It also simulates the kubelet for the pods that no scheduler takes.
"""

import math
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
UNTIL_STOPPED = "UNTIL_STOPPED"
"""A simulated pod with this variable shows as running, and ends only when it is signalled."""
WORKER_LABEL = "rota.dev/worker"

_SIGTERM_EXIT_CODE = 143
_HELD_LABEL = "rota.dev/held"


class PodObserver:
    def __init__(self, namespace: Namespace, seed: int) -> None:
        self._namespace, self._seed = namespace, seed
        self._pods: dict[str, Pod] = {}
        self._closing = threading.Event()
        self._running_simulated_pods: dict[str, Pod] = {}
        self._awaiting_signal: dict[str, tuple[Pod, threading.Event]] = {}
        self._released_jobs: set[str] = set()
        self.held_uids: set[str] = set()
        """The pods that were seen while they were held. They are among `pods` only once they are released."""
        self.version = 0
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def pods(self) -> list[Pod]:
        return list(self._pods.values())

    def open_pods(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.closed is None]

    def release(self, job: str) -> None:
        """Let this Job's pods succeed from now on, instead of running until they are stopped."""
        self._released_jobs.add(job)
        for pod, wake in list(self._awaiting_signal.values()):
            if pod.job == job:
                wake.set()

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
                pod.closed, pod.ended_at = pod.closed or self.version, min(pod.ended_at, time.time())
        for body in listed["items"]:
            self._see(body, self.version, gone=False)
        self.version = int(listed["metadata"]["resourceVersion"])

    def _see(self, body: Json, version: int, *, gone: bool) -> None:
        if WORKER_LABEL in body["metadata"]["labels"]:
            return
        if (pod := self._pods.get(body["metadata"]["uid"])) is None:
            if _HELD_LABEL in body["metadata"]["labels"]:
                # A simulated pod has no gate, so it begins its work when its release is written to it.
                self.held_uids.add(body["metadata"]["uid"])
                return
            pod = self._pods[body["metadata"]["uid"]] = _read(body)
            if body["spec"]["schedulerName"] == SIMULATED_SCHEDULER:
                self._simulate(pod, _variables(body))
        pod.gone = gone
        pod.placed |= "nodeName" in body["spec"] or "containerStatuses" in body["status"]
        conditions = body["status"].get("conditions", ())
        pod.evicted_by_kubelet |= any(
            condition.get("reason") == "TerminationByKubelet" for condition in conditions
        )
        pod.refused_by_node |= body["status"].get("message", "").startswith("Pod was rejected")
        if pod.delete_deadline is None and (deadline := body["metadata"].get("deletionTimestamp")):
            pod.delete_deadline = datetime.fromisoformat(deadline).timestamp()
        if pod.ended_at == math.inf and (gone or body["status"]["phase"] in ("Succeeded", "Failed")):
            pod.ended_at = time.time()
        if pod.closed is not None:
            return
        pod.disturbed = gone or "deletionTimestamp" in body["metadata"]
        if pod.stopped_at is None and (pod.disturbed or "activeDeadlineSeconds" in body["spec"]):
            pod.stopped_at = time.time()
            if awaiting := self._awaiting_signal.get(pod.uid):
                awaiting[1].set()
        ends = [
            container_status["state"].get("terminated")
            for container_status in body["status"].get("containerStatuses", ())
        ]
        if ends and ends[0]:
            pod.exit_code = ends[0]["exitCode"]
        if gone or pod.exit_code is not None or body["status"]["phase"] == "Failed":
            pod.closed = max(version, pod.opened)

    def _simulate(self, pod: Pod, variables: dict[str, str]) -> None:
        if UNTIL_STOPPED in variables:
            self._awaiting_signal[pod.uid] = pod, threading.Event()
            threading.Thread(target=self._run_until_stopped, args=[pod], daemon=True).start()
            return
        rng = random.Random(f"{self._seed}/{pod.work}/{pod.shard}/{pod.attempt}")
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

    def _run_until_stopped(self, pod: Pod) -> None:
        running = _container_status({"running": {"startedAt": instant(pod.seen_at)}})
        self._write_status(pod, {"phase": "Running", "containerStatuses": [running]})
        wake = self._awaiting_signal[pod.uid][1]
        while not (pod.job in self._released_jobs or pod.gone or self._closing.is_set() or wake.wait(5)):
            pass
        del self._awaiting_signal[pod.uid]
        if not self._closing.is_set():
            phase, exit_code = ("Failed", _SIGTERM_EXIT_CODE) if pod.stopped_at else ("Succeeded", 0)
            self._write_status(pod, {"phase": phase, "containerStatuses": [_exited(pod, exit_code)]})


def _exited(pod: Pod, exit_code: int) -> Json:
    state = {"exitCode": exit_code, "startedAt": instant(pod.seen_at), "finishedAt": instant(time.time())}
    return _container_status({"terminated": state})


def _container_status(state: Json) -> Json:
    return {"name": "main", "image": "", "imageID": "", "ready": False, "restartCount": 0, "state": state}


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
        shard=int(variables["ROTA_SHARD_INDEX"]),
        job_uid=next((owner["uid"] for owner in metadata.get("ownerReferences", ())), ""),
    )
