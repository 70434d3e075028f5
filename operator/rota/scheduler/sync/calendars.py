"""Syncs JobCalendars into the database.

A change to a calendar counts as an edit of every schedule that uses it.
"""

from collections.abc import Mapping
from dataclasses import replace

from rota.model.custom_object import CustomObject, Name
from rota.model.trigger import Calendar
from rota.policy.sync import job_objects
from rota.policy.sync.schedule_objects import advance_to_status, calendar_of
from rota.resources.errors import SpecError
from rota.scheduler.fire.loop import fire_triggers
from rota.scheduler.sync.schedules import sync_schedules
from rota.store import calendars, jobs, triggers
from rota.store.leader import Tx
from rota.timing import check_calendar


async def sync_calendars(
    tx: Tx, objects: Mapping[Name, CustomObject | None], schedules: Mapping[Name, CustomObject]
) -> None:
    known = await calendars.by_name(tx, objects)
    for name, custom_object in objects.items():
        before = known.get(name)
        after = _calendar_from_object(custom_object, before) if custom_object else None
        if (before and before.spec) == (after and after.spec):
            await calendars.put(tx, name, after)
            continue
        # A schedule that has also changed is left out here, because its own sync handles it.
        dependents = [
            advance_to_status(trigger, schedule, None, tx.now)
            for trigger in await triggers.using_calendar(tx, name)
            if (schedule := schedules.get(trigger.key))
            and (schedule.uid, schedule.generation) == (trigger.uid, trigger.generation)
        ]
        unchanged = {trigger.key: schedules[trigger.key] for trigger in dependents}
        # Fire the due ticks under the old calendar. If there was none, they could not be decided, so they wait
        # for the new one.
        if before and before.spec and dependents:
            fired = await fire_triggers(
                tx, dependents, dict.fromkeys((trigger.uid for trigger in dependents), tx.now)
            )
            await triggers.save(
                tx,
                [
                    replace(trigger, cursor=max(trigger.cursor, tx.now), next_due_time=None)
                    for trigger in fired
                ],
            )
        await calendars.put(tx, name, after)
        await sync_schedules(tx, unchanged, {})
        await jobs.recheck_after_change(tx, affected := await jobs.using_calendar(tx, name))
        await triggers.mark_unpublished_for_jobs(tx, [job.id for job in affected])


def _calendar_from_object(custom_object: CustomObject, before: Calendar | None) -> Calendar:
    """Build the calendar's row. After an invalid edit, the last valid spec stays in force."""
    spec, problem = custom_object.spec_json, None
    try:
        check_calendar(calendar_of(spec))
    except SpecError as error:
        problem = job_objects.why_invalid(error)
    return Calendar(
        uid=custom_object.uid,
        namespace=custom_object.namespace,
        name=custom_object.name,
        version=custom_object.version,
        generation=custom_object.generation,
        spec=spec if problem is None else before.spec if before and before.uid == custom_object.uid else None,
        problem=problem,
    )
