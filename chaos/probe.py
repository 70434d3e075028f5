"""Runs an every-second schedule whose pods are timed, and starts operators with the default settings."""

import itertools
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from chaos.namespace import Namespace, resource, wait_until
from chaos.operators import start_operator
from chaos.pod_observer import PodObserver
from chaos.workload import real_job, simulated_job
from sandbox import Sandbox
from sandbox.operator_process import OperatorProcess

_TIMEOUT_SECONDS = 600


class Probe:
    def __init__(self, stack: ExitStack, box: Sandbox, directory: Path, *, real_pods: bool = False) -> None:
        """With `real_pods`, the pods run on the node, and each prints the name of its run."""
        self._stack, self._box, self._logs = stack, box, (directory / f"{n}.log" for n in itertools.count())
        self.namespace, self._database = Namespace(box), box.postgres.create_database()
        self.observer = stack.enter_context(closing(PodObserver(self.namespace, seed=0)))
        unlimited = {"policy": "Allow"}
        self.namespace.apply(
            real_job("probe", "echo $ROTA_RUN", concurrency=unlimited)
            if real_pods
            else simulated_job("probe", concurrency=unlimited)
        )

    def start_operator(self, until: str, **settings: Any) -> OperatorProcess:
        operator = start_operator(
            next(self._logs), kubeconfig=self._box.kubeconfig, database_url=self._database, **settings
        )
        self._stack.enter_context(operator).wait_for(until, _TIMEOUT_SECONDS)
        return operator

    def start_ticking(self) -> None:
        self.namespace.apply(resource("JobSchedule", "probe", spec={"jobName": "probe", "every": "1s"}))
        self.delays_since(time.time() + 2, 3)

    def delays_of(self, due_times: range, timeout: float) -> list[float]:
        """Wait for the pods of these due times, and return the delay of each pod that came."""

        def delays() -> list[float]:
            return list(
                {
                    pod.due: pod.seen_at - pod.due for pod in self.observer.pods if pod.due in due_times
                }.values()
            )

        wait_until(lambda: len(delays()) == len(due_times), timeout, pause=0.5)
        return delays()

    def delays_since(self, began: float, seconds: int) -> list[float]:
        """Return the delay of the pod of each due time, from `began` until `seconds` from now."""
        due_times = range(int(began) + 1, int(time.time()) + seconds + 1)
        if len(delays := self.delays_of(due_times, _TIMEOUT_SECONDS)) < len(due_times):
            raise TimeoutError("a due time never had its pod")
        return delays
