"""Computes a JobSchedule's due times in the client, from its object and its calendars."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import chain, islice, takewhile
from typing import Self

from rota.client.cluster import Cluster
from rota.client.errors import ForbiddenError, InvalidError, NotFoundError, as_client_errors
from rota.client.objects import target_of
from rota.kube.api import Json
from rota.model.job_records import JobRecord, ScheduleMark
from rota.model.records import Record, WorkKind
from rota.resources.base import parse
from rota.resources.calendar import JobCalendarSpec
from rota.resources.errors import SpecError
from rota.resources.job import JobSpec
from rota.resources.schedule import JobScheduleSpec
from rota.resources.values import EPOCH
from rota.timing import JobHours, Timetable, compile_hours, compile_schedule, find_zone

_MICROSECOND = timedelta(microseconds=1)
_MAX_CONCURRENT_JOBS = 16
_MAX_CLOSED_PERIODS = 1000


class ComingRun(Record):
    time: datetime
    schedule: str


@dataclass(frozen=True)
class Schedule:
    """A JobSchedule object with its parsed spec and its compiled timetable."""

    body: Json
    spec: JobScheduleSpec
    timetable: Timetable

    @classmethod
    def of(cls, body: Json, calendars: Mapping[str, Json]) -> Self:
        """Compiles a JobSchedule object, or raises SpecError. `calendars` maps names to JobCalendar specs."""
        spec, metadata = parse(JobScheduleSpec, body["spec"]), body["metadata"]
        if missing := [name for name in spec.calendars if name not in calendars]:
            raise SpecError("calendars", f"there is no JobCalendar {missing[0]}")
        named = {name: parse(JobCalendarSpec, calendars[name]) for name in spec.calendars}
        seed = f"{metadata['namespace']}/{metadata['name']}"
        return cls(body, spec, compile_schedule(spec, seed=seed, calendars=named))

    @property
    def name(self) -> str:
        return str(self.body["metadata"]["name"])


class Schedules:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    async def schedules_of(
        self, job: str, *, kind: WorkKind = "Job", namespace: str | None = None
    ) -> list[Json]:
        """Lists the JobSchedules that run a Job or JobFlow."""
        found = await self._cluster.find(
            "JobSchedule", namespace=self._cluster.namespace_or_default(namespace)
        )
        return [schedule for schedule in found if target_of(schedule) == (kind, job)]

    async def zone_of_flow(self, flow: str, *, namespace: str | None = None) -> tzinfo | None:
        """Returns the zone that all of the flow's schedules share, or else the flow's own zone, if it has one."""
        names: set[str] = set()
        # A caller may be allowed to start cycles, but not to read these objects.
        with suppress(ForbiddenError):
            schedules = await self.schedules_of(flow, kind="JobFlow", namespace=namespace)
            names = {schedule["spec"].get("timeZone") or "UTC" for schedule in schedules}
        with suppress(SpecError):
            if len(zones := set(map(find_zone, names))) == 1:
                return zones.pop()
        with suppress(ForbiddenError, SpecError):
            body = await self._cluster.get("JobFlow", flow, namespace=namespace)
            if name := body["spec"].get("timeZone"):
                return find_zone(name)
        return None

    async def compile(self, schedule: Json) -> Schedule:
        """Compiles a JobSchedule object, with its calendars as they are now in the cluster."""
        calendars = await self._calendars(
            schedule["spec"].get("calendars", ()), schedule["metadata"]["namespace"]
        )
        with as_client_errors():
            return Schedule.of(schedule, calendars)

    async def _calendars(self, names: Iterable[str], namespace: str) -> dict[str, Json]:
        """Returns the specs of those of the calendars that exist."""
        found = {
            name: await self._cluster.look_up("JobCalendar", name, namespace=namespace) for name in names
        }
        return {name: body.get("spec", {}) for name, body in found.items() if body}

    async def coming(
        self, jobs: Sequence[JobRecord], *, until: datetime, since: datetime | None = None, limit: int = 50
    ) -> list[list[ComingRun]]:
        """Returns, for each Job, its next runs from `since` up to `until`, without those that a window will skip."""
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_JOBS)

        async def runs_of_job(job: JobRecord) -> list[ComingRun]:
            due = [mark for mark in job.schedules if mark.next_run_time and mark.next_run_time <= until]
            async with semaphore:
                hours = await self._hours_that_skip(job) if due else None
                runs = [
                    ComingRun(time=time, schedule=mark.name)
                    for mark in due
                    for time in islice(
                        await self._start_times(job, mark, hours, since or EPOCH, until), limit
                    )
                ]
            return sorted(runs, key=lambda run: run.time)[:limit]

        return await asyncio.gather(*map(runs_of_job, jobs))

    async def _hours_that_skip(self, job: JobRecord) -> JobHours | None:
        """Returns the Job's windows and calendars, if a tick outside them does not wait for the next opening."""
        if job.kind != "Job":
            return None
        with suppress(ForbiddenError, SpecError):
            body = await self._cluster.look_up("Job", job.name, namespace=job.namespace)
            if body and (spec := parse(JobSpec, body["spec"])).outside_window != "Wait":
                found = await self._calendars(spec.calendars, job.namespace)
                calendars = {name: parse(JobCalendarSpec, calendar) for name, calendar in found.items()}
                return compile_hours(spec, calendars=calendars)
        return None

    async def _start_times(
        self, job: JobRecord, mark: ScheduleMark, hours: JobHours | None, since: datetime, until: datetime
    ) -> Iterator[datetime]:
        # Start from the next run time that the operator reports, which allows for suspensions and pauses.
        first = mark.next_run_time or until
        times: Iterator[datetime] = iter(
            [first] if since <= first and (not hours or hours.is_open(first)) else []
        )
        with suppress(InvalidError, NotFoundError):
            schedule = await self.compile(
                await self._cluster.get("JobSchedule", mark.name, namespace=job.namespace)
            )
            after = max(first, max(since, datetime.now(UTC)) - _MICROSECOND)
            times = chain(times, _open_starts(schedule.timetable, hours, after, until))
        return times


def _open_starts(
    timetable: Timetable, hours: JobHours | None, after: datetime, until: datetime
) -> Iterator[datetime]:
    """Yields the start times that lie within the hours. It jumps over the closed times, up to a limit."""
    for _ in range(_MAX_CLOSED_PERIODS):
        for time in takewhile(lambda time: time <= until, timetable.runs_after(after)):
            if hours and not hours.is_open(time):
                after = (hours.search_opening(time).time or until + _MICROSECOND) - _MICROSECOND
                break
            yield time
        else:
            return
