"""Brings back the JobFlowRun of a cycle that is only in history, so that it can take actions."""

from contextlib import suppress
from functools import partial

from rota.client.cluster import Cluster, manifest
from rota.client.errors import InvalidError, NotFoundError, UnavailableError
from rota.client.reading import Records
from rota.client.waiting import poll_until
from rota.kube.api import Json
from rota.model.custom_object import Name
from rota.model.cycle_records import CycleDetail
from rota.model.run_references import split_reference
from rota.policy.runs.identity import CALLER_LABEL
from rota.resources.flow import MAX_REQUESTED_CYCLE
from rota.resources.values import format_instant

_CYCLE_KIND = "JobFlowRun"
_PATIENCE_SECONDS = 30


class Restoration:
    def __init__(self, cluster: Cluster, records: Records) -> None:
        self._cluster = cluster
        self._records = records

    async def restore(self, cycle: str, *, namespace: str | None = None) -> None:
        """Brings back the JobFlowRun of a cycle, and those of its callers, where they are gone.

        The cycle may be given as NAME@ID. `act` does this by itself.
        """
        detail = await self._records.cycle(cycle, namespace=namespace)
        if detail.flow_run and detail.flow_run_id:
            # A sub-flow may be kept in history for longer than its caller.
            with suppress(NotFoundError):
                await self.restore(f"{detail.flow_run}@{detail.flow_run_id}", namespace=namespace)
        body = await self._cluster.look_up(_CYCLE_KIND, detail.name, namespace=namespace)
        if body and body["metadata"]["uid"] == detail.uid:
            return
        if detail.finish_time is None:
            # Rota is about to create its object, or is stopping it because that was deleted.
            return
        if body and body["spec"].get("restores") != detail.id:
            raise InvalidError(
                f"another JobFlowRun is called {detail.name} now; delete that to repair {detail.reference}"
            )
        await self._create(detail)

    async def object_of(self, cycle: str, namespace: str | None, *, may_restore: bool) -> Json:
        """Returns the cycle's JobFlowRun."""
        name, wanted_id = split_reference(cycle)
        body = await self._cluster.look_up(_CYCLE_KIND, name, namespace=namespace)
        has_caller = body and (
            CALLER_LABEL in body["metadata"].get("labels", {}) or "restores" in body["spec"]
        )
        if wanted_id:
            await self.restore(cycle, namespace=namespace)
        elif may_restore and (body is None or has_caller):
            # Without history, the error about the missing object is the clearer one.
            with suppress(NotFoundError, UnavailableError):
                await self.restore(cycle, namespace=namespace)
        elif body:
            return body
        return await self._cluster.get(_CYCLE_KIND, name, namespace=namespace)

    async def _create(self, cycle: CycleDetail) -> None:
        if cycle.start_time is None:
            raise InvalidError(
                f"{cycle.name} never started, so there is nothing to repair; start another cycle"
            )
        await self._cluster.get("JobFlow", cycle.job, namespace=cycle.namespace)
        spec = {
            "flowName": cycle.job,
            "restores": cycle.id,
            # Rota needs these only if it loses its database.
            "parameters": cycle.parameters,
            "cycle": cycle.cycle if cycle.cycle and cycle.cycle <= MAX_REQUESTED_CYCLE else None,
            "startAt": cycle.start_at,
            "group": cycle.group,
            "scheduledTime": format_instant(cycle.scheduled_time),
            "scheduledDate": cycle.scheduled_date and cycle.scheduled_date.isoformat(),
        }
        name = Name(cycle.namespace, cycle.name)
        await self._cluster.create(manifest(_CYCLE_KIND, name, spec))
        await poll_until(
            partial(self._is_restored, name), timeout=_PATIENCE_SECONDS, what=f"Rota to restore {name.name}"
        )

    async def _is_restored(self, name: Name) -> bool | None:
        status = (await self._cluster.get(_CYCLE_KIND, name.name, namespace=name.namespace)).get("status", {})
        if "phase" in status and "identity" not in status:
            raise InvalidError(f"{name.name} could not be restored: {status.get('message')}")
        return True if "identity" in status else None
