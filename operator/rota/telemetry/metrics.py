"""The Prometheus metrics of this process. None is labelled by group or by run."""

import collections
from collections.abc import Iterable
from importlib.metadata import version

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from rota.model.cycle import CycleStep, Revision, RevisionStage
from rota.model.installation import MistakeKind
from rota.model.loop_names import LoopName
from rota.model.phases import Phase
from rota.model.reasons import DISRUPTIONS, Reason
from rota.model.run import CycleRun, Run
from rota.model.schedule import Skip
from rota.resources.flow import DECISIONS
from rota.telemetry import api_requests
from rota.telemetry.tallies import TALLIES

disable_created_metrics()

VERSION = version("rota")
NO_ANSWER = "0"

_SHORT_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_LONG_BUCKETS = (1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 12 * 3600, 24 * 3600)
_SKIP_REASONS = (
    Reason.OVERLAP,
    Reason.SUPERSEDED,
    Reason.MISSED,
    Reason.EXCLUDED,
    Reason.PAUSED,
    Reason.OUTSIDE_WINDOW,
    Reason.QUEUE_FULL,
    Reason.JOB_SUSPENDED,
    Reason.SCHEDULE_SUSPENDED,
    Reason.JOB_NOT_FOUND,
    Reason.JOB_INVALID,
    Reason.CALENDAR_NOT_FOUND,
)
_ENDS_OF_TASKS = (
    (Phase.SUCCEEDED, Reason.COMPLETED),
    (Phase.SKIPPED, Reason.CONDITION_FALSE),
    (Phase.FAILED, Reason.CONDITION_ERROR),
    (Phase.FAILED, Reason.CHECK_TIMED_OUT),
    (Phase.FAILED, Reason.WAIT_TIMED_OUT),
    (Phase.FAILED, Reason.ITEMS_FAILED),
)

BUILD = Gauge("rota_build_info", "1, with the version.", ["version"])
LEADER = Gauge("rota_leader", "1 on the replica that fires and launches.")
TERMS = Counter("rota_terms_total", "Times that this replica became the leader.")
LEASE_AGE = Gauge(
    "rota_lease_renewal_age_seconds", "Time since the leader last renewed its Lease. It is 0 on a standby."
)
LAUNCH_DELAY = Histogram(
    "rota_launch_delay_seconds",
    "From when a run could start until its pod was created or released. Time spent waiting for a slot is not in it.",
    buckets=_SHORT_BUCKETS,
)
WORKER_DELAY = Histogram(
    "rota_worker_delay_seconds",
    "From when a run could start until it was handed to a worker. Time spent waiting for a slot is not in it.",
    buckets=(0.001, 0.005, 0.015, 0.05, 0.15, 0.5, 1.5, 5),
)
HELD_PODS = Gauge("rota_held_pods", "The prestarted pods that wait for their release. It is 0 on a standby.")
HELD_PODS_ENDED = Counter(
    "rota_held_pods_ended_total", "Prestarted pods that were released or discarded.", ["outcome"]
)
QUEUE_WAIT = Histogram(
    "rota_queue_wait_seconds", "From a run's due time until it left the queue.", buckets=_LONG_BUCKETS
)
RUN_DURATION = Histogram("rota_run_duration_seconds", "From a run's start to its end.", buckets=_LONG_BUCKETS)
RUNS = Counter("rota_runs_total", "Finished runs.", ["phase"])
CYCLES = Counter("rota_cycles_total", "Ends of flows' cycles. A repaired one ends again.", ["phase"])
FLOW_TASKS = Counter(
    "rota_flow_tasks_total", "Ends of flows' tasks, with or without a run.", ["phase", "reason"]
)
DISRUPTED_ATTEMPTS = Counter(
    "rota_disrupted_attempts_total", "Attempts that ended as Evicted, PodLost or NodeLost.", ["reason"]
)
MEMORY_RAISES = Counter("rota_memory_raises_total", "Attempts after which retry.maxMemory gave more memory.")
SKIPS = Counter("rota_skips_total", "Due times that did not become a run.", ["reason"])
LAST_MISSED = Gauge("rota_last_missed_timestamp_seconds", "When this replica last found a due time missed.")
MAX_RUNNING = Gauge("rota_max_running_runs", "The slots of the installation: ROTA_MAX_RUNNING, or +Inf.")
LOOP_PASS = Histogram(
    "rota_loop_pass_seconds", "How long a pass of a loop took.", ["loop"], buckets=_SHORT_BUCKETS
)
LOOP_ERRORS = Counter("rota_loop_errors_total", "Passes of a loop that failed.", ["loop"])
BATCHES_SPLIT = Counter(
    "rota_batches_split_total",
    "Batches that were rolled back and split, for their size or an error.",
    ["loop", "cause"],
)
SET_ASIDE = Counter("rota_set_aside_total", "Times that an item failed alone and was set aside.", ["loop"])
ITEMS_SET_ASIDE = Gauge("rota_set_aside_items", "The items that are set aside now. It is 0 on a standby.")
LOG_WAIT = Gauge(
    "rota_log_wait_seconds",
    "How long ago the oldest attempt ended whose log is not stored. It is 0 on a standby.",
)
LOGS_CUT = Counter("rota_logs_cut_total", "Logs that were kept shorter than maxLogBytes, for lack of memory.")
API_REQUESTS = Counter(
    "rota_api_requests_total", "Requests to the API server. Code 0 is no answer.", ["method", "code"]
)
DATABASE_ERRORS = Counter("rota_database_errors_total", "Failed statements and connections.")
DATABASE_ROUND_TRIPS = Counter("rota_database_round_trips_total", "Round trips on the leader's connection.")
MISTAKES = Gauge("rota_installation_mistake", "1 while this replica finds the mistake.", ["mistake"])
STORED_BYTES = Gauge("rota_stored_bytes", "What logs and runs took when they were last measured.", ["data"])
STORAGE_LIMIT = Gauge("rota_storage_limit_bytes", "The most that logs and runs may take.", ["data"])
TRIMMED_BYTES = Counter("rota_trimmed_bytes_total", "What was removed early, to free storage.", ["data"])
UNCACHED_OBJECTS = Gauge(
    "rota_objects_past_share", "Objects that are past their namespace's share of the cache."
)
JOBS_HELD_BACK = Gauge(
    "rota_jobs_held_back", "Jobs that start no runs until their statuses and deletions catch up."
)
HTTP_REFUSALS = Counter("rota_http_refusals_total", "Requests that were past a limit.", ["limit"])
NOTIFICATIONS = Counter(
    "rota_notifications_total", "Tries to deliver a notification.", ["receiver", "result"]
)
RECEIVERS_FILE_INVALID = Gauge(
    "rota_receivers_file_invalid",
    "1 while the receivers file cannot be used, and its earlier content applies.",
)
APPROVALS = Counter("rota_approvals", "Approvals that tasks have asked for, and their outcomes.", ["outcome"])
TRIGGER_EVENTS = Counter(
    "rota_after_trigger_events", "Ends of runs that JobTriggers have handled.", ["outcome"]
)
HOOK_REQUESTS = Counter("rota_gateway_hook_requests", "Requests to JobTriggers, by HTTP status.", ["code"])
SIGN_INS = Counter("rota_gateway_sign_ins", "Sign-ins to the shared console.", ["result"])

