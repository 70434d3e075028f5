"""Carries out `rota trigger token` and `rota trigger test`."""

import hashlib
import secrets
from collections.abc import Sequence

import typer

from rota.cli.common import EXIT_USAGE, Format, fail, print_stderr
from rota.cli.handlers import manifests, selection
from rota.cli.handlers.output import print_json
from rota.client import AsyncClient, InvalidError, NotFoundError, Target
from rota.client.objects import check_parameters, target_of
from rota.kube.api import Json
from rota.model.custom_object import Name
from rota.policy.triggers.events import MAX_BODY_BYTES, event_from_request
from rota.policy.triggers.expressions import parse_trigger
from rota.policy.triggers.requests import RunRequest
from rota.resources.base import parse
from rota.resources.trigger import JobTriggerSpec


async def make_token(target: Target, reference: str | None) -> None:
    token = f"rota_{secrets.token_urlsafe(32)}"
    digest = hashlib.sha256(token.encode()).hexdigest()
    if reference:
        async with AsyncClient.connect(target) as rota:
            await rota.set_trigger_token(selection.plain_name(reference, "JobTrigger"), digest)
    typer.echo(f"token: {token}\ntokenSha256: {digest}")
    print_stderr("Give the token to the sender now. Rota keeps only its digest.")


async def try_event(
    target: Target,
    reference: str | None,
    path: str,
    headers: Sequence[str],
    files: Sequence[str],
    output: Format,
) -> None:
    name = reference and selection.plain_name(reference, "JobTrigger")
    trigger, job = _from_files(files, name) if files else await _from_cluster(target, name)
    spec = parse_trigger(trigger["spec"])
    if len(content := manifests.read_bytes(path)) > MAX_BODY_BYTES:
        fail("the event is over 1 MiB, so the gateway would answer 413")
    namespace = trigger["metadata"].get("namespace") or target.namespace or "default"
    event = event_from_request(content, map(_header, headers), spec.http)
    request = RunRequest(Name(namespace, trigger["metadata"]["name"]), spec, event)
    if not request.is_wanted:
        cause = "this event is GitHub's ping" if event.is_ping else "when is false for this event"
        typer.echo(f"{cause}, so it would start nothing")
        return
    run = request.as_object()
    if job:
        check_parameters(job, run["spec"].get("parameters", {}))
    else:
        print_stderr(f"note: the {' '.join(spec.target)} was not found, so the parameters are not checked")
    print_json(run, output)


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        fail(f'"{text}" is not a header; write it like "Idempotency-Key: 42"', EXIT_USAGE)
    return name.strip(), value.strip()


def _only(triggers: Sequence[Json]) -> Json:
    if not triggers:
        raise NotFoundError("there is no JobTrigger in this namespace")
    if len(triggers) > 1:
        raise InvalidError(
            f"name one of the triggers: {', '.join(body['metadata']['name'] for body in triggers)}"
        )
    return triggers[0]


def _from_files(paths: Sequence[str], name: str | None) -> tuple[Json, Json | None]:
    found = manifests.read_manifests(paths)
    trigger = _only([manifest.body for manifest in manifests.of_kind(found, "JobTrigger", name)])
    target = parse(JobTriggerSpec, trigger["spec"]).target
    return trigger, next(
        (manifest.body for manifest in found if (manifest.kind, manifest.name) == target), None
    )


async def _from_cluster(target: Target, name: str | None) -> tuple[Json, Json | None]:
    async with AsyncClient.connect(target) as rota:
        trigger = await rota.get("JobTrigger", name) if name else _only(await rota.find("JobTrigger"))
        return trigger, await rota.look_up(*target_of(trigger))
