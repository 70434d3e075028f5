"""Finds the run or the cycle for which a task's `waitFor` waits."""

from datetime import date, datetime

from rota.model.cycle import AwaitedRun
from rota.model.phases import Phase
from rota.store.session import Row, Session

_RUNS = "SELECT name, phase FROM runs WHERE job_id = %(job_id)s AND origin <> 'Check' AND NOT skipped_tick"
_DURING_DAY = "scheduled_time >= %(start)s AND scheduled_time < %(end)s"
# An unsuccessful run only explains the wait, so the search for one is limited.
_RUNS_SEARCHED = 1000


async def for_time(session: Session, job_id: int, time: datetime) -> AwaitedRun:
    statement = f"{_RUNS} AND scheduled_time = %(time)s ORDER BY successful DESC, finish_time DESC LIMIT 1"
    return _first(await session.rows(statement, job_id=job_id, time=time))


async def for_date(session: Session, job_id: int, day: date, start: datetime, end: datetime) -> AwaitedRun:
    """`start` and `end` are those of the day in the Job's zone, which dates a run that was given no date."""
    statement = f"""({_RUNS} AND successful AND given_date(request) = %(day)s LIMIT 1)
        UNION ALL ({_RUNS} AND successful AND given_date(request) IS NULL AND {_DURING_DAY} LIMIT 1)
        UNION ALL (
            SELECT name, phase FROM (
                SELECT * FROM runs WHERE job_id = %(job_id)s AND scheduled_time >= %(start)s - interval '26 hours'
                ORDER BY scheduled_time LIMIT {_RUNS_SEARCHED}
            ) AS runs
            WHERE origin <> 'Check' AND NOT skipped_tick AND coalesce(given_date(request) = %(day)s, {_DURING_DAY})
            ORDER BY finish_time DESC LIMIT 1
        ) LIMIT 1"""
    return _first(await session.rows(statement, job_id=job_id, day=day.isoformat(), start=start, end=end))


def _first(rows: list[Row]) -> AwaitedRun:
    if not rows:
        return AwaitedRun(target_exists=True)
    return AwaitedRun(target_exists=True, name=rows[0]["name"], phase=Phase(rows[0]["phase"]))
