"""Asking runs to stop. A waiting run ends at once; the stop loop sees to the pods of the others."""

from collections.abc import Iterable
from dataclasses import replace

from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.run import Run
from rota.policy.runs.transitions import stopped_in_queue, stopping
from rota.scheduler.runs.finish import finish
from rota.store import attempts, runs
from rota.store.leader import Tx


async def request_stop(tx: Tx, wanted: Iterable[tuple[Run, StopLevel]], cause: Reason) -> None:
    cancelled, noted = [], []
    for before, level in wanted:
        if before.phase.finished or level <= before.stop:
            continue
        run = replace(before, stop=level)
        if run.phase is Phase.QUEUED and (level > StopLevel.IF_QUEUED or not run.attempt):
            cancelled.append((run, stopped_in_queue(run, cause)))
        else:
            # Waking it ends a run that is between two waves of shards, and has no pod to stop.
            noted.append(
                replace(stopping(run, cause), wake_at=tx.now) if level > StopLevel.IF_QUEUED else run
            )
    await finish(tx, cancelled)
    if stopped := [run.key for run in noted if run.stop_cause]:
        await attempts.review_now(tx, stopped)
    await runs.save(tx, noted)
