"""JobSchedules. An edit fires the old spec's due ticks and installs the new one, in one transaction."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from rota.model.custom_object import CustomObject, Name, Why
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.run import Result
from rota.model.trigger import Trigger
from rota.policy.fire import admission, firing
from rota.policy.fire.firing import LoadedSchedule
from rota.policy.sync import job_objects, schedule_objects
from rota.resources.errors import SpecError
from rota.resources.kinds import FLOW, JOB
from rota.scheduler.fire.loop import fire_triggers, past_found_runs
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.loading import CalendarTexts, cached_schedule, calendar_texts, load_schedules
from rota.store import jobs, queue, runs, triggers
from rota.store.leader import Tx


async def sync_schedules(
    tx: Tx, objects: Mapping[Name, CustomObject | None], latest_runs: Mapping[str, datetime]
) -> None:
    present = {one.uid: one for one in objects.values() if one}
    gone = [one for one in (await triggers.by_name(tx, objects)).values() if one.uid not in present]
    known = await triggers.TRIGGERS.get(tx, present)
    present = {uid: one for uid, one in present.items() if uid not in known or not known[uid].delete_time}
    verdicts = await _verdicts(tx, list(present.values()))
    schedules = {uid: one for uid, one in verdicts.items() if isinstance(one, LoadedSchedule)}
    known = {
        uid: schedule_objects.caught_up(known[uid], one, schedules.get(uid), tx.now)
        for uid, one in present.items()
        if uid in known
    }
    edited = [one for one in known.values() if _is_edited(one, present[one.uid])]
    known |= await _hand_over(tx, await past_found_runs(tx, edited, latest_runs), present)
    targets = await _targets(tx, present, schedules)
    installed = [
        _installed(known.get(uid) or _new(tx, one, schedules.get(uid)), one, verdicts[uid], targets.get(uid))
        for uid, one in present.items()
    ]
    installed = await past_found_runs(tx, installed, latest_runs)
    await _rearm(tx, installed, also=[replace(one, delete_time=tx.now, next_due=None) for one in gone])
    await _retire(
        tx,
        gone,
        [one for one in installed if one.uid in known and one.job_id != known[one.uid].job_id],
        known,
    )


async def _targets(
    tx: Tx, present: Mapping[str, CustomObject], schedules: Mapping[str, LoadedSchedule]
) -> dict[str, int]:
    """The id of each valid schedule's Job or JobFlow."""
    specs = {uid: schedule.spec for uid, schedule in schedules.items()}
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


async def _rearm(tx: Tx, changed: Sequence[Trigger], *, also: Sequence[Trigger] = ()) -> None:
    """Saves them with the next due times, and the starts of deferred ticks, that they now have."""
    schedules = await load_schedules(tx, changed)
    await triggers.save(tx, [*also, *(firing.armed(one, schedules.get(one.uid)) for one in changed)])
    moved, dropped = [], []
    for run in await queue.deferred(
        tx, [uid for uid, schedule in schedules.items() if not schedule.missing_calendar]
    ):
        if start := schedules[run.schedule_uid or ""].start_of(run.scheduled_time):
            moved.append(admission.deferred_anew(run, max(start, tx.now)))
        else:
            dropped.append((run, Result(Phase.SKIPPED, Reason.EXCLUDED, "Excluded by a calendar")))
    await runs.save(tx, moved)
    await finish(tx, dropped)


def _is_edited(trigger: Trigger, custom_object: CustomObject) -> bool:
    return (trigger.generation, trigger.pause) != (custom_object.generation, custom_object.pause)


async def _hand_over(
    tx: Tx, edited: Sequence[Trigger], present: Mapping[str, CustomObject]
) -> dict[str, Trigger]:
    if not edited:
        return {}
    ends = {one.uid: schedule_objects.handover(one, present[one.uid], tx.now) for one in edited}
    # Nothing records when an annotation was changed, so a tick that either pause covers is skipped.
    paused = [
        replace(
            one,
            pause=max(
                filter(None, (one.pause, present[one.uid].pause)), key=lambda pause: pause.until, default=None
            ),
        )
        for one in edited
    ]
    return {
        one.uid: replace(one, cursor=max(one.cursor, tx.now)) for one in await fire_triggers(tx, paused, ends)
    }


async def _verdicts(tx: Tx, present: Sequence[CustomObject]) -> dict[str, LoadedSchedule | Why]:
    wanted = {one.uid: one.spec.get("calendars") or () for one in present}
    texts = await calendar_texts(
        tx, (Name(one.namespace, name) for one in present for name in wanted[one.uid])
    )
    return {one.uid: _verdict(one, wanted[one.uid], texts) for one in present}


def _verdict(
    custom_object: CustomObject, calendars: Sequence[str], texts: CalendarTexts
) -> LoadedSchedule | Why:
    try:
        return cached_schedule(custom_object.key, custom_object.spec_json, calendars, texts)
    except SpecError as error:
        return job_objects.why_invalid(error)


def _new(tx: Tx, custom_object: CustomObject, schedule: LoadedSchedule | None) -> Trigger:
    trigger = Trigger(
        uid=custom_object.uid,
        namespace=custom_object.namespace,
        name=custom_object.name,
        create_time=custom_object.create_time,
        cursor=schedule_objects.first_cursor(custom_object, schedule, tx.now),
    )
    return schedule_objects.caught_up(trigger, custom_object, schedule, tx.now)


def _installed(
    trigger: Trigger, custom_object: CustomObject, verdict: LoadedSchedule | Why, job_id: int | None
) -> Trigger:
    trigger = replace(
        trigger,
        version=custom_object.version,
        generation=custom_object.generation,
        pause=custom_object.pause,
        suspended=bool(custom_object.spec.get("suspend")),
    )
    if isinstance(verdict, Why):
        # An edit of one of its calendars may be what makes it valid.
        calendars = dict.fromkeys((*custom_object.spec.get("calendars", ()), *trigger.calendars))
        return replace(trigger, problem=verdict, calendars=tuple(calendars)[:64])
    return replace(
        trigger, problem=None, spec=custom_object.spec_json, calendars=verdict.spec.calendars, job_id=job_id
    )


async def _retire(
    tx: Tx, gone: Sequence[Trigger], retargeted: Sequence[Trigger], before: Mapping[str, Trigger]
) -> None:
    """The Jobs that lost a schedule have another next run, and a deleted one's deferred ticks do not run."""
    left = [one.job_id for one in (*gone, *(before[one.uid] for one in retargeted))]
    ids = filter(None, (*left, *(one.job_id for one in retargeted)))
    await jobs.mark_unpublished(tx, (await jobs.JOBS.get(tx, ids)).values())
    if gone:
        deferred = await queue.deferred(tx, [one.uid for one in gone])
        await request_stop(tx, ((run, StopLevel.IF_QUEUED) for run in deferred), Reason.SCHEDULE_DELETED)
