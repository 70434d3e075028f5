"""Creates the pods of committed attempts. The create is the only API call between a due time and its pod.

A create of unknown outcome puts its attempt in doubt. Until the doubt has passed, the pod is read before
anything is sent again, and no refusal frees the slot: a refusal does not prove that the pod is absent.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from weakref import WeakValueDictionary

from rota.kube.api import PODS, TIMEOUT_SECONDS, ApiError, Json
from rota.model.attempt import Attempt
from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.model.run import Run
from rota.policy.launch.pod_builder import build_pod
from rota.policy.launch.refusals import Verdict, judge_refusal
from rota.resources.job import JobSpec
from rota.scheduler.launch.refusals import CreateFailure, record_refusals
from rota.scheduler.runtime.background_requests import BackgroundRequests
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loading import specs_of
from rota.scheduler.runtime.loop import Loop, soonest
from rota.store import attempts, jobs, runs
from rota.store.leader import UNCONFIRMED_SECONDS, Tx
from rota.telemetry import metrics

# A former leader may send a create for a moment after its term has ended, and the API server may take its time.
DOUBT = timedelta(seconds=UNCONFIRMED_SECONDS + TIMEOUT_SECONDS + 1)

# One namespace cannot take every connection, so another's create never waits behind its burst.
_CONNECTIONS, _CONNECTIONS_PER_NAMESPACE = 64, 48
# A large pod costs the API server as much as dozens of others, and everyone would wait for a flood of them.
_LARGE_TEMPLATE_BYTES, _LARGE_PER_NAMESPACE = 32 * 1024, 1
_AHEAD, _AHEAD_PER_NAMESPACE = 800, 200
_TRIES_WHEN_THROTTLED = 5


@dataclass(frozen=True, slots=True)
class _Created:
    pod_name: str
    uid: str
    job_id: int


class Launch(Loop):
    loop_name = LoopName.LAUNCH
    pace = 0.04
    pace_in_burst = 0.1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._requests = BackgroundRequests[_Created | CreateFailure](self.wake, capacity=_AHEAD)
        self._connections = asyncio.Semaphore(_CONNECTIONS)
        self._lanes: WeakValueDictionary[tuple[str, bool], asyncio.Semaphore] = WeakValueDictionary()

    async def close(self) -> None:
        await self._requests.close()

    async def step(self) -> float | None:
        with self._requests.results() as results:
            async with self.context.db.transaction() as tx:
                await _record_created(tx, [one for one in results if isinstance(one, _Created)])
                await record_refusals(tx, [one for one in results if isinstance(one, CreateFailure)], DOUBT)
                await self._take_on(tx)
                retry = await attempts.next_send(tx)
        if self.context.backlogged_namespaces - (backlogged_namespaces := self._full_lanes()):
            self.context.hints.wake(LoopName.DISPATCH)
        self.context.launching, self.context.backlogged_namespaces = (
            len(self._requests),
            backlogged_namespaces,
        )
        return soonest(tx, retry)

    def _full_lanes(self) -> frozenset[str]:
        counts = self._requests.by_lane()
        return frozenset(lane for lane, count in counts.items() if count >= _AHEAD_PER_NAMESPACE)

    async def _take_on(self, tx: Tx) -> None:
        full = self._full_lanes()
        unsent = await attempts.unsent(
            tx, each=_AHEAD_PER_NAMESPACE, limit=self._requests.room, busy=self._requests.busy, full=full
        )
        owners, specs = await runs.RUNS.get(tx, (one.run_key for one in unsent)), await specs_of(tx, unsent)
        for attempt in unsent:
            send = partial(self._send, attempt, owners[attempt.run_key], specs[attempt.spec], tx)
            tx.after_commit(partial(self._requests.start, attempt.pod_name, attempt.namespace, send))

    async def _send(self, attempt: Attempt, run: Run, spec: JobSpec, clock: Tx) -> _Created | CreateFailure:
        name = Name(attempt.namespace, attempt.pod_name)
        large = spec.template_bytes > _LARGE_TEMPLATE_BYTES
        width = _LARGE_PER_NAMESPACE if large else _CONNECTIONS_PER_NAMESPACE
        lane = self._lanes.setdefault((attempt.namespace, large), asyncio.Semaphore(width))
        async with lane:
            # A read that begins after the doubt has passed settles it.
            certain = time.monotonic() >= (clock.monotonic(attempt.doubt_until) or 0)
            try:
                uid = await self._existing(name, ask=attempt.doubt_until is not None)
            except ApiError as error:
                return CreateFailure(attempt.pod_name, Verdict.PASSING, str(error), certain=False)
            if uid is None and (run.stop_cause or run.phase.finished):
                return CreateFailure(
                    attempt.pod_name, Verdict.PASSING, "Making sure that no pod was created", certain
                )
            try:
                if uid is None:
                    uid = await self._create(
                        build_pod(run, attempt, spec, report_url=self.context.options.report_url)
                    )
                    metrics.LAUNCH_DELAY.observe(
                        time.monotonic() - (clock.monotonic(attempt.ready_time) or 0)
                    )
            except ApiError as error:
                verdict = Verdict.PASSING if error.unsent else judge_refusal(error.status, str(error))
                return CreateFailure(
                    attempt.pod_name, verdict, str(error), certain and verdict is not Verdict.UNKNOWN
                )
        return _Created(attempt.pod_name, uid, run.job_id)

    async def _existing(self, name: Name, *, ask: bool) -> str | None:
        pods = self.context.cache.pods
        if ask and not pods.last_known(name, None):
            async with self._connections:
                await pods.refresh(self.context.api, name)
        pod = pods.last_known(name, None)
        return pod.uid if pod else None

    async def _create(self, pod: Json) -> str:
        tries = _TRIES_WHEN_THROTTLED
        while True:
            try:
                async with self._connections:
                    created = await self.context.api.create(PODS, pod, brief=True, fieldValidation="Strict")
                return str(created["metadata"]["uid"])
            except ApiError as error:
                if error.status != 429 or not (tries := tries - 1):
                    raise
                await asyncio.sleep(error.retry_after or 1)


async def _record_created(tx: Tx, created: Sequence[_Created]) -> None:
    if created:
        await attempts.mark_created(tx, {one.pod_name: one.uid for one in created})
        await jobs.ease_refusals(tx, {one.job_id for one in created})
        tx.wake(LoopName.STOP)
