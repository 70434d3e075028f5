"""Syncs JobSchedule objects into the database, where each has a row that records its progress.

An edit fires the ticks that are due under the old spec and installs the new spec, in one transaction.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from rota.model.custom_object import CustomObject, Name, Why
from rota.model.schedule import StoredSchedule
from rota.policy import audit
from rota.policy.fire import firing
from rota.policy.fire.firing import LoadedSchedule
from rota.policy.sync import job_objects, schedule_objects
from rota.resources.errors import SpecError
from rota.resources.kinds import FLOW, JOB, SCHEDULE
from rota.scheduler.fire.loop import advance_past_recovered_runs, fire_schedules
from rota.scheduler.runs import deferred_ticks
from rota.scheduler.runtime.loading import CalendarTexts, cached_schedule, load_calendar_texts, load_schedules
from rota.store import audit_entries, jobs, schedules
from rota.store.transaction import Tx


async def sync_schedules(
    tx: Tx, objects: Mapping[Name, CustomObject | None], last_recovered_due_times: Mapping[str, datetime]
) -> None:
    """Create, update or delete the row of each schedule. An object of None was deleted."""
    present = {custom_object.uid: custom_object for custom_object in objects.values() if custom_object}
    gone = [stored for stored in (await schedules.by_name(tx, objects)).values() if stored.uid not in present]
    known = as_stored = await schedules.SCHEDULES.get(tx, present)
    # An outdated cache must not bring back a schedule that is known to be deleted.
    present = {uid: present[uid] for uid in present if uid not in known or not known[uid].delete_time}
    compiled = await _compile_all(tx, list(present.values()))
    loaded_schedules = {
        uid: schedule for uid, schedule in compiled.items() if isinstance(schedule, LoadedSchedule)
    }
    known = {
        uid: schedule_objects.advance_to_status(known[uid], custom_object, loaded_schedules.get(uid), tx.now)
        for uid, custom_object in present.items()
        if uid in known
    }

    edited = [stored for stored in known.values() if _is_edited(stored, present[stored.uid])]
    known |= await _fire_old_specs(
        tx, await advance_past_recovered_runs(tx, edited, last_recovered_due_times), present
    )

    job_ids = await _target_ids(tx, present, loaded_schedules)
    installed = []
    for uid, custom_object in present.items():
        stored = known.get(uid) or _new_schedule(tx, custom_object, loaded_schedules.get(uid))
        installed.append(_with_new_spec(stored, custom_object, compiled[uid], job_ids.get(uid)))
    installed = await advance_past_recovered_runs(tx, installed, last_recovered_due_times)
    deleted = [firing.with_next_due_time(replace(stored, delete_time=tx.now), None) for stored in gone]
    await _save_and_reschedule(tx, installed, deleted=deleted)
    entries = [
        audit.of_deletion(SCHEDULE.name, stored, stored.job_id, tx.now) for stored in gone if stored.job_id
    ]
    for stored in tx.work.checked(installed):
        before = as_stored.get(stored.uid)
        if stored.job_id:
            old_spec = before.spec if before else None
            entries += audit.of_declaration(before, old_spec, present[stored.uid], stored.job_id, tx.now)
    await audit_entries.add(tx, entries)

    retargeted = [
        stored for stored in installed if stored.uid in known and stored.job_id != known[stored.uid].job_id
    ]
    await _detach_from_jobs(tx, gone, retargeted, known)


async def _target_ids(
    tx: Tx, present: Mapping[str, CustomObject], loaded_schedules: Mapping[str, LoadedSchedule]
) -> dict[str, int]:
    """Return the id of each valid schedule's Job or JobFlow, by schedule UID."""
    specs = {uid: schedule.spec for uid, schedule in loaded_schedules.items()}
    ids: dict[str, int] = {}
    for kind in (JOB, FLOW):
        names = {
            uid: Name(present[uid].namespace, spec.flow_name or spec.job_name or "")
            for uid, spec in specs.items()
            if (kind is FLOW) == bool(spec.flow_name)
        }
        owners = await jobs.ensure(tx, kind.name, names.values())
        ids |= {uid: owners[name].id for uid, name in names.items()}
    return ids


