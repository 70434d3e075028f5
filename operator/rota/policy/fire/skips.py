"""Series of skipped due times."""

from collections.abc import Iterable
from dataclasses import replace

from rota.model.phases import Phase
from rota.model.run import Result, Run
from rota.model.trigger import Skip


def as_skip(run: Run, result: Result) -> Skip | None:
    """A tick that is skipped before it starts is recorded as a skip, not as a run."""
    if result.phase is not Phase.SKIPPED or run.attempt or not (run.schedule_uid and run.schedule_name):
        return None
    return Skip(
        job_id=run.job_id,
        schedule_uid=run.schedule_uid,
        schedule_name=run.schedule_name,
        reason=result.reason,
        message=result.message,
        first_time=run.scheduled_time,
        last_time=run.scheduled_time,
        count=1,
        last_tick=run.tick,
    )


def joined(skips: Iterable[Skip]) -> list[Skip]:
    series: list[Skip] = []
    for skip in sorted(skips, key=lambda one: (one.schedule_uid, one.first_time)):
        if series and _continues(series[-1], skip):
            before = series.pop()
            skip = replace(skip, first_time=before.first_time, count=before.count + skip.count)
        series.append(skip)
    return series


def _continues(before: Skip, skip: Skip) -> bool:
    same = (before.schedule_uid, before.job_id, before.reason) == (
        skip.schedule_uid,
        skip.job_id,
        skip.reason,
    )
    return same and skip.last_tick is not None and before.last_tick == skip.last_tick - skip.count
