"""What a Job's row becomes when its object changes, and when its template has been tried."""

from dataclasses import replace
from datetime import datetime, timedelta

from rota.model.custom_object import CustomObject, Why
from rota.model.job import Job
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.policy.flows import check_flow, plain_declarations
from rota.policy.jobs.parameters import check_declarations
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec
from rota.resources.kinds import FLOW
from rota.resources.runnable import RunnableSpec
from rota.timing import compile_hours

# What refused a template may have been an admission policy, and may change.
_TRY_REJECTED_AGAIN = timedelta(minutes=1)


def check_spec(spec: RunnableSpec) -> None:
    """Raises SpecError for the mistakes that the schema cannot see."""
    if isinstance(spec, JobFlowSpec):
        check_flow(spec)
    check_declarations(plain_declarations(spec) if isinstance(spec, JobFlowSpec) else spec.parameters)
    compile_hours(spec)


def why_invalid(error: SpecError) -> Why:
    return Why(Reason.INVALID_SPEC, storable(str(error)))


def vacated(job: Job, last_position: int) -> Job:
    """Its object is gone. The spec stays, to say how long its history is kept."""
    return replace(
        job,
        uid=None,
        generation=0,
        suspended=False,
        pause=None,
        problem=None,
        calendars=(),
        check_at=None,
        cancel_through=last_position if job.queued else None,
    )


def declared_as(job: Job, custom_object: CustomObject, verdict: str | Why, now: datetime) -> Job:
    """`verdict` is the spec's digest, or what is wrong with it."""
    if job.uid != custom_object.uid:
        job = replace(
            job, uid=custom_object.uid, generation=0, declared_spec=None, spec=None, proven_spec=None
        )
    spec = custom_object.spec
    # The same generation can get another verdict, after an upgrade of Rota or a restore of etcd.
    was_invalid = job.problem is not None and job.problem.reason is Reason.INVALID_SPEC
    edited = job.generation != custom_object.generation or was_invalid or verdict != job.declared_spec
    job = replace(
        job,
        version=custom_object.version,
        generation=custom_object.generation,
        pause=custom_object.pause,
        suspended=bool(spec.get("suspend")),
    )
    if not edited:
        return job
    if isinstance(verdict, Why):
        return replace(job, problem=verdict)
    if job.kind == FLOW.name:
        job = replace(job, proven_spec=verdict)  # it has no template to try
    unproven = verdict != job.proven_spec
    # A fallback to the proven spec may need that one's calendars.
    calendars = tuple(dict.fromkeys((*spec.get("calendars", ()), *job.calendars)))[:64]
    return replace(
        job,
        declared_spec=verdict,
        spec=verdict,
        calendars=calendars,
        problem=None,
        check_at=now if unproven else None,
    )


def template_accepted(job: Job) -> Job:
    cleared = job.problem is None or job.problem.reason is Reason.INVALID_TEMPLATE
    spec = job.declared_spec
    return replace(job, spec=spec, proven_spec=spec, check_at=None, problem=None if cleared else job.problem)


def template_rejected(job: Job, message: str, now: datetime) -> Job:
    """With no earlier valid version, it stays in force, so that its runs fail and say why."""
    if job.proven_spec == job.declared_spec:
        job = replace(job, proven_spec=None)  # it was accepted once, but the namespace's rules have changed
    newer_problem = job.problem if job.problem and job.problem.reason is Reason.INVALID_SPEC else None
    return replace(
        job,
        spec=job.proven_spec or job.declared_spec,
        problem=newer_problem or Why(Reason.INVALID_TEMPLATE, storable(f"template: {message}")),
        check_at=now + _TRY_REJECTED_AGAIN,
    )
