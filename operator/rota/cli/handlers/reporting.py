"""Prints the report, the audit, and the lines that a search of logs has found."""

import shlex
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from datetime import datetime
from itertools import groupby

import typer

from rota.cli.common import EXIT_FAILURE, Format, print_stderr, printable
from rota.cli.handlers import selection
from rota.cli.handlers.listing import read_pages, truncate
from rota.cli.handlers.output import (
    MACHINE_FORMATS,
    TableColumn,
    as_json,
    print_json,
    print_list,
    relative_time,
)
from rota.client import AsyncClient, AuditRecord, ForbiddenError, NotFoundError, Page, Report, ReportRow
from rota.client.log_search import RunFilter
from rota.client.times import show_time
from rota.client.why.explanation import counted
from rota.model.on_call_records import JobName, Topic
from rota.model.run_references import split_reference

_HEADINGS: dict[Topic, str] = {
    "AtRisk": "Deadlines at risk",
    "Approval": "Waiting for an approval",
    "Repair": "Waiting for a repair",
    "Failed": "Failures, by cause",
    "Stuck": "Stuck",
    "Late": "Late",
    "Skipped": "Skipped",
    "NotReady": "Not ready",
    "Slower": "Slower than in the week before",
}
_AUDIT_COLUMNS: list[TableColumn[AuditRecord]] = [
    TableColumn("TIME", lambda entry: entry.time),
    TableColumn("NAMESPACE", lambda entry: entry.job.namespace),
    TableColumn("BY", lambda entry: entry.requested_by),
    TableColumn("VERIFIED", lambda entry: entry.requested_by and ("yes" if entry.verified else "no")),
    TableColumn("ACTION", lambda entry: entry.action),
    TableColumn("OBJECT", lambda entry: _object_of(entry)),
    TableColumn("DETAIL", lambda entry: entry.detail),
    TableColumn("REASON", lambda entry: entry.reason),
]


def print_report(report: Report, output: Format, *, all_namespaces: bool, context: str | None) -> None:
    if output in MACHINE_FORMATS:
        print_json(as_json(report), output)
        return
    # A suggested command must reach the same cluster when the user pastes it.
    same_cluster = f" --context {shlex.quote(context)}" if context else ""
    blocks = []
    for topic, rows in groupby(report.items, lambda row: row.topic):
        lines = [_HEADINGS[topic]]
        for row in rows:
            lines += [
                f"  {row.summary}",
                f"    {_extent(row, all_namespaces)}",
                f"    {row.command}{same_cluster}",
            ]
        blocks.append("\n".join(map(printable, lines)))
    typer.echo("\n\n".join(blocks) or f"Nothing needs you since {show_time(report.since)}.")
    if report.omitted_rows:
        print_stderr(
            f"({counted(report.omitted_rows, 'more row')} did not fit; ask about one namespace or a shorter time)"
        )
    if report.unread_failures:
        print_stderr(
            f"({counted(report.unread_failures, 'earlier failure')} of the Jobs that failed most are not counted)"
        )


def _extent(row: ReportRow, all_namespaces: bool) -> str:
    names = ", ".join(_job_name(job, all_namespaces) for job in row.jobs)
    others = f" and {row.job_count - len(row.jobs)} more" if row.job_count > len(row.jobs) else ""
    noun = "due time" if row.topic == "Skipped" and row.run is None else "run"
    amount = (
        f"{'at least ' if row.count_is_partial else ''}{counted(row.count, noun)} of "
        if row.count > 1
        else ""
    )
    latest = f"the latest is {row.run.name}" if row.run and row.topic == "Failed" else None
    return "; ".join(filter(None, (f"{amount}{names}{others}", latest, relative_time(row.time))))


def _job_name(job: JobName, with_namespace: bool) -> str:
    return f"{job.namespace}/{job.name}" if with_namespace else job.name


async def print_audit(
    read: Callable[..., Awaitable[Page[AuditRecord]]], limit: int, output: Format, *, all_namespaces: bool
) -> None:
    entries = truncate(await read_pages(read, limit), limit)
    columns = [column for column in _AUDIT_COLUMNS if all_namespaces or column.heading != "NAMESPACE"]
    print_list(entries, columns, output, name=_object_of, empty="Nothing was done in that time.")


def _object_of(entry: AuditRecord) -> str:
    return f"{entry.kind.lower()}/{entry.name}"


async def runs_meant_by(rota: AsyncClient, reference: str | None) -> RunFilter:
    """Returns the filter for the runs of a Job, a schedule, a flow or a cycle, or for one run."""
    if reference is None:
        return {}
    kind, name = selection.split_reference(
        reference, ("Job", "JobFlow", "JobSchedule", "JobRun", "JobFlowRun")
    )
    if kind not in ("JobRun", "JobFlowRun") and not split_reference(name)[1]:
        try:
            source = await selection.history_source(rota, reference)
            return (
                {"flow": source.name}
                if source.kind == "JobFlow"
                else {"job": source.name, "schedule": source.schedule}
            )
        except NotFoundError:
            if kind:
                raise
    if kind != "JobRun":
        with suppress(*(() if kind else (NotFoundError, ForbiddenError))):
            return {"cycle": (await rota.cycle(name)).name}
    return {"run": name}


async def print_matches(
    rota: AsyncClient, pattern: str, only: RunFilter, since: datetime | None, namespace: str | None
) -> None:
    """Prints each line after the name of its run. As grep does, it exits with 1 if there is none."""
    found = False
    async with aclosing(rota.search_logs(pattern, since=since, namespace=namespace, **only)) as matches:
        async for match in matches:
            place = f"{match.run.job.namespace}/" if namespace else ""
            attempt = f" (attempt {match.attempt})" if match.attempt > 1 else ""
            shard = f" (shard {match.shard})" if match.shard else ""
            typer.echo(printable(f"{place}{match.run.name}{attempt}{shard}: {match.line}"))
            found = True
    if not found:
        print_stderr(f"No line matches{f' in the runs since {show_time(since)}' if since else ''}.")
        raise typer.Exit(EXIT_FAILURE)
