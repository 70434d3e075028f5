"""The collect loop, which stores the end of each attempt's log.

If a running pod is about to be deleted, its log is followed until the last line.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from rota.model.attempt import Attempt, LogState
from rota.model.loop_names import LoopName
from rota.policy.track.log_budget import LogBudget
from rota.scheduler.runtime.batches import Batch
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loading import load_attempt_specs
from rota.scheduler.runtime.request_loop import RequestLoop
from rota.scheduler.track.log_reader import LogReader
from rota.store import attempts, logs
from rota.store.leader import Tx
from rota.store.session import DatabaseError
from rota.telemetry import metrics

# How long to keep trying for the whole log of a finished pod, if its node does not answer or memory is short.
_GIVE_UP_AFTER = timedelta(minutes=10)
_LARGE_LOG_BYTES = 256 * 1024


class CollectLoop(RequestLoop[LogReader]):
    loop_name = LoopName.COLLECT
    min_interval = 0.05
    min_interval_in_burst = 0.2
    capacity = 24
    slow_after = 0.25
    max_slow = 100
    wakes_for_free_capacity = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._budget = LogBudget()
        self._newly_followed: set[str] = set()

    def bytes_to_store(self, result: LogReader) -> int:
        return result.tails.size

    async def record_results(self, tx: Tx, results: Sequence[LogReader]) -> None:
        for reader in results:
            await logs.save(tx, reader.name.name, reader.tails.contents, reader.tails.truncated)
            tx.after_commit(partial(self._budget.release, reader.name))
        following = set(self._newly_followed)
        await _record_log_states(tx, following, {reader.name.name for reader in results})
        tx.after_commit(partial(self._newly_followed.difference_update, following))

    async def start_requests(self, batch: Batch) -> None:
        tx, limit = batch.tx, self.requests.free_capacity
        items = batch.take(await self.find_due(batch, attempts.WITH_LOG_DUE, limit), limit)
        due = await attempts.ATTEMPTS.get_in_order(tx, [item.key for item in items])
        specs = await load_attempt_specs(tx, due)
        allowed = self.context.allowed_during_burst([attempt.item for attempt in due if attempt.ended])
        for attempt in due:
            # The log of a running pod is read even in a burst, because a stop is waiting for it.
            if not attempt.ended or attempt.item in allowed:
                reader = LogReader(
                    self.context,
                    self._budget,
                    attempt,
                    specs.get(attempt.spec),
                    last_try=bool(attempt.finish_time and attempt.finish_time + _GIVE_UP_AFTER < tx.now),
                    on_following=partial(self._note_following, attempt),
                )
                self.start_after_commit(tx, attempt.item, partial(self._read, reader))
        oldest = await attempts.oldest_unstored_log(tx)
        metrics.LOG_WAIT.set(max(0, (tx.now - oldest).total_seconds()) if oldest else 0)

    async def _read(self, reader: LogReader) -> LogReader | None:
        """Read the logs, and store large ones at once, because sending them can take a second."""
        if await reader.read() is None:
            return None
        if reader.tails.size > _LARGE_LOG_BYTES:
            # If this fails, the loop's own transaction stores the log.
            with suppress(DatabaseError):
                async with self.context.db.side_session() as session:
                    await logs.save(session, reader.name.name, reader.tails.contents, reader.tails.truncated)
                reader.tails.contents.clear()
        return reader

    def _note_following(self, attempt: Attempt) -> None:
        self._newly_followed.add(attempt.pod_name)
        self.wake()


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
