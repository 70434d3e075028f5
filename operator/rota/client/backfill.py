"""Creates runs for a schedule's past due times.

Each run's name derives from its due time and from how often that time has been backfilled. So two backfills that
run at once create each run once.
"""

from collections.abc import AsyncGenerator, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import chain, count, islice
from typing import Literal

from rota.calls.runs import Parameters, parameters_as_text
from rota.client.cluster import Cluster, manifest
from rota.client.errors import InvalidError, NotFoundError, RotaError, WaitTimeoutError, as_client_errors
from rota.client.objects import RUN_KINDS, TARGET_FIELDS, check_parameters, run_record, target_of
from rota.client.reading import Records, read_all
from rota.client.schedules import Schedule, Schedules
from rota.client.times import read_time, show_time
from rota.client.waiting import poll_until
from rota.kube.api import Json
from rota.model.custom_object import Name
from rota.model.job_records import JobRecord
from rota.model.records import Record, RunRecord, WorkKind
from rota.model.run import Origin
from rota.policy.fire.admission import queue_room
from rota.policy.runs.names import digest
from rota.resources.base import parse
from rota.resources.runnable import Concurrency, History
from rota.resources.values import EPOCH, format_instant

_MICROSECOND = timedelta(microseconds=1)
_SYNC_SECONDS = 5

Outcome = Literal["created", "exists", "ran"]


class Backfilled(Record):
    name: str
    kind: WorkKind
    scheduled_time: datetime
    """The time that the run stands for, in the schedule's zone."""
    outcome: Outcome
    """`ran` means that a run for that time has succeeded, and `exists` that one has not finished yet. `name` is
    then that run's.
    """


class Backfills:
    def __init__(self, cluster: Cluster, records: Records, schedules: Schedules) -> None:
        self._cluster = cluster
        self._records = records
        self._schedules = schedules

    async def backfill(
        self,
        schedule: str,
        first: datetime | date | str,
        last: datetime | date | str,
        parameters: Parameters | None = None,
        *,
        group: str = "backfill",
        missing: bool = True,
        dry_run: bool = False,
        namespace: str | None = None,
    ) -> AsyncGenerator[Backfilled]:
        """Creates a run for each due time from `first` through `last`, oldest first, but none in the future.

        A time without a zone is read in the schedule's zone, and a date means its whole day. It leaves out the
        times for which a run has succeeded or has not finished yet, unless `missing` is False.
        """
        compiled = await self._schedules.compile(
            await self._cluster.get("JobSchedule", schedule, namespace=namespace)
        )
        kind, job = target_of(compiled.body)
        job_body = await self._cluster.get(kind, job, namespace=namespace)
        values = {**compiled.spec.parameters, **parameters_as_text(parameters)}
        times = _due_times_to_backfill(compiled, job_body, str(first), str(last))
        with as_client_errors():
            check_parameters(job_body, values)
        earlier = await self._earlier_runs(compiled, times, values, required=missing)
        covering = {time: run for time in times if missing and (run := _covering_run(earlier.get(time, ())))}
        if missing:
            # This is read after the history, so that it covers whatever was trimmed meanwhile.
            record = await self._records.job(
                job, kind=kind, recent=0, namespace=job_body["metadata"]["namespace"]
            )
            without_runs = [time for time in times if time not in earlier]
            _check_history_reaches(compiled, job_body, record.trimmed_until or EPOCH, without_runs)
        _check_room(job_body, len(times) - len(covering))
        requester = await self._cluster.whoami()
        for due_time in times:
            if due_time in covering:
                name, outcome = covering[due_time].name, _outcome_of(covering[due_time])
            else:
                request = backfill_request(compiled, due_time, requester, group, values)
                used_names = {run.name for run in earlier.get(due_time, ())}
                name, outcome = await self._create_next(request, used_names, missing=missing, dry_run=dry_run)
            local_time = due_time.astimezone(compiled.timetable.zone)
            yield Backfilled(name=name, kind=kind, scheduled_time=local_time, outcome=outcome)

    async def _create_next(
        self, request: Json, used_names: Container[str], *, missing: bool, dry_run: bool
    ) -> tuple[str, Outcome]:
        """Creates the run under the first name that is free, unless an object shows that it is not missing."""
        metadata = request["metadata"]
        repeats = (f"{metadata['name']}-{number}" for number in count(2))
        names = (name for name in chain([metadata["name"]], repeats) if name not in used_names)
        while True:
            name = next(names)
            if await self._cluster.create(request | {"metadata": metadata | {"name": name}}, dry_run=dry_run):
                return name, "created"
            # History lacks a run that Rota has not seen yet, and one that has expired.
            run = run_record(await self._cluster.get(request["kind"], name, namespace=metadata["namespace"]))
            if missing and _covering_run([run]):
                return name, _outcome_of(run)

    async def _earlier_runs(
        self, schedule: Schedule, times: Sequence[datetime], values: Parameters, *, required: bool
    ) -> dict[datetime, list[RunRecord]]:
        """Returns, by scheduled time, the schedule's runs in history, and those requested with the same values."""
        found: dict[datetime, list[RunRecord]] = {}
        if not times:
            return found
        kind, job = target_of(schedule.body)
        namespace = schedule.body["metadata"]["namespace"]
        read = partial(
            self._records.history, job, kind=kind, since=times[0], until=times[-1], namespace=namespace
        )
        try:
            if required:
                await self._wait_until_synced(job, kind, namespace)
            runs = await read_all(read)
        except RotaError as error:
            if required:
                message = f"history is needed to tell which times are missing; --again runs them all: {error}"
                raise type(error)(message, status=error.status) from None
            runs = []
        for run in runs:
            if run.schedule == schedule.name or _does_the_same_work(run, values):
                found.setdefault(run.scheduled_time, []).append(run)
        return found

    async def _wait_until_synced(self, job: str, kind: WorkKind, namespace: str) -> None:
        """Waits briefly for Rota to store a Job, which may have been applied a moment ago."""

        async def stored() -> JobRecord | None:
            with suppress(NotFoundError):
                return await self._records.job(job, kind=kind, recent=0, namespace=namespace)
            return None

        # If the Job stays unknown, the read of its history says so.
        with suppress(WaitTimeoutError):
            await poll_until(stored, timeout=_SYNC_SECONDS)


