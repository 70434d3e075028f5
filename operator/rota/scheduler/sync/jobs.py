"""Syncs Job and JobFlow objects into the database."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from rota.model.custom_object import CustomObject, Name, Why
from rota.model.job import Job
from rota.model.phases import StopLevel
from rota.model.reasons import Reason
from rota.policy import audit
from rota.policy.flows.inline_jobs import inline_jobs
from rota.policy.sync import job_objects
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec
from rota.resources.kinds import FLOW, JOB, Kind
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.batches import BATCH_SIZE
from rota.scheduler.sync.flows import on_flows_changed, on_jobs_changed
from rota.store import audit_entries, jobs, runs, schedules, specs, unpublished
from rota.store.transaction import Tx


async def sync_jobs(
    tx: Tx,
    kind: Kind,
    objects: Mapping[Name, CustomObject | None],
    was_orphaned: Callable[[Name, str], bool] = lambda *_: False,
) -> None:
    """Store the objects of one kind.

    An object of None was deleted. Its runs in progress are stopped, unless it is a Job whose pods were orphaned.
    """
    rows = await jobs.ensure(
        tx, kind.name, (name for name, custom_object in objects.items() if custom_object)
    )
    rows |= await jobs.by_name(tx, kind.name, objects.keys() - rows.keys())
    changed = []
    deleted_ids = []
    specs_by_digest = {}
    for name, before in rows.items():
        tx.work.check()
        job = before
        custom_object = objects[name]
        if job.uid and (custom_object is None or custom_object.uid != job.uid):
            orphaned = kind is JOB and was_orphaned(name, job.uid)
            job = job_objects.after_deletion(job, (await tx.reserve_positions(1))[0], orphaned=orphaned)
            deleted_ids += [] if orphaned else [job.id]
        if custom_object:
            if isinstance(digest_or_problem := _digest_or_problem(custom_object), str):
                specs_by_digest[digest_or_problem] = custom_object.spec_json
            job = job_objects.updated_from_object(job, custom_object, digest_or_problem, tx.now)
        if job != before:
            changed.append(job)
    await specs.add(tx, kind.name, specs_by_digest)
    await _record_changes(tx, [(rows[job.key], job, objects[job.key]) for job in changed])
    await jobs.JOBS.update(tx, changed, *jobs.DECLARATION_FIELDS, *jobs.SPEC_FIELDS, *jobs.BATCH_JOB_FIELDS)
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
    await schedules.mark_unpublished_for_jobs(tx, [job.id for job in changed])
    if kind is FLOW:
        edited = [job for job in changed if (job.uid, job.spec) != (rows[job.key].uid, rows[job.key].spec)]
        await _sync_inline_jobs(tx, edited, objects)
        await on_flows_changed(tx, rows, objects, changed)
    else:
        await on_jobs_changed(tx, changed)


async def _record_changes(tx: Tx, changes: Sequence[tuple[Job, Job, CustomObject | None]]) -> None:
    """Add to the audit what has happened to each Job, which is given as it was and as it is."""
    edited = [before for before, job, _ in changes if before.uid and before.generation != job.generation]
    old_specs = await specs.bodies(tx, (job.latest_spec for job in edited))
    entries = []
    replaced: set[tuple[int, str]] = set()
    for before, job, custom_object in tx.work.checked(changes):
        if before.latest_spec != job.latest_spec:
            replaced.update((job.id, digest) for digest in (before.spec, before.latest_spec) if digest)
        if before.inline_flow or job.inline_flow:
            continue
        if before.uid and before.uid != job.uid:
            entries.append(audit.of_deletion(job.kind, before, job.id, tx.now))
        if custom_object:
            known = before if before.uid == job.uid else None
            entries += audit.of_declaration(
                known, old_specs.get(before.latest_spec), custom_object, job.id, tx.now
            )
    await audit_entries.add(tx, entries)
    await specs.keep_for_history(tx, replaced, tx.now)


async def _sync_inline_jobs(
    tx: Tx, flows: Sequence[Job], objects: Mapping[Name, CustomObject | None]
) -> None:
    """Store a Job for each inline template of these flows, which have been created, edited or deleted."""
    wanted: dict[Name, CustomObject | None] = {}
    parsed = await specs.load(tx, (flow.spec for flow in flows))
    for flow in flows:
        flow_object = objects[flow.key]
        spec = parsed.get(flow.spec)
        if flow_object and isinstance(spec, JobFlowSpec):
            wanted |= inline_jobs(flow_object, spec)
    flow_uids = {flow.uid for flow in flows}
    former = [
        job for job in await jobs.inline_jobs_of(tx, [flow.key for flow in flows]) if job.key not in wanted
    ]
    # The cycles that have started may still need a template that an edit has removed. Generation 0 marks it.
    removed = [replace(job, generation=0, check_at=None) for job in former if job.uid in flow_uids]
    await jobs.JOBS.update(tx, removed, "generation", "check_at")
    wanted |= {job.key: None for job in former if job.uid not in flow_uids}
    for name, job in (await jobs.by_name(tx, JOB.name, wanted)).items():
        if job.uid and not job.inline_flow:
            # Someone has created a real Job of this name, and so has chosen what the task runs.
            del wanted[name]
    if wanted:
        await sync_jobs(tx, JOB, wanted)


def _digest_or_problem(custom_object: CustomObject) -> str | Why:
    """Return the digest of the object's spec if it is valid, or else the reason why it is not."""
    try:
        spec = specs.parsed(custom_object.kind, custom_object.spec_json)
        job_objects.check_spec(spec, is_inline=bool(custom_object.inline_flow))
    except SpecError as error:
        return job_objects.why_invalid(error)
    return specs.digest_of(custom_object.kind, custom_object.spec_json)
