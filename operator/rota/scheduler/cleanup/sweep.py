"""Deletes the finished pods and objects whose time has come."""

from dataclasses import replace
from functools import partial

from rota.kube.api import PODS, Resource
from rota.model.attempt import Attempt
from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.model.run import Run
from rota.resources.kinds import CYCLE, RUN
from rota.scheduler.runtime.background_requests import BackgroundRequests
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import Loop, soonest
from rota.store import attempts, runs, sweeping


class Sweep(Loop):
    loop_name = LoopName.SWEEP
    pace = 0.1
    pace_in_burst = 0.5

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._requests = BackgroundRequests[Attempt | Run](self.wake, capacity=64, slow_after=2)

    async def close(self) -> None:
        await self._requests.close()

    async def step(self) -> float | None:
        requests = self._requests
        with requests.results() as results:
            async with self.context.db.transaction() as tx:
                await attempts.ATTEMPTS.update(
                    tx, [one for one in results if isinstance(one, Attempt)], "in_cluster"
                )
                await runs.RUNS.update(
                    tx, [one for one in results if isinstance(one, Run)], "listed", "delete_at"
                )
                room = self.context.behind_launches(requests.room)
                objects = await sweeping.due_objects(
                    tx, (room + 1) // 2, busy=requests.busy, slow=requests.slow
                )
                pods = await sweeping.due_pods(
                    tx, room - len(objects), busy=requests.busy, slow=requests.slow
                )
                later = await sweeping.next_deletion(tx)
        for attempt in pods:
            requests.start(attempt.pod_name, attempt.namespace, partial(self._delete_pod, attempt))
        for run in objects:
            requests.start(run.key, run.namespace, partial(self._delete_object, run))
        return soonest(tx, later)

    async def _delete_pod(self, attempt: Attempt) -> Attempt:
        await self.context.api.delete(PODS, Name(attempt.namespace, attempt.pod_name), attempt.pod_uid)
        return replace(attempt, in_cluster=False)

    async def _delete_object(self, run: Run) -> Run:
        await self.context.api.delete(
            Resource.of(CYCLE if run.is_cycle else RUN), Name(run.namespace, run.name), run.uid
        )
        return replace(run, listed=False, delete_at=None)
