"""Stores the problems that are open, and the deadlines and clocks that may raise further ones."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from rota.model.loop_names import LoopName
from rota.model.problem import OpenProblem, SkipDeadline
from rota.model.work_item import Subject
from rota.store.due_rows import DueRows
from rota.store.table import Table, looked_up
from rota.store.transaction import Tx

PROBLEMS = Table("open_problems", OpenProblem, key="key")
SKIP_DEADLINES = Table("skip_deadlines", SkipDeadline, key="schedule_uid")

PAST_SKIP_DEADLINE = DueRows(
    table="skip_deadlines", subject=Subject.SCHEDULE, key="schedule_uid", time="late_at"
)
MAYBE_STUCK = DueRows(
    table="live_runs", subject=Subject.RUN, key="key", time="stuck_check_at", condition="finish_time IS NULL"
)

# The condition for a problem whose run, schedule or Job still exists.
STILL_APPLIES = """CASE
    WHEN run_key IS NOT NULL THEN EXISTS (SELECT FROM runs WHERE runs.key = run_key AND finish_time IS NULL)
    WHEN schedule_uid IS NOT NULL THEN EXISTS (SELECT FROM schedules WHERE uid = schedule_uid AND delete_time IS NULL)
    ELSE EXISTS (SELECT FROM jobs WHERE id = job_id AND (uid IS NOT NULL OR running + queued > 0))
END"""


async def open_among(tx: Tx, keys: Iterable[str]) -> dict[str, OpenProblem]:
    return await PROBLEMS.get(tx, keys) if await tx.has_rows("open_problems") else {}


async def close(tx: Tx, keys: Collection[str]) -> None:
    if keys:
        await tx.execute("DELETE FROM open_problems WHERE key = ANY(%(keys)s)", keys=list(keys))


async def purge(tx: Tx) -> None:
    await tx.execute(f"DELETE FROM open_problems WHERE NOT {STILL_APPLIES}")


async def jobs_with_stuck_runs(tx: Tx, job_ids: Collection[int]) -> set[int]:
    """Return those of the Jobs and flows that have an unfinished run that was found to be stuck."""
    statement = f"""SELECT id FROM unnest(%(ids)s::bigint[]) AS id WHERE EXISTS (
        SELECT FROM live_runs WHERE {looked_up("job_id", "id")} AND stuck_since IS NOT NULL
            AND stuck_check_at IS NULL AND finish_time IS NULL
    )"""
    return set(await tx.column(statement, ids=list(job_ids))) if job_ids else set()


async def add_skip_deadlines(tx: Tx, deadlines: Sequence[SkipDeadline]) -> None:
    """Store one deadline for each schedule. An earlier one stays, and leads to the later ticks in its turn."""
    if deadlines:
        on_conflict = """ON CONFLICT (schedule_uid) DO UPDATE
            SET judge_from = excluded.judge_from, late_at = excluded.late_at
            WHERE excluded.judge_from < skip_deadlines.judge_from"""
        await SKIP_DEADLINES.insert(tx, deadlines, on_conflict)
        tx.wake(LoopName.QUEUE)


async def remove_skip_deadlines(tx: Tx, schedule_uids: Collection[str]) -> None:
    if schedule_uids:
        await tx.execute(
            "DELETE FROM skip_deadlines WHERE schedule_uid = ANY(%(uids)s)", uids=list(schedule_uids)
        )


async def stop_judging_before(tx: Tx, schedule_uid: str, due_time: datetime) -> None:
    await tx.execute(
        "UPDATE skip_deadlines SET judge_from = greatest(judge_from, %(time)s) WHERE schedule_uid = %(uid)s",
        uid=schedule_uid,
        time=due_time,
    )
