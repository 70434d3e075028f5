"""Reads and writes the state that a cycle has in addition to its row in `runs`."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from rota.model.flow import CycleRecord
from rota.model.loop_names import LoopName
from rota.model.run import Run, cycles_among
from rota.model.work_item import Subject
from rota.store import flows, unpublished
from rota.store.due_rows import DueRows
from rota.store.table import Table, looked_up
from rota.store.transaction import Tx

CYCLES = Table(
    "cycles",
    CycleRecord,
    key="key",
)
DUE = DueRows(table="cycles JOIN jobs ON id = job_id", subject=Subject.RUN, key="key", time="step_at")


async def add(tx: Tx, runs: Sequence[Run]) -> None:
    """Add a cycle record for each of these newly stored runs that is a cycle."""
    records = [
        CycleRecord(key=run.key, job_id=run.job_id, number=run.request.cycle if _takes_number(run) else None)
        for run in cycles_among(runs)
    ]
    await CYCLES.insert(tx, records)
    numbers = sorted((record.job_id, record.number) for record in records if record.number is not None)
    await flows.raise_last_cycle(tx, dict(numbers))


def _takes_number(run: Run) -> bool:
    return run.attempt > 0 or not run.phase.finished


async def save(tx: Tx, records: Sequence[CycleRecord]) -> None:
    await CYCLES.update(tx, records, *CYCLES.fields_except("job_id"))
    for record in records:
        if record.step_at:
            tx.wake_at(record.step_at, LoopName.FLOWS)


async def note_run_changes(tx: Tx, changed: Sequence[Run]) -> None:
    """Update the cycles that these changed runs affect.

    A cycle's status shows its tasks' runs, so it must be published again. The cycle takes a step when one of
    those runs ends, or when its own run has changed.
    """
    for run in (run for run in changed if run.cycle_key):
        in_quick_cycle = run.may_need_no_object and run.request.settings.within_late_item
        delay = unpublished.QUICK_ITEM if in_quick_cycle else unpublished.SOON
        unpublished.mark(tx, Subject.RUN, [(run.cycle_key, run.namespace)], delay)
    with_ended_task = {run.cycle_key for run in changed if run.cycle_key and run.phase.finished}
    changed_cycles = {run.key for run in cycles_among(changed) if run.attempt or run.phase.finished}
    await step_now(tx, with_ended_task | changed_cycles)


async def any_is_waiting(tx: Tx) -> bool:
    return await tx.has_rows("cycles WHERE awaited <> '{}'")


async def step_waiting_cycles(tx: Tx, targets: Collection[str]) -> None:
    """Have the cycles take a step in which a task waits for one of these runs. See `awaited_name`."""
    if not targets or not await any_is_waiting(tx):
        return
    if await tx.rows(
        """UPDATE cycles SET step_at = least(step_at, %(now)s)
        WHERE awaited <> '{}' AND awaited && %(targets)s::text[] RETURNING key""",
        targets=list(targets),
        now=tx.now,
    ):
        tx.wake(LoopName.FLOWS)


async def note_results_shown(tx: Tx, times: Mapping[str, datetime]) -> None:
    """Record for each cycle that its status shows the results of the runs that finished before the given time."""
    if times:
        await tx.execute(
            f"""UPDATE cycles SET results_shown_until = given.time
            FROM unnest(%(keys)s::text[], %(times)s::timestamptz[]) AS given (key, time)
            WHERE {looked_up("cycles.key", "given.key")}""",
            keys=list(times),
            times=list(times.values()),
        )


async def step_now(tx: Tx, keys: Collection[str]) -> None:
    if keys:
        await tx.execute(
            "UPDATE cycles SET step_at = least(step_at, %(now)s) WHERE key = ANY(%(keys)s)",
            keys=list(keys),
            now=tx.now,
        )
        tx.wake(LoopName.FLOWS)


async def names_by_number(tx: Tx, job_id: int, numbers: Collection[int]) -> dict[int, str]:
    """Return the names of the cycles that have these numbers.

    One that ended without starting has freed its number.
    """
    rows = await tx.rows(
        """SELECT number, name FROM cycles JOIN runs USING (key)
        WHERE cycles.job_id = %(job_id)s AND number = ANY(%(numbers)s) AND (attempt > 0 OR finish_time IS NULL)""",
        job_id=job_id,
        numbers=list(numbers),
    )
    return {row["number"]: row["name"] for row in rows}


async def first_holding(tx: Tx, job_id: int) -> str | None:
    """Return the name of the first cycle that keeps the flow's later cycles in the queue."""
    name: str | None = await tx.value(
        """SELECT name FROM cycles JOIN runs USING (key)
        WHERE cycles.job_id = %(job_id)s AND holding ORDER BY number LIMIT 1""",
        job_id=job_id,
    )
    return name


async def without_graph(tx: Tx, job_ids: Collection[int]) -> list[str]:
    """Return the keys of started cycles that have no spec, because they were recovered while their flow was
    missing.
    """
    return await tx.column(
        """SELECT key FROM cycles JOIN runs USING (key)
        WHERE cycles.job_id = ANY(%(ids)s) AND spec IS NULL AND attempt > 0""",
        ids=list(job_ids),
    )