def _does_the_same_work(run: RunRecord, values: Parameters) -> bool:
    by_hand = run.origin == Origin.REQUEST and run.schedule is None
    return by_hand and parameters_as_text(run.parameters) == parameters_as_text(values)


def _covering_run(runs: Iterable[RunRecord]) -> RunRecord | None:
    """Returns a run that has succeeded or has not finished yet."""
    return next((run for run in runs if run.phase.successful or not run.phase.finished), None)


def _outcome_of(run: RunRecord) -> Outcome:
    return "ran" if run.phase.finished else "exists"


def _check_history_reaches(
    schedule: Schedule, job_body: Json, trimmed_until: datetime, without_runs: Sequence[datetime]
) -> None:
    """Raises InvalidError if the schedule may have run one of these times, and history has since forgotten that."""
    retention = parse(History, job_body["spec"].get("history", {})).retention
    created = datetime.fromisoformat(schedule.body["metadata"]["creationTimestamp"])
    forgotten_until = max(trimmed_until, datetime.now(UTC) - retention)
    if unknown := [time for time in without_runs if created <= time <= forgotten_until]:
        first, last = (show_time(time, schedule.timetable.zone) for time in (unknown[0], unknown[-1]))
        raise InvalidError(
            f"Rota no longer knows whether the times from {first} to {last} ran, because they are past"
            " history.retention or the storage for runs; begin after them, or run them whatever happened with --again"
        )


def _check_room(job_body: Json, new_runs: int) -> None:
    room = max(0, queue_room(_concurrency_of(job_body), job_body.get("status", {}).get("queued", 0)))
    if new_runs > room:
        raise InvalidError(
            f"the queue of {job_body['metadata']['name']} has room for {room} runs (maxQueued);"
            " take a shorter span, or wait"
        )


def _concurrency_of(job_body: Json) -> Concurrency:
    with as_client_errors():
        return parse(Concurrency, job_body["spec"].get("concurrency", {}))


def backfill_request(
    schedule: Schedule, due_time: datetime, requester: str, group: str, values: Parameters | None = None
) -> Json:
    """Returns the JobRun or JobFlowRun that stands for one of the schedule's due times."""
    kind, job = target_of(schedule.body)
    spec = {
        TARGET_FIELDS[kind]: job,
        "parameters": schedule.spec.parameters if values is None else values,
        "scheduleName": schedule.name,
        "group": group,
        "requestedBy": requester,
        "scheduledTime": format_instant(due_time),
        "scheduledDate": due_time.astimezone(schedule.timetable.zone).date().isoformat(),
    }
    if kind == "Job":
        spec["retry"] = schedule.spec.retry.as_written()
    name = Name(schedule.body["metadata"]["namespace"], backfill_name(schedule.name, due_time))
    return manifest(RUN_KINDS[kind], name, spec)


def _due_times_to_backfill(schedule: Schedule, job_body: Json, first: str, last: str) -> list[datetime]:
    """Returns the due times in the range, or raises InvalidError if their runs would be skipped."""
    zone, now, name = schedule.timetable.zone, datetime.now(UTC), job_body["metadata"]["name"]
    start, end = read_time(first, zone, now).first, read_time(last, zone, now).last
    if start > min(end, now):
        limit = "the future" if start > now else f"the end, {show_time(end, zone)}"
        raise InvalidError(
            f"the start, {show_time(start, zone)}, is {'in' if start > now else 'after'} {limit}"
        )
    if job_body["spec"].get("suspend"):
        raise InvalidError(
            f"the {job_body['kind']} {name} is suspended, and would skip every run; set suspend to false first"
        )
    max_queued = _concurrency_of(job_body).max_queued
    times = list(islice(due_times_between(schedule, start, min(end, now)), max_queued + 1))
    if len(times) > max_queued:
        _check_room(job_body, len(times))
    return times


def due_times_between(schedule: Schedule, start: datetime, end: datetime) -> Iterator[datetime]:
    timetable, due_time = schedule.timetable, start - _MICROSECOND
    while (following := timetable.next_after(due_time)) and (due_time := following) <= end:
        if timetable.defers or not timetable.is_excluded(due_time):
            yield due_time


def backfill_name(schedule: str, due: datetime) -> str:
    head = schedule if len(schedule) <= 38 else f"{schedule[:29].rstrip('-.')}-{digest(schedule)[:8]}"
    return f"{head}-backfill-{due:%Y%m%d-%H%M%S}"
