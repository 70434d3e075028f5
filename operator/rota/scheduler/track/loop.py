"""Records what pods show and report. A pod that the watch does not show is looked for by a direct read."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from rota.kube.api import PODS
from rota.kube.cache import Cache, Changes
from rota.model.attempt import Attempt
from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.model.pod import Pod
from rota.model.report import Report
from rota.policy.track import observation
from rota.policy.track.reports import merged_as_fits
from rota.resources.job import JobSpec
from rota.scheduler.recovery.adopt import adopt
from rota.scheduler.runs.transitions import count_disruptions, record
from rota.scheduler.runtime.background_requests import BackgroundRequests
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loading import specs_of
from rota.scheduler.runtime.loop import AT_ONCE, BATCH, Loop, handle_changes
from rota.store import attempts, reports
from rota.store.leader import Tx

_AUDIT_SECONDS = 4
_REPORTS_SECONDS = 1


class Track(Loop):
    loop_name = LoopName.TRACK
    pace = 0.03
    pace_in_burst = 0.3

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._pods = context.cache.pods
        self.changes = Changes(self.wake)
        self._requests = BackgroundRequests[Name | None](self.wake, capacity=16)
        self._suspects: set[Name] = set()
        self._audit_at = self._reports_at = 0.0

    async def close(self) -> None:
        await self._requests.close()

    async def step(self) -> float | None:
        await handle_changes(self.changes, self.track)
        with self._requests.results() as results:
            if absent := [name for name in results if name]:
                await self.track(absent, absent)
        if time.monotonic() >= self._reports_at:
            async with self.context.db.transaction() as tx:
                await self._fold_reports(tx)
                if time.monotonic() >= self._audit_at:
                    await self._audit(tx)
        return AT_ONCE if self.changes else self._reports_at

    async def track(self, names: Sequence[Name], absent: Collection[Name] = ()) -> None:
        async with self.context.db.transaction() as tx:
            known = await _attempts_for(tx, self.context.cache, names)
            specs, seen = await specs_of(tx, known), []
            for attempt in known:
                name = Name(attempt.namespace, attempt.pod_name)
                pod, current = self._pods.last_known(name, attempt.pod_uid), self._pods.objects.get(name)
                if current and (current is not pod or (attempt.ended and not attempt.pod_uid)):
                    self._requests.start(
                        current.uid, name.namespace, partial(self._delete_duplicate, current)
                    )
                elif (
                    current
                    and attempt.ended
                    and observation.would_work_again(current, specs.get(attempt.spec))
                ):
                    self._requests.start(current.uid, name.namespace, partial(self._delete_revived, current))
                if pod or current or name in absent:
                    seen.append((attempt, pod))
            await _observe(tx, seen, specs)

    async def _fold_reports(self, tx: Tx) -> None:
        fresh = await reports.take_fresh(tx, BATCH)
        found = await attempts.ATTEMPTS.get(tx, fresh)
        await record(tx, [_with(one, fresh[name]) for name, one in found.items() if not one.ended])
        self._reports_at = time.monotonic() + (0 if len(fresh) == BATCH else _REPORTS_SECONDS)

    async def _audit(self, tx: Tx) -> None:
        """A pod must be missing twice in a row, as the watch is always a little behind."""
        created = await attempts.created_pods(tx)
        missing = {
            name
            for name, uid in created.items()
            if (pod := self._pods.objects.get(name)) is None or pod.uid != uid
        }
        for name in list(missing & self._suspects)[:BATCH]:
            self._requests.start(name.name, name.namespace, partial(self._look_for, name, created[name]))
        self._suspects, self._audit_at = missing, time.monotonic() + _AUDIT_SECONDS

    async def _look_for(self, name: Name, uid: str | None) -> Name | None:
        pod = await self._pods.refresh(self.context.api, name)
        return None if pod and pod.uid == uid else name

    async def _delete_duplicate(self, pod: Pod) -> None:
        if not pod.delete_time:
            await self.context.api.delete(PODS, pod.key, pod.uid)

    async def _delete_revived(self, pod: Pod) -> None:
        """Delete a pod that a restore of etcd shows as unfinished, before its node runs it again."""
        # The version keeps a finished pod safe from a mirror that is merely behind.
        await self.context.api.delete(PODS, pod.key, pod.uid, version=pod.version)


async def _attempts_for(tx: Tx, cache: Cache, names: Sequence[Name]) -> list[Attempt]:
    known = await attempts.ATTEMPTS.get(tx, (name.name for name in names))
    if unknown := [pod for name in names if name.name not in known and (pod := cache.pods.objects.get(name))]:
        await adopt(tx, cache, unknown)
        known |= await attempts.ATTEMPTS.get(tx, (pod.name for pod in unknown))
    return [one for name in names if (one := known.get(name.name)) and one.namespace == name.namespace]


async def _observe(
    tx: Tx, seen: Sequence[tuple[Attempt, Pod | None]], specs: Mapping[str | None, JobSpec]
) -> None:
    ending = {
        one.pod_name: pod
        for one, pod in seen
        if pod and not one.ended and observation.ends_attempt(one, pod, specs.get(one.spec))
    }
    posted = await reports.take_final(tx, ending)
    changed = []
    for before, pod in seen:
        spec = specs.get(before.spec)
        after = observation.observe(_with(before, posted.get(before.pod_name)), pod, spec, tx.now)
        if after != before:
            changed.append(after)
        words = observation.termination_reports(pod, spec) if pod and before.pod_name in ending else ()
        if messages := [message for report in words for message in report.messages]:
            await reports.add_messages(tx, before.pod_name, messages)
    await record(tx, changed)
    count_disruptions(tx, (attempt for attempt, _ in seen), changed)


def _with(attempt: Attempt, posted: Report | None) -> Attempt:
    return replace(attempt, report=merged_as_fits(attempt.report, posted)) if posted else attempt
