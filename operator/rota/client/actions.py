"""Client methods that repair a cycle by appending to the `actions` in its spec."""

from functools import partial

from rota.client.errors import InvalidError, as_client_errors
from rota.client.objects import Parameters, check_tasks, parameters_as_text
from rota.client.running import RunMethods
from rota.client.waiting import poll_until
from rota.kube.api import Json
from rota.model.custom_object import Name
from rota.model.records import ActionRecord
from rota.resources.base import parse
from rota.resources.flow import Action, Verb

_CYCLE_KIND = "JobFlowRun"


class ActionMethods(RunMethods):
    async def act(
        self,
        cycle: str,
        task: str,
        action: Verb,
        *,
        reason: str = "",
        downstream: bool = False,
        force: bool = False,
        outputs: Parameters | None = None,
        namespace: str | None = None,
    ) -> int:
        """Requests an action on a task of a cycle. Returns the action's index, for `action_outcome`."""
        options = {
            "reason": reason,
            "downstream": downstream,
            "force": force,
            "outputs": parameters_as_text(outputs),
        }
        entry: Json = {"task": task, "action": action, "requestedBy": await self.whoami()}
        entry |= {field: value for field, value in options.items() if value}
        body = await self.get(_CYCLE_KIND, cycle, namespace=namespace)
        # An action cannot be removed, so reject a misspelt task name before writing it.
        if tasks := body.get("status", {}).get("tasks"):
            check_tasks(tasks, [task], f"the cycle {cycle}")
        with as_client_errors():
            parse(Action, entry)
        return await self._append_action(self._full_name(cycle, namespace), body, entry)

    async def _append_action(self, name: Name, body: Json, entry: Json) -> int:
        """Appends the action and returns its index. It retries if the patch lost a race to create the list."""
        while True:
            try:
                patched = await self._patch(_CYCLE_KIND, name, *_append_action_patch(body, entry))
            except InvalidError:
                before, body = body, await self.get(_CYCLE_KIND, name.name, namespace=name.namespace)
                if "actions" in before["spec"] or _spec_version(before) == _spec_version(body):
                    raise
            else:
                return len(patched["spec"]["actions"]) - 1

    async def action_outcome(
        self, cycle: str, index: int, *, timeout: float | None = 30, namespace: str | None = None
    ) -> ActionRecord:
        """Waits until Rota has carried out or refused the action. If it was refused, `refusal` says why."""
        check = partial(self._read_outcome, cycle, index, namespace)
        return await poll_until(
            check, timeout=timeout, what=f"Rota to take up the action, which stays in {cycle}"
        )

    async def _read_outcome(self, cycle: str, index: int, namespace: str | None) -> ActionRecord | None:
        body = await self.get(_CYCLE_KIND, cycle, namespace=namespace)
        for outcome in body.get("status", {}).get("actions", ()):
            if outcome["index"] == index:
                requested = body["spec"]["actions"][index]
                refusal = outcome.get("message", "refused") if outcome["outcome"] == "Refused" else None
                return ActionRecord.model_validate(
                    requested | outcome | {"why": requested.get("reason", ""), "refusal": refusal}
                )
        return None


def _append_action_patch(body: Json, entry: Json) -> list[Json]:
    """Builds the JSON patch that appends an action.

    If the list does not exist yet, the patch applies only to an unchanged spec. Otherwise it could replace a
    list that someone else has just created.
    """
    uid, generation = _spec_version(body)
    same_object = {"op": "test", "path": "/metadata/uid", "value": uid}
    if "actions" in body["spec"]:
        return [same_object, {"op": "add", "path": "/spec/actions/-", "value": entry}]
    unchanged = {"op": "test", "path": "/metadata/generation", "value": generation}
    return [same_object, unchanged, {"op": "add", "path": "/spec/actions", "value": [entry]}]


def _spec_version(body: Json) -> tuple[str, int]:
    return body["metadata"]["uid"], body["metadata"]["generation"]
