"""Jobs and JobFlows."""

from collections.abc import Mapping

from rota.model.custom_object import CustomObject, Name, Why
from rota.model.loop_names import LoopName
from rota.model.phases import StopLevel
from rota.model.reasons import Reason
from rota.policy.sync import job_objects
from rota.resources.errors import SpecError
from rota.resources.kinds import FLOW, Kind
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.sync.flows import after_flows, after_jobs
from rota.store import jobs, runs, specs, triggers, unpublished
from rota.store.leader import Tx


async def sync_jobs(tx: Tx, kind: Kind, objects: Mapping[Name, CustomObject | None]) -> None:
    rows = await jobs.ensure(
        tx, kind.name, (name for name, custom_object in objects.items() if custom_object)
    )
    rows |= await jobs.by_name(tx, kind.name, objects.keys() - rows.keys())
    changed, deleted, bodies = [], [], {}
    for name, before in rows.items():
        job, custom_object = before, objects[name]
        if job.uid and (custom_object is None or custom_object.uid != job.uid):
            job = job_objects.vacated(job, (await tx.take_turns(1))[0])
            deleted.append(job.id)
        if custom_object:
            if isinstance(verdict := _verdict(custom_object), str):
                bodies[verdict] = custom_object.spec_json
            job = job_objects.declared_as(job, custom_object, verdict, tx.now)
        if job != before:
            changed.append(job)
    await specs.add(tx, kind.name, bodies)
    await jobs.JOBS.update(tx, changed, *jobs.DECLARATION, *jobs.SPECS)
    if deleted:
        in_progress = await runs.in_progress(tx, deleted)
        await request_stop(tx, ((run, StopLevel.GRACEFUL) for run in in_progress), Reason.JOB_DELETED)
    # The dry run is usually over by then, and one write tells of both.
    await jobs.reconsider(tx, [job for job in changed if job.check_at], unpublished.SOON)
    await jobs.reconsider(tx, [job for job in changed if not job.check_at])
    await triggers.mark_unpublished_for_jobs(tx, [job.id for job in changed])
    await (after_flows(tx, rows, objects, changed) if kind is FLOW else after_jobs(tx, changed))
    tx.wake(LoopName.CHECK)


def _verdict(custom_object: CustomObject) -> str | Why:
    try:
        job_objects.check_spec(specs.parsed(custom_object.kind, custom_object.spec_json))
    except SpecError as error:
        return job_objects.why_invalid(error)
    return specs.digest_of(custom_object.kind, custom_object.spec_json)
