"""Finds the run or the cycle for which a task's `waitFor` waits.

The runs for the items of a flow's task count together, with the result of that task.
"""

from datetime import date, datetime

from rota.model.cycle import AwaitedRun
from rota.model.phases import Phase
from rota.store.session import Row, Session

_RUNS = "FROM runs WHERE job_id = %(job_id)s AND origin <> 'Check' AND NOT skipped_tick"
_IS_ITEM = "request #> '{taskSettings,item}' IS NOT NULL"
_DURING_DAY = "scheduled_time >= %(start)s AND scheduled_time < %(end)s"
# An unsuccessful run only explains the wait, so the search for one is limited.
_RUNS_SEARCHED = 1000


def _single_runs(runs: str) -> str:
    return f"SELECT name, phase, finish_time {runs} AND NOT {_IS_ITEM}"


def _whole_tasks(runs: str) -> str:
    return f"""SELECT format('the task %%s of %%s', task, cycle.name) AS name,
            coalesce(latest.result, CASE WHEN latest.phase IS NULL THEN 'Running' ELSE 'Stopped' END) AS phase,
            latest.finish_time
        FROM (
            SELECT DISTINCT cycle_key, request #>> '{{task,variables,ROTA_TASK_NAME}}' AS task {runs} AND {_IS_ITEM}
        ) AS tasks JOIN runs AS cycle ON cycle.key = tasks.cycle_key, LATERAL (
            SELECT result, phase, finish_time FROM revisions WHERE (cycle_key, task) = (tasks.cycle_key, tasks.task)
            ORDER BY number DESC LIMIT 1
        ) AS latest"""


def _best_of(runs: str) -> str:
    return f"""SELECT * FROM ({_single_runs(runs)} UNION ALL {_whole_tasks(runs)}) AS found
        ORDER BY phase IN ('Succeeded', 'Warning') DESC, finish_time DESC LIMIT 1"""


async def for_time(session: Session, job_id: int, time: datetime) -> AwaitedRun:
    return _first(
        await session.rows(_best_of(f"{_RUNS} AND scheduled_time = %(time)s"), job_id=job_id, time=time)
    )


async def for_date(session: Session, job_id: int, day: date, start: datetime, end: datetime) -> AwaitedRun:
    """`start` and `end` are those of the day in the Job's zone, which dates a run that was given no date."""
    dated = f"{_RUNS} AND successful AND given_date(request) = %(day)s"
    undated = f"{_RUNS} AND successful AND given_date(request) IS NULL AND {_DURING_DAY}"
    nearby = f"""FROM (
            SELECT * {_RUNS} AND scheduled_time >= %(start)s - interval '26 hours'
            ORDER BY scheduled_time LIMIT {_RUNS_SEARCHED}
        ) AS runs WHERE coalesce(given_date(request) = %(day)s, {_DURING_DAY})"""
    statement = f"""({_single_runs(dated)} LIMIT 1) UNION ALL ({_single_runs(undated)} LIMIT 1)
        UNION ALL ({_whole_tasks(dated)} WHERE latest.result IN ('Succeeded', 'Warning') LIMIT 1)
        UNION ALL ({_best_of(nearby)}) LIMIT 1"""
    return _first(await session.rows(statement, job_id=job_id, day=day.isoformat(), start=start, end=end))


def _first(rows: list[Row]) -> AwaitedRun:
    if not rows:
        return AwaitedRun(target_exists=True)
    return AwaitedRun(target_exists=True, name=rows[0]["name"], phase=Phase(rows[0]["phase"]))
