"""Backfills the due times since a handover that neither the CronJob nor the JobSchedule has run."""

from datetime import datetime, timedelta
from functools import partial

from rota.client import InvalidError
from rota.client.backfill import backfill_name, backfill_request, due_times_between
from rota.client.reading import read_all
from rota.client.schedules import Schedule
from rota.cutover.client import HandoverClient, name_of
from rota.kube.api import Json, Resource
from rota.policy.fire.admission import queue_room
from rota.resources.base import parse
from rota.resources.job import JobSpec
from rota.resources.kinds import JOB, RUN
from rota.resources.values import EPOCH, read_timestamp

_MICROSECOND = timedelta(microseconds=1)
_CLOCK_ERROR = timedelta(seconds=2)


def last_handled_due_time(schedule: Json) -> datetime:
    """Returns the latest due time that the JobSchedule has run or skipped."""
    status = schedule.get("status", {})
    texts = (status.get("lastScheduleTime"), status.get("lastSkip", {}).get("time"))
    return max(filter(None, map(read_timestamp, texts)), default=EPOCH)


def end_of_gap(schedule: Json, now: datetime) -> datetime:
    """Returns the time after which the JobSchedule itself runs the due times, or now if it runs none."""
    next_run = read_timestamp(schedule["status"].get("nextRunTime"))
    return min(now + _CLOCK_ERROR, next_run - _MICROSECOND) if next_run else now


async def backfill_missed(
    client: HandoverClient, schedule: Schedule, after: datetime, until: datetime
) -> int:
    """Creates the missing runs, and returns their number. The schedule's status must be for its current spec."""
    if schedule.timetable.first(after, until) is None:
        return 0
    name = name_of(schedule.body)
    job = await client.current(Resource.of(JOB), name)
    job_spec, last_handled = parse(JobSpec, job["spec"]), last_handled_due_time(schedule.body)
    existing = await client.current_objects(Resource.of(RUN), name.namespace)
    # History cannot tell about times that it no longer keeps, and running them twice would be worse.
    after = max(after, min(last_handled, until - job_spec.history.retention))
    missed = [
        due_time
        for due_time in due_times_between(schedule, after + _MICROSECOND, until)
        if due_time != last_handled and backfill_name(schedule.name, due_time) not in existing
    ]
    if missed and missed[0] < last_handled:
        handled = await _handled_in_history(client, schedule, missed[0], last_handled)
        missed = [due_time for due_time in missed if due_time not in handled]
    if len(missed) > queue_room(job_spec.concurrency, job.get("status", {}).get("queued", 0)):
        raise InvalidError(
            f"the Job's queue has no room for the {len(missed)} due times since the handover; raise its"
            " concurrency.maxQueued"
        )
    requester = await client.whoami()
    for due_time in missed:
        await client.create_unless_exists(
            backfill_request(schedule, due_time, requester, schedule.spec.group)
        )
    return len(missed)


async def _handled_in_history(
    client: HandoverClient, schedule: Schedule, since: datetime, until: datetime
) -> set[datetime]:
    namespace, name = name_of(schedule.body)
    runs = await read_all(
        partial(client.history, name, schedule=name, since=since, until=until, namespace=namespace)
    )
    skips = await read_all(
        partial(client.skips, name, schedule=name, since=since, until=until, namespace=namespace)
    )
    return {run.scheduled_time for run in runs}.union(
        *(due_times_between(schedule, max(since, skip.first_time), skip.last_time) for skip in skips)
    )
