"""The reasons of runs that have started, are stopping or have ended."""

from rota.model.reason_texts.text import Place, ReasonText
from rota.model.reasons import Reason

TEXTS = {
    Reason.POD_PENDING: ReasonText(
        "its pod has not started yet",
        places=(Place.PROGRESS,),
    ),
    Reason.SCHEDULING_GATED: ReasonText(
        "a scheduling gate holds its pod",
        places=(Place.PROGRESS,),
        remedy="The controller that added the gate, such as Kueue, decides when the pod may start",
    ),
    Reason.NODE_UNREACHABLE: ReasonText(
        "its pod's node does not answer",
        places=(Place.PROGRESS, Place.STOP),
        details="The pod was deleted, but may still be working. The run keeps its slot until"
        " `lostNodeTimeout` has passed.",
    ),
    Reason.CONTAINER_FAILED: ReasonText(
        "one of its containers has failed while another still runs",
        places=(Place.PROGRESS, Place.PRESTART),
        details="The run waits for the others. To let one container decide, set `mainContainer`.",
    ),
    Reason.UNSCHEDULABLE: ReasonText(
        "no node can take its pod",
        places=(Place.START, Place.PRESTART),
        details="Compare the pod's requests, selectors and tolerations with the nodes.",
    ),
    Reason.IMAGE_PULL_BACK_OFF: ReasonText(
        "its image cannot be pulled",
        places=(Place.START, Place.PRESTART),
        details="The kubelet waits before it tries again. Check the image's name, its tag and"
        " `imagePullSecrets`.",
    ),
    Reason.ERR_IMAGE_PULL: ReasonText(
        "its image cannot be pulled",
        places=(Place.START, Place.PRESTART),
        details="Check the image's name, its tag and `imagePullSecrets`.",
    ),
    Reason.ERR_IMAGE_NEVER_PULL: ReasonText(
        "its image is not on the node, and may not be pulled",
        places=(Place.START, Place.PRESTART),
        details="Put the image on the node, or change `imagePullPolicy`.",
    ),
    Reason.INVALID_IMAGE_NAME: ReasonText(
        "its image's name is invalid",
        places=(Place.START, Place.PRESTART),
        details="Correct it in the template.",
    ),
    Reason.CREATE_CONTAINER_CONFIG_ERROR: ReasonText(
        "its container's configuration refers to something missing",
        places=(Place.START, Place.PRESTART),
        details="That is usually a Secret, a ConfigMap or one of their keys.",
    ),
    Reason.CREATE_CONTAINER_ERROR: ReasonText(
        "its container cannot be created",
        places=(Place.START, Place.PRESTART),
        details="The message has the kubelet's error.",
    ),
    Reason.FAILED_MOUNT: ReasonText(
        "a volume of its pod cannot be mounted",
        places=(Place.START,),
        details="A missing Secret is a common cause. Rota reads this from the pod's Events after 10 seconds.",
    ),
    Reason.FAILED_CREATE_POD_SAND_BOX: ReasonText(
        "the node cannot set up its pod, for example its network",
        places=(Place.START,),
        details="Rota reads this from the pod's Events after 10 seconds.",
    ),
    Reason.START_TIMED_OUT: ReasonText(
        "its pod did not start within startTimeout",
        places=(Place.START, Place.RESULT),
        details="This is the result when no more exact cause is known.",
    ),
    Reason.COMPLETED: ReasonText(
        "its work succeeded",
        places=(Place.RESULT, Place.TASK),
        details="The phase is Succeeded.",
    ),
    Reason.WARNING_EXIT_CODE: ReasonText(
        "its exit code is one of outcome.warningExitCodes",
        places=(Place.RESULT,),
        details="The phase is Warning.",
    ),
    Reason.ERRORS_REPORTED: ReasonText(
        "it reported errors",
        places=(Place.RESULT,),
        details="The Job's `outcome` decides whether the phase is Warning or Failed.",
    ),
    Reason.ERROR: ReasonText(
        "its program ended with an error",
        places=(Place.RESULT,),
        details="Read its log with `rota logs`.",
    ),
    Reason.OOM_KILLED: ReasonText(
        "it ran out of memory",
        places=(Place.RESULT,),
        remedy="Raise resources.limits.memory in the Job's template",
    ),
    Reason.TIMED_OUT: ReasonText(
        "it ran past its time limit",
        places=(Place.RESULT, Place.STOP),
        remedy="The limits are timeout and runTimeout, on the Job or on the flow",
    ),
    Reason.EVICTED: ReasonText(
        "its pod was evicted",
        places=(Place.RESULT,),
        details="The cause is a drain, a preemption, node pressure or a node's shutdown. It is a failure even"
        " if the job exited with 0. The first five pods that are evicted before they start are"
        " replaced, and spend no retry.",
        remedy="With retry.disruptionLimit, Rota tries again after such a loss",
    ),
    Reason.POD_LOST: ReasonText(
        "its pod was deleted or lost",
        places=(Place.RESULT, Place.STOP),
        details="It is a failure even if the job exited with 0, unless the run was being stopped.",
        remedy="With retry.disruptionLimit, Rota tries again after such a loss",
    ),
    Reason.NODE_LOST: ReasonText(
        "its pod's node restarted or stopped answering",
        places=(Place.RESULT, Place.STOP),
        details="If the node is only cut off, the job may still be running there.",
        remedy="With retry.disruptionLimit, Rota tries again after such a loss",
    ),
    Reason.NODE_REFUSED: ReasonText(
        "the node refused its pod",
        places=(Place.RESULT, Place.PRESTART),
        details="The kubelet turned the pod away before it started, as with OutOfcpu. Rota replaces the pod,"
        " and spends no retry.",
    ),
    Reason.HELD_POD_FAILED: ReasonText(
        "its prestarted pod failed before the job began, so an ordinary pod took its place",
        places=(Place.RESULT,),
        details="This is the result of one attempt, and spends no retry.",
    ),
    Reason.POD_REJECTED: ReasonText(
        "the API server refused its pod",
        places=(Place.RESULT,),
        details="A denial by a webhook, a policy, Pod Security or another admission plugin is retried by"
        " `retry.limit`. A template that is not a valid pod is not retried.",
    ),
    Reason.INVALID_PARAMETERS: ReasonText(
        "its parameters are wrong",
        places=(Place.RESULT, Place.TASK),
        details="The message names the value that is missing, too large or not allowed. The run never had a"
        " pod.",
    ),
    Reason.INVALID_REPORT: ReasonText(
        "its report is malformed or did not arrive whole",
        places=(Place.RESULT,),
        details="The job exited as if it had succeeded. The kubelet cuts a termination message at 4,096"
        " bytes, and at 12 KiB over a pod's containers, so post a larger report instead.",
    ),
    Reason.INVALID_OUTPUTS: ReasonText(
        "it did not give the outputs that it should have",
        places=(Place.RESULT, Place.TASK),
        details="A cycle fails with it if the flow's own `outputs` cannot be worked out.",
        remedy="The outputs are declared in spec.outputs, or beside the task's template",
    ),
    Reason.SERVICE_ACCOUNT_NOT_ALLOWED: ReasonText(
        "it asks for a service account that the Job does not allow",
        places=(Place.RESULT,),
        details="The run never had a pod.",
    ),
    Reason.STOP_REQUESTED: ReasonText(
        "a stop was asked for",
        places=(Place.STOP, Place.TASK),
        details="`rota why` says who asked, and when the next signal follows.",
    ),
    Reason.REPLACED: ReasonText(
        "a later due time replaces it",
        places=(Place.STOP,),
        details="The Job has `concurrency.policy: Replace`.",
    ),
    Reason.RUN_DELETED: ReasonText(
        "its object was deleted",
        places=(Place.STOP,),
    ),
    Reason.JOB_DELETED: ReasonText(
        "its Job was deleted",
        places=(Place.STOP,),
    ),
    Reason.SCHEDULE_DELETED: ReasonText(
        "its schedule was deleted",
        places=(Place.STOP,),
        details="This applies to ticks that a calendar had deferred.",
    ),
    Reason.CANCELLED: ReasonText(
        "it was taken out of the queue, or its pod had not started",
        places=(Place.STOP, Place.TASK),
        details="The run is Stopped. It had never started, or it was waiting to retry.",
    ),
    Reason.STOPPED_AT_SAFE_POINT: ReasonText(
        "it was asked to, and reached a safe point",
        places=(Place.STOP,),
        details="The run is Stopped. The job exited by itself after the stop file became non-empty.",
    ),
    Reason.STOPPED_BY_SIGNAL: ReasonText(
        "it was sent SIGTERM",
        places=(Place.STOP,),
        details="The run is Stopped. The job exited within its grace period.",
    ),
    Reason.KILLED: ReasonText(
        "it was sent SIGKILL",
        places=(Place.STOP,),
        details="The run is Stopped. The stop was forced, or the grace period had ended.",
    ),
}
