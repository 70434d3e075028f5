"""Says which requests would have an effect on a Job or a run, so that no interface offers any other."""

from rota.model.job_records import JobAction
from rota.model.phases import Phase, StopLevel
from rota.model.records import RunAction
from rota.model.run import Origin


def allowed_for_job(*, exists: bool, is_inline: bool, suspended: bool, paused: bool) -> list[JobAction]:
    if is_inline or not exists:
        return []
    pausing: JobAction = "Resume" if paused else "Pause"
    # A suspended Job skips every new run.
    return [pausing] if suspended else ["Run", pausing]


def allowed_for_run(
    *,
    phase: Phase,
    stop: StopLevel,
    origin: str,
    is_cycle: bool,
    started: bool,
    reachable: bool,
    job_takes_runs: bool,
) -> list[RunAction]:
    """`reachable` says that the run has an object to which a request can be written, or is about to get one."""
    if phase.finished and is_cycle:
        awaits_repair = phase is Phase.FAILED and started and stop < StopLevel.GRACEFUL
        return ["GiveUp"] if awaits_repair and reachable else []
    if phase.finished:
        # To run a task's Job on its own would not repair the cycle.
        stands_alone = origin in (Origin.REQUEST, Origin.SCHEDULE)
        return ["RunAgain"] if stands_alone and job_takes_runs else []
    possible: dict[RunAction, bool] = {
        "StopIfQueued": phase is Phase.QUEUED and not started,
        "StopGraceful": stop < StopLevel.GRACEFUL,
        "StopForce": stop < StopLevel.FORCE,
        "Prioritize": phase is Phase.QUEUED,
    }
    return [action for action, has_effect in possible.items() if has_effect and reachable]
