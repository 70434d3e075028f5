"""Every reason that a status can show. Programs match on these values, so none is ever renamed.

A new reason also needs its words in `reason_texts/`.
"""

from enum import StrEnum


class Reason(StrEnum):
    # Ready conditions
    VALID = "Valid"
    CHECKING = "Checking"
    INVALID_SPEC = "InvalidSpec"
    INVALID_TEMPLATE = "InvalidTemplate"
    INVALID_PAUSE = "InvalidPause"
    RECEIVER_NOT_FOUND = "ReceiverNotFound"
    POOL_NOT_FOUND = "PoolNotFound"
    POOL_TOO_SMALL = "PoolTooSmall"
    WORKER_NOT_FOUND = "WorkerNotFound"
    WORKER_CRASHED = "WorkerCrashed"
    WORKER_NOT_CONNECTED = "WorkerNotConnected"
    SET_ASIDE = "SetAside"

    # Skips. Most are also reasons to wait.
    OVERLAP = "Overlap"
    SUPERSEDED = "Superseded"
    MISSED = "Missed"
    EXCLUDED = "Excluded"
    PAUSED = "Paused"
    OUTSIDE_WINDOW = "OutsideWindow"
    QUEUE_FULL = "QueueFull"
    NAMESPACE_FULL = "NamespaceFull"
    RESTORED = "Restored"
    JOB_SUSPENDED = "JobSuspended"
    SCHEDULE_SUSPENDED = "ScheduleSuspended"
    JOB_NOT_FOUND = "JobNotFound"
    JOB_INVALID = "JobInvalid"
    CALENDAR_NOT_FOUND = "CalendarNotFound"

    # Waiting
    WAITING_FOR_SLOT = "WaitingForSlot"
    WAITING_FOR_GROUP = "WaitingForGroup"
    WAITING_FOR_POOL = "WaitingForPool"
    WAITING_FOR_WORKER = "WaitingForWorker"
    MAX_RUNNING = "MaxRunning"
    NOT_BEFORE = "NotBefore"
    DEFERRED = "Deferred"
    BACKOFF = "Backoff"
    WAITING_FOR_RETRY = "WaitingForRetry"
    WAITING_FOR_BATCH_JOB = "WaitingForBatchJob"
    QUOTA_EXCEEDED = "QuotaExceeded"
    API_ERROR = "ApiError"

    # Why a schedule with prestart holds no pod
    HELD_POD_LIMIT = "HeldPodLimit"
    NO_GATE_IMAGE = "NoGateImage"

    # In progress
    POD_PENDING = "PodPending"
    SCHEDULING_GATED = "SchedulingGated"
    NODE_UNREACHABLE = "NodeUnreachable"
    CONTAINER_FAILED = "ContainerFailed"

    # Results
    COMPLETED = "Completed"
    ERROR = "Error"
    WARNING_EXIT_CODE = "WarningExitCode"
    ERRORS_REPORTED = "ErrorsReported"
    OOM_KILLED = "OOMKilled"
    EVICTED = "Evicted"
    POD_LOST = "PodLost"
    NODE_LOST = "NodeLost"
    NODE_REFUSED = "NodeRefused"
    HELD_POD_FAILED = "HeldPodFailed"
    POD_REJECTED = "PodRejected"
    TIMED_OUT = "TimedOut"
    INVALID_PARAMETERS = "InvalidParameters"
    INVALID_REPORT = "InvalidReport"
    INVALID_OUTPUTS = "InvalidOutputs"
    SERVICE_ACCOUNT_NOT_ALLOWED = "ServiceAccountNotAllowed"

    # Why a pod did not start within startTimeout. Most come straight from the kubelet or the scheduler.
    UNSCHEDULABLE = "Unschedulable"
    IMAGE_PULL_BACK_OFF = "ImagePullBackOff"
    ERR_IMAGE_PULL = "ErrImagePull"
    ERR_IMAGE_NEVER_PULL = "ErrImageNeverPull"
    INVALID_IMAGE_NAME = "InvalidImageName"
    CREATE_CONTAINER_CONFIG_ERROR = "CreateContainerConfigError"
    CREATE_CONTAINER_ERROR = "CreateContainerError"
    FAILED_MOUNT = "FailedMount"
    FAILED_CREATE_POD_SAND_BOX = "FailedCreatePodSandBox"
    START_TIMED_OUT = "StartTimedOut"

    # Why a run is stopping
    STOP_REQUESTED = "StopRequested"
    REPLACED = "Replaced"
    RUN_DELETED = "RunDeleted"
    JOB_DELETED = "JobDeleted"
    SCHEDULE_DELETED = "ScheduleDeleted"

    # How a stopped run ended
    CANCELLED = "Cancelled"
    STOPPED_AT_SAFE_POINT = "StoppedAtSafePoint"
    STOPPED_BY_SIGNAL = "StoppedBySignal"
    KILLED = "Killed"

    # Flows
    CONFIG_MAP_NOT_FOUND = "ConfigMapNotFound"
    HELD_AFTER_FAILURE = "HeldAfterFailure"
    WAITING_FOR_TASKS = "WaitingForTasks"
    WAITING_FOR_RELEASE = "WaitingForRelease"
    WAITING_FOR_CHECK = "WaitingForCheck"
    HELD_BY_TASK = "HeldByTask"
    CHECK_TIMED_OUT = "CheckTimedOut"
    BEFORE_START = "BeforeStart"
    SKIP_REQUESTED = "SkipRequested"
    TASK_FAILED = "TaskFailed"
    TASK_WARNING = "TaskWarning"
    UNKNOWN_TASK = "UnknownTask"
    CYCLE_EXISTS = "CycleExists"
    NOT_YET = "NotYet"
    CONDITION_FALSE = "ConditionFalse"
    CONDITION_ERROR = "ConditionError"
    WAITING_FOR_RUN = "WaitingForRun"
    WAIT_TIMED_OUT = "WaitTimedOut"
    WAITING_FOR_VOLUME = "WaitingForVolume"
    ITEMS_FAILED = "ItemsFailed"
    ITEMS_WARNING = "ItemsWarning"
    OUTPUTS_TOO_LARGE = "OutputsTooLarge"
    AWAITING_APPROVAL = "AwaitingApproval"
    REJECTED = "Rejected"
    APPROVAL_TIMED_OUT = "ApprovalTimedOut"
    ADMISSION_POLICY_OFF = "AdmissionPolicyOff"


NOT_APPROVED = frozenset({Reason.REJECTED, Reason.APPROVAL_TIMED_OUT})
"""The failures that `onFailed` cannot mask, even in the flows that call the one with the approval."""


DISRUPTIONS = frozenset({Reason.EVICTED, Reason.POD_LOST, Reason.NODE_LOST})
"""The failures that the cluster caused, not the job. `retry.disruptionLimit` applies to them."""

IMAGE_FAILURES = frozenset(
    {
        Reason.IMAGE_PULL_BACK_OFF,
        Reason.ERR_IMAGE_PULL,
        Reason.ERR_IMAGE_NEVER_PULL,
        Reason.INVALID_IMAGE_NAME,
    }
)

WORKER_REASONS = frozenset({Reason.WAITING_FOR_WORKER, Reason.WORKER_NOT_FOUND})
POOL_REASONS = frozenset({Reason.WAITING_FOR_POOL, Reason.POOL_NOT_FOUND, Reason.POOL_TOO_SMALL})
