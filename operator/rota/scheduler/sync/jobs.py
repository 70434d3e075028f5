"""Syncs Job and JobFlow objects into the database."""

from collections.abc import Mapping

from rota.model.custom_object import CustomObject, Name, Why
from rota.model.loop_names import LoopName
from rota.model.phases import StopLevel
from rota.model.reasons import Reason
from rota.policy.sync import job_objects
from rota.resources.errors import SpecError
from rota.resources.kinds import FLOW, Kind
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.batches import BATCH_SIZE
from rota.scheduler.sync.flows import on_flows_changed, on_jobs_changed
from rota.store import jobs, runs, specs, triggers, unpublished
from rota.store.leader import Tx


async def sync_jobs(tx: Tx, kind: Kind, objects: Mapping[Name, CustomObject | None]) -> None:
    """Store the objects of one kind. An object of None was deleted, and its runs in progress are stopped."""
    rows = await jobs.ensure(
        tx, kind.name, (name for name, custom_object in objects.items() if custom_object)
    )
    rows |= await jobs.by_name(tx, kind.name, objects.keys() - rows.keys())
    changed, deleted_ids, specs_by_digest = [], [], {}
    for name, before in rows.items():
        tx.work.check()
        job, custom_object = before, objects[name]
        if job.uid and (custom_object is None or custom_object.uid != job.uid):
            job = job_objects.after_deletion(job, (await tx.reserve_positions(1))[0])
            deleted_ids.append(job.id)
        if custom_object:
            if isinstance(digest_or_problem := _digest_or_problem(custom_object), str):
                specs_by_digest[digest_or_problem] = custom_object.spec_json
            job = job_objects.updated_from_object(job, custom_object, digest_or_problem, tx.now)
        if job != before:
            changed.append(job)
    await specs.add(tx, kind.name, specs_by_digest)
    await jobs.JOBS.update(tx, changed, *jobs.DECLARATION_FIELDS, *jobs.SPEC_FIELDS)
    if deleted_ids:
        # The queue loop stops any others, and cancels the queued runs.
        in_progress = await runs.oldest_to_stop(tx, deleted_ids, BATCH_SIZE)
        await request_stop(tx, ((run, StopLevel.GRACEFUL) for run in in_progress), Reason.JOB_DELETED)
    # Delay the status of a Job that awaits its dry run, so that one write usually reports both.
    await jobs.recheck_after_change(tx, [job for job in changed if job.check_at], unpublished.SOON)
    await jobs.recheck_after_change(tx, [job for job in changed if not job.check_at])
    # The queued runs may have their priority from the spec.
    await jobs.review_delayed_runs(
        tx, [job.id for job in changed if job.queued and job.spec != rows[job.key].spec]
    )
    await triggers.mark_unpublished_for_jobs(tx, [job.id for job in changed])
    await (on_flows_changed(tx, rows, objects, changed) if kind is FLOW else on_jobs_changed(tx, changed))
    tx.wake(LoopName.CHECK)


def _digest_or_problem(custom_object: CustomObject) -> str | Why:
    """Return the digest of the object's spec if it is valid, or else the reason why it is not."""
    try:
        job_objects.check_spec(specs.parsed(custom_object.kind, custom_object.spec_json))
    except SpecError as error:
        return job_objects.why_invalid(error)
    return specs.digest_of(custom_object.kind, custom_object.spec_json)
