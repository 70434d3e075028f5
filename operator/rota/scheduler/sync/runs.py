"""Syncs JobRun objects into the database.

A JobRun that a user created requests a new run. For one that Rota created, only a stop request, a priority or a
deletion matters.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rota.model.custom_object import CustomObject, Name
from rota.model.phases import StopLevel
from rota.model.reasons import Reason
from rota.model.run import Result, Run
from rota.policy import audit
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.runs.stop_requests import with_requests_in_spec
from rota.policy.signatures import signer_of
from rota.policy.sync import run_objects
from rota.resources.kinds import JOB
from rota.resources.runnable import History
from rota.scheduler.runs.enqueue import enqueue
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.priorities import save_priorities
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loading import load_jobs
from rota.scheduler.sync.matching import NewObject, match_objects
from rota.scheduler.sync.repeats import without_repeats
from rota.store import audit_entries, jobs, runs
from rota.store.transaction import Tx

_OBJECT_FIELDS = ("uid", "has_object", "delete_at")


async def sync_runs(tx: Tx, context: Context, objects: Mapping[Name, CustomObject | None]) -> None:
    matches = await match_objects(tx, context, objects)
    await record_deleted_objects(tx, matches.gone)
    await _update_known_runs(tx, matches.known)
    await _add_new_runs(tx, context, matches.new)


async def record_deleted_objects(tx: Tx, gone: Sequence[Run]) -> None:
    """Record that the objects of these runs were deleted, and stop the runs that have not finished."""
    without_object = [replace(run, has_object=False, delete_at=None) for run in gone]
    await runs.RUNS.update(tx, without_object, *_OBJECT_FIELDS)
    await audit_entries.add(
        tx, (audit.of_deleted_object(run, tx.now) for run in gone if not run.phase.finished)
    )
    await request_stop(tx, ((run, StopLevel.GRACEFUL) for run in without_object), Reason.RUN_DELETED)


async def link_objects(tx: Tx, pairs: Sequence[tuple[Run, CustomObject]]) -> list[Run]:
    """Record which object shows each run, and return all the runs with their object's UID."""
    newly_linked = []
    all_runs = []
    for run, custom_object in pairs:
        # An object that Rota knew as deleted comes back with the same UID when etcd is restored.
        if run.uid != custom_object.uid or not run.has_object:
            no_longer_kept = run.created_by_rota and run.phase.finished and not run.kept
            run = replace(
                run,
                uid=custom_object.uid,
                has_object=True,
                delete_at=tx.now if no_longer_kept else run.delete_at,
            )
            newly_linked.append(run)
        all_runs.append(run)
    await runs.RUNS.update(tx, newly_linked, *_OBJECT_FIELDS)
    runs.mark_unpublished(tx, newly_linked)
    return all_runs


async def apply_own_priority(tx: Tx, run: Run, custom_object: CustomObject) -> Run:
    """Store the priority in the object's spec, if that has changed. A finished cycle needs it for its repairs."""
    priority = custom_object.spec.get("priority")
    if priority == run.own_priority or run.is_final:
        return run
    run = replace(run, own_priority=priority)
    by = signer_of(custom_object.generation, custom_object.prioritized_by)
    await audit_entries.add(tx, [audit.of_priority(run, by, tx.now)])
    return (await save_priorities(tx, [run]))[0]


async def note_stop_requests(tx: Tx, run: Run, custom_object: CustomObject, seen: StopLevel) -> Run:
    """Return the run with the stops of its object that are stronger than `seen`, and add those to the audit."""
    noted = with_requests_in_spec(run, custom_object, seen, tx.now)
    if not run.is_final:
        await audit_entries.add(tx, audit.of_stops(run, noted.stop_requests[len(run.stop_requests) :]))
    return noted


async def _update_known_runs(tx: Tx, pairs: Sequence[tuple[Run, CustomObject]]) -> None:
    """Apply each object's `stop` and `priority`. A result that only the object shows finishes the run."""
    stops = []
    finished = []
    for run, (_, custom_object) in zip(await link_objects(tx, pairs), pairs, strict=True):
        run = await apply_own_priority(tx, run, custom_object)
        if not run.phase.finished and run_objects.has_finished_status(custom_object):
            finished.append(run_objects.with_status_result(run, custom_object))
        else:
            run = await note_stop_requests(tx, run, custom_object, run.stop)
            stops.append((run, StopLevel.of(custom_object.spec.get("stop"))))
    await finish(tx, finished, announce=False)
    await request_stop(tx, stops, Reason.STOP_REQUESTED)


async def _add_new_runs(tx: Tx, context: Context, new_objects: Sequence[NewObject]) -> None:
    """Store the runs that the database does not know. Those that already show a result are not run again."""
    owners = await jobs.ensure(tx, JOB.name, (new.target for new in new_objects))
    loaded_jobs = await load_jobs(tx, owners.values())
    waiting: list[Run] = []
    invalid: list[tuple[Run, Result]] = []
    finished: list[tuple[Run, Result]] = []
    for new in await without_repeats(tx, context, new_objects, owners):
        custom_object = new.custom_object
        run, problem = new.as_run(owners[new.target], context.cache, tx.now)
        if run_objects.has_finished_status(custom_object):
            finished.append(run_objects.with_status_result(run, custom_object))
        elif problem:
            invalid.append((run, problem))
        else:
            waiting.append(run)
    await audit_entries.add(tx, audit.of_requests([*waiting, *(run for run, _ in invalid)]))
    await enqueue(tx, waiting, loaded_jobs)
    await finish(tx, invalid)
    await finish(
        tx,
        [(run, result) for run, result in finished if not has_expired(tx, run, loaded_jobs[run.job_id])],
        announce=False,
    )


def has_expired(tx: Tx, run: Run, loaded_job: LoadedJob) -> bool:
    """Whether a finished run is older than its retention period, and Rota has nothing left to do for it."""
    retention = (loaded_job.spec.history if loaded_job.spec else History()).retention
    if run.created_by_rota or run.request.ttl_after_finished is not None or run.finish_time is None:
        return False
    return run.finish_time + retention < tx.now
