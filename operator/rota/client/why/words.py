"""Rota's reasons in plain words."""

from rota.model.reasons import Reason

_BECAUSE: dict[str, str] = {
    Reason.OVERLAP: "an earlier run had not finished, and concurrency.policy is Skip",
    Reason.SUPERSEDED: "a later due time took its place in the queue",
    Reason.MISSED: "it could not be started in time",
    Reason.EXCLUDED: "a calendar excludes that time",
    Reason.PAUSED: "of a pause",
    Reason.OUTSIDE_WINDOW: "the time is outside the Job's windows",
    Reason.QUEUE_FULL: "the queue was full",
    Reason.JOB_SUSPENDED: "of spec.suspend",
    Reason.JOB_NOT_FOUND: "its Job does not exist",
    Reason.JOB_INVALID: "its Job is invalid",
    Reason.CALENDAR_NOT_FOUND: "a calendar is missing",
    Reason.WAITING_FOR_SLOT: "the concurrency limit is reached",
    Reason.MAX_RUNNING: "the installation's limit on runs in progress is reached",
    Reason.NOT_BEFORE: "its notBefore has not come",
    Reason.DEFERRED: "a calendar defers it",
    Reason.BACKOFF: "an attempt failed, and the retry is not due yet",
    Reason.WAITING_FOR_RETRY: "an earlier tick waits to retry, and ticks run in order",
    Reason.QUOTA_EXCEEDED: "the namespace's quota has no room for its pod",
    Reason.API_ERROR: "the API server does not take its pod for now",
    Reason.POD_PENDING: "its pod has not started yet",
    Reason.SCHEDULING_GATED: "a scheduling gate holds its pod",
    Reason.NODE_UNREACHABLE: "its pod's node does not answer",
    Reason.ERROR: "its program ended with an error",
    Reason.WARNING_EXIT_CODE: "its exit code is one of outcome.warningExitCodes",
    Reason.ERRORS_REPORTED: "of the errors that it reported",
    Reason.OOM_KILLED: "it ran out of memory",
    Reason.EVICTED: "its pod was evicted",
    Reason.POD_LOST: "its pod was deleted or lost",
    Reason.NODE_LOST: "its pod's node restarted or stopped answering",
    Reason.NODE_REFUSED: "the node refused its pod",
    Reason.POD_REJECTED: "the API server refused its pod",
    Reason.TIMED_OUT: "it ran past its time limit",
    Reason.INVALID_PARAMETERS: "its parameters are wrong",
    Reason.SERVICE_ACCOUNT_NOT_ALLOWED: "it asks for a service account that the Job does not allow",
    Reason.UNSCHEDULABLE: "no node can take its pod",
    Reason.IMAGE_PULL_BACK_OFF: "its image cannot be pulled",
    Reason.ERR_IMAGE_PULL: "its image cannot be pulled",
    Reason.ERR_IMAGE_NEVER_PULL: "its image is not on the node, and may not be pulled",
    Reason.INVALID_IMAGE_NAME: "its image's name is invalid",
    Reason.CREATE_CONTAINER_CONFIG_ERROR: "its container's configuration refers to something missing",
    Reason.CREATE_CONTAINER_ERROR: "its container cannot be created",
    Reason.START_TIMED_OUT: "its pod did not start within startTimeout",
    Reason.STOP_REQUESTED: "a stop was asked for",
    Reason.REPLACED: "a later due time replaces it",
    Reason.RUN_DELETED: "its object was deleted",
    Reason.JOB_DELETED: "its Job was deleted",
    Reason.SCHEDULE_DELETED: "its schedule was deleted",
    Reason.CONFIG_MAP_NOT_FOUND: "its ConfigMap is missing",
    Reason.HELD_AFTER_FAILURE: "an earlier cycle failed, and afterFailure is Hold",
    Reason.WAITING_FOR_RELEASE: "a manual task has not been released",
    Reason.WAITING_FOR_CHECK: "a start condition is not met yet",
    Reason.CHECK_TIMED_OUT: "its start condition was never met",
    Reason.SET_ASIDE: "Rota has set its work aside after an error",
    Reason.TASK_FAILED: "a task failed",
    Reason.TASK_WARNING: "a task ended with a warning",
}

REMEDIES: dict[str | None, str] = {
    Reason.OVERLAP: "To run such ticks later instead, set concurrency.policy to Queue or QueueLatest",
    Reason.MISSED: "Rota was away for longer than misfire.after, or the run waited past startDeadline",
    Reason.QUEUE_FULL: "The limit is concurrency.maxQueued",
    Reason.OOM_KILLED: "Raise resources.limits.memory in the Job's template",
    Reason.EVICTED: "With retry.disruptionLimit, Rota tries again after such a loss",
    Reason.POD_LOST: "With retry.disruptionLimit, Rota tries again after such a loss",
    Reason.NODE_LOST: "With retry.disruptionLimit, Rota tries again after such a loss",
    Reason.SCHEDULING_GATED: "The controller that added the gate, such as Kueue, decides when the pod may start",
    Reason.TIMED_OUT: "The limits are the Job's timeout and runTimeout",
}


def because(reason: str | None, *, link: str = " because") -> str:
    """To follow a verb. Rota's own word comes too, as that is what kubectl shows."""
    if reason in (None, Reason.COMPLETED):
        return ""
    return f"{link} {_BECAUSE[reason]} ({reason})" if reason in _BECAUSE else f" ({reason})"
