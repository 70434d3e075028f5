"""Carries out `rota import cronjob --verify`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import typer

from rota.cli.common import fail, printable
from rota.client import AsyncClient, Target
from rota.client.schedules import Schedule
from rota.client.times import show_time
from rota.cutover.verify import DUE_TIMES_COMPARED, Difference, cronjob_timetable, differences
from rota.importers import convert_cronjobs
from rota.importers.conversion import errors_at
from rota.importers.manifests import name_of, objects_in
from rota.kube.api import Json

_SHOWN_DIFFERENCES = 10


async def rota_objects_beside(target: Target, cronjobs: Sequence[Json]) -> list[Json]:
    """Returns the JobSchedules and JobCalendars in the namespaces of these CronJobs."""
    async with AsyncClient.connect(target) as rota:
        return [
            body
            for namespace in {cronjob["metadata"]["namespace"] for cronjob in cronjobs}
            for kind in ("JobSchedule", "JobCalendar")
            for body in await rota.find(kind, namespace=namespace)
        ]


def verify(documents: Sequence[Any], default_namespace: str) -> None:
    """Compares each CronJob with the JobSchedule of its name, or else with the one that the import would print."""
    converted = convert_cronjobs(documents).objects
    given = [body for document in documents for body in objects_in(document)]
    by_key = {
        (body["kind"], body["metadata"].get("namespace") or default_namespace, body["metadata"]["name"]): body
        for body in (*converted, *given)
        if name_of(body)
    }
    now, differing = datetime.now(UTC), 0
    for (kind, namespace, name), cronjob in by_key.items():
        if kind == "CronJob":
            with errors_at(f"JobSchedule {namespace}/{name}"):
                found = differences(cronjob, _schedule(by_key, namespace, name), now)
            _print(f"{namespace}/{name}", cronjob, found)
            differing += bool(found)
    if differing:
        fail(f"the due times differ for {differing} CronJob{'s' if differing > 1 else ''}")


def _schedule(by_key: Mapping[tuple[str, str, str], Json], namespace: str, name: str) -> Schedule | None:
    if (body := by_key.get(("JobSchedule", namespace, name))) is None:
        return None
    calendars = {
        key[2]: calendar.get("spec", {})
        for key, calendar in by_key.items()
        if key[:2] == ("JobCalendar", namespace)
    }
    return Schedule.of({"spec": {}} | body | {"metadata": {"namespace": namespace, "name": name}}, calendars)


def _print(name: str, cronjob: Json, found: Sequence[Difference]) -> None:
    timetable = cronjob_timetable(cronjob)
    if not found:
        same = f"the next {DUE_TIMES_COMPARED} due times are the same" if timetable else "neither is ever due"
        typer.echo(printable(f"{name}: {same}"))
        return
    typer.echo(printable(f"{name}: the due times differ"))
    for difference in found[:_SHOWN_DIFFERENCES]:
        time = show_time(difference.time, timetable.zone if timetable else UTC)
        typer.echo(f"  {time}  only the {difference.only_in}")
    if len(found) > _SHOWN_DIFFERENCES:
        typer.echo(f"  and {len(found) - _SHOWN_DIFFERENCES} more")
