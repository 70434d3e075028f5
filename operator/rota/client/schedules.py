"""Computes a JobSchedule's due times in the client, from its object and its calendars."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import islice, takewhile
from typing import Self

from rota.client.actions import ActionMethods
from rota.client.errors import ForbiddenError, InvalidError, NotFoundError, as_client_errors
from rota.client.objects import target_of
from rota.kube.api import Json
from rota.model.records import JobRecord, Record, ScheduleMark, WorkKind
from rota.resources.base import parse
from rota.resources.calendar import JobCalendarSpec
from rota.resources.errors import SpecError
from rota.resources.schedule import JobScheduleSpec
from rota.timing import Timetable, compile_schedule, find_zone

_MICROSECOND = timedelta(microseconds=1)
_MAX_CONCURRENT_JOBS = 16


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


class ScheduleMethods(ActionMethods):
    async def schedules_of(
        self, job: str, *, kind: WorkKind = "Job", namespace: str | None = None
    ) -> list[Json]:
        """Lists the JobSchedules that run a Job or JobFlow."""
        found = await self.find("JobSchedule", namespace=self._namespace_or_default(namespace))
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
            if name := (await self.get("JobFlow", flow, namespace=namespace))["spec"].get("timeZone"):
                return find_zone(name)
        return None

    async def compile(self, schedule: Json) -> Schedule:
        """Compiles a JobSchedule object, with its calendars as they are now in the cluster."""
        namespace, calendars = schedule["metadata"]["namespace"], {}
        for name in schedule["spec"].get("calendars", ()):
            if found := await self.look_up("JobCalendar", name, namespace=namespace):
                calendars[name] = found.get("spec", {})
        with as_client_errors():
            return Schedule.of(schedule, calendars)

    async def coming(
        self, jobs: Sequence[JobRecord], *, until: datetime, limit: int = 50
    ) -> list[list[ComingRun]]:
        """Returns, for each Job, its next runs up to `until`."""
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_JOBS)

        async def runs_of_job(job: JobRecord) -> list[ComingRun]:
            async with semaphore:
                runs = [
                    run
                    for summary in job.schedules
                    for run in await self._upcoming_runs(job, summary, until, limit)
                ]
            return sorted(runs, key=lambda run: run.time)[:limit]

        return await asyncio.gather(*map(runs_of_job, jobs))

    async def _upcoming_runs(
        self, job: JobRecord, summary: ScheduleMark, until: datetime, limit: int
    ) -> list[ComingRun]:
        # Start from the next run time that the operator reports, which allows for suspensions and pauses.
        if (first := summary.next_run_time) is None or first > until:
            return []
        try:
            schedule = await self.compile(
                await self.get("JobSchedule", summary.name, namespace=job.namespace)
            )
        except (InvalidError, NotFoundError):
            return [ComingRun(time=first, schedule=summary.name)]
        later = schedule.timetable.runs_after(max(first, datetime.now(UTC) - _MICROSECOND))
        times = [first, *islice(takewhile(lambda time: time <= until, later), limit)]
        return [ComingRun(time=time, schedule=summary.name) for time in times]
