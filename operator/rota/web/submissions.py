"""The routes that submit, await and change a worker's runs without the API server."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

from aiohttp import web
from pydantic_core import to_json

from rota.kube.api import Json
from rota.kube.reviews import Permission
from rota.model.custom_object import Name
from rota.model.outputs import value_of
from rota.model.submission import AwaitedRuns, RunChange, RunResult, Submission, SubmissionError
from rota.resources import patterns
from rota.store.reading import runs
from rota.store.reading.scope import JobScope
from rota.store.run_watches import RunWatch
from rota.store.session import Session
from rota.web.bodies import json_answer, parse_body, read_body
from rota.web.leader_desk import LeaderDesk, NotLeaderError
from rota.web.read.endpoint import LINES_OF_JSON
from rota.web.services import SERVICES, Services, authenticated_user, refusal
from rota.web.streaming import streaming

T = TypeVar("T")

_ROOT = "/api/v1/namespaces/{namespace}"
_MAX_BODY_BYTES = 2**20
_SMALL_BODY_BYTES = 4096
_RUNS_AT_ONCE = 200
_NAME = re.compile(patterns.OBJECT_NAME)

routes = web.RouteTableDef()


@routes.post(f"{_ROOT}/jobs/{{name}}/submit")
async def submit(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    namespace, user = await _authorize(request, "create")
    async with services.submissions.place(namespace):
        submission = parse_body(Submission, await read_body(request, _MAX_BODY_BYTES))
        if submission.wait_seconds:
            await _authorize(request, "get")
        desk = _desk(services)
        try:
            names = await desk.submit(Name(namespace, request.match_info["name"]), submission, user)
        except SubmissionError as error:
            return json_answer({"message": str(error)}, error.status)
    finished: list[RunResult] = []
    until = time.monotonic() + submission.wait_seconds
    # A caller for whom there is no place to wait gets the names now, and asks again for the results.
    if submission.wait_seconds and services.waiting_calls.has_room(namespace):
        async with services.waiting_calls.place(namespace):
            with desk.watches.watch(namespace, names) as watch:
                await _add_earlier_results(services, desk, namespace, watch)
                while runs_now := await watch.take(until - time.monotonic()):
                    finished += runs_now
    return json_answer({"names": names, "finished": list(map(_result_of, finished))})


@routes.post(f"{_ROOT}/results")
async def wait_for_results(request: web.Request) -> web.StreamResponse:
    services = request.app[SERVICES]
    namespace, _ = await _authorize(request, "get")
    is_small = (request.content_length or _MAX_BODY_BYTES) <= _SMALL_BODY_BYTES
    async with (services.waiting_calls if is_small else services.long_waits).place(namespace):
        awaited = parse_body(AwaitedRuns, await read_body(request, _MAX_BODY_BYTES))
        desk = _desk(services)
        until = time.monotonic() + awaited.wait_seconds
        with desk.watches.watch(namespace, awaited.names) as watch:
            response = web.StreamResponse(headers={"Content-Type": LINES_OF_JSON})
            async with streaming(request, response) as write:
                unchecked = iter(list(watch.unfinished))
                while names := list(islice(unchecked, _RUNS_AT_ONCE)):
                    unknown = await _add_earlier_results(services, desk, namespace, watch, names)
                    await write(_line(await watch.take(0), unknown))
                while finished := await watch.take(until - time.monotonic()):
                    await write(_line(finished))
    return response


@routes.post(f"{_ROOT}/runs/{{name}}/change")
async def change_run(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    name = request.match_info["name"]
    namespace, user = await _authorize(request, "patch", name)
    async with services.run_changes.place(namespace):
        change = parse_body(RunChange, await read_body(request, _SMALL_BODY_BYTES))
        desk = _desk(services)
        run = await _read(services, namespace, partial(runs.named, reference=name))
        if not (run and run["database_only"]):
            raise refusal(
                web.HTTPNotFound, f'there is no run "{name}" without a JobRun; change its JobRun instead'
            )
        return json_answer({"unfinished": await desk.change_run(run["key"], change, user)})


async def _authorize(request: web.Request, verb: str, name: str = "") -> tuple[str, str]:
    """Return the namespace and the user, who must have this right on JobRuns there."""
    user = await authenticated_user(request)
    for part, value in request.match_info.items():
        if len(value) > 253 or not _NAME.fullmatch(value):
            raise refusal(
                web.HTTPBadRequest, f"{part}: must be lower-case letters, digits, - and ., at most 253"
            )
    namespace = request.match_info["namespace"]
    permission = Permission(verb, "jobruns")
    if not await request.app[SERVICES].callers.allows(user, permission, namespace, name):
        raise refusal(
            web.HTTPForbidden, f"{user['username']} may not {permission} in the namespace {namespace}"
        )
    return namespace, user["username"]


def _desk(services: Services) -> LeaderDesk:
    if (desk := services.desk()) is None:
        raise NotLeaderError
    return desk


async def _add_earlier_results(
    services: Services, desk: LeaderDesk, namespace: str, watch: RunWatch, names: Sequence[str] | None = None
) -> list[str]:
    """Add the runs that had finished before the watch began, and return the names that no run has."""
    wanted = [name for name in names or list(watch.unfinished) if name in watch.unfinished]
    found = {name: RunResult.of(run) for name in wanted if (run := desk.remembered_run(namespace, name))}
    if others := [name for name in wanted if name not in found]:
        stored = await _read(services, namespace, partial(runs.results_of_names, names=others))
        found |= {result.name: result for result in stored or ()}
    for result in found.values():
        if result.phase.finished:
            watch.add(result)
    unknown = [name for name in others if name not in found and name in watch.unfinished]
    watch.unfinished.difference_update(unknown)
    return unknown


async def _read(
    services: Services, namespace: str, query: Callable[[Session, JobScope], Awaitable[T]]
) -> T | None:
    """Run a query on the namespace's Jobs. Return None if there is no such namespace."""
    if (current := await services.namespaces.get(namespace)) is None:
        return None
    scope = JobScope(namespace, ["Job"], owned_by=current)
    async with (
        services.read_connections.place(namespace, queue_anyway=True),
        services.pool.transaction() as session,
    ):
        return await query(session, scope)


def _line(finished: Sequence[RunResult], unknown: Sequence[str] = ()) -> bytes:
    return to_json({"finished": list(map(_result_of, finished)), "unknown": unknown}) + b"\n"


def _result_of(run: RunResult) -> Json:
    return {
        "name": run.name,
        "phase": run.phase,
        "reason": run.reason,
        "message": run.message,
        "outputs": {name: value_of(output) for name, output in run.outputs.items()},
        "attempt": run.attempt,
        "exitCode": run.exit_code,
    }
