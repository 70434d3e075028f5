"""Estimates when runs will finish, from the durations of earlier ones and from the queue.

Every function gives None where the past says too little.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from statistics import median

from rota.model.copying import replace
from rota.model.job import Job
from rota.model.reasons import Reason
from rota.model.run import Run
from rota.policy.jobs.loaded_job import LoadedJob
from rota.resources.values import FAR_FUTURE, time_after

MIN_SAMPLES = 3
SHORTEST_ESTIMATED = timedelta(seconds=1)
"""The runs of a Job that takes less on average are over before an estimate could be shown."""
OVERDUE_AFTER = timedelta(seconds=2)

_MOST_SAMPLES = 10
# Each change of an estimate costs a write of the status.
_SMALLEST_CHANGE = timedelta(seconds=2)
_SMALLEST_CHANGE_AS_SHARE = 0.1
_SHORTEST_INTERVAL = timedelta(seconds=2)
_LONGEST_INTERVAL = timedelta(seconds=30)
_INTERVAL_PER_RUN = timedelta(milliseconds=20)
_WAITS_FOR_OTHER_JOBS = (
    Reason.WAITING_FOR_POOL,
    Reason.WAITING_FOR_WORKER,
    Reason.WAITING_FOR_GROUP,
    Reason.MAX_RUNNING,
)


def with_duration(job: Job, duration: timedelta) -> tuple[float, ...]:
    return (*job.recent_seconds[1 - _MOST_SAMPLES :], duration.total_seconds())


def if_started_at(start: datetime, job: Job) -> datetime | None:
    if (job.average_duration or timedelta()) < SHORTEST_ESTIMATED:
        return None
    return finish_of(start, job.recent_seconds, start)


def finish_of(start: datetime, past_seconds: Sequence[float], now: datetime) -> datetime | None:
    """Return when work that starts then will end, given that it has not ended by now.

    Only the earlier runs that took longer than this one has so far can tell. If none did, it is expected to go on for
    as long again as it has already exceeded the longest. So a slight overrun stays slight, and a hang soon shows.
    """
    if len(past_seconds) < MIN_SAMPLES:
        return None
    elapsed = (now - start).total_seconds()
    longer = [seconds for seconds in past_seconds if seconds >= elapsed]
    total = median(longer) if longer else 2 * elapsed - max(past_seconds)
    return time_after(start, timedelta(seconds=max(total, 0)))


def of_queued(
    loaded_job: LoadedJob,
    queued: Sequence[Run],
    places: Mapping[str, int],
    ends_in_progress: Sequence[datetime],
    now: datetime,
) -> dict[str, datetime | None]:
    """Return when each queued run will finish, by key. `places` says how many runs start before each ready one."""
    job = loaded_job.job
    if (first_end := if_started_at(now, job)) is None:
        return dict.fromkeys(run.key for run in queued)
    usual = first_end - now
    free_times = _times_of_free_slots(loaded_job, ends_in_progress, max(places.values(), default=0) + 1, now)
    expected: dict[str, datetime | None] = {}
    for run in queued:
        if run.wake_at:
            start = max(run.wake_at, now) if run.wake_at < FAR_FUTURE else None
        elif free_times and run.key in places:
            turns, slot = divmod(places[run.key], len(free_times))
            start = time_after(free_times[slot], turns * usual)
        else:
            start = None
        expected[run.key] = start and time_after(start, usual)
    return expected


def _times_of_free_slots(
    loaded_job: LoadedJob, ends_in_progress: Sequence[datetime], wanted: int, now: datetime
) -> list[datetime]:
    """Return when each of the Job's slots is next free, earliest first. The list is empty if that is unknown."""
    job = loaded_job.job
    opens_at = now
    if blocked := loaded_job.blocked(now):
        if blocked.recheck_at is None or blocked.recheck_at >= FAR_FUTURE or job.refusal:
            return []
        opens_at = blocked.recheck_at
    ends = sorted(max(end, opens_at) for end in ends_in_progress)
    if job.waiting_reason.reason in _WAITS_FOR_OTHER_JOBS:
        # The Job is taken to keep the share that it has.
        return ends
    free = loaded_job.concurrency_limit(opens_at) - job.running - len(job.running_batch_jobs)
    return [opens_at] * min(free, wanted) + ends[max(-free, 0) :]


def with_estimate(run: Run, expected: datetime | None, earliest: datetime | None, now: datetime) -> Run:
    """Return the run with this estimate, unless it hardly differs from the one that the run has.

    A run without an estimate is at risk if even its `earliest` finish is too late.
    """
    finish = expected or earliest
    if not run.at_risk and run.late_at and finish and now < run.late_at < finish:
        return replace(run, expected_finish_time=expected, at_risk=True)
    if (shown := run.expected_finish_time) and expected and now < shown + OVERDUE_AFTER:
        tolerance = max(_SMALLEST_CHANGE, _SMALLEST_CHANGE_AS_SHARE * (expected - now))
        is_on_same_side = run.late_at is None or (shown > run.late_at) == (expected > run.late_at)
        if is_on_same_side and abs(expected - shown) <= tolerance:
            return run
    return replace(run, expected_finish_time=expected)


def next_review(estimated: Sequence[Run], now: datetime) -> datetime:
    """Return when to estimate a Job's runs again. That is sooner the closer their ends and deadlines are."""
    times = [time for run in estimated for time in (run.expected_finish_time, run.late_at) if time]
    interval = min((min(times, default=now) - now) / 10, _LONGEST_INTERVAL)
    return now + max(interval, _SHORTEST_INTERVAL, len(estimated) * _INTERVAL_PER_RUN)


def with_early_review(job: Job, now: datetime) -> Job:
    """Have the Job's runs estimated again soon, because its queue or one of its cycles has changed."""
    soon = now + _SHORTEST_INTERVAL
    return replace(job, estimate_at=soon) if job.estimate_at and soon < job.estimate_at else job
