"""Prints one Job or run in detail, and the answer to `rota why`."""

import asyncio
import shlex
import shutil
import sys
import textwrap
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import typer

from rota.cli.common import Format, fail, print_stderr, printable
from rota.cli.handlers import cycles, selection
from rota.cli.handlers.listing import state_of
from rota.cli.handlers.output import (
    MACHINE_FORMATS,
    TableColumn,
    as_json,
    duration,
    duration_of,
    elapsed,
    full_time,
    percent,
    print_fields,
    print_json,
    print_section,
    run_fields,
)
from rota.client import (
    AsyncClient,
    AttemptRecord,
    Explanation,
    ForbiddenError,
    MessageRecord,
    NotFoundError,
    PauseRecord,
    RunDetail,
    RunMark,
    ScheduleMark,
    Statistics,
    TemplateRecord,
)
from rota.client.logs import LOG_REMOVED
from rota.client.objects import target_of, typed_name
from rota.client.times import show_time
from rota.model.job_records import PrestartRecord
from rota.model.records import WorkKind
from rota.model.run_references import split_reference

_LATEST_ROWS = 40
_LONGEST_MESSAGE = 200

_KINDS = ("Job", "JobFlow", "JobSchedule", "JobRun", "JobFlowRun")
_PATIENCE_IN_OUTAGE_SECONDS = 2

_SCHEDULE_COLUMNS: list[TableColumn[ScheduleMark]] = [
    TableColumn("SCHEDULE", lambda schedule: schedule.name),
    TableColumn("NEXT RUN", lambda schedule: full_time(schedule.next_run_time)),
    TableColumn(
        "NOTE",
        lambda schedule: (
            schedule.problem
            or ("Suspended" if schedule.suspended else _describe_pause(schedule.pause, "Paused "))
            or _describe_prestart(schedule.prestart)
        ),
    ),
]
_RECENT_RUN_COLUMNS: list[TableColumn[RunMark]] = [
    TableColumn("RUN", lambda run: run.name),
    TableColumn("PHASE", lambda run: run.phase),
    TableColumn("REASON", lambda run: run.reason),
    TableColumn("SCHEDULED", lambda run: run.scheduled_time),
    TableColumn("DURATION", lambda run: duration_of(run)),
]
_ATTEMPT_COLUMNS: list[TableColumn[AttemptRecord]] = [
    TableColumn("ATTEMPT", lambda attempt: attempt.number),
    TableColumn("SHARD", lambda attempt: attempt.shard),
    TableColumn("PHASE", lambda attempt: attempt.phase),
    TableColumn("REASON", lambda attempt: attempt.reason),
    TableColumn("EXIT", lambda attempt: attempt.exit_code),
    TableColumn("DURATION", lambda attempt: elapsed(attempt.start_time, attempt.finish_time)),
    TableColumn("POD", lambda attempt: attempt.worker_pod or attempt.pod_name),
    TableColumn("NODE", lambda attempt: attempt.node, wide=True),
    TableColumn("RAISED MEMORY", lambda attempt: attempt.memory, wide=True),
    TableColumn("PROGRESS", lambda attempt: percent(attempt.progress), wide=True),
    TableColumn("MESSAGE", lambda attempt: attempt.message, wide=True),
]
_MESSAGE_COLUMNS: list[TableColumn[MessageRecord]] = [
    TableColumn("TIME", lambda message: message.time),
    TableColumn("MESSAGE", lambda message: message.text),
]


@asynccontextmanager
async def warning_of_outage(rota: AsyncClient) -> AsyncIterator[None]:
    """Says so first if Rota is not acting, and then gives the reads in the block only a short time."""
    if problem := await rota.operator_problem():
        print_stderr(f"rota: Rota is not acting, because {problem}")
    try:
        async with asyncio.timeout(_PATIENCE_IN_OUTAGE_SECONDS if problem else None):
            yield
    except TimeoutError:
        fail("its records cannot be read at present")


async def show(rota: AsyncClient, reference: str, output: Format) -> None:
    kind, name = selection.split_reference(reference, _KINDS)
    if split_reference(name)[1]:
        # Only history knows the ids of runs.
        if kind is None:
            with suppress(NotFoundError, ForbiddenError):
                return await _show_by_kind(rota, "JobFlowRun", name, output)
        return await _show_by_kind(rota, kind or "JobRun", name, output)
    try:
        body = await selection.find_object(rota, reference, _KINDS)
    except (NotFoundError, ForbiddenError):
        # An object that has been deleted from the cluster may still be in history.
        for candidate in (
            known_kind for known_kind in _KINDS if known_kind != "JobSchedule" and kind in (None, known_kind)
        ):
            with suppress(NotFoundError, ForbiddenError):
                return await _show_by_kind(rota, candidate, name, output)
        raise
    kind, name = target_of(body) if body["kind"] == "JobSchedule" else (body["kind"], name)
    return await _show_by_kind(rota, kind, name, output)


async def _show_by_kind(rota: AsyncClient, kind: str, name: str, output: Format) -> None:
    if kind == "JobFlowRun":
        cycles.show(await rota.cycle(name), output)
    elif kind == "JobRun":
        await _show_run(rota, await rota.run(name), output)
    else:
        await _show_job(rota, "JobFlow" if kind == "JobFlow" else "Job", name, output)


