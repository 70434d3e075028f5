"""Stores the end of each attempt's log. A pod that is about to be deleted is followed to its last line."""

import asyncio
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

import aiohttp

from rota.kube.api import PODS, ApiError
from rota.kube.log_lines import LogBrokeOffError, stamped_lines
from rota.model.attempt import Attempt, LogState
from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.model.pod import Container, Pod
from rota.policy.track.log_tails import LogTails
from rota.resources.job import JobSpec
from rota.resources.runnable import History
from rota.scheduler.runtime.background_requests import BackgroundRequests
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loading import specs_of
from rota.scheduler.runtime.loop import Loop
from rota.store import attempts, logs
from rota.store.leader import Tx

_MEMORY_BUDGET = 128 * 1024 * 1024
_BYTES_PER_PASS = 16 * 1024 * 1024
_READ_SECONDS = 120
# For how long a node that does not answer is asked for a finished pod's log.
_PATIENCE = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class _Collected:
    pod_name: str
    tails: LogTails


class Collect(Loop):
    loop_name = LoopName.COLLECT
    pace = 0.05
    pace_in_burst = 0.2

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._requests = BackgroundRequests[_Collected](
            self.wake, capacity=24, slow_after=0.25, most_slow=100
        )
        self._reserved: dict[str, int] = {}
        self._following: set[str] = set()

    async def close(self) -> None:
        await self._requests.close()

    async def step(self) -> float | None:
        with self._requests.results(_BYTES_PER_PASS // max([1, *self._reserved.values()])) as results:
            following, self._following = self._following, set()
            async with self.context.db.transaction() as tx:
                for one in results:
                    await logs.save(tx, one.pod_name, one.tails.contents, one.tails.cut)
                await _mark(tx, following, {one.pod_name for one in results})
                await self._take_on(tx)
        return self._requests.look_again

    async def _take_on(self, tx: Tx) -> None:
        requests = self._requests
        busy = requests.busy
        self._reserved = {name: size for name, size in self._reserved.items() if name in busy}
        due = await attempts.with_log_due(tx, requests.room, busy=busy, slow=requests.slow)
        specs, room = await specs_of(tx, due), self.context.behind_launches(len(due))
        for attempt in (one for index, one in enumerate(due) if index < room or not one.ended):
            spec = specs.get(attempt.spec)
            limit = (spec.history if spec else History()).max_log_bytes
            if sum(self._reserved.values()) + limit > _MEMORY_BUDGET:
                return
            self._reserved[attempt.pod_name] = limit
            last_try = bool(attempt.finish_time and attempt.finish_time + _PATIENCE < tx.now)
            requests.start(
                attempt.pod_name, attempt.namespace, partial(self._read, attempt, spec, limit, last_try)
            )

    async def _read(self, attempt: Attempt, spec: JobSpec | None, limit: int, last_try: bool) -> _Collected:
        name, pods, tails = (
            Name(attempt.namespace, attempt.pod_name),
            self.context.cache.pods,
            LogTails(limit),
        )
        pod = pods.last_known(name, attempt.pod_uid)
        if pod and not pod.gone and limit:
            started = [one for one in pod.containers if one.start_time]
            unopened = {one.name for one in started}
            reads = (self._read_one(pod, one, spec, tails, unopened) for one in started)
            for failure in filter(None, await asyncio.gather(*reads, return_exceptions=True)):
                hopeless = isinstance(failure, ApiError) and failure.status in (400, 403, 404)
                leaving = (latest := pods.objects.get(name)) is None or (
                    latest.delete_time and tails.contents
                )
                if not (hopeless or leaving or last_try):
                    raise failure
        return _Collected(attempt.pod_name, tails)

    async def _read_one(
        self, pod: Pod, container: Container, spec: JobSpec | None, tails: LogTails, unopened: set[str]
    ) -> None:
        grace = spec.grace_period.total_seconds() if spec and not container.ended else 0
        params = {
            "container": container.name,
            "follow": str(not container.ended).lower(),
            "timestamps": "true",
        }
        timeout = aiohttp.ClientTimeout(total=_READ_SECONDS + grace)
        async with self.context.api.stream(
            "GET", f"{PODS.path(pod.key)}/log", params=params, timeout=timeout
        ) as log:
            unopened.discard(container.name)
            if not unopened and not pod.at_rest:
                self._following.add(pod.name)
                self.wake()
            tails.add(container.name, b"")
            try:
                async for lines in stamped_lines(log.content.iter_any()):
                    tails.add(container.name, b"".join(text for _, text in lines))
            except LogBrokeOffError:
                # A container that is followed through its deletion may be removed right after its last line.
                if not tails.contents[container.name]:
                    raise


async def _mark(tx: Tx, following: set[str], done: set[str]) -> None:
    """A stop that deletes the pod is waiting for either."""
    changed = []
    for name, attempt in (await attempts.ATTEMPTS.get(tx, following | done)).items():
        state = LogState.DONE if name in done or attempt.log is LogState.DONE else LogState.FOLLOWING
        changed.append(
            replace(
                attempt,
                log=state,
                check_at=tx.now if attempt.stage and attempt.check_at else attempt.check_at,
            )
        )
    await attempts.save(tx, changed)
    if done:
        tx.wake(LoopName.SWEEP, LoopName.NOTIFY)
