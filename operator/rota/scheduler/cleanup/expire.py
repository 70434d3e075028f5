"""Applies each Job's `history`: dates what is to leave the cluster, and deletes what has passed retention."""

import time
from datetime import timedelta

from rota.model.loop_names import LoopName
from rota.policy.jobs.loaded_job import LoadedJob
from rota.resources.runnable import History
from rota.scheduler.runtime.loading import load_jobs
from rota.scheduler.runtime.loop import AT_ONCE, BATCH, Loop
from rota.store import specs, sweeping
from rota.store.leader import Tx

_ROWS_PER_PASS = 500
_SOONEST_AGAIN = timedelta(seconds=5)
_TIDY_SECONDS = 600
# A deleted schedule's row keeps a mirror that lags from bringing it back.
_KEEP_DELETED = timedelta(hours=1)


class Expire(Loop):
    loop_name = LoopName.EXPIRE
    pace = 0.5
    _tidy_at: float | None = None

    async def step(self) -> float | None:
        options = self.context.options
        async with self.context.db.transaction() as tx:
            if not (due := await sweeping.due_jobs(tx, BATCH)):
                await self._tidy(tx)
                return None
            rules = [_rule(loaded_job) for loaded_job in (await load_jobs(tx, due)).values()]
            released = await sweeping.release_surplus(tx, rules, options.pod_linger, _ROWS_PER_PASS)
            if await sweeping.expire_history(tx, rules, _ROWS_PER_PASS) and released:
                await sweeping.plan_next(tx, rules, tx.now + _SOONEST_AGAIN)
            await sweeping.cap_pods(tx, options.max_finished_pods)
            tx.wake(LoopName.SWEEP)
        return AT_ONCE

    async def _tidy(self, tx: Tx) -> None:
        if self._tidy_at is None or time.monotonic() >= self._tidy_at:
            if self._tidy_at is not None:  # a term's first minutes have better things to do
                await sweeping.forget_the_deleted(tx, tx.now - _KEEP_DELETED)
                await specs.delete_unused(tx)
            self._tidy_at = time.monotonic() + _TIDY_SECONDS


def _rule(loaded_job: LoadedJob) -> sweeping.Rule:
    history = loaded_job.spec.history if loaded_job.spec else History()
    kept = (history.keep_succeeded, history.keep_failed) if loaded_job.job.uid else (0, 0)
    return sweeping.Rule(loaded_job.job.id, *kept, history.retention)
