"""Creates runs for a schedule's past due times.

Each run's name derives from its due time, so repeating a backfill does not run anything twice.
"""

from collections.abc import AsyncGenerator, Iterator
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from typing import Literal

from rota.client.cluster import manifest
from rota.client.errors import InvalidError, as_client_errors
from rota.client.objects import (
    RUN_KINDS,
    TARGET_FIELDS,
    Parameters,
    check_parameters,
    parameters_as_text,
    target_of,
)
from rota.client.registering import RegisterMethods
from rota.client.schedules import Schedule
from rota.client.times import read_time, show_time
from rota.kube.api import Json
from rota.model.custom_object import Name
from rota.model.records import Record, WorkKind
from rota.policy.runs.names import digest
from rota.resources.runnable import Concurrency
from rota.resources.values import format_instant

_MICROSECOND = timedelta(microseconds=1)


class Backfilled(Record):
    name: str
    kind: WorkKind
    scheduled_time: datetime
    """The time that the run stands for, in the schedule's zone."""
    outcome: Literal["created", "exists", "ran"]
    """`exists` means that an earlier backfill created the run.

    `ran` means that `missing` was set and history already has a run for that time.
    """


class BackfillMethods(RegisterMethods):
    async def backfill(
        self,
        schedule: str,
        first: datetime | date | str,
        last: datetime | date | str,
        parameters: Parameters | None = None,
        *,
        group: str = "backfill",
        missing: bool = False,
        dry_run: bool = False,
        namespace: str | None = None,
    ) -> AsyncGenerator[Backfilled]:
        """Creates a run for each due time from `first` through `last`, oldest first, but none in the future.

        A time without a zone is read in the schedule's zone, and a date means its whole day. With `missing`,
        it leaves out the times for which a run has succeeded or has not finished yet.
        """
        compiled = await self.compile(await self.get("JobSchedule", schedule, namespace=namespace))
        kind, job = target_of(compiled.body)
        job_body = await self.get(kind, job, namespace=namespace)
        values = {**compiled.spec.parameters, **parameters_as_text(parameters)}
        times = _due_times_to_backfill(compiled, job_body, str(first), str(last))
        with as_client_errors():
            check_parameters(job_body, values)
        covered = (
            await self._times_already_run(kind, job, compiled.name, times, namespace)
            if missing and times
            else set()
        )
        requester = await self.whoami()
        for due_time in times:
            request = backfill_request(compiled, due_time, requester, group, values)
            yield Backfilled(
                name=request["metadata"]["name"],
                kind=kind,
                scheduled_time=due_time.astimezone(compiled.timetable.zone),
                outcome="ran" if due_time in covered else await self._create_if_absent(request, dry_run),
            )

    async def _create_if_absent(self, body: Json, dry_run: bool) -> Literal["created", "exists"]:
        return "created" if await self._create(body, dry_run=dry_run) else "exists"

    async def _times_already_run(
        self, kind: WorkKind, job: str, schedule: str, times: list[datetime], namespace: str | None
    ) -> set[datetime]:
        """Returns the scheduled times for which a run has succeeded or has not finished yet."""
        covered, after = set[datetime](), None
        while True:
            page = await self.history(
                job, kind=kind, since=times[0], until=times[-1], limit=500, after=after, namespace=namespace
            )
            counting_runs = (run for run in page.items if run.phase.successful or not run.phase.finished)
            covered |= {run.scheduled_time for run in counting_runs if run.schedule in (None, schedule)}
            if (after := page.next) is None:
                return covered


def backfill_request(
    schedule: Schedule, due_time: datetime, requester: str, group: str, values: Parameters | None = None
) -> Json:
    """Returns the JobRun or JobFlowRun that stands for one of the schedule's due times."""
    kind, job = target_of(schedule.body)
    spec = {
        TARGET_FIELDS[kind]: job,
        "parameters": schedule.spec.parameters if values is None else values,
        "requestedBy": requester,
        "scheduledTime": format_instant(due_time),
        "scheduledDate": due_time.astimezone(schedule.timetable.zone).date().isoformat(),
    }
    if kind == "Job":
        spec |= {"group": group, "retry": schedule.spec.retry.as_written()}
    name = Name(schedule.body["metadata"]["namespace"], backfill_name(schedule.name, due_time))
    return manifest(RUN_KINDS[kind], name, spec)


def _due_times_to_backfill(schedule: Schedule, job_body: Json, first: str, last: str) -> list[datetime]:
    """Returns the due times in the range, or raises InvalidError if their runs would be skipped.

    A skipped run would still use up its name, so repeating the backfill could not run that time.
    """
    zone, now, name = schedule.timetable.zone, datetime.now(UTC), job_body["metadata"]["name"]
    start, end = read_time(first, zone, now).first, read_time(last, zone, now).last
    if start > min(end, now):
        limit = "the future" if start > now else f"the end, {show_time(end, zone)}"
        raise InvalidError(
            f"the start, {show_time(start, zone)}, is {'in' if start > now else 'after'} {limit}"
        )
    if job_body["spec"].get("suspend"):
        raise InvalidError(
            f"the {job_body['kind']} {name} is suspended, and would skip every run; set suspend to false first"
        )
    max_queued = job_body["spec"].get("concurrency", {}).get("maxQueued", Concurrency().max_queued)
    room = max(0, max_queued - job_body.get("status", {}).get("queued", 0))
    times = list(islice(due_times_between(schedule, start, min(end, now)), max_queued + 1))
    if len(times) > room:
        raise InvalidError(
            f"the queue of {name} has room for {room} runs (maxQueued); take a shorter span, or wait"
        )
    return times


def due_times_between(schedule: Schedule, start: datetime, end: datetime) -> Iterator[datetime]:
    timetable, due_time = schedule.timetable, start - _MICROSECOND
    while (following := timetable.next_after(due_time)) and (due_time := following) <= end:
        if timetable.defers or not timetable.is_excluded(due_time):
            yield due_time


def backfill_prefix(schedule: str) -> str:
    head = schedule if len(schedule) <= 38 else f"{schedule[:29].rstrip('-.')}-{digest(schedule)[:8]}"
    return f"{head}-backfill-"


def backfill_name(schedule: str, due: datetime) -> str:
    return f"{backfill_prefix(schedule)}{due:%Y%m%d-%H%M%S}"
