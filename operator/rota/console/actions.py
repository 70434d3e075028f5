"""The routes behind the console's buttons.

Each writes to Kubernetes as the user, so RBAC and the audit log apply to it.
"""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from aiohttp import web
from pydantic import AfterValidator, BeforeValidator, Field

from rota.client import RotaError
from rota.client.stop_effects import ALREADY_FINISHED, stop_and_describe
from rota.console.params import CLIENT, JobParams, ObjectParams
from rota.console.replies import reply
from rota.model.outputs import read_typed
from rota.resources.durations import parse_duration
from rota.resources.flow import Verb

_ACTION_WAIT_SECONDS = 15

routes = web.RouteTableDef()


def _at_least_a_second(length: timedelta) -> timedelta:
    if length < timedelta(seconds=1):
        raise ValueError("must be at least 1s")
    return length


class StartParams(JobParams):
    parameters: dict[str, str] = Field(default_factory=dict)
    group: str | None = None
    priority: int | None = None
    start_at: list[str] = Field(default_factory=list)


class StopParams(JobParams):
    how: Literal["IfQueued", "Graceful", "Force"]


class PriorityParams(JobParams):
    priority: int


class PauseTargetParams(ObjectParams):
    kind: Literal["Job", "JobFlow", "JobSchedule"]


class PauseParams(PauseTargetParams):
    length: Annotated[timedelta, BeforeValidator(parse_duration), AfterValidator(_at_least_a_second)]
    reason: str = ""


class TaskActionParams(ObjectParams):
    task: str
    action: Verb
    reason: str = ""
    downstream: bool = False
    force: bool = False
    outputs: dict[str, str] | None = None
    item: int | None = None
    all_items: bool = False


@routes.post("/start")
async def start(request: web.Request) -> web.Response:
    rota, params = request[CLIENT], await StartParams.from_body(request)
    if params.kind == "JobFlow":
        started = rota.start_cycle(
            params.name,
            params.parameters,
            start_at=params.start_at,
            priority=params.priority,
            namespace=params.namespace,
        )
    else:
        started = rota.submit(
            params.name,
            params.parameters,
            group=params.group,
            priority=params.priority,
            namespace=params.namespace,
        )
    return reply({"name": await started})


@routes.post("/stop")
async def stop(request: web.Request) -> web.Response:
    effect = await stop_and_describe(request[CLIENT], **dict(await StopParams.from_body(request)))
    return reply({"wasOpen": effect.text != ALREADY_FINISHED, **effect._asdict()})


@routes.post("/prioritize")
async def prioritize(request: web.Request) -> web.Response:
    params = dict(await PriorityParams.from_body(request))
    return reply({"wasOpen": await request[CLIENT].prioritize(**params)})


@routes.post("/pause")
async def pause(request: web.Request) -> web.Response:
    params = dict(await PauseParams.from_body(request))
    until = (datetime.now(UTC) + params.pop("length")).replace(microsecond=0)
    await request[CLIENT].pause(**params, until=until)
    return reply({"until": until})


@routes.post("/resume")
async def resume(request: web.Request) -> web.Response:
    await request[CLIENT].resume(**dict(await PauseTargetParams.from_body(request)))
    return reply({})


@routes.post("/act")
async def act(request: web.Request) -> web.Response:
    """Requests an action and replies with its outcome, or with null if Rota has not handled it yet."""
    rota, params = request[CLIENT], dict(await TaskActionParams.from_body(request))
    cycle = params.pop("name")
    params["outputs"] = {name: read_typed(text) for name, text in (params["outputs"] or {}).items()}
    index = await rota.act(cycle, **params)
    try:
        if await rota.actions_are_postponed(cycle, namespace=params["namespace"]):
            return reply(None)
        return reply(
            await rota.action_outcome(
                cycle, index, timeout=_ACTION_WAIT_SECONDS, namespace=params["namespace"]
            )
        )
    except RotaError:
        # The action has been written. Reporting a failure would invite a second click, and so a second
        # action.
        return reply(None)