async def _show_job(rota: AsyncClient, kind: WorkKind, name: str, output: Format) -> None:
    job, statistics = await rota.job(name, kind=kind, recent=5), await rota.statistics(name, kind=kind)
    if output in MACHINE_FORMATS:
        return print_json(as_json(job) | {"statistics": as_json(statistics)}, output)
    skip = next(iter(job.skips), None)
    fields = {
        kind: f"{job.name} ({job.display_name})" if job.display_name else job.name,
        "State": state_of(job),
        "Problem": job.problem or job.set_aside,
        "Paused": _describe_pause(job.pause),
        "Running": f"{job.running} ({job.cannot_start} cannot start)" if job.cannot_start else job.running,
        "Queued": f"{job.queued} ({job.waiting_message})" if job.waiting_message else job.queued,
        "Raised memory": job.memory,
        "Last success": full_time(job.last_success_time),
        "Last skip": skip and f"{full_time(skip.last_time)}: {skip.reason}, {skip.count} in a row",
    }
    print_fields(fields | _statistics_fields(statistics))
    print_section(job.schedules, _SCHEDULE_COLUMNS)
    return print_section(job.recent, _RECENT_RUN_COLUMNS)


def _statistics_fields(statistics: Statistics) -> dict[str, object]:
    results = ", ".join(f"{count} {phase}" for phase, count in statistics.phases.items())
    times = {
        "median": statistics.median_seconds,
        "p95": statistics.p95_seconds,
        "longest": statistics.longest_seconds,
    }
    return {
        "Results": statistics.since
        and f"{results} since {show_time(statistics.since)}; {statistics.retried} retried",
        "Duration": ", ".join(
            f"{name} {duration(value)}" for name, value in times.items() if value is not None
        ),
        "Median wait": duration(statistics.median_wait_seconds),
    }


def _describe_prestart(prestart: PrestartRecord | None) -> str:
    if prestart is None:
        return ""
    if prestart.reason:
        return f"{prestart.state} ({prestart.reason}): {prestart.message}"
    return f"{prestart.state}: {prestart.ready_pods} of {prestart.pods} held pods ready"


def _describe_pause(pause: PauseRecord | None, prefix: str = "") -> str | None:
    if pause is None:
        return None
    by, reason = f" by {pause.by}" if pause.by else "", f": {pause.reason}" if pause.reason else ""
    return f"{prefix}until {show_time(pause.until)}{by}{reason}"


async def _show_run(rota: AsyncClient, run: RunDetail, output: Format) -> None:
    messages = await rota.messages(run.reference) if run.attempts else []
    if output in MACHINE_FORMATS:
        ran = await rota.template(run.reference) if run.attempts else TemplateRecord()
        if ran.unavailable:
            print_stderr(f"(the template is left out, because {ran.unavailable})")
        setup = ran.model_dump(mode="json", exclude_none=True, exclude={"unavailable"})
        return print_json(as_json(run) | setup | {"messages": list(map(as_json, messages))}, output)
    print_fields(
        {
            "Run": typed_name(run),
            "Job": run.job,
            **run_fields(run),
            "Runs ahead": run.ahead,
            "Waits for pool": run.pool,
            "Ahead in pool": run.ahead_in_pool,
        }
    )
    print_section(run.attempts[-_LATEST_ROWS:], _ATTEMPT_COLUMNS, output)
    shown = [_shortened(message) for message in messages[-_LATEST_ROWS:]]
    print_section(shown, _MESSAGE_COLUMNS)
    if any(attempt.log_removed for attempt in run.attempts):
        print_stderr(f"A log, with its messages, {LOG_REMOVED}")
    if shown != messages or len(run.attempts) > _LATEST_ROWS:
        print_stderr(
            f"This is shortened. For all {len(run.attempts)} attempts and {len(messages)} messages, add -o yaml"
        )
    return None


def _shortened(message: MessageRecord) -> MessageRecord:
    if len(message.text) <= _LONGEST_MESSAGE:
        return message
    return message.model_copy(update={"text": f"{message.text[:_LONGEST_MESSAGE]}…"})


def show_explanation(explanation: Explanation, output: Format, *, context: str | None) -> None:
    if output in MACHINE_FORMATS:
        return print_json(as_json(explanation), output)
    # A suggested command must reach the same cluster when the user pastes it.
    same_cluster = f" --context {shlex.quote(context)}" if context else ""
    hints = ["Try:", *(f"  {hint}{same_cluster}" for hint in explanation.hints)] if explanation.hints else []
    blocks = [
        [_wrap_first_line(explanation.summary)],
        list(map(_wrap_first_line, explanation.details)),
        hints,
        [f"In the console: {explanation.link}"] if explanation.link else [],
    ]
    return typer.echo("\n\n".join("\n".join(block) for block in blocks if block))


def _wrap_first_line(text: str) -> str:
    head, *quoted = map(printable, text.split("\n"))
    if sys.stdout.isatty():
        width = min(110, shutil.get_terminal_size().columns)
        head = textwrap.fill(head, width, break_on_hyphens=False, break_long_words=False)
    return "\n".join([head, *quoted])
