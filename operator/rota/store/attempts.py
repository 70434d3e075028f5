"""Reads and writes attempts."""

from collections.abc import Collection, Sequence
from datetime import datetime

from rota.model.attempt import Attempt, AttemptState, LogState
from rota.model.copying import replace
from rota.model.custom_object import Name
from rota.model.loop_names import LoopName
from rota.model.reasons import DISRUPTIONS, Reason
from rota.model.run import Run
from rota.model.work_item import Subject, WorkItem
from rota.policy.batching import Scope
from rota.store import pool_slots
from rota.store.cached_table import CachedTable
from rota.store.due_rows import DueRows, in_scope, scope_parameters
from rota.store.session import Session
from rota.store.transaction import Tx

ATTEMPTS = CachedTable(
    "attempts",
    Attempt,
    key="name",
    wakes={"check_at": LoopName.STOP, "read_events_at": LoopName.COLLECT, "delete_at": LoopName.CLEANUP},
    extra_bytes=lambda attempt: len(str(attempt.report.outputs)) + len(attempt.report.checkpoint or ""),
)

NOT_STARTING = DueRows(
    table="attempts",
    subject=Subject.ATTEMPT,
    key="name",
    time="read_events_at",
    condition="state <> 'Ended'",
)
DUE_FOR_REVIEW = DueRows(
    table="attempts", subject=Subject.ATTEMPT, key="name", time="check_at", condition="state <> 'Unsent'"
)
# Attempts that have not ended come first, because their pods may be about to go.
WITH_LOG_DUE = DueRows(
    table="attempts",
    subject=Subject.ATTEMPT,
    key="name",
    condition="log IN ('Wanted', 'Following')",
    order="state = 'Ended', create_time",
)

# The fields that `save` writes. The others are fixed when the attempt is added.
_CHANGING = (
    "state",
    "send_at",
    "create_in_doubt_until",
    "pod_uid",
    "node",
    "image_digests",
    "next_memory",
    "start_time",
    "finish_time",
    "phase",
    "reason",
    "message",
    "exit_code",
    "report",
    "waiting_since",
    "refusal_is_temporary",
    "evicted_before_start",
    "check_at",
    "read_events_at",
    "stop_cause",
    "stop_stage",
    "stop_stage_time",
    "lost_at",
    "log",
    "in_cluster",
    "delete_at",
)


async def add(tx: Tx, attempts: Sequence[Attempt], *, adopted: bool = False) -> None:
    await ATTEMPTS.insert(tx, attempts)
    await pool_slots.take(tx, attempts, adopted=adopted)
    sole_attempts = ATTEMPTS.aliases(tx)
    for attempt in attempts:
        sole_attempts.pop(attempt.run_key, None)
        if attempt.number == 1 and not adopted:
            sole_attempts[attempt.run_key] = attempt.name


async def save(tx: Tx, attempts: Sequence[Attempt]) -> None:
    await ATTEMPTS.update(tx, attempts, *_CHANGING)
    await pool_slots.free(tx, [attempt.name for attempt in attempts if attempt.ended])
    for attempt in attempts:
        if attempt.check_at:
            tx.wake_at(attempt.check_at, LoopName.STOP)
        if attempt.log is LogState.WANTED:
            tx.wake(LoopName.COLLECT)


async def delete_unsent(tx: Tx, attempts: Sequence[Attempt]) -> None:
    """Delete attempts that never had a pod, so that they do not count against the retry limit."""
    if attempts:
        names = [attempt.name for attempt in attempts]
        await pool_slots.free(tx, names)
        await ATTEMPTS.delete(tx, names)


async def deciding(tx: Tx, runs: Sequence[Run]) -> dict[str, list[Attempt]]:
    """Do the same as `of_runs`, but read nothing for a run whose only attempt this leader has added."""
    aliases = ATTEMPTS.aliases(tx)
    names = {run.key: aliases[run.key] for run in runs if run.shards == 1 and run.key in aliases}
    sole = await ATTEMPTS.get(tx, names.values())
    found = {key: [sole[name]] for key, name in names.items() if name in sole}
    return found | await of_runs(tx, [run.key for run in runs if run.key not in found])


async def of_runs(session: Session, keys: Collection[str]) -> dict[str, list[Attempt]]:
    """Return the attempts that decide what each run does next, ordered by shard and number.

    A failure that a later attempt has replaced is left out, because the attempts' numbers already count it. That
    keeps the cost of a wide run from growing with its retries.
    """
    found: dict[str, list[Attempt]] = {key: [] for key in keys}
    if found:
        statement = """SELECT * FROM attempts WHERE name = ANY(ARRAY(
            SELECT name FROM (
                SELECT name, state, reason, next_memory, lead(reason) OVER history AS next_reason,
                    lead(number) OVER history AS next_number
                FROM attempts WHERE run_key = ANY(%(keys)s)
                WINDOW history AS (PARTITION BY run_key, shard ORDER BY number)
            ) AS attempt
            WHERE next_number IS NULL OR state <> 'Ended' OR reason = ANY(%(counted)s) OR next_reason = %(refused)s
                OR next_memory IS NOT NULL
        )) ORDER BY shard, number"""
        for attempt in await ATTEMPTS.select(
            session,
            statement,
            keys=list(found),
            counted=[reason.value for reason in (*DISRUPTIONS, Reason.NODE_REFUSED, Reason.HELD_POD_FAILED)],
            refused=Reason.NODE_REFUSED.value,
        ):
            found[attempt.run_key].append(attempt)
    return found


