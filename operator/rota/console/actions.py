"""The routes behind the console's buttons.

Each writes to Kubernetes as the user, so RBAC and the audit log apply to it.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from rota.client import ActionRecord, AsyncClient, InvalidError, RerunCycle, RotaError
from rota.client.objects import RUN_KINDS
from rota.client.running import generated_name
from rota.client.stop_effects import ALREADY_FINISHED, stop_and_describe
from rota.console.params import JobParams, ObjectParams
from rota.console.routing import Routes
from rota.model.outputs import read_typed
from rota.model.records import Record, WorkKind
from rota.resources.durations import parse_duration
from rota.resources.flow import Verb
from rota.resources.patterns import RUN_ID

_ACTION_WAIT_SECONDS = 15
_MOST_CYCLES_PER_BACKFILL = 31

routes = Routes()


def _at_least_a_second(length: timedelta) -> timedelta:
    if length < timedelta(seconds=1):
        raise ValueError("must be at least 1s")
    return length


PauseLength = Annotated[timedelta, BeforeValidator(parse_duration), AfterValidator(_at_least_a_second)]


class StartParams(JobParams):
    token: Annotated[str, Field(pattern=r"^[0-9a-f]{10}$")] | None = None
    """The end of the run's name. With the same token, a request that got no answer starts no second run."""
    parameters: dict[str, str] = Field(default_factory=dict)
    group: str | None = None
    priority: int | None = None
    start_at: list[str] = Field(default_factory=list)


class ShownRunParams(JobParams):
    uid: str | None = None
    """The UID of the run or cycle that the page shows. Its name may belong to another one by now."""


class StopParams(ShownRunParams):
    how: Literal["IfQueued", "Graceful", "Force"]


class PriorityParams(ShownRunParams):
    priority: int


class PauseTargetParams(ObjectParams):
    kind: Literal["Job", "JobFlow", "JobSchedule"]


class PauseParams(PauseTargetParams):
    length: PauseLength
    reason: str = ""


class TaskActionParams(ShownRunParams):
    kind: WorkKind = "JobFlow"
    id: Annotated[str, Field(pattern=RUN_ID)] | None = None
    """Set for a cycle whose object is gone, to say which cycle of that name is to be brought back."""
    task: str
    action: Verb
    reason: str = ""
    downstream: bool = False
    force: bool = False
    outputs: dict[str, str] | None = None
    item: int | None = None
    all_items: bool = False
    latest_definition: bool = False
    revision: int | None = None
    """For Approve and Reject: the revision that the page shows."""


class BackfillParams(ObjectParams):
    task: str
    first: str
    last: str
    downstream: bool = False
    latest_definition: bool = False
    allows_empty_workspace: bool = False


class Started(Record):
    name: str


class Stopped(Record):
    was_open: bool
    stops: bool
    text: str


class Paused(Record):
    until: datetime


@routes.post("/start")
async def start(rota: AsyncClient, params: StartParams) -> Started:
    name = generated_name(params.name, params.token)
    if params.kind == "JobFlow":
        await rota.start_cycle(
            params.name,
            params.parameters,
            name=name,
            start_at=params.start_at,
            priority=params.priority,
            namespace=params.namespace,
        )
    else:
        await rota.submit(
            params.name,
            params.parameters,
            name=name,
            group=params.group,
            priority=params.priority,
            namespace=params.namespace,
        )
    return Started(name=name)


@routes.post("/stop")
async def stop(rota: AsyncClient, params: StopParams) -> Stopped:
    await _check_is_shown(rota, params)
    effect = await stop_and_describe(rota, **params.model_dump(exclude={"uid"}))
    return Stopped(was_open=effect.text != ALREADY_FINISHED, stops=effect.stops, text=effect.text)


@routes.post("/prioritize")
async def prioritize(rota: AsyncClient, params: PriorityParams) -> bool:
    """Returns false if the run had already finished."""
    await _check_is_shown(rota, params)
    return await rota.prioritize(**params.model_dump(exclude={"uid"}))


@routes.post("/pause")
async def pause(rota: AsyncClient, params: PauseParams) -> Paused:
    until = (datetime.now(UTC) + params.length).replace(microsecond=0)
    await rota.pause(**params.model_dump(exclude={"length"}), until=until)
    return Paused(until=until)


@routes.post("/resume")
async def resume(rota: AsyncClient, params: PauseTargetParams) -> bool:
    """Returns false if there was no pause."""
    return await rota.resume(**dict(params))


@routes.post("/act")
async def act(rota: AsyncClient, params: TaskActionParams) -> ActionRecord | None:
    """Requests an action and returns its outcome, or null if Rota has not handled it yet."""
    await _check_is_shown(rota, params)
    outputs = {name: read_typed(text) for name, text in (params.outputs or {}).items()}
    options = params.model_dump(exclude={"name", "kind", "uid", "id", "outputs"})
    index = await rota.act(
        f"{params.name}@{params.id}" if params.id else params.name, **options, outputs=outputs
    )
    # The action has been written. Reporting a failure would invite a second click, and so a second action.
    with suppress(RotaError):
        if not await rota.actions_are_postponed(params.name, namespace=params.namespace):
            return await rota.action_outcome(
                params.name, index, timeout=_ACTION_WAIT_SECONDS, namespace=params.namespace
            )
    return None


@routes.post("/backfill")
async def backfill(rota: AsyncClient, params: BackfillParams) -> list[RerunCycle]:
    """Reruns a task in a flow's past cycles."""
    options = params.model_dump(exclude={"name", "allows_empty_workspace"})
    planned = [cycle async for cycle in rota.backfill_task(params.name, **options, dry_run=True)]
    if not 0 < len(planned) <= _MOST_CYCLES_PER_BACKFILL:
        raise InvalidError(
            f"That span has {len(planned)} cycles. The console reruns from 1 to {_MOST_CYCLES_PER_BACKFILL} at once,"
            " and rota backfill any number."
        )
    if not params.allows_empty_workspace and any(cycle.workspace_is_gone for cycle in planned):
        raise InvalidError("Nothing was done, because the workspace of some of these cycles is gone.")
    return [cycle async for cycle in rota.backfill_task(params.name, **options)]


async def _check_is_shown(rota: AsyncClient, params: ShownRunParams) -> None:
    body = params.uid and await rota.look_up(RUN_KINDS[params.kind], params.name, namespace=params.namespace)
    if body and body["metadata"]["uid"] != params.uid:
        raise InvalidError(
            f"Nothing was done, because {params.name} was deleted, and its name is now another's."
        )
