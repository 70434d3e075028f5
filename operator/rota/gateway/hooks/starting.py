"""Creates the run that an authenticated event asks for, unless its key has been seen before."""

import asyncio
from contextlib import suppress

from rota.client import RotaError
from rota.gateway.client import GatewayClient
from rota.gateway.hooks.budgets import Budgets
from rota.gateway.hooks.targets import TargetKey, Targets
from rota.kube.api import ApiError, Json, Resource
from rota.model.custom_object import Name
from rota.policy.jobs import parameters
from rota.policy.triggers.readiness import declared_parameters
from rota.policy.triggers.requests import RunRequest
from rota.policy.triggers.status import Outcome
from rota.resources.errors import SpecError
from rota.resources.kinds import CYCLE
from rota.resources.trigger import JobTriggerSpec

_HISTORY_SECONDS = 1


class RefusalError(Exception):
    def __init__(self, status: int, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class Starter:
    def __init__(self, client: GatewayClient, budgets: Budgets) -> None:
        self._client, self._budgets, self._targets = client, budgets, Targets(client)

    async def start(self, spec: JobTriggerSpec, request: RunRequest) -> Outcome:
        """Raises RefusalError, SpecError, ApiError or RotaError."""
        target = (spec.target[0], Name(request.name.namespace, spec.target[1]))
        try:
            body = await self._admit(target, request)
        except (RefusalError, SpecError):
            # A repeat gets the first answer, whatever has changed since.
            if request.key and (await self._has_object(request) or await self._in_history(request, None)):
                return Outcome.REPEATED
            raise
        try:
            created = await self._client.api.create(Resource.of(request.kind), body, brief=True)
        except ApiError as error:
            self._targets.give_back_room(target)
            if error.already_exists:
                return Outcome.REPEATED
            raise
        # The operator decides whether this is a repeat. History is asked only for the answer, and so delays no pod.
        repeats = request.key and await self._in_history(request, created["metadata"]["uid"])
        return Outcome.REPEATED if repeats else Outcome.STARTED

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
            if state.spec:
                parameters.resolve(declared_parameters(state.spec), body["spec"].get("parameters", {}))
        if not self._targets.take_room(target, state):
            raise RefusalError(429, f"the queue of {words} is full (concurrency.maxQueued)", retry_after=2)
        return body

    async def _has_object(self, request: RunRequest) -> bool:
        return await self._client.api.get(Resource.of(request.kind), request.name) is not None

    async def _in_history(self, request: RunRequest, own_uid: str | None) -> bool:
        """Whether an earlier run of this name is in history. False if the read API does not answer quickly."""
        read = self._client.cycle if request.kind is CYCLE else self._client.run
        with suppress(RotaError, TimeoutError):
            async with asyncio.timeout(_HISTORY_SECONDS):
                run = await read(request.name.name, namespace=request.name.namespace)
                return run.uid != own_uid and run.former_namespace_uid is None
        return False
