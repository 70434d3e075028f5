"""What becomes of an attempt for which no pod was created."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from rota.model.attempt import Attempt, State
from rota.model.custom_object import Why
from rota.model.job import Job
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.run import Result, Run
from rota.model.text import storable
from rota.policy.dispatch import waiting
from rota.policy.launch.refusals import Verdict
from rota.policy.runs.transitions import Leave
from rota.policy.sync import job_objects
from rota.policy.track import observation
from rota.scheduler.runs.transitions import record, settle
from rota.store import attempts, jobs, queue, runs, sweeping
from rota.store.leader import Tx

_TRY_AGAIN = timedelta(seconds=1)


@dataclass(frozen=True, slots=True)
class CreateFailure:
    pod_name: str
    verdict: Verdict
    message: str
    certain: bool
    """That there is no pod, and that none is on its way."""


async def record_refusals(tx: Tx, refusals: Sequence[CreateFailure], doubt: timedelta) -> None:
    found = await attempts.ATTEMPTS.get(tx, (refusal.pod_name for refusal in refusals))
    refused = [(found[one.pod_name], one) for one in refusals if one.pod_name in found]
    refused = [(attempt, refusal) for attempt, refusal in refused if attempt.state is State.UNSENT]
    if not refused:
        return
    owners = await runs.RUNS.get(tx, (attempt.run_key for attempt, _ in refused))
    known = await jobs.JOBS.get(tx, (run.job_id for run in owners.values()))
    kept: list[Attempt] = []
    withdrawn: list[Attempt] = []
    changed: dict[int, Job] = {}
    for attempt, refusal in refused:
        run = owners[attempt.run_key]
        job = known[run.job_id]
        if not refusal.certain:
            kept.append(_in_doubt(tx, attempt, refusal, doubt))
        elif _spends_attempt(refusal, attempt, run, job):
            kept.append(_rejected(tx, attempt, refusal))
            if refusal.verdict is Verdict.POD_SECURITY:
                changed[job.id] = job_objects.template_rejected(job, refusal.message, tx.now)
        else:
            withdrawn.append(attempt)
            if not (run.stop_cause or run.phase.finished):
                changed[job.id] = _after(tx, refusal, attempt, job)
    await attempts.withdraw(tx, withdrawn)
    await jobs.JOBS.update(tx, list(changed.values()), *jobs.REFUSAL, *jobs.SPECS)
    await _requeue(tx, [owners[key] for key in dict.fromkeys(attempt.run_key for attempt in withdrawn)])
    await record(tx, kept)
    await jobs.reconsider(tx, list(changed.values()))
    # Finished pods count against this kind of quota.
    if crowded := {attempt.namespace for attempt, one in refused if "count/pods" in one.message}:
        await sweeping.free_quota(tx, crowded)


def _in_doubt(tx: Tx, attempt: Attempt, refusal: CreateFailure, doubt: timedelta) -> Attempt:
    until = tx.now + doubt if refusal.verdict is Verdict.UNKNOWN else attempt.doubt_until
    # The first look is at once: most often the pod is there, and only the answer was lost.
    again = tx.now + _TRY_AGAIN if attempt.reason else tx.now
    message = storable(f"The pod may exist, so the run keeps its slot until Rota knows: {refusal.message}")
    return replace(attempt, doubt_until=until, send_at=again, reason=_reason(refusal), message=message)


def _spends_attempt(refusal: CreateFailure, attempt: Attempt, run: Run, job: Job) -> bool:
    """No attempt is spent if the Job has another version of its template to try."""
    if not refusal.verdict.spends_attempt or run.stop_cause or attempt.spec != job.spec:
        return False
    can_fall_back = job.proven_spec not in (None, job.spec)
    return not (refusal.verdict.blames_template and can_fall_back)


def _rejected(tx: Tx, attempt: Attempt, refusal: CreateFailure) -> Attempt:
    attempt = replace(attempt, refusal_may_pass=refusal.verdict is not Verdict.INVALID)
    return observation.end(attempt, Result(Phase.FAILED, Reason.POD_REJECTED, refusal.message), tx.now)


def _after(tx: Tx, refusal: CreateFailure, attempt: Attempt, job: Job) -> Job:
    if not refusal.verdict.spends_attempt:
        message = storable(
            f"No pod was created and no attempt was spent; Rota tries again: {refusal.message}"
        )
        return waiting.refused(job, Why(_reason(refusal), message), tx.now)
    return job_objects.template_rejected(job, refusal.message, tx.now) if attempt.spec == job.spec else job


def _reason(refusal: CreateFailure) -> Reason:
    return Reason.QUOTA_EXCEEDED if refusal.verdict is Verdict.QUOTA else Reason.API_ERROR


async def _requeue(tx: Tx, owners: Sequence[Run]) -> None:
    """Their groups have not had their turn after all."""
    steps = await settle(tx, sorted(owners, key=lambda run: run.position), Leave.DENIED)
    back = [step.run for step in steps if not step.result and step.run.phase is Phase.QUEUED]
    if groups := list(dict.fromkeys((run.job_id, run.group_name) for run in back)):
        await queue.move(tx, groups, to_front=True)