async def _save_and_reschedule(
    tx: Tx, changed: Sequence[StoredSchedule], *, deleted: Sequence[StoredSchedule] = ()
) -> None:
    """Save the schedules with their next due times, and move or skip their deferred ticks to match the new specs."""
    loaded_schedules = await load_schedules(tx, changed)
    rescheduled = []
    for stored in changed:
        tx.work.check()
        rescheduled.append(firing.with_next_due_time(stored, loaded_schedules.get(stored.uid)))
    await schedules.save(tx, [*deleted, *rescheduled])
    await deferred_ticks.after_schedules_changed(tx, [stored.uid for stored in (*changed, *deleted)])


def _is_edited(stored: StoredSchedule, custom_object: CustomObject) -> bool:
    return (stored.generation, stored.pause) != (custom_object.generation, custom_object.pause)


async def _fire_old_specs(
    tx: Tx, edited: Sequence[StoredSchedule], present: Mapping[str, CustomObject]
) -> dict[str, StoredSchedule]:
    """Fire the ticks that were due before each edit, and return the advanced stored schedules by UID."""
    if not edited:
        return {}
    spec_end_times = {
        stored.uid: schedule_objects.old_spec_end_time(stored, present[stored.uid], tx.now)
        for stored in edited
    }
    # Nothing records when the pause annotation changed, so a tick is skipped if the old or the new pause covers
    # it.
    paused = [
        replace(
            stored,
            pause=max(
                filter(None, (stored.pause, present[stored.uid].pause)),
                key=lambda pause: pause.until,
                default=None,
            ),
        )
        for stored in edited
    ]
    return {
        stored.uid: replace(stored, cursor=max(stored.cursor, tx.now))
        for stored in await fire_schedules(tx, paused, spec_end_times)
    }


async def _compile_all(tx: Tx, present: Sequence[CustomObject]) -> dict[str, LoadedSchedule | Why]:
    """Return each compiled schedule, or the reason why it is invalid, by UID."""
    calendar_names = {
        custom_object.uid: custom_object.spec.get("calendars") or () for custom_object in present
    }
    texts = await load_calendar_texts(
        tx,
        (
            Name(custom_object.namespace, name)
            for custom_object in present
            for name in calendar_names[custom_object.uid]
        ),
    )
    compiled = {}
    for custom_object in present:
        tx.work.check()
        compiled[custom_object.uid] = _compile(custom_object, calendar_names[custom_object.uid], texts)
    return compiled


def _compile(
    custom_object: CustomObject, calendars: Sequence[str], texts: CalendarTexts
) -> LoadedSchedule | Why:
    try:
        return cached_schedule(custom_object.key, custom_object.spec_json, calendars, texts)
    except SpecError as error:
        return job_objects.why_invalid(error)


def _new_schedule(tx: Tx, custom_object: CustomObject, schedule: LoadedSchedule | None) -> StoredSchedule:
    stored = StoredSchedule(
        uid=custom_object.uid,
        namespace=custom_object.namespace,
        name=custom_object.name,
        create_time=custom_object.create_time,
        cursor=schedule_objects.first_cursor(custom_object, schedule, tx.now),
    )
    return schedule_objects.advance_to_status(stored, custom_object, schedule, tx.now)


def _with_new_spec(
    stored: StoredSchedule, custom_object: CustomObject, compiled: LoadedSchedule | Why, job_id: int | None
) -> StoredSchedule:
    """Copy the object's settings to its stored schedule. After an invalid edit, the last valid spec stays in force."""
    stored = replace(
        stored,
        version=custom_object.version,
        generation=custom_object.generation,
        pause=custom_object.pause,
        suspended=bool(custom_object.spec.get("suspend")),
    )
    if isinstance(compiled, Why):
        # Remember the invalid spec's calendars too, because an edit to one of them may make it valid.
        calendars = dict.fromkeys((*custom_object.spec.get("calendars", ()), *stored.calendars))
        return replace(stored, problem=compiled, calendars=tuple(calendars)[:64])
    return replace(
        stored, problem=None, spec=custom_object.spec_json, calendars=compiled.spec.calendars, job_id=job_id
    )


async def _detach_from_jobs(
    tx: Tx,
    gone: Sequence[StoredSchedule],
    retargeted: Sequence[StoredSchedule],
    before: Mapping[str, StoredSchedule],
) -> None:
    """Republish the Jobs that lost or gained a schedule."""
    former_job_ids = [stored.job_id for stored in (*gone, *(before[stored.uid] for stored in retargeted))]
    ids = filter(None, (*former_job_ids, *(stored.job_id for stored in retargeted)))
    jobs.mark_unpublished(tx, (await jobs.JOBS.get(tx, ids)).values())
