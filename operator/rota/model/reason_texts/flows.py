"""The reasons of cycles and their tasks."""

from rota.model.reason_texts.text import Place, ReasonText
from rota.model.reasons import Reason

TEXTS = {
    Reason.HELD_AFTER_FAILURE: ReasonText(
        "an earlier cycle failed, and afterFailure is Hold",
        places=(Place.CYCLE, Place.WAITING),
        details="Repair the earlier cycle, or give up on it.",
    ),
    Reason.TASK_FAILED: ReasonText(
        "a task failed",
        places=(Place.CYCLE,),
        details="`rota flow show` shows which. Repair the cycle with `rota flow rerun`, `rota flow resume` or"
        " `rota flow skip`.",
    ),
    Reason.TASK_WARNING: ReasonText(
        "a task ended with a warning",
        places=(Place.CYCLE,),
        details="The message names the tasks.",
    ),
    Reason.UNKNOWN_TASK: ReasonText(
        "its startAt names a task that the flow does not have",
        places=(Place.CYCLE,),
        details="Correct `startAt`.",
    ),
    Reason.CYCLE_EXISTS: ReasonText(
        "another cycle has its number",
        places=(Place.CYCLE,),
        details="Repair that cycle, or choose another number.",
    ),
    Reason.WAITING_FOR_TASKS: ReasonText(
        "the tasks before it have not finished",
        places=(Place.TASK,),
    ),
    Reason.HELD_BY_TASK: ReasonText(
        "a task before it failed or was stopped",
        places=(Place.TASK,),
        details="Rerun or skip that task.",
    ),
    Reason.WAITING_FOR_RELEASE: ReasonText(
        "a manual task has not been released",
        places=(Place.TASK, Place.CYCLE),
        details="Let it start with `rota flow release`.",
    ),
    Reason.AWAITING_APPROVAL: ReasonText(
        "a task has not been approved yet",
        places=(Place.TASK, Place.CYCLE),
        details="Decide with `rota flow approve` or `rota flow reject`.",
    ),
    Reason.REJECTED: ReasonText(
        "someone rejected an approval",
        places=(Place.TASK, Place.CYCLE),
        details="The task fails, and `onFailed` cannot mask that.",
    ),
    Reason.APPROVAL_TIMED_OUT: ReasonText(
        "an approval did not come in time",
        places=(Place.TASK, Place.CYCLE),
        details="The approval's `timeout` is 24h by default. The task fails, and `onFailed` cannot mask that.",
    ),
    Reason.WAITING_FOR_CHECK: ReasonText(
        "a start condition is not met yet",
        places=(Place.TASK, Place.CYCLE),
        details="Rota repeats the task's `check`.",
    ),
    Reason.NOT_YET: ReasonText(
        "its start condition is not met yet",
        places=(Place.TASK,),
        details="One run of the task's `check` is Skipped with this reason, and a later one tries again.",
    ),
    Reason.CHECK_TIMED_OUT: ReasonText(
        "its start condition was never met",
        places=(Place.TASK,),
        details="The check's `timeout` has passed.",
    ),
    Reason.WAITING_FOR_RUN: ReasonText(
        "a cycle or a run that it depends on has not succeeded yet",
        places=(Place.TASK, Place.CYCLE),
        details="The task's `waitFor` names it.",
    ),
    Reason.WAIT_TIMED_OUT: ReasonText(
        "the cycle or the run that it depends on did not succeed in time",
        places=(Place.TASK,),
        details="Rerun the task once that work has succeeded.",
    ),
    Reason.WAITING_FOR_VOLUME: ReasonText(
        "a volume for its pods cannot be created",
        places=(Place.TASK, Place.CYCLE),
        details="The volume holds the workspace or a large value.",
        remedy="Check the flow's workspace.volumeClaimTemplate and the namespace's quota",
    ),
    Reason.CONDITION_FALSE: ReasonText(
        "a condition was false",
        places=(Place.TASK,),
        details="The task is skipped because of a `when`.",
    ),
    Reason.CONDITION_ERROR: ReasonText(
        "its condition could not be evaluated",
        places=(Place.TASK,),
        details="The task's `when` failed, or passed the limit on its work.",
    ),
    Reason.BEFORE_START: ReasonText(
        "the cycle began at a later task",
        places=(Place.TASK,),
        details="The cycle's `startAt` leaves this task out.",
    ),
    Reason.SKIP_REQUESTED: ReasonText(
        "someone skipped it",
        places=(Place.TASK,),
        details="The task counts as Warning, so that the tasks after it can start.",
    ),
    Reason.ITEMS_FAILED: ReasonText(
        "some of its items failed",
        places=(Place.TASK,),
        details="`rota flow rerun` repeats only the failed items.",
    ),
    Reason.ITEMS_WARNING: ReasonText(
        "some of its items were skipped or ended with a warning",
        places=(Place.TASK,),
    ),
    Reason.OUTPUTS_TOO_LARGE: ReasonText(
        "it uses an output of a forEach task that is too large to be passed on",
        places=(Place.TASK,),
        details="The items of a task can pass on 64 arrays, of 1,000,000 bytes each and 4,000,000 in all. Put"
        " larger data in the workspace.",
    ),
}
