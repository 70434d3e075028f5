"""Stores skipped ticks. Consecutive skips with the same reason share one row, called a series."""

from collections.abc import Collection, Sequence
from datetime import datetime

from pydantic_core import to_json

from rota.model.reasons import Reason
from rota.model.schedule import Skip
from rota.store.session import Session
from rota.store.table import Table, looked_up
from rota.store.transaction import Tx

SKIPS = Table("skips", Skip, key="schedule_uid")


async def add(tx: Tx, skips: Sequence[Skip]) -> list[Skip]:
    """Store the skips. Returns those that begin a new series instead of extending a stored one."""
    continued = await tx.rows(
        f"""UPDATE skips SET
            last_time = given.last_time, last_tick = given.last_tick, count = skips.count + given.count,
            message = given.message
        FROM json_populate_recordset(NULL::skips, %(skips)s::json) AS given
        WHERE {looked_up("skips.schedule_uid", "given.schedule_uid")}
            AND skips.first_time = (
                SELECT max(first_time) FROM skips
                WHERE schedule_uid = given.schedule_uid AND first_time < given.first_time
            )
            AND {looked_up("skips.job_id", "given.job_id")} AND skips.reason = given.reason
            AND (skips.reason <> 'Paused' OR skips.message = given.message)
            AND skips.last_tick = given.last_tick - given.count
        RETURNING given.schedule_uid, given.first_time""",
        skips=to_json(skips).decode(),
    )
    continued_keys = {(row["schedule_uid"], row["first_time"]) for row in continued}
    new = [skip for skip in skips if (skip.schedule_uid, skip.first_time) not in continued_keys]
    await SKIPS.insert(tx, new, "ON CONFLICT DO NOTHING")
    return new


async def latest(session: Session, schedule_uids: Collection[str]) -> dict[str, Skip]:
    found = await SKIPS.select(
        session,
        """SELECT skip.* FROM unnest(%(uids)s::text[]) AS uid,
        LATERAL (SELECT * FROM skips WHERE schedule_uid = uid ORDER BY first_time DESC LIMIT 1) AS skip""",
        uids=list(schedule_uids),
    )
    return {skip.schedule_uid: skip for skip in found}


async def since(
    session: Session,
    job_id: int,
    schedule_uid: str,
    time: datetime,
    *,
    except_for: Collection[Reason],
    limit: int,
) -> list[Skip]:
    """Return the schedule's oldest series that have a due time at or after `time`."""
    return await SKIPS.select(
        session,
        """SELECT * FROM skips WHERE job_id = %(job_id)s AND last_time >= %(time)s AND schedule_uid = %(uid)s
            AND reason <> ALL(%(reasons)s) ORDER BY last_time LIMIT %(limit)s""",
        job_id=job_id,
        uid=schedule_uid,
        time=time,
        reasons=[reason.value for reason in except_for],
        limit=limit,
    )
