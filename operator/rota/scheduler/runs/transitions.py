"""Moves runs to their next state after their attempts change, or when dispatch lets them start."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from rota.model.attempt import Attempt
from rota.model.copying import replace
from rota.model.reasons import DISRUPTIONS, Reason
from rota.model.run import Run
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.runs import memory
from rota.policy.runs.transitions import PoolGrant, Transition, next_transition
from rota.policy.track.declared_outputs import with_checked_outputs
from rota.scheduler.runs.finish import finish
from rota.scheduler.runtime.loading import load_attempt_specs, load_jobs_by_id
from rota.store import attempts, jobs, large_values, runs
from rota.store.transaction import Tx
from rota.telemetry import metrics


async def apply_transitions(
    tx: Tx,
    moving: Sequence[tuple[Run, bool | None]],
    loaded_jobs: Mapping[int, LoadedJob],
    grants: Mapping[str, PoolGrant] | None = None,
    choose_pods: Callable[[Transition, LoadedJob], Transition] | None = None,
) -> list[Transition]:
    """Ask the policy for each run's next state, and store it with any new attempts and results.

    Each run comes with its `may_start`, and may have a grant under its key. `next_transition` explains both.
    `choose_pods` may give the new attempts pods that exist already.
    """
    tx.work.expect_rows([run.shards for run, _ in moving if run.attempt])
    attempts_by_run = await attempts.deciding(tx, [run for run, _ in moving if run.attempt])
    transitions = [
        next_transition(
            run,
            attempts_by_run.get(run.key, ()),
            loaded_jobs[run.job_id],
            tx.now,
            may_start,
            grants.get(run.key) if grants else None,
        )
        for run, may_start in moving
    ]
    if choose_pods:
        transitions = [
            choose_pods(transition, loaded_jobs[transition.run.job_id]) for transition in transitions
        ]
    changed = [
        transition.run
        for (run, _), transition in zip(moving, transitions, strict=True)
        if not transition.result and transition.run != run
    ]
    await runs.save(tx, changed)
    await attempts.add(tx, [attempt for transition in transitions for attempt in transition.new_attempts])
    await finish(tx, [(transition.run, transition.result) for transition in transitions if transition.result])
    return transitions


async def advance_runs(tx: Tx, affected: Iterable[Run], *, may_start: bool | None = None) -> list[Transition]:
    """Load the Jobs of the unfinished runs, and move each of those runs to its next state."""
    unfinished = [run for run in affected if not run.phase.finished]
    loaded_jobs = await load_jobs_by_id(tx, (run.job_id for run in unfinished))
    return await apply_transitions(tx, [(run, may_start) for run in unfinished], loaded_jobs)


async def record_attempts(tx: Tx, changed: Sequence[Attempt]) -> None:
    """Save the changed attempts, and move their runs to the states that follow."""
    changed = await _with_checked_outputs(tx, changed)
    affected = await runs.RUNS.get(tx, (attempt.run_key for attempt in changed))
    await _learn_memory(tx, [attempt for attempt in changed if attempt.memory], affected)
    await attempts.save(
        tx, [_reconciled_with_run(tx, attempt, affected[attempt.run_key]) for attempt in changed]
    )
    await advance_runs(tx, affected.values())


async def _with_checked_outputs(tx: Tx, changed: Sequence[Attempt]) -> list[Attempt]:
    successful = [attempt for attempt in changed if attempt.phase and attempt.phase.successful]
    specs = await load_attempt_specs(tx, successful)
    declaring = [attempt for attempt in successful if attempt.spec in specs and specs[attempt.spec].outputs]
    large = await large_values.names_by_attempt(tx, [attempt.name for attempt in declaring])
    checked = {
        attempt.name: with_checked_outputs(attempt, specs[attempt.spec].outputs, large.get(attempt.name, ()))
        for attempt in declaring
    }
    return [checked.get(attempt.name, attempt) for attempt in changed]


async def _learn_memory(tx: Tx, with_raised_memory: Sequence[Attempt], affected: Mapping[str, Run]) -> None:
    for attempt in with_raised_memory:
        run = affected[attempt.run_key]
        if run.phase.finished or not (attempt.phase and attempt.phase.successful):
            continue
        loaded_job = (await load_jobs_by_id(tx, [run.job_id]))[run.job_id]
        for own_spec in (await load_attempt_specs(tx, [attempt])).values():
            job = memory.after_success(loaded_job.job, loaded_job.job_spec, attempt, own_spec)
            await jobs.JOBS.update(tx, [job], "learned_memory")


def count_disruptions(tx: Tx, before: Iterable[Attempt], after: Iterable[Attempt]) -> None:
    """Count the attempts that this transaction ends with a disruption or for lack of memory, once it is committed."""
    were_open = {attempt.name for attempt in before if not attempt.ended}
    for attempt in after:
        if attempt.ended and attempt.reason in DISRUPTIONS and attempt.name in were_open:
            tx.after_commit(metrics.DISRUPTED_ATTEMPTS.labels(attempt.reason).inc)
        if attempt.next_memory and attempt.name in were_open:
            tx.after_commit(metrics.MEMORY_RAISES.inc)


def _reconciled_with_run(tx: Tx, attempt: Attempt, run: Run) -> Attempt:
    """Mark a pod to be stopped if it appears after its run has ended or was told to stop.

    If both have ended and the run is no longer kept in the cluster, the pod is marked for deletion.
    """
    if not run.phase.finished:
        needs_stop = run.stop_cause and not (attempt.ended or attempt.stop_cause or attempt.lost_at)
        return replace(attempt, check_at=tx.now) if needs_stop else attempt
    if not attempt.ended and not attempt.stop_cause:
        return replace(attempt, stop_cause=Reason.STOP_REQUESTED, check_at=tx.now)
    return (
        replace(attempt, delete_at=attempt.delete_at or tx.now) if attempt.ended and not run.kept else attempt
    )
