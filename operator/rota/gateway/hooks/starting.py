"""Creates the run that an authenticated event asks for, unless its key has been seen before."""

import asyncio
import time
from contextlib import suppress

from rota.client import RotaError
from rota.client.objects import is_turned_away
from rota.gateway.client import GatewayClient
from rota.gateway.hooks.budgets import Budgets
from rota.gateway.hooks.targets import TargetKey, Targets
from rota.kube.api import ApiError, Json, Resource
from rota.model.custom_object import Name
from rota.model.phases import was_turned_away
from rota.policy.jobs import parameters
from rota.policy.jobs.declared import declared_parameters
from rota.policy.triggers.requests import RunRequest
from rota.policy.triggers.status import Outcome
from rota.resources.errors import SpecError
from rota.resources.job import JobSpec
from rota.resources.kinds import CYCLE
from rota.resources.trigger import JobTriggerSpec

_HISTORY_SECONDS = 1
# GitHub never sends an event again, and waits ten seconds for the answer.
_RETRY_FOR_SECONDS, _RETRY_INTERVAL_SECONDS = 6, 0.6


class RefusalError(Exception):
    def __init__(self, status: int, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class Starter:
    def __init__(self, client: GatewayClient, budgets: Budgets) -> None:
        self._client, self._budgets, self._targets = client, budgets, Targets(client)

    async def start(self, spec: JobTriggerSpec, request: RunRequest) -> Outcome:
        """Raises RefusalError or SpecError, or else an ApiError or a RotaError that has outlasted a few tries."""
        give_up_at, is_retry = time.monotonic() + _RETRY_FOR_SECONDS, False
        while True:
            try:
                outcome = await self._try_to_start(spec, request)
            except (ApiError, RotaError) as error:
                if not _may_pass(error) or time.monotonic() > give_up_at:
                    raise
            else:
                # Without a key, the name is random. So only an earlier try of this request can have taken it.
                return Outcome.STARTED if is_retry and not request.key else outcome
            is_retry = True
            await asyncio.sleep(_RETRY_INTERVAL_SECONDS)

    async def _try_to_start(self, spec: JobTriggerSpec, request: RunRequest) -> Outcome:
        target = (spec.target[0], Name(request.name.namespace, spec.target[1]))
        try:
            body = await self._admit(target, request)
        except (RefusalError, SpecError):
            # A repeat gets the first answer, whatever has changed since.
            if request.key and (await self._has_object(request) or await self._in_history(request, None)):
                return Outcome.REPEATED
            raise
        created = None
        try:
            created = await self._create(request, body)
        finally:
            self._targets.settle_room(target, request.name if created else None)
        if created is None:
            return Outcome.REPEATED
        # The operator decides whether this is a repeat. History is asked only for the answer, and so delays no pod.
        repeats = request.key and await self._in_history(request, created["metadata"]["uid"])
        return Outcome.REPEATED if repeats else Outcome.STARTED

    async def _create(self, request: RunRequest, body: Json) -> Json | None:
        """Return the new object, or None if a run that has the same key has one already."""
        while True:
            named = body | {"metadata": body["metadata"] | {"name": request.name.name}}
            try:
                return await self._client.api.create(Resource.of(request.kind), named, brief=True)
            except ApiError as error:
                if not error.already_exists:
                    raise
            if await self._has_object(request):
                return None

    async def _admit(self, target: TargetKey, request: RunRequest) -> Json:
        """Return the run's object if the Job would take it. Otherwise the sender should try again, or give up."""
        words = f"the {target[0]} {target[1].name}"
        state = await self._targets.state(target)
        if state is None or state.suspended:
            raise RefusalError(
                503, f"{words} {'is suspended' if state else 'does not exist'}", retry_after=60
            )
        with self._budgets.using_processor(request.name.namespace):
            body = request.as_object()
            if isinstance(state.spec, JobSpec):
                parameters.check_group(state.spec, body["spec"].get("group", "default"))
            if state.spec:
                parameters.resolve(declared_parameters(state.spec), body["spec"].get("parameters", {}))
        if not self._targets.take_room(target, state):
            raise RefusalError(429, f"the queue of {words} is full (concurrency.maxQueued)", retry_after=2)
        return body

    async def _has_object(self, request: RunRequest) -> bool:
        """Whether a run with the request's key has an object. The request passes over any that were turned away."""
        while is_turned_away(found := await self._client.api.get(Resource.of(request.kind), request.name)):
            request.take_next_name()
        return found is not None

    async def _in_history(self, request: RunRequest, own_uid: str | None) -> bool:
        """Whether an earlier run of this name is in history. False if the read API does not answer quickly."""
        read = self._client.cycle if request.kind is CYCLE else self._client.run
        with suppress(RotaError, TimeoutError):
            async with asyncio.timeout(_HISTORY_SECONDS):
                run = await read(request.name.name, namespace=request.name.namespace)
                is_earlier = run.uid != own_uid and run.former_namespace_uid is None
                return is_earlier and not was_turned_away(run.phase, run.start_time)
        return False


def _may_pass(error: ApiError | RotaError) -> bool:
    """A status of 0 means no answer, and 409 here means that two creates raced for a quota."""
    return error.status in (0, 409, 429) or error.status >= 500
