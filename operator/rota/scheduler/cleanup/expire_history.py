"""Applies each Job's `history` settings.

It sets a deletion time on surplus pods and run objects, which `DeleteFinished` then deletes. It also deletes
the history that is older than the retention period.
"""

import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from rota.model.loop_names import LoopName
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.workers.slots import worker_of
from rota.resources.runnable import History
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.duty import IMMEDIATELY, Duty
from rota.scheduler.runtime.loading import load_jobs
from rota.store import audit_entries, jobs, problems, retention, specs, sweeping
from rota.store.transaction import Tx

_MIN_INTERVAL_PER_JOB = timedelta(seconds=5)
_PURGE_INTERVAL_SECONDS = 600
# A caller needs this long to repeat a request whose answer was lost, or to fetch a result.
_SHORTEST_HISTORY = timedelta(minutes=10)
_SURPLUS_PER_PASS = 1000
# A deleted schedule's row is kept this long, so that an outdated cache cannot bring the schedule back.
_KEEP_DELETED = timedelta(hours=1)


class ExpireHistory(Duty):
    loop_name = LoopName.CLEANUP
    min_interval = 0.25
    _purge_at: float | None = None

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._surplus_times: dict[int, datetime] = {}
        """For each Job whose surplus runs are being deleted: when the last of those finished."""

    async def step(self) -> float | None:
        options = self.context.options
        async with self.batcher.batch() as batch:
            tx = batch.tx
            if not (due_jobs := await jobs.JOBS.get_in_order(tx, await batch.take_due_ids(retention.DUE))):
                await self._purge_unused_rows(tx)
                return None
            loaded_jobs = (await load_jobs(tx, due_jobs)).values()
            rules = [_retention_rule(loaded_job) for loaded_job in loaded_jobs]
            with_more = await retention.schedule_surplus_deletion(tx, rules, options.pod_linger)
            with_more |= await retention.expire_runs(tx, rules) | await retention.expire_skips(tx, rules)
            on_workers = [loaded_job for loaded_job in loaded_jobs if worker_of(loaded_job)]
            with_more |= await self._apply_max_runs(tx, on_workers)
            done = [rule for rule in rules if rule.job_id not in with_more]
            await retention.schedule_next_sweep(tx, done, tx.now + _MIN_INTERVAL_PER_JOB)
            await sweeping.sweep_later(tx, [one.job.id for one in on_workers if _has_young_runs(one, tx.now)])
            await sweeping.cap_pods(tx, options.max_finished_pods)
        return IMMEDIATELY if with_more else None

    async def _apply_max_runs(self, tx: Tx, loaded_jobs: Sequence[LoadedJob]) -> set[int]:
        """Delete some of the runs beyond `history.maxRuns`, and return the ids of the Jobs that may have more."""
        with_more = set()
        for loaded_job in tx.work.checked(loaded_jobs):
            job_id = loaded_job.job.id
            history = loaded_job.spec.history if loaded_job.spec else History()
            newest = self._surplus_times.pop(job_id, None)
            newest = newest or await retention.first_surplus_time(tx, job_id, history.max_runs)
            if newest is None:
                continue
            newest = min(newest, tx.now - _SHORTEST_HISTORY)
            if await retention.delete_surplus_runs(tx, job_id, newest, _SURPLUS_PER_PASS // len(loaded_jobs)):
                self._surplus_times[job_id] = newest
                with_more.add(job_id)
        return with_more

    async def _purge_unused_rows(self, tx: Tx) -> None:
        if self._purge_at is None or time.monotonic() >= self._purge_at:
            # The first purge of a term is skipped, because a new leader has more urgent work.
            if self._purge_at is not None:
                await audit_entries.purge(tx)
                await sweeping.purge_deleted(tx, tx.now - _KEEP_DELETED)
                await problems.purge(tx)
                await specs.delete_unused(tx)
            self._purge_at = time.monotonic() + _PURGE_INTERVAL_SECONDS


def _has_young_runs(loaded_job: LoadedJob, now: datetime) -> bool:
    """Whether the Job may have surplus runs that were too young to be deleted."""
    last_run = loaded_job.job.last_run
    return last_run is not None and last_run.finish_time > now - _SHORTEST_HISTORY


def _retention_rule(loaded_job: LoadedJob) -> retention.RetentionRule:
    history = loaded_job.spec.history if loaded_job.spec else History()
    kept = (history.keep_succeeded, history.keep_failed) if loaded_job.job.uid else (0, 0)
    return retention.RetentionRule(loaded_job.job.id, *kept, history.retention)
