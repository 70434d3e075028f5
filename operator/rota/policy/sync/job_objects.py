"""Decides how a stored Job changes when its object changes, and when its template has had a dry run."""

from dataclasses import replace
from datetime import datetime, timedelta

from rota.model.custom_object import CustomObject, Why
from rota.model.job import Job
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.policy.flows import Effort, check_flow
from rota.policy.jobs.declared import declared_parameters
from rota.policy.jobs.parameters import check_declarations
from rota.policy.jobs.template_parameters import check_template_parameters
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec
from rota.resources.job import JobSpec
from rota.resources.pool import PoolUse
from rota.resources.runnable import RunnableSpec
from rota.resources.template import check_depth, check_init_containers
from rota.timing import compile_hours

# A rejected template is tried again, because the admission policy that refused it may change.
_TRY_REJECTED_AGAIN = timedelta(minutes=1)


def check_spec(spec: RunnableSpec, *, is_inline: bool = False) -> None:
    """Raise SpecError for the mistakes that the CRD's schema cannot detect."""
    if isinstance(spec, JobFlowSpec):
        check_flow(spec, Effort())
    elif isinstance(spec, JobSpec) and spec.template:
        check_depth(spec.template)
        check_init_containers(spec.template)
        # An inline template's parameters are those of its task, so it was checked with its flow.
        if not is_inline:
            check_template_parameters(spec.template, spec.parameters)
    check_declarations(declared_parameters(spec))
    compile_hours(spec)


def why_invalid(error: SpecError) -> Why:
    return Why(Reason.INVALID_SPEC, storable(str(error)))


def after_deletion(job: Job, last_position: int, *, orphaned: bool = False) -> Job:
    """Update a Job whose object was deleted. The spec stays, because it says how long the history is kept."""
    return replace(
        job,
        uid=None,
        generation=0,
        suspended=False,
        pause=None,
        problem=None,
        calendars=(),
        pools=(),
        running_batch_jobs=(),
        read_batch_jobs_at=None,
        check_at=None,
        cancel_through=last_position if job.queued or job.running else None,
        orphaned=orphaned,
        learned_memory=None,
    )


def updated_from_object(
    job: Job, custom_object: CustomObject, digest_or_problem: str | Why, now: datetime
) -> Job:
    """Update a Job from its object, given the digest of the object's spec or what is wrong with that spec."""
    if job.uid != custom_object.uid:
        job = replace(
            job, uid=custom_object.uid, generation=0, latest_spec=None, spec=None, accepted_spec=None
        )
    spec = custom_object.spec
    # The same generation can be judged differently after an upgrade of Rota or a restore of etcd.
    was_invalid = job.problem is not None and job.problem.reason is Reason.INVALID_SPEC
    edited = job.generation != custom_object.generation or was_invalid or digest_or_problem != job.latest_spec
    job = replace(
        job,
        version=custom_object.version,
        generation=custom_object.generation,
        inline_flow=custom_object.inline_flow,
        pause=custom_object.pause,
        suspended=bool(spec.get("suspend")),
    )
    if not edited:
        return job
    if isinstance(digest_or_problem, Why):
        return replace(job, problem=digest_or_problem)
    if "template" not in spec:
        # A flow, or a Job that has a worker, needs no dry run.
        job = replace(job, accepted_spec=digest_or_problem)
    needs_dry_run = digest_or_problem != job.accepted_spec
    # Keep the earlier calendars and pools too, because the Job may fall back to the spec that uses them.
    calendars = tuple(dict.fromkeys((*spec.get("calendars", ()), *job.calendars)))[:64]
    named_pools = (PoolUse(**use).path(job.namespace) for use in spec.get("pools", ()))
    pools = tuple(dict.fromkeys((*named_pools, *job.pools)))[:32]
    batch_jobs = tuple(dict.fromkeys(spec.get("countBatchJobs", ())))
    return replace(
        job,
        latest_spec=digest_or_problem,
        spec=digest_or_problem,
        calendars=calendars,
        pools=pools,
        running_batch_jobs=batch_jobs,
        read_batch_jobs_at=now if batch_jobs else None,
        problem=None,
        check_at=now if needs_dry_run else None,
    )


def template_accepted(job: Job) -> Job:
    """Put the latest spec in force, now that its template has passed a dry run."""
    cleared = job.problem is None or job.problem.reason is Reason.INVALID_TEMPLATE
    spec = job.latest_spec
    return replace(
        job, spec=spec, accepted_spec=spec, check_at=None, problem=None if cleared else job.problem
    )


def template_rejected(job: Job, message: str, now: datetime) -> Job:
    """Record that the template failed its dry run, and fall back to the last spec that passed.

    If there is none, the rejected spec stays in force, so that its runs fail and say why.
    """
    if job.accepted_spec == job.latest_spec:
        # The template was accepted once, but the namespace's rules have changed since.
        job = replace(job, accepted_spec=None)
    newer_problem = job.problem if job.problem and job.problem.reason is Reason.INVALID_SPEC else None
    return replace(
        job,
        spec=job.accepted_spec or job.latest_spec,
        problem=newer_problem or Why(Reason.INVALID_TEMPLATE, storable(f"template: {message}")),
        check_at=now + _TRY_REJECTED_AGAIN,
    )
