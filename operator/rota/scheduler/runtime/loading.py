"""Rows together with the specs and calendars that they refer to, ready for the policy."""

from collections.abc import Iterable, Mapping, Sequence

from cachetools import LRUCache

from rota.model.attempt import Attempt
from rota.model.custom_object import Name
from rota.model.job import Job
from rota.model.trigger import Trigger
from rota.policy.fire.firing import LoadedSchedule
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.sync.schedule_objects import calendar_of, load_schedule
from rota.resources.calendar import JobCalendarSpec
from rota.resources.errors import SpecError
from rota.resources.job import JobSpec
from rota.store import calendars, specs
from rota.store.jobs import JOBS
from rota.store.session import Session
from rota.timing import compile_hours

CalendarTexts = Mapping[Name, str]

_schedules: LRUCache[tuple[object, ...], LoadedSchedule] = LRUCache(
    4_000_000, getsizeof=lambda schedule: 200 + _size(schedule)
)


def _size(schedule: LoadedSchedule) -> int:
    return sum(len(str(value)) for value in schedule.spec.parameters.values())


async def load_jobs(session: Session, jobs: Iterable[Job]) -> dict[int, LoadedJob]:
    jobs = list(jobs)
    parsed = await specs.load(session, (job.spec for job in jobs))
    texts = await calendar_texts(
        session, (Name(job.namespace, name) for job in jobs for name in job.calendars)
    )
    loaded_jobs = {}
    for job in jobs:
        if (spec := parsed.get(job.spec)) is None:
            loaded_jobs[job.id] = LoadedJob(job)
            continue
        wanted = spec.calendars if isinstance(spec, JobSpec) else ()
        found = _calendars(job.namespace, wanted, texts)
        missing = next((name for name in wanted if name not in found), None)
        loaded_jobs[job.id] = LoadedJob(job, spec, compile_hours(spec, calendars=found), missing)
    return loaded_jobs


async def load_jobs_by_id(session: Session, ids: Iterable[int | None]) -> dict[int, LoadedJob]:
    return await load_jobs(session, (await JOBS.get(session, filter(None, ids))).values())


async def specs_of(session: Session, attempts: Iterable[Attempt]) -> dict[str | None, JobSpec]:
    """By digest."""
    found = await specs.load(session, (attempt.spec for attempt in attempts))
    return {digest: spec for digest, spec in found.items() if isinstance(spec, JobSpec)}


async def load_schedules(session: Session, triggers: Sequence[Trigger]) -> dict[str, LoadedSchedule]:
    """By UID, for those that have a spec that works."""
    names = (Name(trigger.namespace, name) for trigger in triggers for name in trigger.calendars)
    texts, schedules = await calendar_texts(session, names), {}
    for trigger in triggers:
        if trigger.spec:
            try:
                schedules[trigger.uid] = cached_schedule(trigger.key, trigger.spec, trigger.calendars, texts)
            except SpecError:
                continue  # a calendar has come to leave it no day; its status says so
    return schedules


def cached_schedule(name: Name, spec: str, wanted: Sequence[str], texts: CalendarTexts) -> LoadedSchedule:
    """Raises SpecError."""
    key = (name, spec, *(texts.get(Name(name.namespace, calendar)) for calendar in wanted))
    if (schedule := _schedules.get(key)) is None:
        schedule = _schedules[key] = load_schedule(
            spec, "/".join(name), _calendars(name.namespace, wanted, texts)
        )
    return schedule


async def calendar_texts(session: Session, names: Iterable[Name]) -> CalendarTexts:
    return {
        name: one.spec for name, one in (await calendars.by_name(session, set(names))).items() if one.spec
    }


def _calendars(namespace: str, wanted: Iterable[str], texts: CalendarTexts) -> dict[str, JobCalendarSpec]:
    return {name: calendar_of(text) for name in wanted if (text := texts.get(Name(namespace, name)))}
