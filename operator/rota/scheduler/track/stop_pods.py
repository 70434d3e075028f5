"""Carries out stops and timeouts on pods."""

from dataclasses import replace
from functools import partial

from rota.kube.api import PODS, ApiError
from rota.kube.pod_reading import SIGNAL_DEADLINE_SECONDS
from rota.model.attempt import StopStage
from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.model.pod import Pod
from rota.policy.runs.identity import STOP_MARK
from rota.policy.track import stopping
from rota.scheduler.runs.transitions import count_disruptions, record
from rota.scheduler.runtime.background_requests import BackgroundRequests
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loading import specs_of
from rota.scheduler.runtime.loop import BATCH, Loop, soonest
from rota.store import attempts, runs
from rota.store.leader import Tx

# With a grace period of 0 the pod object goes at once, and its process runs on unseen.
_SHORTEST_GRACE_SECONDS = 1


class Stop(Loop):
    loop_name = LoopName.STOP
    pace = 0.1
    pace_in_burst = 0.25

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._requests = BackgroundRequests[str | None](self.wake, capacity=BATCH)

    async def close(self) -> None:
        await self._requests.close()

    async def step(self) -> float | None:
        with self._requests.results() as results:
            async with self.context.db.transaction() as tx:
                forbidden = (await attempts.ATTEMPTS.get(tx, filter(None, results))).values()
                by_deletion = [
                    replace(stopping.at_stage(one, StopStage.DELETE, tx.now), check_at=tx.now)
                    for one in forbidden
                ]
                await attempts.save(tx, by_deletion)
                await self._review(tx)
                return soonest(tx, await attempts.ATTEMPTS.earliest(tx, "check_at", "state <> 'Unsent'"))

    async def _review(self, tx: Tx) -> None:
        due = await attempts.due_for_review(tx, self._requests.room)
        owners, specs = await runs.RUNS.get(tx, (one.run_key for one in due)), await specs_of(tx, due)
        reviewed = []
        for before in due:
            pod = self.context.cache.pods.last_known(Name(before.namespace, before.pod_name), before.pod_uid)
            attempt = stopping.review(before, owners[before.run_key], pod, specs.get(before.spec), tx.now)
            reviewed.append(attempt)
            if pod and (order := stopping.order_for(attempt, pod, tx.now)):
                send = partial(self._send, order, pod, str(attempt.stop_cause))
                tx.after_commit(partial(self._requests.start, pod.name, pod.namespace, send))
        await record(tx, reviewed)
        count_disruptions(tx, due, reviewed)

    async def _send(self, order: StopStage, pod: Pod, cause: str) -> str | None:
        """Returns the pod's name if it cannot be signalled but by deleting it."""
        api = self.context.api
        if order is StopStage.CANCEL:
            # If it has started since it was seen, it gets a proper stop instead.
            await api.delete(PODS, pod.key, pod.uid, version=pod.version)
        elif order is StopStage.SAFE_POINT:
            await api.merge(PODS, pod.key, {"metadata": {"uid": pod.uid, "annotations": {STOP_MARK: cause}}})
        elif order is StopStage.SIGNAL:
            # Unlike a deletion, this keeps the pod, its log and its termination message.
            patch = {"metadata": {"uid": pod.uid}, "spec": {"activeDeadlineSeconds": SIGNAL_DEADLINE_SECONDS}}
            try:
                await api.merge(PODS, pod.key, patch)
            except ApiError as error:
                if error.status not in (400, 403, 422):
                    raise
                return pod.name
        else:
            await api.delete(
                PODS, pod.key, pod.uid, grace=_SHORTEST_GRACE_SECONDS if order is StopStage.FORCE else None
            )
        return None
