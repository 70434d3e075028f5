"""The reasons of Ready conditions, and of a schedule's prestart."""

from rota.model.reason_texts.text import Place, ReasonText
from rota.model.reasons import Reason

TEXTS = {
    Reason.VALID: ReasonText(
        "Rota has found no mistake in it",
        places=(Place.READY,),
        details="The condition is True.",
    ),
    Reason.CHECKING: ReasonText(
        "Rota is still checking it",
        places=(Place.READY,),
        details="The condition is Unknown until the template has had its dry run and what a flow names has"
        " been looked up. The dry run delays no launch.",
    ),
    Reason.INVALID_SPEC: ReasonText(
        "its spec cannot be used",
        places=(Place.READY, Place.RESULT, Place.TASK),
        details="The message names the field to correct. A run with this reason never had a pod.",
    ),
    Reason.INVALID_TEMPLATE: ReasonText(
        "its pod template cannot be used",
        places=(Place.READY, Place.RESULT, Place.TASK),
        details="The message says what to correct. A task fails with it if the workspace is at a path where"
        " its Job mounts anything but an emptyDir.",
    ),
    Reason.INVALID_PAUSE: ReasonText(
        "the end of its pause cannot be read",
        places=(Place.READY,),
        details="It stays paused until you correct or remove the annotation `rota.dev/paused-until`, which"
        " takes an instant such as 2027-01-04T08:00:00Z.",
    ),
    Reason.RECEIVER_NOT_FOUND: ReasonText(
        "a receiver or a Job that it notifies cannot be used",
        places=(Place.READY,),
        details="The message names it. Correct `notify`, or ask an administrator for a receiver that lists"
        " this namespace.",
    ),
    Reason.CONFIG_MAP_NOT_FOUND: ReasonText(
        "its ConfigMap is missing",
        places=(Place.READY, Place.TASK),
        details="Create the ConfigMap that the flow's `configMapName` names. If Rota cannot read it, the"
        " message says why.",
    ),
    Reason.ADMISSION_POLICY_OFF: ReasonText(
        "nothing checks who may approve",
        places=(Place.READY,),
        details="A flow that has an approval needs the chart value `admissionPolicy.enabled`.",
    ),
    Reason.WORKER_CRASHED: ReasonText(
        "its pods crash",
        places=(Place.READY,),
        details="This is shown on a JobWorker whose pods end before they ask for work, or keep crashing. The"
        " message has the end of the log.",
        remedy="Correct the JobWorker's template or its image. Rota keeps replacing the pods",
    ),
    Reason.WORKER_NOT_CONNECTED: ReasonText(
        "its pod does not ask for work",
        places=(Place.READY,),
        details="This is shown on a JobWorker once a pod has run for 30 seconds. Its command must run a"
        " worker.",
        remedy="Read the pod's log, and check the NetworkPolicies on the way to Rota",
    ),
    Reason.SET_ASIDE: ReasonText(
        "Rota has set its work aside after an error",
        places=(Place.READY, Place.WAITING, Place.PROGRESS),
        details="Rota tries again with a backoff, and at once when the object is edited. Show the message to"
        " your administrator.",
    ),
    Reason.NAMESPACE_FULL: ReasonText(
        "the namespace has used up its share of Rota's cache",
        places=(Place.READY, Place.WAITING, Place.PROGRESS),
        details="Rota has not read the object. An administrator can raise the chart value"
        " `maxCachePerNamespace`.",
        remedy="To make room, delete finished JobRuns, or give them ttlAfterFinished",
    ),
    Reason.HELD_POD_LIMIT: ReasonText(
        "the namespace holds as many pods as it may",
        places=(Place.PRESTART,),
        details="The limit is the operator's `ROTA_MAX_HELD_PODS`.",
    ),
    Reason.NO_GATE_IMAGE: ReasonText(
        "there is no gate program for its pod",
        places=(Place.PRESTART,),
        details="The installation has no gate image, or the pod cannot run the gate, as on Windows.",
    ),
}
