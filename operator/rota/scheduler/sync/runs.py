"""JobRuns. A user's asks for a run; one of Rota's own gives only its `stop` and its deletion."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rota.model.custom_object import CustomObject, Name
from rota.model.phases import StopLevel
from rota.model.reasons import Reason
from rota.model.run import Result, Run
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.sync import run_objects
from rota.resources.kinds import JOB
from rota.resources.runnable import History
from rota.scheduler.runs.enqueue import enqueue
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.loading import load_jobs
from rota.store import jobs, runs, unpublished
from rota.store.leader import Tx

_LINK = ("uid", "listed", "delete_at")


async def sync_runs(tx: Tx, objects: Mapping[Name, CustomObject | None]) -> None:
    present = {run_objects.key_of(one): one for one in objects.values() if one}
    await unlist(tx, [run for run in await runs.listed_as(tx, objects) if run.key not in present])
    known = await runs.RUNS.get(tx, present)
    await _follow(tx, [(run, present[key]) for key, run in known.items()])
    new = (one for key, one in present.items() if key not in known)
    await _receive(tx, sorted(new, key=lambda one: (one.create_time, one.version)))


async def unlist(tx: Tx, gone: Sequence[Run]) -> None:
    """For runs whose objects were deleted."""
    unlisted = [replace(run, listed=False, delete_at=None) for run in gone]
    await runs.RUNS.update(tx, unlisted, *_LINK)
    await request_stop(tx, ((run, StopLevel.GRACEFUL) for run in unlisted), Reason.RUN_DELETED)


async def link(tx: Tx, pairs: Sequence[tuple[Run, CustomObject]]) -> list[Run]:
    """Returns all the runs, each with its object's UID."""
    linked, every = [], []
    for run, custom_object in pairs:
        # An object that Rota knew as deleted comes back with the same UID when etcd is restored.
        if run.uid != custom_object.uid or not run.listed:
            swept_already = run.is_own and run.phase.finished and not run.kept
            run = replace(
                run, uid=custom_object.uid, listed=True, delete_at=tx.now if swept_already else run.delete_at
            )
            linked.append(run)
        every.append(run)
    await runs.RUNS.update(tx, linked, *_LINK)
    await unpublished.mark(
        tx, unpublished.Subject.RUN, ((run.key, run.namespace) for run in linked), unpublished.SOON
    )
    return every


async def _follow(tx: Tx, pairs: Sequence[tuple[Run, CustomObject]]) -> None:
    stops, done = [], []
    for run, (_, custom_object) in zip(await link(tx, pairs), pairs, strict=True):
        if not run.phase.finished and run_objects.shows_result(custom_object):
            done.append(run_objects.as_shown(run, custom_object))
        else:
            stops.append((run, StopLevel.of(custom_object.spec.get("stop"))))
    await finish(tx, done, news=False)
    await request_stop(tx, stops, Reason.STOP_REQUESTED)


async def _receive(tx: Tx, new: Sequence[CustomObject]) -> None:
    targets = [Name(one.namespace, one.spec["jobName"]) for one in new]
    owners = await jobs.ensure(tx, JOB.name, targets)
    loaded_jobs = await load_jobs(tx, owners.values())
    waiting: list[Run] = []
    unreadable: list[tuple[Run, Result]] = []
    done: list[tuple[Run, Result]] = []
    for custom_object, target in zip(new, targets, strict=True):
        run, problem = run_objects.run_of(custom_object, owners[target], tx.now)
        if run_objects.shows_result(custom_object):
            done.append(run_objects.as_shown(run, custom_object))
        elif problem:
            unreadable.append((run, problem))
        else:
            waiting.append(run)
    await enqueue(tx, waiting, loaded_jobs)
    await finish(tx, unreadable)
    await finish(
        tx,
        [(run, result) for run, result in done if not has_expired(tx, run, loaded_jobs[run.job_id])],
        news=False,
    )


def has_expired(tx: Tx, run: Run, loaded_job: LoadedJob) -> bool:
    """Its history has passed retention, and Rota has nothing left to do for it."""
    retention = (loaded_job.spec.history if loaded_job.spec else History()).retention
    if run.is_own or run.request.ttl_after_finished is not None or run.finish_time is None:
        return False
    return run.finish_time + retention < tx.now
