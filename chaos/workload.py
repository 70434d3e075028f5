"""Creates the work of a campaign or a soak test, and records in the evidence what it asked for."""

import itertools
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from chaos.evidence import Evidence, RoundRobinTrial
from chaos.namespace import FINISHED, Namespace, instant, resource, wait_until
from chaos.pod_observer import FAILURE_RATE, LONGEST_SECONDS, SIMULATED_SCHEDULER
from sandbox.client import Json

REAL_JOB, FAILING_NODE_JOB, RECREATED_JOB = "real", "failing-node", "recreated"
LOST_NODE_SECONDS = 12

_RETRY = {"limit": 2, "disruptionLimit": 1, "backoff": "1s", "maxBackoff": "1s"}
_NEXT_TASKS = {"extract": ["left", "right"], "left": ["load"], "right": ["load"], "load": []}
_LEAD_SECONDS, _TIMEOUT_SECONDS = 3, 60


def simulated_job(name: str, *, longest: float = 0, failure_rate: float = 0, **spec: Any) -> Json:
    values = {FAILURE_RATE: failure_rate, LONGEST_SECONDS: longest}
    variables = [{"name": key, "value": str(value)} for key, value in values.items()]
    pod = {
        "schedulerName": SIMULATED_SCHEDULER,
        "terminationGracePeriodSeconds": 2,
        "containers": [{"name": "main", "image": "busybox:1.37", "env": variables}],
    }
    return resource("Job", name, spec={"template": {"spec": pod}, **spec})


def _real_job(name: str, placement: Json) -> Json:
    container = {"name": "main", "image": "busybox:1.37", "command": ["sleep", "6"]}
    pod = {"terminationGracePeriodSeconds": 2, "containers": [container], **placement}
    spec = {"template": {"spec": pod}, "concurrency": {"limit": 1}, "retry": _RETRY}
    return resource("Job", name, spec=spec | {"lostNodeTimeout": f"{LOST_NODE_SECONDS}s"})