async def unsent(tx: Tx, scope: Scope, *, limit: int) -> list[WorkItem]:
    """Return attempts whose pods are to be created, taking turns between the namespaces."""
    rows = await tx.rows(
        f"""WITH RECURSIVE namespaces (unsent_in) AS (
            SELECT min(namespace) FROM attempts WHERE state = 'Unsent'
            UNION ALL
            SELECT (SELECT min(namespace) FROM attempts WHERE state = 'Unsent' AND namespace > unsent_in)
            FROM namespaces WHERE unsent_in IS NOT NULL
        )
        SELECT name, unsent_in, row_number() OVER (PARTITION BY unsent_in ORDER BY create_time) AS round
        FROM namespaces, LATERAL (
            SELECT name, create_time FROM attempts
            WHERE state = 'Unsent' AND namespace = unsent_in AND coalesce(send_at <= %(now)s, true)
                AND {in_scope(scope, "name", "unsent_in")}
            ORDER BY create_time LIMIT %(limit)s
        ) AS front ORDER BY round, create_time LIMIT %(limit)s""",
        now=tx.now,
        limit=limit,
        **scope_parameters(scope),
    )
    return [WorkItem(Subject.ATTEMPT, row["name"], row["unsent_in"]) for row in rows]


async def mark_created(tx: Tx, uids: dict[str, str]) -> None:
    """Record the UIDs of new pods, given by pod name, unless the pod watch has already recorded them."""
    created = [
        replace(attempt, state=AttemptState.CREATED, pod_uid=uids[name], in_cluster=True)
        for name, attempt in (await ATTEMPTS.get(tx, uids)).items()
        if attempt.pod_uid is None and not attempt.ended
    ]
    await save(tx, created)


async def mark_unsent_in_doubt(tx: Tx, until: datetime) -> None:
    """Note that the pod of any unsent attempt may still appear until then, as a former leader may have sent
    it.
    """
    await tx.execute(
        "UPDATE attempts SET create_in_doubt_until = %(until)s WHERE state = 'Unsent'", until=until
    )


async def created_pods(tx: Tx) -> dict[Name, str | None]:
    """Return the UIDs of the pods that unfinished attempts are believed to have."""
    rows = await tx.rows(
        "SELECT namespace, name, pod_uid FROM attempts WHERE state <> 'Ended' AND in_cluster",
    )
    return {Name(row["namespace"], row["name"]): row["pod_uid"] for row in rows}


async def unfinished_pods(tx: Tx) -> list[Name]:
    """Return the pod names of all attempts that have not ended."""
    rows = await tx.rows("SELECT namespace, name FROM attempts WHERE state <> 'Ended'")
    return [Name(row["namespace"], row["name"]) for row in rows]


async def on_workers(tx: Tx) -> list[Attempt]:
    """Return the attempts that are bound to a worker's process, and have not ended."""
    return await ATTEMPTS.select(
        tx, "SELECT * FROM attempts WHERE state <> 'Ended' AND worker_process IS NOT NULL"
    )


async def ended_pods(tx: Tx) -> set[Name]:
    """Return the names of the pods that still exist although their attempts have ended."""
    rows = await tx.rows("SELECT namespace, name FROM attempts WHERE in_cluster AND state = 'Ended'")
    return {Name(row["namespace"], row["name"]) for row in rows}


async def review_now(tx: Tx, run_keys: Collection[str]) -> None:
    """Have the stop loop look at the unfinished attempts of these runs at once."""
    statement = "SELECT * FROM attempts WHERE run_key = ANY(%(keys)s) AND finish_time IS NULL"
    unfinished = await ATTEMPTS.select(tx, statement, keys=list(run_keys))
    await ATTEMPTS.update(tx, [replace(attempt, check_at=tx.now) for attempt in unfinished], "check_at")


async def review_stopping_now(tx: Tx) -> None:
    """Have the stop loop look at every attempt that is to be stopped, however far the last leader had got."""
    await tx.execute(
        """UPDATE attempts SET check_at = %(now)s WHERE state <> 'Ended'
            AND (stop_cause IS NOT NULL OR (SELECT stop_cause IS NOT NULL FROM live_runs WHERE key = run_key))""",
        now=tx.now,
    )


async def oldest_unstored_log(tx: Tx) -> datetime | None:
    """Return the earliest end of an attempt whose log has not been stored yet."""
    return await ATTEMPTS.earliest(tx, "finish_time", WITH_LOG_DUE.condition)


async def next_send(tx: Tx) -> datetime | None:
    """Return the next time at which a pod create is to be sent again."""
    time: datetime | None = await tx.value(
        "SELECT min(send_at) FROM attempts WHERE state = 'Unsent' AND send_at > %(now)s", now=tx.now
    )
    return time
