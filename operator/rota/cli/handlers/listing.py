"""Prints the tables of Jobs, runs, skips and queues."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from rota.cli.common import EXIT_USAGE, Format, fail, print_stderr
from rota.cli.handlers import selection
from rota.cli.handlers.output import (
    MACHINE_FORMATS,
    TableColumn,
    as_json,
    duration,
    duration_of,
    elapsed,
    percent,
    print_fields,
    print_json,
    print_list,
    print_section,
    relative_time,
    result_symbols,
)
from rota.cli.handlers.selection import HistorySource
from rota.client import (
    ALL_NAMESPACES,
    AsyncClient,
    ForbiddenError,
    GroupRecord,
    JobRecord,
    NotFoundError,
    Page,
    PoolRecord,
    RunRecord,
    SkipRecord,
)
from rota.client.objects import RUN_KINDS, typed_name
from rota.model.records import Record

R = TypeVar("R", bound=Record)

_PAGE_SIZE = 500
_NAMESPACE_COLUMN: TableColumn[Any] = TableColumn("NAMESPACE", lambda record: record.namespace)

_JOB_COLUMNS: list[TableColumn[JobRecord]] = [
    TableColumn("NAME", lambda job: job.name if job.kind == "Job" else f"flow/{job.name}"),
    TableColumn("STATE", lambda job: state_of(job)),
    TableColumn("RUNNING", lambda job: job.running),
    TableColumn("QUEUED", lambda job: job.queued),
    TableColumn("RECENT", lambda job: result_symbols(job.recent)),
    TableColumn("LAST RESULT", lambda job: next((run.phase for run in job.recent if run.finish_time), None)),
    TableColumn("LAST SUCCESS", lambda job: relative_time(job.last_success_time)),
    TableColumn("NEXT RUN", lambda job: relative_time(job.next_run_time)),
    TableColumn("AVERAGE", lambda job: duration(job.average_seconds), wide=True),
    TableColumn("SCHEDULES", lambda job: ",".join(schedule.name for schedule in job.schedules), wide=True),
    TableColumn("MESSAGE", lambda job: _problem_of(job) or job.set_aside or job.waiting_message, wide=True),
]
_QUEUE_COLUMNS: list[TableColumn[JobRecord]] = [
    *(_JOB_COLUMNS[0], *_JOB_COLUMNS[2:4]),
    TableColumn("WAITING FOR", lambda job: job.waiting_reason or "a later time"),
    TableColumn("MESSAGE", lambda job: job.waiting_message),
]
_RUN_COLUMNS: list[TableColumn[RunRecord]] = [
    TableColumn("NAME", typed_name),
    TableColumn("JOB", lambda run: run.job),
    TableColumn("PHASE", lambda run: run.phase),
    TableColumn("REASON", lambda run: run.reason),
    TableColumn("SCHEDULED", lambda run: run.scheduled_time),
    TableColumn("DURATION", lambda run: duration_of(run)),
    TableColumn("ATTEMPTS", lambda run: run.attempt),
    TableColumn("EXIT", lambda run: run.exit_code, wide=True),
    TableColumn("PROGRESS", lambda run: percent(run.progress), wide=True),
    TableColumn("GROUP", lambda run: run.group, wide=True),
    TableColumn("STARTED BY", lambda run: run.schedule or run.flow_run or run.requested_by, wide=True),
    TableColumn("STOPPED BY", lambda run: run.stopped_by, wide=True),
    TableColumn("PRIORITY", lambda run: run.priority, wide=True),
    TableColumn("MESSAGE", lambda run: run.message, wide=True),
]
_CYCLE_COLUMNS = [
    _RUN_COLUMNS[0],
    TableColumn("FLOW", _RUN_COLUMNS[1].cell),
    TableColumn[RunRecord]("CYCLE", lambda run: run.cycle),
    *_RUN_COLUMNS[2:6],
    *_RUN_COLUMNS[10:],
]
_SKIP_COLUMNS: list[TableColumn[SkipRecord]] = [
    TableColumn("JOB", lambda skip: skip.job),
    TableColumn("SCHEDULE", lambda skip: skip.schedule),
    TableColumn("REASON", lambda skip: skip.reason),
    TableColumn("COUNT", lambda skip: skip.count),
    TableColumn("FIRST", lambda skip: skip.first_time),
    TableColumn("LAST", lambda skip: skip.last_time),
    TableColumn("MESSAGE", lambda skip: skip.message, wide=True),
]
_GROUP_COLUMNS: list[TableColumn[GroupRecord]] = [
    TableColumn("GROUP", lambda group: group.name),
    TableColumn("WAITING", lambda group: group.size),
    TableColumn("NEXT", lambda group: group.head),
    TableColumn("FOR", lambda group: elapsed(group.head_since, None)),
    TableColumn("PRIORITY", lambda group: group.priority),
    TableColumn("WEIGHT", lambda group: group.weight),
    TableColumn("RUNNING", lambda group: _out_of(group.running, group.limit)),
]
_POOL_COLUMNS: list[TableColumn[PoolRecord]] = [
    TableColumn("POOL", lambda pool: f"{pool.namespace}/{pool.name}"),
    TableColumn("IN USE", lambda pool: _out_of(pool.in_use, pool.limit)),
    TableColumn("WAITING", lambda pool: pool.waiting),
    TableColumn("THIS NAMESPACE", lambda pool: _out_of(pool.own_in_use, pool.own_limit)),
    TableColumn("WEIGHT", lambda pool: pool.weight),
    TableColumn("RATE", lambda pool: pool.rate_starts and f"{pool.rate_starts} in {pool.rate_per}"),
]
_WAITING_RUN_COLUMNS: list[TableColumn[RunRecord]] = [
    TableColumn("RUN", lambda run: run.name),
    TableColumn("GROUP", lambda run: run.group),
    TableColumn("REASON", lambda run: run.reason),
    TableColumn("AGE", lambda run: elapsed(run.create_time, None)),
    TableColumn("WAKES", lambda run: relative_time(run.wake_time)),
    TableColumn("PRIORITY", lambda run: run.priority),
    TableColumn("AHEAD", lambda run: run.ahead),
    TableColumn("PARAMETERS", lambda run: run.parameters, wide=True),
    TableColumn("MESSAGE", lambda run: run.message, wide=True),
]


def _out_of(count: int, limit: int | None) -> str:
    return str(count) if limit is None else f"{count}/{limit}"


def _problem_of(job: JobRecord) -> str | None:
    of_schedules = (f"{schedule.name}: {schedule.problem}" for schedule in job.schedules if schedule.problem)
    return job.problem or next(of_schedules, None)


def state_of(job: JobRecord) -> str:
    states = {
        "Missing": not job.exists,
        "Invalid": job.problem or any(schedule.problem for schedule in job.schedules),
        "SetAside": job.set_aside,
        "Suspended": job.suspended
        or (job.schedules and all(schedule.suspended for schedule in job.schedules)),
        "Paused": job.pause or (job.schedules and all(schedule.pause for schedule in job.schedules)),
        "Failing": job.failing,
        "Stuck": "Stuck" in job.open_problems,
        "Late": "Late" in job.open_problems,
    }
    return ",".join(state for state, applies in states.items() if applies) or "Ready"


async def read_pages(read: Callable[..., Awaitable[Page[R]]], limit: int = 0) -> list[R]:
    """Reads up to `limit` items plus one more, so that the caller can tell whether any were left out.

    A limit of 0 reads everything.
    """
    items: list[R] = []
    after = None
    while not limit or len(items) <= limit:
        page = await read(limit=min(_PAGE_SIZE, limit + 1 - len(items)) if limit else _PAGE_SIZE, after=after)
        items += page.items
        if (after := page.next) is None:
            break
    return items


def truncate(items: list[R], limit: int) -> list[R]:
    if limit and len(items) > limit:
        print_stderr(f"(showing {limit}; --limit 0 shows all)")
    return items[: limit or None]


async def _find_jobs(rota: AsyncClient, state: Any, selector: str, namespace: str | None) -> list[JobRecord]:
    found = await read_pages(partial(rota.jobs, state=state, namespace=namespace))
    if not selector:
        return found
    wanted = set(await selection.history_sources(rota, None, selector, namespace))
    return [job for job in found if HistorySource(job.namespace, job.kind, job.name) in wanted]


def _with_namespace(columns: Sequence[TableColumn[R]], all_namespaces: bool) -> list[TableColumn[R]]:
    return [_NAMESPACE_COLUMN, *columns] if all_namespaces else list(columns)


def _none_found_message(what: str, rota: AsyncClient, all_namespaces: bool) -> str:
    return f"No {what} found in {'any namespace' if all_namespaces else f'the namespace {rota.namespace}'}."


def _job_name(job: JobRecord) -> str:
    # To kubectl, `job/` would mean a Kubernetes Job, so use Rota's short names.
    return f"{'rflow' if job.kind == 'JobFlow' else 'rjob'}/{job.name}"


def _run_name(run: RunRecord) -> str:
    return f"{RUN_KINDS[run.kind].lower()}/{typed_name(run)}"


async def print_jobs(
    rota: AsyncClient, state: str | None, selector: str, namespace: str | None, output: Format
) -> None:
    found, all_namespaces = await _find_jobs(rota, state, selector, namespace), namespace == ALL_NAMESPACES
    empty = _none_found_message(f"{state} Jobs" if state else "Jobs", rota, all_namespaces)
    print_list(found, _with_namespace(_JOB_COLUMNS, all_namespaces), output, name=_job_name, empty=empty)


async def print_queues(
    rota: AsyncClient, group: str | None, selector: str, namespace: str | None, output: Format
) -> None:
    if group is not None:
        fail("--group needs a Job's name", EXIT_USAGE)
    found, all_namespaces = await _find_jobs(rota, "queued", selector, namespace), namespace == ALL_NAMESPACES
    empty = _none_found_message("waiting runs", rota, all_namespaces)
    print_list(found, _with_namespace(_QUEUE_COLUMNS, all_namespaces), output, name=_job_name, empty=empty)
    if output in (Format.TABLE, Format.WIDE) and not (all_namespaces or selector):
        print_section((await rota.pools()).items, _POOL_COLUMNS)


async def _read_sources(
    read: Callable[..., Awaitable[Page[R]]],
    sources: Sequence[HistorySource],
    filters: Mapping[str, Any],
    limit: int,
) -> list[R]:
    found: list[R] = []
    for source in sources:
        read_page = partial(
            read,
            source.name,
            kind=source.kind,
            schedule=source.schedule,
            namespace=source.namespace,
            **filters,
        )
        # The Job may exist in the cluster before Rota has seen it.
        with suppress(NotFoundError):
            found += await read_pages(read_page, limit)
        if source.name is None and source.kind == "Job":
            # Whoever may read the runs of all Jobs need not be allowed to read cycles.
            with suppress(ForbiddenError):
                found += await _read_sources(
                    read, [HistorySource(source.namespace, "JobFlow")], filters, limit
                )
    return found


async def print_history(
    rota: AsyncClient,
    sources: Sequence[HistorySource],
    filters: Mapping[str, Any],
    limit: int,
    output: Format,
    *,
    all_namespaces: bool,
) -> None:
    found = await _read_sources(rota.history, sources, filters, limit)
    if filters.get("since"):
        # A backfill, a long run or a repair can end long after its scheduled time.
        found += await _read_sources(rota.history, sources, {**filters, "by": "finishTime"}, limit)
        found = list(
            {(run.namespace, run.kind, run.reference, run.create_time): run for run in found}.values()
        )
    runs = truncate(sorted(found, key=lambda run: run.scheduled_time, reverse=True), limit)
    columns = _CYCLE_COLUMNS if all(run.kind == "JobFlow" for run in runs) else _RUN_COLUMNS
    empty = _none_found_message("runs", rota, all_namespaces)
    print_list(runs, _with_namespace(columns, all_namespaces), output, name=_run_name, empty=empty)


async def print_skips(
    rota: AsyncClient,
    sources: Sequence[HistorySource],
    filters: Mapping[str, Any],
    limit: int,
    output: Format,
    *,
    all_namespaces: bool,
) -> None:
    found = await _read_sources(rota.skips, sources, filters, limit)
    series = truncate(sorted(found, key=lambda skip: skip.last_time, reverse=True), limit)
    columns, empty = (
        _with_namespace(_SKIP_COLUMNS, all_namespaces),
        _none_found_message("skips", rota, all_namespaces),
    )
    print_list(series, columns, output, name=lambda skip: f"jobschedule/{skip.schedule}", empty=empty)


async def print_queue(
    rota: AsyncClient, source: HistorySource, group: str | None, limit: int, output: Format
) -> None:
    job = await rota.job(source.name or "", kind=source.kind, recent=0)
    runs = truncate(await read_pages(partial(rota.queue, job.name, kind=job.kind, group=group), limit), limit)
    groups = (await read_pages(partial(rota.groups, job.name, kind=job.kind), limit))[: limit or None]
    pools = (await rota.pools(job=job.name)).items if job.kind == "Job" else []
    if output in MACHINE_FORMATS:
        sections: dict[str, Sequence[Record]] = {
            "groups": groups,
            "items": runs,
            **({"pools": pools} if pools else {}),
        }
        print_json({name: list(map(as_json, records)) for name, records in sections.items()}, output)
    elif output is Format.NAME or not runs:
        print_list(
            runs, _WAITING_RUN_COLUMNS, output, name=_run_name, empty=f"No run of {job.name} is waiting."
        )
    else:
        print_fields({"Running": job.running, "Queued": job.queued, "Held by": job.waiting_message})
        print_section(pools, _POOL_COLUMNS)
        print_section([record for record in groups if group in (None, record.name)], _GROUP_COLUMNS)
        print_section(runs, _WAITING_RUN_COLUMNS, output)
