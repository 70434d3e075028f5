"""Moving runs on after their attempts have changed, or when dispatch lets them start."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rota.model.attempt import Attempt
from rota.model.reasons import DISRUPTIONS, Reason
from rota.model.run import Run
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.runs.transitions import Leave, Transition, next_transition
from rota.scheduler.runs.finish import finish
from rota.scheduler.runtime.loading import load_jobs_by_id
from rota.store import attempts, runs
from rota.store.leader import Tx
from rota.telemetry import metrics


async def apply_transitions(
    tx: Tx, moving: Sequence[tuple[Run, Leave]], loaded_jobs: Mapping[int, LoadedJob]
) -> list[Transition]:
    made = await attempts.of_runs(tx, [run.key for run, _ in moving if run.attempt])
    steps = [
        next_transition(run, made.get(run.key, ()), loaded_jobs[run.job_id], tx.now, leave)
        for run, leave in moving
    ]
    changed = [
        step.run for (run, _), step in zip(moving, steps, strict=True) if not step.result and step.run != run
    ]
    await runs.save(tx, changed)
    await attempts.add(tx, [attempt for step in steps for attempt in step.start])
    await finish(tx, [(step.run, step.result) for step in steps if step.result])
    return steps


async def settle(tx: Tx, affected: Iterable[Run], leave: Leave = Leave.NOT_ASKED) -> list[Transition]:
    unfinished = [run for run in affected if not run.phase.finished]
    loaded_jobs = await load_jobs_by_id(tx, (run.job_id for run in unfinished))
    return await apply_transitions(tx, [(run, leave) for run in unfinished], loaded_jobs)


async def record(tx: Tx, changed: Sequence[Attempt]) -> None:
    affected = await runs.RUNS.get(tx, (attempt.run_key for attempt in changed))
    await attempts.save(tx, [_outliving(tx, attempt, affected[attempt.run_key]) for attempt in changed])
    await settle(tx, affected.values())


def count_disruptions(tx: Tx, before: Iterable[Attempt], after: Iterable[Attempt]) -> None:
    """Count the attempts that this transaction ends with a disruption, once it is committed."""
    were_open = {attempt.pod_name for attempt in before if not attempt.ended}
    for attempt in after:
        if attempt.ended and attempt.reason in DISRUPTIONS and attempt.pod_name in were_open:
            tx.after_commit(metrics.DISRUPTED_ATTEMPTS.labels(attempt.reason).inc)


def _outliving(tx: Tx, attempt: Attempt, run: Run) -> Attempt:
    """A pod that turns up after its run was told to stop, or has ended, is stopped on sight."""
    if not run.phase.finished:
        not_told = run.stop_cause and not (attempt.ended or attempt.stop_cause or attempt.lost_at)
        return replace(attempt, check_at=tx.now) if not_told else attempt
    if not attempt.ended and not attempt.stop_cause:
        return replace(attempt, stop_cause=Reason.STOP_REQUESTED, check_at=tx.now)
    return (
        replace(attempt, delete_at=attempt.delete_at or tx.now) if attempt.ended and not run.kept else attempt
    )
