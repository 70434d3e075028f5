"""Carries out `rota notify test` and `rota notify send`."""

import os

import typer
from pydantic import ValidationError

from rota.cli.common import EXIT_FAILURE, EXIT_USAGE, Target, fail, printable
from rota.cli.handlers import selection
from rota.client import AsyncClient
from rota.client.times import read_duration
from rota.model.job_records import DeliveryRecord
from rota.model.records import WorkKind
from rota.resources.values import JOB_DESTINATION, NOTIFICATION_PARAMETER

_URLS_VARIABLE = "APPRISE_URLS"
_SEND_SECONDS = 300


async def test(target: Target, name: str, timeout: str) -> None:
    seconds = read_duration(timeout).total_seconds()
    async with AsyncClient.connect(target) as rota:
        body = await selection.find_object(rota, name, selection.WORK_KINDS)
        kind: WorkKind = body["kind"]
        name = body["metadata"]["name"]
        deliveries = await rota.test_notifications(name, kind=kind, timeout=seconds)
        if not deliveries:
            fail(f"the {kind} {name} notifies nobody; add notify to its spec")
        arrived = [await _report(rota, delivery, seconds) for delivery in deliveries]
    if not all(arrived):
        raise typer.Exit(EXIT_FAILURE)


async def _report(rota: AsyncClient, delivery: DeliveryRecord, seconds: float) -> bool:
    """Prints what became of the notification, and returns whether it has arrived."""
    arrived = bool(delivery.delivered)
    outcome = "delivered" if arrived else f"not delivered: {delivery.detail}"
    if arrived and delivery.receiver.startswith(JOB_DESTINATION):
        run = await rota.wait(delivery.detail, timeout=seconds)
        arrived = run.phase.successful
        outcome = f"the run {run.name} ended as {run.phase}" + (
            "" if arrived else f"; see rota why run/{run.name}"
        )
    typer.echo(printable(f"{delivery.receiver}: {outcome}"))
    return arrived


async def send(*, details: bool) -> None:
    from rota.receivers import DeliveryError
    from rota.receivers.apprise_urls import AppriseReceiver
    from rota.receivers.definitions import AppriseDefinition
    from rota.receivers.notification import from_cloud_event

    try:
        definition = AppriseDefinition(urls=os.environ.get(_URLS_VARIABLE, "").split())
    except ValidationError:
        fail(
            f"{_URLS_VARIABLE} must have Apprise URLs, with spaces between them, such as slack://…",
            EXIT_USAGE,
        )
    try:
        notification = from_cloud_event(os.environ.get(NOTIFICATION_PARAMETER, ""))
    except ValueError as error:
        fail(f"{NOTIFICATION_PARAMETER} {error}; run this in a Job that a notify rule names", EXIT_USAGE)
    receiver = AppriseReceiver(definition, (), has_details=details)
    receiver.timeout = _SEND_SECONDS
    try:
        await receiver.deliver(notification)
    except DeliveryError as error:
        fail(str(error))
    typer.echo(printable(f"Sent {notification.event} for the {notification.kind} {notification.name}"))
