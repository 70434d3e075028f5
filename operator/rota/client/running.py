"""Requests runs and cycles, waits for them, stops them, and changes their priorities."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial
from typing import Literal

from rota.calls.runs import Parameters, parameters_as_text
from rota.client.action_lists import append_action
from rota.client.cluster import Cluster, find_kind, manifest
from rota.client.errors import ForbiddenError, InvalidError, NotFoundError, RotaError, as_client_errors
from rota.client.objects import (
    RUN_KINDS,
    TARGET_FIELDS,
    check_parameters,
    check_tasks,
    is_turned_away,
    run_record,
)
from rota.client.reading import Records
from rota.client.times import write_duration, write_instant
from rota.client.waiting import poll_until
from rota.kube.api import Json
from rota.model.custom_object import Name
from rota.model.phases import Phase, StopLevel
from rota.model.records import RunRecord, WorkKind
from rota.model.submission import RunChange
from rota.policy.runs.names import names_for_key
from rota.policy.runs.stop_requests import REQUESTER_FIELDS
from rota.policy.signatures import PRIORITIZED_BY, write_signature
from rota.resources.base import parse
from rota.resources.run import RequestSpec
from rota.resources.values import Scalar

Stop = Literal["IfQueued", "Graceful", "Force"]

# Rota writes a scheduled run's JobRun after it has launched the pods, so the object may appear late.
_OBJECT_WAIT_SECONDS = 30


class Runs:
    def __init__(self, cluster: Cluster, records: Records) -> None:
        self._cluster = cluster
        self._records = records

    async def submit(
        self,
        job: str,
        parameters: Parameters | None = None,
        *,
        name: str | None = None,
        group: str | None = None,
        scheduled_time: datetime | None = None,
        not_before: datetime | None = None,
        service_account: str | None = None,
        ttl: timedelta | str | None = None,
        priority: int | None = None,
        idempotency_key: str | None = None,
        namespace: str | None = None,
    ) -> str:
        """Creates a JobRun and returns its name.

        Repeating a call with the same `name` starts no second run while the object exists. Repeating it with the
        same `idempotency_key` starts none while the run is in history.
        """
        spec = {
            "group": group,
            "scheduledTime": write_instant(scheduled_time, "scheduled_time"),
            "notBefore": write_instant(not_before, "not_before"),
            "serviceAccountName": service_account,
            "ttlAfterFinished": write_duration(ttl),
            "priority": priority,
            "idempotencyKey": idempotency_key,
        }
        return await self.create_run(
            "Job", self._cluster.full_name(job, namespace), name, parameters_as_text(parameters), spec
        )

    async def start_cycle(
        self,
        flow: str,
        parameters: Parameters | None = None,
        *,
        name: str | None = None,
        cycle: int | None = None,
        start_at: Sequence[str] = (),
        scheduled_time: datetime | None = None,
        scheduled_date: date | None = None,
        ttl: timedelta | str | None = None,
        priority: int | None = None,
        idempotency_key: str | None = None,
        namespace: str | None = None,
    ) -> str:
        """Creates a JobFlowRun and returns its name. It is the equivalent of `submit` for a JobFlow."""
        spec = {
            "cycle": cycle,
            "startAt": [start_at] if isinstance(start_at, str) else list(start_at),
            "scheduledTime": write_instant(scheduled_time, "scheduled_time"),
            "scheduledDate": scheduled_date and scheduled_date.isoformat(),
            "ttlAfterFinished": write_duration(ttl),
            "priority": priority,
            "idempotencyKey": idempotency_key,
        }
        return await self.create_run(
            "JobFlow", self._cluster.full_name(flow, namespace), name, parameters_as_text(parameters), spec
        )

    async def create_run(
        self, kind: WorkKind, job: Name, name: str | None, values: Mapping[str, Scalar], spec: Json
    ) -> str:
        """Creates the JobRun or JobFlowRun that has these values and these other fields, and returns its name."""
        # The checks are optional, because a caller may be allowed to request runs but not to read the Job.
        with suppress(ForbiddenError), as_client_errors():
            job_body = await self._cluster.get(kind, job.name, namespace=job.namespace)
            check_parameters(job_body, values)
            check_tasks(job_body["spec"].get("tasks", ()), spec.get("startAt", ()), f"the JobFlow {job.name}")
        if name is None and (key := spec["idempotencyKey"]):
            name = await self._name_for_key(kind, job, key)
        name = name or generated_name(job.name)
        spec = {
            TARGET_FIELDS[kind]: job.name,
            "parameters": values,
            "requestedBy": await self._cluster.whoami(),
            **spec,
        }
        body = manifest(RUN_KINDS[kind], Name(job.namespace, name), spec)
        with as_client_errors():
            parse(find_kind(body["kind"]).spec, body["spec"])
        if not await self._cluster.create(body):
            other = await self._cluster.get(body["kind"], name, namespace=job.namespace)
            existing, key = run_record(other), spec["idempotencyKey"]
            same_key = key is not None and other["spec"].get("idempotencyKey") == key
            if existing.job != job.name or not (
                same_key or parameters_as_text(existing.parameters) == values
            ):
                message = (
                    f'the {body["kind"]} "{name}" exists already, for another {kind} or other parameters;'
                    " choose another name"
                )
                raise InvalidError(message, status=409, field="name")
        return name

    async def _name_for_key(self, kind: WorkKind, job: Name, key: str) -> str:
        """Returns the first name for this key that does not belong to a run that was turned away."""
        names = names_for_key(job.name, job.name, key)
        name = next(names)
        # A caller may be allowed to request runs but not to read them.
        with suppress(ForbiddenError):
            while is_turned_away(await self._cluster.look_up(RUN_KINDS[kind], name, namespace=job.namespace)):
                name = next(names)
        return name

    async def status(self, name: str, *, kind: WorkKind = "Job", namespace: str | None = None) -> RunRecord:
        """Returns the state of a run or cycle, from its object, or from history if the object is gone."""
        if body := await self._cluster.look_up(RUN_KINDS[kind], name, namespace=namespace):
            return run_record(body)
        with suppress(RotaError):
            return await (self._records.cycle if kind == "JobFlow" else self._records.run)(
                name, namespace=namespace
            )
        return run_record(await self._cluster.get(RUN_KINDS[kind], name, namespace=namespace))

    async def wait(
        self, name: str, *, kind: WorkKind = "Job", timeout: float | None = None, namespace: str | None = None
    ) -> RunRecord:
        """Returns the run once it has finished, however it ended. `timeout` is in seconds."""

        async def finished() -> RunRecord | None:
            record = await self.status(name, kind=kind, namespace=namespace)
            return record if record.phase.finished else None

        return await poll_until(finished, timeout=timeout, what=f"{name} to finish")

    async def stop(
        self, name: str, *, kind: WorkKind = "Job", how: Stop = "Graceful", namespace: str | None = None
    ) -> bool:
        """Asks a run or a cycle to stop. Returns False if it had already finished."""
        if how not in ("IfQueued", "Graceful", "Force"):
            raise InvalidError(f'how: "{how}" is not one of IfQueued, Graceful and Force', field="how")
        request_stop = partial(self._request_stop, self._cluster.full_name(name, namespace), kind, how)
        return await poll_until(
            request_stop, timeout=_OBJECT_WAIT_SECONDS, what=f"Rota to write the object of {name}"
        )

    async def _request_stop(self, name: Name, kind: WorkKind, how: Stop) -> bool | None:
        """Sets `stop` and returns whether the run was unfinished. Returns None if its object does not exist yet."""
        if (
            body := await self._cluster.look_up(RUN_KINDS[kind], name.name, namespace=name.namespace)
        ) is None:
            record = await self.status(name.name, kind=kind, namespace=name.namespace)
            if record.database_only and not record.phase.finished:
                return await self._records.read_api.change_run(name, RunChange(stop=how))
            return False if record.phase.finished else None
        unfinished = not run_record(body).phase.finished
        # A failed cycle can be stopped too. That gives up on it, and releases the cycles that wait for it.
        if (unfinished or kind == "JobFlow") and StopLevel.of(body["spec"].get("stop")) < StopLevel.of(how):
            requester = {REQUESTER_FIELDS[StopLevel.of(how)]: await self._cluster.whoami()}
            await self._cluster.merge(
                RUN_KINDS[kind], name, {"spec": {"stop": how, "stopRequestedBy": requester}}
            )
        elif kind == "JobFlow" and _needs_stop_action(body, how):
            action = {"action": "Stop", "requestedBy": await self._cluster.whoami()} | (
                {"force": True} if how == "Force" else {}
            )
            await append_action(self._cluster, name, body, action)
        return unfinished

    async def prioritize(
        self, name: str, priority: int, *, kind: WorkKind = "Job", namespace: str | None = None
    ) -> bool:
        """Sets the priority of a run or a cycle. Returns False if it had already finished."""
        with as_client_errors():
            parse(RequestSpec, {"priority": priority})
        set_priority = partial(self._set_priority, self._cluster.full_name(name, namespace), kind, priority)
        return await poll_until(
            set_priority, timeout=_OBJECT_WAIT_SECONDS, what=f"Rota to write the object of {name}"
        )

    async def _set_priority(self, name: Name, kind: WorkKind, priority: int) -> bool | None:
        """Returns whether the run was unfinished, or None if its object does not exist yet."""
        record = await self.status(name.name, kind=kind, namespace=name.namespace)
        if record.phase.finished:
            return False
        if record.database_only:
            return await self._records.read_api.change_run(name, RunChange(priority=priority))
        if (
            body := await self._cluster.look_up(RUN_KINDS[kind], name.name, namespace=name.namespace)
        ) is None:
            return None
        if body["spec"].get("priority") == priority:
            return True
        signature = write_signature(body["metadata"]["generation"] + 1, await self._cluster.whoami())
        patch = {"metadata": {"annotations": {PRIORITIZED_BY: signature}}, "spec": {"priority": priority}}
        try:
            await self._cluster.merge(RUN_KINDS[kind], name, patch)
        except NotFoundError:
            return None
        return True

    async def cancel(self, name: str, *, namespace: str | None = None) -> bool:
        """Takes a run out of the queue, or stops it gracefully if it has started."""
        return await self.stop(name, namespace=namespace)

    async def set_trigger_token(self, trigger: str, sha256: str, *, namespace: str | None = None) -> None:
        """Makes a JobTrigger accept the bearer token that has this digest, and no other."""
        if "tokenSha256" not in (await self._cluster.get("JobTrigger", trigger, namespace=namespace))[
            "spec"
        ].get("http", {}):
            raise InvalidError(f"the trigger {trigger} does not use a bearer token")
        await self._cluster.merge(
            "JobTrigger",
            self._cluster.full_name(trigger, namespace),
            {"spec": {"http": {"tokenSha256": sha256}}},
        )


def generated_name(job: str, suffix: str | None = None) -> str:
    return f"{job[:50].rstrip('-.')}-{suffix or secrets.token_hex(5)}"


def _needs_stop_action(cycle: Json, how: Stop) -> bool:
    """Whether the cycle may have been reopened since its `stop` was set. That field then has no further effect."""
    actions, phase = cycle["spec"].get("actions", ()), run_record(cycle).phase
    if not any("task" in action for action in actions):
        return False
    if len(cycle.get("status", {}).get("actions", ())) < len(actions):
        # The status does not show yet what the latest actions have done.
        return how != "IfQueued"
    if how == "IfQueued":
        return phase is Phase.QUEUED
    if phase.finished:
        return phase is Phase.FAILED and "task" in actions[-1]
    return how == "Force" or phase is not Phase.STOPPING
