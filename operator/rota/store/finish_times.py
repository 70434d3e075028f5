"""Reads what the estimates of finish times are made from."""

from datetime import datetime

from rota.model.work_item import Subject
from rota.policy.flows.estimates import PastCycle
from rota.policy.runs.estimates import MIN_SAMPLES, OVERDUE_AFTER, SHORTEST_ESTIMATED
from rota.store.due_rows import DueRows
from rota.store.transaction import Tx

_PAST_CYCLES = 5
_SEARCHED_CYCLES = 100

# A run gets its first estimate when it starts. So a Job whose runs go as usual is never due.
DUE = DueRows(
    table="jobs",
    subject=Subject.JOB,
    key="id",
    condition=f"""running + queued > 0 AND cardinality(recent_seconds) >= {MIN_SAMPLES}
        AND average_duration >= %(shortest)s AND coalesce(estimate_at <= %(now)s, true)""",
    ready_when="""(queued > 0 OR kind = 'JobFlow' OR EXISTS (
        SELECT FROM live_runs WHERE job_id = jobs.id AND holds_slot AND (
            coalesce(expected_finish_time < %(now)s - %(overdue_after)s, true)
            OR expected_finish_time > late_at AND NOT at_risk
        )
    ))""",
    order="estimate_at NULLS FIRST",
    parameters={"shortest": SHORTEST_ESTIMATED, "overdue_after": OVERDUE_AFTER},
)


async def past_cycles(tx: Tx, flow_id: int) -> list[PastCycle]:
    """Return the flow's latest cycles that ran from their first task and succeeded without a repair."""
    rows = await tx.rows(
        f"""SELECT start_time, array_agg(task) AS tasks, array_agg(revisions.finish_time) AS times FROM (
            SELECT key, start_time FROM (
                SELECT * FROM runs WHERE job_id = %(id)s AND finish_time IS NOT NULL
                ORDER BY finish_time DESC LIMIT {_SEARCHED_CYCLES}
            ) AS latest
            WHERE successful AND attempt = 1 AND coalesce(request -> 'startAt', '[]') = '[]'
            ORDER BY finish_time DESC LIMIT {_PAST_CYCLES}
        ) AS cycle JOIN revisions ON cycle_key = key
        WHERE revisions.finish_time IS NOT NULL GROUP BY key, start_time""",
        id=flow_id,
    )
    return [PastCycle(row["start_time"], dict(zip(row["tasks"], row["times"], strict=True))) for row in rows]


async def queued_until(tx: Tx, cycle_key: str) -> dict[str, datetime]:
    """Return, by task, when the last of the cycle's runs that have had to wait is expected to finish."""
    rows = await tx.rows(
        """SELECT request #>> '{task,variables,ROTA_TASK_NAME}' AS task, max(expected_finish_time) AS time
        FROM live_runs WHERE cycle_key = %(key)s AND finish_time IS NULL AND expected_finish_time IS NOT NULL
            AND coalesce(start_time > create_time + interval '1 second' OR attempt > 1, true)
        GROUP BY 1""",
        key=cycle_key,
    )
    return {row["task"]: row["time"] for row in rows}
