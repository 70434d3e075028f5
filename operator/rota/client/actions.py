"""Repairs a cycle by appending to the `actions` in its spec."""

from collections.abc import Mapping
from functools import partial

from pydantic_core import to_jsonable_python

from rota.client.action_lists import append_action
from rota.client.cluster import Cluster
from rota.client.errors import as_client_errors
from rota.client.objects import check_tasks
from rota.client.restoring import Restoration
from rota.client.running import Runs
from rota.client.waiting import poll_until
from rota.kube.api import Json
from rota.model.cycle_records import ActionRecord
from rota.model.phases import Phase
from rota.model.run_references import split_reference
from rota.resources.base import parse
from rota.resources.flow import DECISIONS, Action, Verb

_CYCLE_KIND = "JobFlowRun"
_REPAIRS = ("Rerun", "Resume", "Skip")


class CycleActions:
    def __init__(self, cluster: Cluster, runs: Runs, restoration: Restoration) -> None:
        self._restoration = restoration
        self._cluster = cluster
        self._runs = runs

    async def act(
        self,
        cycle: str,
        task: str | None,
        action: Verb,
        *,
        reason: str = "",
        downstream: bool = False,
        force: bool = False,
        outputs: Mapping[str, object] | None = None,
        item: int | None = None,
        all_items: bool = False,
        latest_definition: bool = False,
        revision: int | None = None,
        namespace: str | None = None,
    ) -> int:
        """Requests an action on a task of a cycle. Returns the action's index, for `action_outcome`.

        A Stop without a task stops the whole cycle. `item` limits a Rerun or a Skip to one item of a list. An
        Approve or a Reject is for `revision`, or else for the one that the cycle's status shows. If the cycle's
        JobFlowRun is gone, a repair brings it back.
        """
        options = {
            "reason": reason,
            "downstream": downstream,
            "force": force,
            "allItems": all_items,
            "latestDefinition": latest_definition,
            "revision": revision,
            "outputs": to_jsonable_python(dict(outputs or {})),
        }
        entry: Json = {"action": action, "requestedBy": await self._cluster.whoami()}
        entry |= {field: value for field, value in (("task", task), ("item", item)) if value is not None}
        entry |= {field: value for field, value in options.items() if value}
        with as_client_errors():
            parse(Action, entry)
        body = await self._restoration.object_of(cycle, namespace, may_restore=action in _REPAIRS)
        tasks = body.get("status", {}).get("tasks", ())
        # An action cannot be removed, so reject a misspelt task name before writing it.
        if task is not None and tasks and not (latest_definition and action == "Rerun"):
            check_tasks(tasks, [task], f"the cycle {cycle}")
        if action in DECISIONS and revision is None and tasks:
            entry["revision"] = next(shown["revision"] for shown in tasks if shown["name"] == task)
        name = self._cluster.full_name(body["metadata"]["name"], namespace)
        return await append_action(self._cluster, name, body, entry)

    async def actions_are_postponed(self, cycle: str, *, namespace: str | None = None) -> bool:
        """Whether the cycle has yet to start. Rota takes up the actions on its tasks only then."""
        record = await self._runs.status(split_reference(cycle)[0], kind="JobFlow", namespace=namespace)
        return record.phase is Phase.QUEUED and record.reason is not None and record.start_time is None

    async def action_outcome(
        self, cycle: str, index: int, *, timeout: float | None = 30, namespace: str | None = None
    ) -> ActionRecord:
        """Waits until Rota has carried out or refused the action. If it was refused, `refusal` says why."""
        check = partial(self._read_outcome, split_reference(cycle)[0], index, namespace)
        return await poll_until(
            check, timeout=timeout, what=f"Rota to take up the action, which stays in {cycle}"
        )

    async def _read_outcome(self, cycle: str, index: int, namespace: str | None) -> ActionRecord | None:
        body = await self._cluster.get(_CYCLE_KIND, cycle, namespace=namespace)
        for outcome in body.get("status", {}).get("actions", ()):
            if outcome["index"] == index:
                requested = body["spec"]["actions"][index]
                refusal = outcome.get("message", "refused") if outcome["outcome"] == "Refused" else None
                return ActionRecord.model_validate(
                    requested | outcome | {"why": requested.get("reason", ""), "refusal": refusal}
                )
        return None
