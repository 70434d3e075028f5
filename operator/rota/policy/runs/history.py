"""Decides what changes when a run ends: the run itself, and its Job's latest results."""

from datetime import datetime, timedelta

from rota.model.copying import replace
from rota.model.job import Job
from rota.model.phases import Phase
from rota.model.reasons import Reason
from rota.model.run import Origin, Result, Run
from rota.policy.jobs import parameters
from rota.policy.runs.estimates import with_duration
from rota.policy.track.outcome import COULD_NOT_RUN
from rota.resources.status import LastRun

_WEIGHT_OF_NEWEST = 0.2
# A start check that fails for one of these reasons means "not yet". After an error, its exit code decides.
_NOT_YET = (Reason.ERRORS_REPORTED, Reason.TIMED_OUT, Reason.OUTSIDE_WINDOW)
_NOT_EXECUTABLE = 126
_NOT_FOUND = 127


def finish_run(run: Run, result: Result, now: datetime) -> Run:
    """Return the run with its result filled in. Raises ValueError if it cannot end that way."""
    if not run.phase.may_become(result.phase):
        raise ValueError(f"run {run.namespace}/{run.name} is {run.phase} and cannot become {result.phase}")
    if run.origin is Origin.CHECK and result.phase is Phase.FAILED and _means_not_yet(run, result):
        result = Result(Phase.SKIPPED, Reason.NOT_YET, result.message)
    finish_time = run.finish_time or now
    ttl = run.request.ttl_after_finished
    if parameters.are_too_large(run.request.parameters):
        run = without_parameters(run)
    return replace(
        run,
        phase=result.phase,
        reason=result.reason,
        message=result.message,
        finish_time=finish_time,
        wake_at=None,
        expected_finish_time=None,
        kept=_has_something_to_keep(run),
        delete_at=finish_time + ttl if ttl is not None and run.has_object else None,
    )


def _has_something_to_keep(run: Run) -> bool:
    """Whether the run has an object of Rota's own, or pods."""
    if run.database_only:
        # Its Job may have been given a template since the run was queued.
        return run.attempt > 0 and not run.worker_pod
    return run.created_by_rota or run.attempt > 0


def no_longer_kept(run: Run, linger: timedelta) -> Run:
    """Return a finished run that is not among the latest any more. An object of Rota's own goes after `linger`."""
    if run.created_by_rota and run.has_object and run.finish_time:
        return replace(run, kept=False, delete_at=run.finish_time + linger)
    return replace(run, kept=False)


def without_parameters(run: Run) -> Run:
    """Leave out what has made a run too large to be accepted, so that it is not stored either."""
    return replace(run, request=run.request.model_copy(update={"parameters": {}}))


def _means_not_yet(check: Run, result: Result) -> bool:
    if result.reason is not Reason.ERROR:
        return result.reason in _NOT_YET
    if COULD_NOT_RUN in result.message:
        return False
    codes = check.request.settings.not_yet_exit_codes
    return check.exit_code not in (_NOT_EXECUTABLE, _NOT_FOUND) if codes is None else check.exit_code in codes


def with_finished_run(job: Job, run: Run) -> Job:
    """Update the Job's last run, last success and average duration with a run that has finished."""
    finish_time = run.finish_time or run.create_time
    if run.phase is Phase.SKIPPED:
        return job
    if run.phase.successful:
        job = replace(
            job,
            last_success_time=max(finish_time, job.last_success_time or finish_time),
            last_success_scheduled_time=max(
                run.scheduled_time, job.last_success_scheduled_time or run.scheduled_time
            ),
        )
        if (duration := run.duration) is not None:
            average = job.average_duration
            job = replace(
                job,
                recent_seconds=with_duration(job, duration) if run.attempt == 1 else job.recent_seconds,
                average_duration=average + (duration - average) * _WEIGHT_OF_NEWEST if average else duration,
            )
    if job.last_run and job.last_run.finish_time > finish_time:
        return job
    last_run = LastRun(
        name=run.name, phase=run.phase.value, reason=run.reason and run.reason.value, finish_time=finish_time
    )
    failing = run.phase is Phase.FAILED or (job.failing and not run.phase.successful)
    return replace(job, last_run=last_run, failing=failing)
