"""Writes the leader's metrics about Jobs in the Prometheus text format, one page of Jobs at a time.

The Prometheus client library builds and writes all its samples in one call. For 10,000 Jobs that is 80,000
samples, and launches would wait for the GIL even if the call ran on another thread.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from rota.model.custom_object import CustomObject
from rota.model.figures import Backlog, JobFigures
from rota.model.reasons import Reason
from rota.resources.kinds import FLOW, JOB
from rota.telemetry.series_share import SeriesShare
from rota.telemetry.tallies import Tallies

_HELP = {
    "rota_resources": "Jobs, flows, schedules, calendars, pools, triggers and workers in the cluster.",
    "rota_invalid_resources": "Those with Ready=False.",
    "rota_running_runs": "Slots in use: runs or cycles in progress.",
    "rota_queued_runs": "Runs or cycles that wait, for a slot or for a time.",
    "rota_overdue_runs": "Unfinished runs or cycles past their finishWithin.",
    "rota_node_unreachable_runs": "Runs that keep their slot while their pod's node does not answer.",
    "rota_failing_jobs": "Jobs or flows that have not succeeded since they last failed.",
    "rota_open_problems": "Jobs or flows for which this event was raised, and that have not recovered.",
    "rota_queue_stalled_seconds": "The longest that a Job's runs have waited without any ending.",
    "rota_fire_lag_seconds": "For how long the earliest due time has waited to be fired.",
    "rota_pending_notifications": "Notifications that wait for delivery.",
    "rota_database_bytes": "The size of the database on its volume, without the write-ahead log.",
    "rota_last_backup_timestamp_seconds": "When the chart last dumped the database, or 0 if it never has.",
    "rota_objects_without_series": "The objects whose series are left out, as the namespace has too many.",
    "rota_resource_invalid": "1 for an object with Ready=False.",
    "rota_pool_limit": "The pool's limit at present.",
    "rota_pool_slots_in_use": "The pool's slots in use.",
    "rota_pool_waiting_runs": "The runs that wait for the pool.",
    "rota_worker_pods": "The JobWorker's pods.",
    "rota_worker_slots": "The slots of its pods that take work.",
    "rota_worker_running_attempts": "The attempts that it carries out.",
    "rota_worker_waiting_attempts": "The attempts that could start if it had more slots.",
    "rota_job_running_runs": "The Job's slots in use.",
    "rota_job_queued_runs": "The Job's runs that wait, for a slot or for a time.",
    "rota_job_overdue_runs": "The Job's unfinished runs past its finishWithin, if there are any.",
    "rota_job_node_unreachable_runs": "The Job's runs whose pod's node does not answer, if there are any.",
    "rota_job_failing": "1 if the Job has not succeeded since it last failed.",
    "rota_job_open_problem": "1 if this event was raised for the Job, and it has not recovered.",
    "rota_job_queue_wait_seconds": "Since the due time of the run that has been in the Job's queue longest.",
    "rota_job_queue_priority": "The highest priority among the runs that wait for the Job's slots.",
    "rota_job_queue_stalled_seconds": "For how long the Job's runs have waited without any ending.",
    "rota_job_average_duration_seconds": "A moving average over the Job's successful runs.",
    "rota_job_last_success_timestamp_seconds": "When a run last ended Succeeded or Warning.",
    "rota_job_next_run_timestamp_seconds": "When the Job's schedules next run it.",
    "rota_job_last_missed_timestamp_seconds": "When this replica last found a due time missed.",
    "rota_job_runs_total": "The Job's finished runs, while this replica led.",
    "rota_job_skips_total": "The Job's due times that did not become a run, while this replica led.",
}
_STATUS_GAUGES = {
    "JobPool": {
        "rota_pool_limit": "limit",
        "rota_pool_slots_in_use": "inUse",
        "rota_pool_waiting_runs": "waiting",
    },
    "JobWorker": {
        "rota_worker_pods": "pods",
        "rota_worker_slots": "slots",
        "rota_worker_running_attempts": "running",
        "rota_worker_waiting_attempts": "waiting",
    },
}
_PAGES_PER_WRITE = 10
_TOTALS = ("rota_running_runs", "rota_queued_runs", "rota_overdue_runs", "rota_failing_jobs")


class InvalidObject(NamedTuple):
    custom_object: CustomObject
    reason: Reason


class Exposition:
    """Collects the series of one scrape.

    Label values need no escaping, because each is a Kubernetes name or comes from a fixed list.
    """

    def __init__(self, tallies: Tallies, *, per_job: bool, objects_per_namespace: int) -> None:
        self._tallies, self._per_job = tallies, per_job
        # The shares are separate, so that a namespace's invalid schedules do not displace its Jobs.
        self._job_share = SeriesShare(objects_per_namespace)
        self._invalid_share = SeriesShare(objects_per_namespace)
        self._pool_share = SeriesShare(objects_per_namespace)
        self._pages: defaultdict[str, list[bytes]] = defaultdict(list)
        self._lines: defaultdict[str, list[str]] = defaultdict(list)
        self._totals = Counter({(name, kind.name): 0 for name in _TOTALS for kind in (JOB, FLOW)})
        self._totals["rota_node_unreachable_runs", JOB.name] = 0
        self._stalls: dict[str, float] = {Reason.WAITING_FOR_SLOT: 0}
        self._open_problems: Mapping[int, list[str]] = {}

    def add_open_problems(self, events_by_job: Mapping[int, list[str]]) -> None:
        """Add the totals. Call it before `add_jobs`, which adds each Job's own series."""
        self._open_problems = events_by_job
        counts = Counter(event for events in events_by_job.values() for event in events)
        for event in ("Skipped", "Stuck", "AtRisk", "Late"):
            self._add("rota_open_problems", f'event="{event}"', counts[event])

    def add_jobs(
        self, jobs: Iterable[JobFigures], overdue: Mapping[int, int], unreachable: Mapping[int, int]
    ) -> None:
        for job in jobs:
            overdue_runs = overdue.get(job.id, 0)
            self._add_to_totals(job, overdue_runs)
            self._totals["rota_node_unreachable_runs", JOB.name] += unreachable.get(job.id, 0)
            if self._per_job and job.declared and self._job_share.admit(job.namespace):
                labels = f'namespace="{job.namespace}",kind="{job.kind}",name="{job.name}"'
                self._add_gauges(job, labels, overdue_runs)
                self._add("rota_job_node_unreachable_runs", labels, unreachable.get(job.id))
                self._add_counters(job, labels)
                for event in self._open_problems.get(job.id, ()):
                    self._add("rota_job_open_problem", f'{labels},event="{event}"', 1)
        self._end_page()

    def add_resources(self, kind: str, count: int, invalid: list[InvalidObject]) -> None:
        self._totals["rota_resources", kind] += count
        self._totals["rota_invalid_resources", kind] += len(invalid)
        for custom_object, reason in invalid if self._per_job else ():
            namespace, name = custom_object.key
            if self._invalid_share.admit(namespace):
                labels = f'namespace="{namespace}",kind="{kind}",name="{name}",reason="{reason}"'
                self._add("rota_resource_invalid", labels, 1)
        self._end_page()

    def add_statuses(self, kind: str, objects: Iterable[CustomObject]) -> None:
        """Add the figures in the statuses of pools and workers, so that the metrics agree with `kubectl get`."""
        gauges = _STATUS_GAUGES.get(kind, {})
        for cached in objects if gauges and self._per_job else ():
            if self._pool_share.admit(cached.namespace):
                labels = f'namespace="{cached.namespace}",name="{cached.name}"'
                status = cached.status
                for name, field in gauges.items():
                    self._add(name, labels, status.get(field))
        self._end_page()

    def finish(self, backlog: Backlog) -> Iterator[bytes]:
        """Add the totals, and yield the text in chunks with the series of each metric together."""
        for (name, kind), total in self._totals.items():
            self._add(name, f'kind="{kind}"', total)
        for reason, stall in self._stalls.items():
            self._add("rota_queue_stalled_seconds", f'reason="{reason}"', stall)
        left_out = Counter(self._job_share.left_out())
        left_out.update(self._invalid_share.left_out())
        left_out.update(self._pool_share.left_out())
        for namespace, count in left_out.items():
            self._add("rota_objects_without_series", f'namespace="{namespace}"', count)
        for name, value in {
            "rota_fire_lag_seconds": backlog.fire_lag,
            "rota_pending_notifications": backlog.notifications,
            "rota_database_bytes": backlog.database_bytes,
            "rota_last_backup_timestamp_seconds": backlog.last_backup,
        }.items():
            self._lines[name].append(f"{name} {value}\n")
        self._end_page()
        for name, pages in self._pages.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            yield f"# HELP {name} {_HELP[name]}\n# TYPE {name} {kind}\n".encode()
            for start in range(0, len(pages), _PAGES_PER_WRITE):
                yield b"".join(pages[start : start + _PAGES_PER_WRITE])

    def _add_to_totals(self, job: JobFigures, overdue: int) -> None:
        for name, value in zip(
            _TOTALS, (job.running, job.queued, overdue, job.failing and job.declared), strict=True
        ):
            if value:
                self._totals[name, job.kind] += value
        if job.stall is not None:
            self._stalls[job.waiting_reason] = max(job.stall, self._stalls.get(job.waiting_reason, 0))

    def _add_gauges(self, job: JobFigures, labels: str, overdue: int) -> None:
        self._add("rota_job_running_runs", labels, job.running)
        self._add("rota_job_queued_runs", labels, job.queued)
        self._add("rota_job_failing", labels, int(job.failing))
        self._add("rota_job_overdue_runs", labels, overdue or None)
        self._add("rota_job_average_duration_seconds", labels, job.average_duration)
        self._add("rota_job_last_success_timestamp_seconds", labels, job.last_success)
        self._add("rota_job_next_run_timestamp_seconds", labels, job.next_run)
        self._add("rota_job_last_missed_timestamp_seconds", labels, self._tallies.last_missed.get(job.id))
        if job.wait is not None:
            self._add("rota_job_queue_wait_seconds", labels, job.wait)
            self._add("rota_job_queue_priority", labels, job.priority)
            self._add("rota_job_queue_stalled_seconds", f'{labels},reason="{job.waiting_reason}"', job.stall)

    def _add_counters(self, job: JobFigures, labels: str) -> None:
        for phase, count in self._tallies.runs.scrape(job.id).items():
            self._add("rota_job_runs_total", f'{labels},phase="{phase}"', count)
        for reason, count in self._tallies.skips.scrape(job.id).items():
            self._add("rota_job_skips_total", f'{labels},reason="{reason}"', count)

    def _add(self, name: str, labels: str, value: float | None) -> None:
        if value is not None:
            self._lines[name].append(f"{name}{{{labels}}} {value}\n")

    def _end_page(self) -> None:
        for name, lines in self._lines.items():
            self._pages[name].append("".join(lines).encode())
        self._lines.clear()
