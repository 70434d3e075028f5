"""Prints tables in kubectl's style, JSON and YAML. Colour is used only on a terminal."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, TypeVar

import typer

from rota.cli.common import Format, print_stderr, printable
from rota.client.objects import describe_event
from rota.client.times import show_distance, show_time
from rota.model.outputs import as_text
from rota.model.records import Record, RunMark, RunRecord
from rota.resources.durations import show_seconds

T = TypeVar("T")
R = TypeVar("R", bound=Record)

MACHINE_FORMATS = (Format.JSON, Format.YAML)

_COLOURS = {
    "Succeeded": "green",
    "Warning": "yellow",
    "Failed": "red",
    "Running": "cyan",
    "Stopped": "magenta",
}


@dataclass(frozen=True)
class TableColumn(Generic[T]):
    heading: str
    cell: Callable[[T], object]
    wide: bool = False


def print_json(value: Mapping[str, Any], output: Format) -> None:
    if output is Format.YAML:
        # The importers are slow to import, and only this format needs them.
        from rota.importers import write_yaml

        text = write_yaml([value])
    else:
        text = json.dumps(value, indent=2, ensure_ascii=False)
    typer.echo(text.rstrip("\n"))


def as_json(record: Record) -> dict[str, Any]:
    return record.model_dump(mode="json", exclude_none=True)


def print_list(
    records: Sequence[R],
    columns: Sequence[TableColumn[R]],
    output: Format,
    *,
    name: Callable[[R], str],
    empty: str,
) -> None:
    if output in MACHINE_FORMATS:
        print_json({"items": list(map(as_json, records))}, output)
    elif not records:
        print_stderr(empty)
    elif output is Format.NAME:
        typer.echo("\n".join(map(name, records)))
    else:
        print_table(records, columns, output)


def print_table(rows: Iterable[T], columns: Sequence[TableColumn[T]], output: Format = Format.TABLE) -> None:
    shown = [column for column in columns if output is Format.WIDE or not column.wide]
    _print_aligned(
        [
            [column.heading for column in shown],
            *([_format_cell(column.cell(row)) for column in shown] for row in rows),
        ]
    )


def print_section(
    rows: Sequence[T], columns: Sequence[TableColumn[T]], output: Format = Format.TABLE
) -> None:
    if rows:
        typer.echo()
        print_table(rows, columns, output)


def print_fields(fields: Mapping[str, object]) -> None:
    _print_aligned(
        [[f"{name}:", _format_cell(value)] for name, value in fields.items() if value not in (None, "", {})]
    )


def _print_aligned(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)]
    lines = (
        "".join(_coloured(cell) + " " * (width - len(cell)) for cell, width in zip(row, widths, strict=True))
        for row in rows
    )
    typer.echo("\n".join(line.rstrip() for line in lines))


def _coloured(cell: str) -> str:
    return (
        typer.style(cell, fg=_COLOURS[cell]) if cell in _COLOURS and not os.environ.get("NO_COLOR") else cell
    )


def _format_cell(value: object) -> str:
    if isinstance(value, datetime):
        return show_time(value)
    if isinstance(value, dict):
        value = " ".join(f"{name}={as_text(item)}" for name, item in value.items())
    return "-" if value in (None, "") else printable(str(value))


def relative_time(moment: datetime | None) -> str | None:
    return show_distance(moment, datetime.now(UTC)) if moment else None


def full_time(moment: datetime | None) -> str | None:
    return f"{show_time(moment)} ({relative_time(moment)})" if moment else None


def duration(seconds: float | None) -> str | None:
    return None if seconds is None else show_seconds(seconds)


def elapsed(start: datetime | None, finish: datetime | None) -> str | None:
    return duration(((finish or datetime.now(UTC)) - start).total_seconds()) if start else None


def duration_of(run: RunMark) -> str | None:
    """A cycle's waits for repairs are left out."""
    start = run.start_time and run.start_time + timedelta(seconds=run.repair_wait_seconds)
    return elapsed(start, run.finish_time)


def percent(progress: int | None) -> str | None:
    return None if progress is None else f"{progress // 10}%"


def result_symbols(runs: Sequence[RunMark]) -> str:
    """Returns one character for each run's result, oldest first."""
    signs = {"Succeeded": "+", "Warning": "!", "Failed": "x", "Stopped": "s", "Skipped": "s"}
    return "".join(signs.get(run.phase, ">") for run in reversed(runs))


def run_fields(run: RunRecord) -> dict[str, object]:
    """Returns the fields that the details of a run and of a cycle have in common."""
    return {
        "Phase": run.phase,
        "Reason": run.reason,
        "Message": run.message,
        "Progress": percent(run.progress),
        "Schedule": run.schedule,
        "Task": run.task and f"{run.task} of the cycle {run.flow_run}",
        "Requested by": run.requested_by,
        "Event": describe_event(run),
        "Stopped by": run.stopped_by,
        "Group": None if run.group == "default" else run.group,
        "Priority": run.priority or None,
        "Worker pod": run.worker_pod,
        "Scheduled": full_time(run.scheduled_time),
        "Started": full_time(run.start_time),
        "Finished": full_time(run.finish_time),
        "Expected to finish": full_time(run.expected_finish_time),
        "Deadline": full_time(run.deadline),
        "Duration": duration_of(run),
        "Parameters": run.parameters,
        "Defaults": getattr(run, "defaults", None),
        "Outputs": run.outputs,
    }