class Workload:
    def __init__(
        self, namespace: Namespace, evidence: Evidence, seed: int, *, retention: str = "30d"
    ) -> None:
        self._namespace, self._evidence, self._seed = namespace, evidence, seed
        self._retention = retention
        self._jobs: dict[str, Json] = {}
        self._ending = threading.Event()
        self._pool = ThreadPoolExecutor()

    def start(
        self, *, schedules: int, real_pods: bool, failing_node: Json | None = None, ttl: str | None = None
    ) -> None:
        """Start the workload.

        `schedules` is the number of schedules that fire every second. `failing_node` holds the fields that place a
        pod on the node that faults act on.
        """
        self._declare_jobs(real_pods)
        self._declare_flow()
        first = int(time.time()) + _LEAD_SECONDS + schedules // 4
        for number, job in zip(range(schedules), itertools.cycle(("skip", "latest", "mixed", RECREATED_JOB))):
            self._schedule(f"{job}-{number}", first, 1, jobName=job)
        self._schedule("queue", first, 3, jobName="queue")
        self._schedule("flow", first, 5, flowName="flow")
        if real_pods:
            self._schedule(REAL_JOB, first, 2, jobName=REAL_JOB)
        if failing_node:
            self._declare(_real_job(FAILING_NODE_JOB, failing_node))
            self._schedule(FAILING_NODE_JOB, first, 2, jobName=FAILING_NODE_JOB)
        self._producers = [
            self._pool.submit(self._request_runs, ttl),
            self._pool.submit(self._run_round_robin_trials),
        ]

    def finish(self) -> None:
        """End the schedules and stop creating runs. Return after the last due time has passed."""
        self.stop_creating_runs()
        for name, times in self._evidence.due_times.items():
            last = int(time.time()) + _LEAD_SECONDS
            self._namespace.request("PATCH", "jobschedules", name, {"spec": {"notAfter": instant(last)}})
            self._evidence.due_times[name] = range(times.start, last + 1, times.step)
        wait_until(self._edits_noticed, _TIMEOUT_SECONDS)
        self._evidence.end_noticed = int(time.time())
        time.sleep(_LEAD_SECONDS + 1)
        for producer in self._producers:
            producer.result()

    def _edits_noticed(self) -> bool:
        return all(
            schedule.get("status", {}).get("observedGeneration") == schedule["metadata"]["generation"]
            for schedule in self._namespace.items("jobschedules")
        )

    def stop_creating_runs(self) -> None:
        self._ending.set()

    def recreate_job(self, pause: float) -> None:
        self._evidence.deleted_jobs.add(RECREATED_JOB)
        self._namespace.request("DELETE", "jobs", RECREATED_JOB)
        time.sleep(pause)
        self._namespace.apply(self._jobs[RECREATED_JOB])

    def _declare_jobs(self, real_pods: bool) -> None:
        for job in (
            simulated_job("skip", longest=5, concurrency={"limit": 2}),
            simulated_job("latest", longest=3, concurrency={"limit": 1, "policy": "QueueLatest"}),
            simulated_job("queue", longest=1, concurrency={"limit": 2, "policy": "Queue"}),
            simulated_job("mixed", longest=4, failure_rate=0.3, concurrency={"limit": 3}, retry=_RETRY),
            simulated_job(RECREATED_JOB, longest=4, concurrency={"limit": 1}),
            simulated_job("task", longest=1, failure_rate=0.1, concurrency={"limit": 2}, retry=_RETRY),
            *([_real_job(REAL_JOB, {})] if real_pods else []),
        ):
            self._declare(job)

    def _declare(self, job: Json) -> None:
        name, spec = job["metadata"]["name"], job["spec"]
        spec["history"] = {"retention": self._retention}
        self._evidence.limits[name] = spec["concurrency"]["limit"]
        if "lostNodeTimeout" in spec:
            self._evidence.lost_node_seconds[name] = LOST_NODE_SECONDS
        self._evidence.most_attempts[name] = 4 if "retry" in spec else 1
        self._jobs[name] = job
        self._namespace.apply(job)

    def _declare_flow(self) -> None:
        tasks = [{"name": name, "jobName": "task", "next": after} for name, after in _NEXT_TASKS.items()]
        spec = {"tasks": tasks, "history": {"retention": self._retention}}
        self._namespace.apply(resource("JobFlow", "flow", spec=spec))
        for task in _NEXT_TASKS:
            self._evidence.tasks_before[task] = [name for name, after in _NEXT_TASKS.items() if task in after]

    def _schedule(self, name: str, first: int, step: int, **target: str) -> None:
        spec = {"every": f"{step}s", "notBefore": instant(first), **target}
        created = self._namespace.apply(resource("JobSchedule", name, spec=spec))
        while instant(first) <= created["metadata"]["creationTimestamp"]:
            first += step
        self._evidence.due_times[name] = range(first, first, step)

    def _request(self, name: str, **spec: str) -> None:
        self._namespace.apply(resource("JobRun", name, spec=spec))
        self._evidence.requests.append(name)

    def _request_runs(self, ttl: str | None) -> None:
        rng, expiry = random.Random(self._seed), {"ttlAfterFinished": ttl} if ttl else {}
        for number in itertools.count():
            if self._ending.wait(rng.uniform(0, 8)):
                return
            self._request(f"asked-{number}", jobName="mixed", group=rng.choice("abc"), **expiry)

    def _run_round_robin_trials(self) -> None:
        rng = random.Random(self._seed)
        for number in itertools.count():
            if self._ending.is_set():
                return
            self._run_round_robin_trial(f"round-robin-{number}", rng.choices("abcd", (5, 2, 2, 1), k=10))

    def _run_round_robin_trial(self, name: str, groups: list[str]) -> None:
        """Queue runs behind a limit of 0, and then let them start one at a time."""
        job = simulated_job(name, longest=1, concurrency={"limit": 0})
        self._declare(job)
        trial = RoundRobinTrial(
            {f"{name}-{index}": group for index, group in enumerate(groups)}, self._version()
        )
        for run, group in trial.groups.items():
            self._request(run, jobName=name, group=group)
        queued = self._await(trial, lambda phase: phase == "Queued")
        job["spec"]["concurrency"]["limit"] = 1
        self._declare(job)
        if self._await(trial, lambda phase: phase in FINISHED) and queued:
            trial.ended = self._version()
            self._evidence.round_robin_trials.append(trial)
            for run in trial.groups:
                self._namespace.request("DELETE", "jobruns", run)
            self._namespace.request("DELETE", "jobs", name)

    def _await(self, trial: RoundRobinTrial, wanted: Callable[[str | None], bool]) -> bool:
        for run in trial.groups:
            while not wanted(self._namespace.request("GET", "jobruns", run).get("status", {}).get("phase")):
                if self._ending.wait(0.5):
                    return False
        return True

    def _version(self) -> int:
        return int(self._namespace.request("GET", "leases")["metadata"]["resourceVersion"])