api_requests.listeners.append(lambda method, status: API_REQUESTS.labels(method, status).inc())


def initialize(*, max_running: int | None) -> None:
    """Create the counters' series at zero, because `increase()` misses the first count of a series that is new."""
    BUILD.labels(VERSION).set(1)
    MAX_RUNNING.set(float("inf") if max_running is None else max_running)
    for phase in (phase for phase in Phase if phase.finished):
        RUNS.labels(phase)
        CYCLES.labels(phase)
    for reason in _SKIP_REASONS:
        SKIPS.labels(reason)
    for phase, reason in _ENDS_OF_TASKS:
        FLOW_TASKS.labels(phase, reason)
    for reason in DISRUPTIONS:
        DISRUPTED_ATTEMPTS.labels(reason)
    for mistake in MistakeKind:
        MISTAKES.labels(mistake)
    for data in ("logs", "runs"):
        TRIMMED_BYTES.labels(data)
    for outcome in ("released", "discarded"):
        HELD_PODS_ENDED.labels(outcome)
    for loop_name in LoopName:
        LOOP_ERRORS.labels(loop_name)
        SET_ASIDE.labels(loop_name)
        for cause in ("size", "error"):
            BATCHES_SPLIT.labels(loop_name, cause)
    for method in ("GET", "POST", "PUT", "PATCH", "DELETE"):
        API_REQUESTS.labels(method, NO_ANSWER)


def initialize_receivers(receivers: Iterable[str]) -> None:
    NOTIFICATIONS.labels("", "dropped")
    for receiver in receivers:
        for result in ("delivered", "failed", "dropped"):
            NOTIFICATIONS.labels(receiver, result)


def count_finished(runs: Iterable[Run]) -> None:
    for run in runs:
        (CYCLES if isinstance(run, CycleRun) else RUNS).labels(run.phase).inc()
        TALLIES.runs.add(run.job_id, run.phase)
        if run.duration is not None and not isinstance(run, CycleRun):
            RUN_DURATION.observe(run.duration.total_seconds())


def count_ended_tasks(revisions: Iterable[Revision]) -> None:
    for revision in revisions:
        FLOW_TASKS.labels(revision.phase, revision.reason or "").inc()


def count_approvals(step: CycleStep) -> None:
    for revision in step.revisions:
        if revision.stage is RevisionStage.AWAITING_APPROVAL:
            APPROVALS.labels("Requested").inc()
        elif (
            revision.reason is Reason.APPROVAL_TIMED_OUT and revision.check_deadline and not revision.approved
        ):
            APPROVALS.labels("TimedOut").inc()
    for outcome in step.outcomes:
        if outcome.action in DECISIONS and not outcome.refusal:
            APPROVALS.labels("Approved" if outcome.action == "Approve" else "Rejected").inc()


def count_skips(skips: Iterable[Skip]) -> None:
    for skip in skips:
        SKIPS.labels(skip.reason).inc(skip.count)
        TALLIES.add_skips(skip.job_id, skip.reason, skip.count)
        if skip.reason is Reason.MISSED:
            LAST_MISSED.set_to_current_time()


def observe_all(histogram: Histogram, values: Iterable[float]) -> None:
    for value in values:
        histogram.observe(value)


def total(counter: Counter) -> int:
    return sum(int(sample.value) for family in counter.collect() for sample in family.samples)


def totals_by(counter: Counter, label: str) -> dict[str, int]:
    totals = collections.Counter[str]()
    for sample in (sample for family in counter.collect() for sample in family.samples):
        totals[sample.labels[label]] += int(sample.value)
    return totals
