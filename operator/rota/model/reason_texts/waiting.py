"""The reasons for which work is skipped or waits."""

from rota.model.reason_texts.text import Place, ReasonText
from rota.model.reasons import Reason

TEXTS = {
    Reason.OVERLAP: ReasonText(
        "other ticks of its schedule filled the limit, and concurrency.policy is Skip",
        places=(Place.SKIP,),
        remedy="To run such ticks later instead, set concurrency.policy to Queue or QueueLatest",
    ),
    Reason.SUPERSEDED: ReasonText(
        "a later due time took its place in the queue",
        places=(Place.SKIP, Place.TASK),
        details="This can also happen after a restore of the database. A task's revision shows it when an"
        " action has replaced the revision before it ended.",
    ),
    Reason.MISSED: ReasonText(
        "it could not be started in time",
        places=(Place.SKIP,),
        details="This also covers the ticks beyond `misfire.limit`, with FireAll.",
        remedy="Rota was away for longer than misfire.after, or the run waited past startDeadline",
    ),
    Reason.EXCLUDED: ReasonText(
        "a calendar excludes that time",
        places=(Place.SKIP,),
        details="A tick that would be deferred further than Rota can search is excluded too.",
    ),
    Reason.PAUSED: ReasonText(
        "a pause applies",
        places=(Place.SKIP, Place.WAITING),
        details="Ticks are skipped while their schedule, Job or flow is paused. The waiting runs of a paused"
        " Job or flow start when the pause ends, or after `rota resume`.",
    ),
    Reason.OUTSIDE_WINDOW: ReasonText(
        "the time is outside the Job's windows",
        places=(Place.SKIP, Place.WAITING, Place.RESULT),
        details="The Job's `outsideWindow` decides whether such a run waits, is skipped or fails.",
    ),
    Reason.QUEUE_FULL: ReasonText(
        "the queue was full",
        places=(Place.SKIP,),
        details="The message says so if the cause is instead the namespace's share of the database.",
        remedy="The limit is concurrency.maxQueued",
    ),
    Reason.RESTORED: ReasonText(
        "it was restored from a backup, and may have run before",
        places=(Place.SKIP,),
        details="Velero restored the object without its result. To run it, create it again without the label"
        " that the message names.",
    ),
    Reason.JOB_SUSPENDED: ReasonText(
        "the spec has suspend: true",
        places=(Place.SKIP, Place.WAITING),
        details="While a Job or a flow is suspended, its ticks and new runs are skipped, and its waiting runs"
        " stay in the queue.",
    ),
    Reason.SCHEDULE_SUSPENDED: ReasonText(
        "its schedule was suspended while a calendar deferred it",
        places=(Place.SKIP,),
    ),
    Reason.JOB_NOT_FOUND: ReasonText(
        "its Job does not exist",
        places=(Place.SKIP, Place.WAITING, Place.READY, Place.TASK),
        details="The same goes for a missing flow. Ticks are skipped, and other runs wait until you apply it.",
    ),
    Reason.JOB_INVALID: ReasonText(
        "its Job is invalid",
        places=(Place.SKIP, Place.WAITING, Place.READY),
        details="There is no earlier valid version to run. Ticks are skipped, and other runs wait until you"
        " correct the Job or the flow.",
    ),
    Reason.CALENDAR_NOT_FOUND: ReasonText(
        "a calendar is missing",
        places=(Place.SKIP, Place.WAITING, Place.READY),
        details="An invalid calendar counts as missing. Apply or correct the JobCalendar that the schedule or"
        " its Job names.",
    ),
    Reason.WAITING_FOR_SLOT: ReasonText(
        "the concurrency limit is reached",
        places=(Place.WAITING, Place.TASK),
        details="The limit is the Job's `concurrency.limit`. `rota why` names the runs that hold the slots.",
    ),
    Reason.WAITING_FOR_GROUP: ReasonText(
        "its group's limit is reached",
        places=(Place.WAITING,),
        remedy="The limits are concurrency.limitPerGroup and concurrency.groups",
    ),
    Reason.WAITING_FOR_POOL: ReasonText(
        "a pool has no slots for it",
        places=(Place.WAITING, Place.PROGRESS),
        details="The message names the pool. It says if the cause is the rate, the namespace's own limit, a"
        " limit that is too low at present, or slots that are reserved for another run. A run in"
        " progress shows this while more of its shards wait.",
    ),
    Reason.POOL_NOT_FOUND: ReasonText(
        "a pool is missing, or does not list this namespace",
        places=(Place.WAITING, Place.READY, Place.PROGRESS),
        details="A pool that has never been valid counts as missing. Create or correct the JobPool.",
    ),
    Reason.POOL_TOO_SMALL: ReasonText(
        "a pod needs more slots than its pool ever allows",
        places=(Place.WAITING, Place.READY, Place.PROGRESS),
        details="Ask for fewer slots, or raise the pool's limit or the namespace's limit in it. A limit of 0"
        " does not count as too small.",
    ),
    Reason.WAITING_FOR_WORKER: ReasonText(
        "its worker has no free slot",
        places=(Place.WAITING,),
        details="The message says so if the JobWorker is not ready.",
    ),
    Reason.WORKER_NOT_FOUND: ReasonText(
        "its JobWorker does not exist",
        places=(Place.WAITING, Place.READY),
        remedy="Create the JobWorker in this namespace, or correct worker.name",
    ),
    Reason.MAX_RUNNING: ReasonText(
        "the installation's limit on runs in progress is reached",
        places=(Place.WAITING,),
        details="The limit is the chart value `maxRunning`.",
    ),
    Reason.NOT_BEFORE: ReasonText(
        "its notBefore has not come",
        places=(Place.WAITING,),
        details="The message says when it joins the queue.",
    ),
    Reason.DEFERRED: ReasonText(
        "a calendar defers it",
        places=(Place.WAITING,),
        details="It waits for a time that the calendar allows, which the message names.",
    ),
    Reason.BACKOFF: ReasonText(
        "an attempt failed, and the retry is not due yet",
        places=(Place.WAITING,),
        details="The message says when it joins the queue.",
    ),
    Reason.WAITING_FOR_RETRY: ReasonText(
        "an earlier tick waits to retry, and ticks run in order",
        places=(Place.WAITING,),
    ),
    Reason.WAITING_FOR_BATCH_JOB: ReasonText(
        "a batch/v1 Job, such as the last run of a CronJob, still has the slot",
        places=(Place.WAITING,),
        details="The Job's `countBatchJobs` names it, as after a cutover.",
    ),
    Reason.QUOTA_EXCEEDED: ReasonText(
        "the namespace's quota has no room for its pod",
        places=(Place.WAITING, Place.PRESTART),
        details="Rota tries again, and spends no retry. Free some of the ResourceQuota, or raise it.",
    ),
    Reason.API_ERROR: ReasonText(
        "the API server does not take its pod for now",
        places=(Place.WAITING, Place.PROGRESS, Place.PRESTART),
        details="The cause can be a missing service account, a webhook that cannot be reached, or an API"
        " server that is throttling or away. Rota tries again, and spends no retry. If Rota got no"
        " clear answer, the pod may exist, so the run stays Starting and keeps its slot.",
    ),
}
