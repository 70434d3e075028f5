"""Takes on pods that the database does not know: after a restore, or from a leader that was frozen."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from rota.kube.cache import Cache
from rota.model.custom_object import Name
from rota.model.job import Job
from rota.model.phases import StopLevel
from rota.model.pod import Pod
from rota.model.reasons import Reason
from rota.model.run import Origin, Request, Run
from rota.policy.runs.identity import Identity, identify_pod
from rota.policy.runs.names import run_key
from rota.policy.sync import run_objects
from rota.policy.track import lost_nodes
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.resources.kinds import JOB, RUN, SCHEDULE
from rota.resources.schedule import JobScheduleSpec
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.loading import load_jobs
from rota.store import attempts, jobs, runs
from rota.store.leader import Tx


async def adopt(tx: Tx, cache: Cache, pods: Sequence[Pod]) -> None:
    """What they show is left to be tracked."""
    # A finished pod that is being deleted was swept, and its history may have expired since.
    wanted = [pod for pod in pods if not pod.gone and not (pod.at_rest and pod.delete_time)]
    found = [(pod, one) for pod in wanted if (one := identify_pod(pod.identity, pod.namespace, pod.name))]
    if not found:
        return
    owners = await jobs.ensure(tx, JOB.name, (Name(pod.namespace, identity.job) for pod, identity in found))
    known = await runs.RUNS.get(tx, (run_key(pod.namespace, identity.seed) for pod, identity in found))
    loaded_jobs = await load_jobs(tx, owners.values())
    taken: dict[str, Run] = {}
    new = []
    for pod, identity in found:
        key, job = run_key(pod.namespace, identity.seed), owners[Name(pod.namespace, identity.job)]
        give_up = lost_nodes.give_up_time(pod, loaded_jobs[job.id].job_spec)
        if key not in known and give_up and give_up <= tx.now and identity.origin is not Origin.REQUEST:
            continue  # a pod on a lost node can outlast its run's history, and must not bring the run back
        run = taken.get(key) or known.get(key) or _rebuilt(tx, cache, pod, identity, job)
        taken[key], attempt = run_objects.adopted(run, pod, identity, job)
        new.append(attempt)
    await runs.save(tx, [run for run in taken.values() if run.key in known])
    added = await runs.add(tx, [run for run in taken.values() if run.key not in known])
    await attempts.add(tx, new)
    unwanted = ((run, StopLevel.GRACEFUL) for run in added if not run.is_own and not run.listed)
    await request_stop(tx, unwanted, Reason.RUN_DELETED)


def _rebuilt(tx: Tx, cache: Cache, pod: Pod, identity: Identity, job: Job) -> Run:
    run = identity.as_run(pod.namespace, job.id, pod.create_time)
    declared = cache.custom_objects[RUN].objects.get(Name(pod.namespace, identity.name))
    if declared and run_objects.key_of(declared) == run.key:
        # Its stop, if it has one, is applied when the object is synced.
        return replace(run_objects.run_of(declared, job, tx.now)[0], stop=StopLevel.NONE)
    if schedule := cache.custom_objects[SCHEDULE].objects.get(Name(pod.namespace, identity.schedule or "")):
        with suppress(SpecError):
            spec = parse(JobScheduleSpec, schedule.spec)
            return replace(run, request=Request(parameters=spec.parameters, retry=spec.retry))
    return run
