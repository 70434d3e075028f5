"""Carries out `rota next`, which shows a schedule's upcoming runs."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice

import typer

from rota.cli.common import EXIT_FAILURE, Format, print_stderr, printable
from rota.cli.handlers import manifests, selection
from rota.cli.handlers.output import MACHINE_FORMATS, print_json, relative_time
from rota.client import AsyncClient, InvalidError, NotFoundError, Target
from rota.client.schedules import Schedule
from rota.client.times import read_time, show_time
from rota.kube.api import Json
from rota.policy.jobs.pauses import in_force, read_pause, why_paused
from rota.resources.errors import SpecError

ScheduleOrError = Schedule | InvalidError
"""Errors are kept as values, so that one invalid schedule does not hide the others."""


def expression_dialect(text: str) -> str | None:
    """Returns "cron" or "quartz" if the text is an expression, or None if it is a name.

    The two cannot be confused, because no object's name contains a space, @ or *.
    """
    fields = [word for word in text.split() if not word.startswith(("CRON_TZ=", "TZ="))]
    if text.strip().startswith("@") or len(text.split()) > 1 or "*" in text:
        return "quartz" if len(fields) > 5 else "cron"
    return None


def from_expression(expressions: Mapping[str, str], zone: str | None) -> ScheduleOrError:
    spec = {"jobName": "any", **expressions, **({"timeZone": zone} if zone else {})}
    return Schedule.of({"metadata": {"namespace": "", "name": ""}, "spec": spec}, {})


def from_files(paths: Sequence[str], name: str | None, namespace: str | None) -> list[ScheduleOrError]:
    found, outcomes = manifests.read_manifests(paths), list[ScheduleOrError]()
    for manifest in manifests.of_kind(
        found, "JobSchedule", name and selection.plain_name(name, "JobSchedule")
    ):
        metadata = {"namespace": namespace or "default"} | manifest.body["metadata"]
        calendars = {
            calendar.name: calendar.body["spec"]
            for calendar in found
            if calendar.kind == "JobCalendar"
            and calendar.body["metadata"].get("namespace", metadata["namespace"]) == metadata["namespace"]
        }
        try:
            outcomes.append(Schedule.of(manifest.body | {"metadata": metadata}, calendars))
        except SpecError as error:
            hint = "; give its file with another -f" if error.field == "calendars" else ""
            outcomes.append(InvalidError(f"{manifest}: {error}{hint}"))
    return outcomes


async def from_cluster(
    target: Target, name: str | None, selector: str, namespace: str | None
) -> list[ScheduleOrError]:
    selection.reject_name_with_selector(name, selector, namespace is not None)
    async with AsyncClient.connect(target) as rota:
        if name:
            found = await selection.find_schedules(rota, name)
        elif not (found := await rota.find("JobSchedule", selector=selector, namespace=namespace)):
            raise NotFoundError("there is no JobSchedule to show; give a name, an expression or -f FILE")
        return [await _compile(rota, body) for body in found]


async def _compile(rota: AsyncClient, body: Json) -> ScheduleOrError:
    try:
        return await rota.compile(body)
    except InvalidError as error:
        return InvalidError(f"JobSchedule {body['metadata']['name']}: {error}")


def show(outcomes: Sequence[ScheduleOrError], after: str | None, count: int, output: Format) -> None:
    previews = [_preview(outcome, after, count) for outcome in outcomes if isinstance(outcome, Schedule)]
    if output in MACHINE_FORMATS:
        items = [preview | {"times": [time.isoformat() for time in preview["times"]]} for preview in previews]
        print_json({"items": items}, output)
    elif previews:
        qualified = len({preview.get("namespace") for preview in previews}) > 1
        typer.echo(
            "\n\n".join(
                "\n".join(map(printable, _format_preview(preview, qualified))) for preview in previews
            )
        )
    for error in (errors := [outcome for outcome in outcomes if isinstance(outcome, InvalidError)]):
        print_stderr(f"rota: {error}")
    if errors:
        raise typer.Exit(EXIT_FAILURE)


def _preview(schedule: Schedule, after: str | None, count: int) -> Json:
    timetable, metadata, now = schedule.timetable, schedule.body["metadata"], datetime.now(UTC)
    start = now if after is None else read_time(after, timetable.zone, now, ahead=True).first
    annotations = metadata.get("annotations")
    pause = (
        in_force(read_pause({key: str(value) for key, value in annotations.items()}), start)
        if isinstance(annotations, dict)
        else None
    )
    remark = "Suspended: none of these runs while suspend is true" if schedule.spec.suspend else None
    if pause and pause.unreadable is None:
        start = pause.until - timedelta(microseconds=1)
    preview = {
        **{field: metadata[field] for field in ("namespace", "name")},
        "summary": timetable.summary,
        "note": remark or (pause and why_paused(pause).message),
    }
    times = [time.astimezone(timetable.zone) for time in islice(timetable.runs_after(start), count)]
    return {field: value for field, value in preview.items() if value} | {"times": times}


def _format_preview(preview: Json, qualified: bool) -> list[str]:
    name = f"{preview['namespace']}/{preview['name']}" if qualified else preview.get("name")
    times = [
        f"  {time:%a} {show_time(time, time.tzinfo)}   {relative_time(time)}" for time in preview["times"]
    ]
    head = f"{name}: {preview['summary']}" if name else preview["summary"]
    return [head, *([preview["note"]] if "note" in preview else []), *(times or ["  No run is coming."])]
