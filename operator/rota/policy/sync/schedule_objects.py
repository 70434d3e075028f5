"""From a JobSchedule object to its trigger: where a new one begins, and where an edit takes over."""

import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from rota.model.custom_object import CustomObject
from rota.model.trigger import Trigger
from rota.policy.fire.firing import LoadedSchedule
from rota.resources.base import parse
from rota.resources.calendar import JobCalendarSpec
from rota.resources.schedule import JobScheduleSpec
from rota.timing import compile_schedule

_SECOND = timedelta(seconds=1)


def load_schedule(spec_json: str, seed: str, calendars: Mapping[str, JobCalendarSpec]) -> LoadedSchedule:
    """Raises SpecError. `seed` is "namespace/name"."""
    spec = parse(JobScheduleSpec, json.loads(spec_json))
    missing = next((name for name in spec.calendars if name not in calendars), None)
    return LoadedSchedule(spec, compile_schedule(spec, seed=seed, calendars=calendars), missing)


@lru_cache(maxsize=1024)
def calendar_of(spec_json: str) -> JobCalendarSpec:
    return parse(JobCalendarSpec, json.loads(spec_json))


def shown_as_done(status: Mapping[str, Any]) -> datetime | None:
    """The latest due time that the object itself shows to be accounted for."""
    marks = (status.get("lastScheduleTime"), status.get("lastSkip", {}).get("time"))
    return max(map(datetime.fromisoformat, filter(None, marks)), default=None)


def first_cursor(custom_object: CustomObject, schedule: LoadedSchedule | None, now: datetime) -> datetime:
    """For a schedule that the database does not know: a new one, or any one after the database was lost."""
    status = custom_object.status
    if status.get("observedGeneration") not in (None, custom_object.generation):
        # Edited at a time that nothing records for certain.
        return now
    if schedule and schedule.spec.at and custom_object.generation == 1:
        return schedule.spec.at - _SECOND
    cursor = custom_object.create_time if custom_object.generation == 1 else custom_object.write_time
    if "nextRunTime" in status and not (schedule and schedule.spec.calendars):
        # It may have been resumed long after its last tick.
        cursor = max(cursor, min(now, datetime.fromisoformat(status["nextRunTime"]) - _SECOND))
    return cursor


def caught_up(
    trigger: Trigger, custom_object: CustomObject, schedule: LoadedSchedule | None, now: datetime
) -> Trigger:
    """Past all that its status shows as done, which is more than a restored database knows of."""
    status = custom_object.status
    if trigger.generation != custom_object.generation == status.get("observedGeneration"):
        # The edit was installed since the backup, so the older spec owes no ticks.
        trigger = _moved(trigger, first_cursor(custom_object, schedule, now))
        trigger = replace(trigger, generation=custom_object.generation, pause=custom_object.pause)
    shown = datetime.fromisoformat(status["lastScheduleTime"]) if "lastScheduleTime" in status else None
    return past_run(_moved(trigger, shown_as_done(status)), shown)


def past_run(trigger: Trigger, due: datetime | None) -> Trigger:
    latest = max(filter(None, (trigger.last_schedule_time, due)), default=None)
    return replace(_moved(trigger, due), last_schedule_time=latest)


def _moved(trigger: Trigger, cursor: datetime | None) -> Trigger:
    """The leap counts as a tick, so that no series of skips is continued across it."""
    if cursor is None or cursor <= trigger.cursor:
        return trigger
    return replace(trigger, cursor=cursor, ticks=trigger.ticks + 1)


def handover(trigger: Trigger, custom_object: CustomObject, now: datetime) -> datetime:
    """Until when the old spec's ticks are due. A suspension counts from when it was written."""
    suspends = custom_object.spec.get("suspend") and not trigger.suspended
    return min(now, custom_object.write_time) if suspends else now
