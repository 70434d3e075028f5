"""The sweep loop, which deletes finished pods and run objects from the cluster at their deletion time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rota.kube.api import PODS, Resource
from rota.model.attempt import Attempt
from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.model.run import Run
from rota.resources.kinds import CYCLE, RUN
from rota.scheduler.runtime.loop import earliest_on_monotonic_clock
from rota.scheduler.runtime.request_loop import RequestLoop
from rota.store import attempts, runs, sweeping
from rota.store.leader import Tx


class SweepLoop(RequestLoop[Attempt | Run]):
    loop_name = LoopName.SWEEP
    min_interval = 0.1
    min_interval_in_burst = 0.5
    capacity = 64
    slow_after = 2

    async def record_results(self, tx: Tx, results: Sequence[Attempt | Run]) -> None:
        swept_attempts = [result for result in results if isinstance(result, Attempt)]
        swept_runs = [result for result in results if isinstance(result, Run)]
        await attempts.ATTEMPTS.update(tx, swept_attempts, "in_cluster")
        await runs.RUNS.update(tx, swept_runs, "has_object", "delete_at")

    async def start_requests(self, tx: Tx) -> float | None:
        requests = self.requests
        limit = self.context.limit_during_burst(requests.free_capacity)
        # Run objects get at most half of the requests, so that pods are always deleted too.
        due_runs = await sweeping.due_objects(
            tx, (limit + 1) // 2, in_flight=requests.busy_keys, skip_namespaces=requests.slow_owners
        )
        due_attempts = await sweeping.due_pods(
            tx, limit - len(due_runs), in_flight=requests.busy_keys, skip_namespaces=requests.slow_owners
        )
        for attempt in due_attempts:
            self.start_after_commit(
                tx, attempt.pod_name, attempt.namespace, partial(self._delete_pod, attempt)
            )
        for run in due_runs:
            self.start_after_commit(tx, run.key, run.namespace, partial(self._delete_object, run))
        return earliest_on_monotonic_clock(tx, await sweeping.next_deletion(tx))

    async def _delete_pod(self, attempt: Attempt) -> Attempt:
        await self.context.api.delete(PODS, Name(attempt.namespace, attempt.pod_name), attempt.pod_uid)
        return replace(attempt, in_cluster=False)

    async def _delete_object(self, run: Run) -> Run:
        await self.context.api.delete(
            Resource.of(CYCLE if run.is_cycle else RUN), Name(run.namespace, run.name), run.uid
        )
        return replace(run, has_object=False, delete_at=None)
