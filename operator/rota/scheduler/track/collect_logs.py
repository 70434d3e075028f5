"""The collect loop, which stores the end of each attempt's log.

If a running pod is about to be deleted, its log is followed until the last line.
"""

import asyncio
from collections.abc import Sequence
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
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loading import load_attempt_specs
from rota.scheduler.runtime.request_loop import RequestLoop
from rota.store import attempts, logs
from rota.store.leader import Tx

_MEMORY_BUDGET = 128 * 1024 * 1024
_BYTES_PER_PASS = 16 * 1024 * 1024
_READ_SECONDS = 120
# How long to keep asking a node that does not answer for the log of a finished pod.
_GIVE_UP_AFTER = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class _CollectedLog:
    pod_name: str
    tails: LogTails


class CollectLoop(RequestLoop[_CollectedLog]):
    loop_name = LoopName.COLLECT
    min_interval = 0.05
    min_interval_in_burst = 0.2
    capacity = 24
    slow_after = 0.25
    max_slow = 100
    wakes_for_free_capacity = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._reserved_bytes: dict[str, int] = {}
        self._newly_followed: set[str] = set()

    def max_results_per_pass(self) -> int:
        return _BYTES_PER_PASS // max([1, *self._reserved_bytes.values()])

    async def record_results(self, tx: Tx, results: Sequence[_CollectedLog]) -> None:
        following, self._newly_followed = self._newly_followed, set()
        for collected in results:
            await logs.save(tx, collected.pod_name, collected.tails.contents, collected.tails.truncated)
        await _record_log_states(tx, following, {collected.pod_name for collected in results})

    async def start_requests(self, tx: Tx) -> None:
        """Start reading the logs that are due, as far as the memory budget allows."""
        requests = self.requests
        in_flight = requests.busy_keys
        self._reserved_bytes = {
            name: size for name, size in self._reserved_bytes.items() if name in in_flight
        }
        due = await attempts.with_log_due(
            tx, requests.free_capacity, in_flight=in_flight, skip_namespaces=requests.slow_owners
        )
        specs = await load_attempt_specs(tx, due)
        burst_limit = self.context.limit_during_burst(len(due))
        for index, attempt in enumerate(due):
            # The log of a running pod is read even in a burst, because a stop is waiting for it.
            if index >= burst_limit and attempt.ended:
                continue
            spec = specs.get(attempt.spec)
            limit = (spec.history if spec else History()).max_log_bytes
            if sum(self._reserved_bytes.values()) + limit > _MEMORY_BUDGET:
                return
            self._reserved_bytes[attempt.pod_name] = limit
            last_try = bool(attempt.finish_time and attempt.finish_time + _GIVE_UP_AFTER < tx.now)
            read = partial(self._read_pod_log, attempt, spec, limit, last_try)
            requests.start(attempt.pod_name, attempt.namespace, read)

    async def _read_pod_log(
        self, attempt: Attempt, spec: JobSpec | None, limit: int, last_try: bool
    ) -> _CollectedLog:
        """Read the logs of all started containers. A failure is raised only if a later try could do better."""
        name = Name(attempt.namespace, attempt.pod_name)
        pods, tails = self.context.cache.pods, LogTails(limit)
        pod = pods.last_known(name, attempt.pod_uid)
        if pod and not pod.gone and limit:
            started = [container for container in pod.containers if container.start_time]
            unopened = {container.name for container in started}
            reads = (self._read_container_log(pod, container, spec, tails, unopened) for container in started)
            for failure in filter(None, await asyncio.gather(*reads, return_exceptions=True)):
                permanent = isinstance(failure, ApiError) and failure.status in (400, 403, 404)
                being_deleted = (latest := pods.objects.get(name)) is None or (
                    latest.delete_time and tails.contents
                )
                if not (permanent or being_deleted or last_try):
                    raise failure
        return _CollectedLog(attempt.pod_name, tails)

    async def _read_container_log(
        self, pod: Pod, container: Container, spec: JobSpec | None, tails: LogTails, unopened: set[str]
    ) -> None:
        """Read one container's log into `tails`. The pod counts as followed once `unopened` is empty."""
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
            if not unopened and not pod.work_has_ended:
                self._newly_followed.add(pod.name)
                self.wake()
            tails.add(container.name, b"")
            try:
                async for lines in stamped_lines(log.content.iter_any()):
                    tails.add(container.name, b"".join(text for _, text in lines))
            except LogBrokeOffError as error:
                # A container that is followed through its deletion may be removed right after its last line.
                if not tails.contents[container.name]:
                    # A finished pod's container that has been removed will not come back.
                    raise ApiError(404 if pod.terminal else 500, str(error)) from error


async def _record_log_states(tx: Tx, following: set[str], done: set[str]) -> None:
    """Record which logs are being followed or are stored. A stop deletes a pod only after one of the two."""
    changed = []
    for name, attempt in (await attempts.ATTEMPTS.get(tx, following | done)).items():
        state = LogState.DONE if name in done or attempt.log is LogState.DONE else LogState.FOLLOWING
        changed.append(
            replace(
                attempt,
                log=state,
                check_at=tx.now if attempt.stop_stage and attempt.check_at else attempt.check_at,
            )
        )
    await attempts.save(tx, changed)
    if done:
        tx.wake(LoopName.SWEEP, LoopName.NOTIFY)
