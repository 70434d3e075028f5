"""Runs finished runs again, and repairs what has failed in cycles. Asking twice starts nothing twice."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial
from typing import Literal

from pydantic import Field

from rota.client.actions import CycleActions
from rota.client.cluster import Cluster
from rota.client.errors import InvalidError
from rota.client.reading import Records, read_all
from rota.client.running import Runs
from rota.model.custom_object import Name
from rota.model.cycle_records import CycleDetail
from rota.model.on_call_records import LeftOut, RerunRecord
from rota.model.phases import Phase
from rota.model.records import Page, Record, WorkKind
from rota.policy.on_call.causes import is_selected
from rota.policy.on_call.reruns import REPAIR_REASON


class RerunPlan(Record):
    items: list[RerunRecord]
    """What to run again, oldest first."""
    left_out: dict[LeftOut, int]
    """How many of the selected failures are not among them, by the reason."""


class Rerun(Record):
    """What `rerun` has done."""

    outcome: Literal["started", "repaired", "exists"]
    kind: WorkKind
    name: str
    """The name of the new run, of the run that had already repeated it, or of the cycle."""
    tasks: list[str] = Field(default_factory=list)
    """The tasks of the cycle that run again."""


class Reruns:
    def __init__(self, cluster: Cluster, records: Records, runs: Runs, actions: CycleActions) -> None:
        self._cluster = cluster
        self._records = records
        self._runs = runs
        self._actions = actions

    async def plan_reruns(
        self,
        *,
        since: datetime,
        cause: str | None = None,
        jobs: Collection[tuple[str, WorkKind, str]] | None = None,
        superseded: bool = False,
        again: bool = False,
        namespace: str | None = None,
    ) -> RerunPlan:
        """Lists the runs and cycles that have failed since then, and that are worth running again.

        `cause` is an id from the report, or a reason. A task with that cause selects its cycle. `jobs` has the
        namespace, kind and name of each Job and flow to consider. `again` includes those whose rerun has failed too.
        """
        path = f"{self._records.api_root(namespace)}/failures"
        failed = await read_all(
            partial(self._records.read_page, Page[RerunRecord], path, query={"since": since})
        )
        selected = _with_cause(failed, cause) if cause else [run for run in failed if run.left_out != "Task"]
        included = {None, "Superseded" if superseded else None, "FailedAgain" if again else None}
        plan = RerunPlan(items=[], left_out={})
        for run in sorted(selected, key=lambda run: run.scheduled_time):
            if jobs is not None and (run.job.namespace, run.job.kind, run.job.name) not in jobs:
                continue
            if run.left_out in included:
                plan.items.append(run)
            elif run.left_out:
                plan.left_out[run.left_out] = plan.left_out.get(run.left_out, 0) + 1
        return plan

    async def plan_rerun(
        self, name: str, *, kind: WorkKind = "Job", namespace: str | None = None
    ) -> RerunRecord:
        """Returns what it takes to run this finished run or cycle again."""
        return await self._records.read_api.get(
            RerunRecord, f"{self._records.run_path(kind, name, namespace)}/rerun"
        )

    async def rerun(
        self,
        run: str | RerunRecord,
        *,
        kind: WorkKind = "Job",
        again: bool = False,
        namespace: str | None = None,
    ) -> Rerun:
        """Repeats a run with the same values and scheduled time, or reruns the failed tasks of a cycle.

        A run is repeated only once. So is the repair of a cycle, unless `again` is set.
        """
        record = await self.plan_rerun(run, kind=kind, namespace=namespace) if isinstance(run, str) else run
        job = record.job
        if record.flow_run:
            raise InvalidError(
                f"{record.name} is the task {record.task} of {record.flow_run}, and would not repair that by itself;"
                f" try `rota rerun cycle/{record.flow_run}`"
            )
        if record.repeated_as:
            return Rerun(outcome="exists", kind=job.kind, name=record.repeated_as)
        if record.left_out == "Unavailable":
            raise InvalidError(
                f"{record.name} cannot run again, because the {job.kind} {job.name} is gone or suspended"
            )
        if record.spec is None:
            return await self._repair(
                await self._records.cycle(record.reference, namespace=job.namespace), again=again
            )
        spec = dict(record.spec)
        name = await self._runs.create_run(
            job.kind, Name(job.namespace, job.name), None, spec.pop("parameters"), spec
        )
        return Rerun(outcome="started", kind=job.kind, name=name)

    async def _repair(self, cycle: CycleDetail, *, again: bool) -> Rerun:
        body = await self._cluster.look_up("JobFlowRun", cycle.name, namespace=cycle.namespace)
        requested = body["spec"].get("actions", []) if body and body["metadata"]["uid"] == cycle.uid else []
        was_repaired = any(action.why == REPAIR_REASON and not action.refusal for action in cycle.actions)
        # The object has an action a moment before Rota knows of it.
        is_pending = len(requested) > len(cycle.actions) and requested[-1].get("reason") == REPAIR_REASON
        if is_pending or (was_repaired and not (again and cycle.phase.finished)):
            return Rerun(outcome="exists", kind="JobFlow", name=cycle.name)
        if not (tasks := _failed_tasks(cycle)):
            raise InvalidError(
                f"no task of {cycle.name} has failed; choose one with `rota flow rerun {cycle.name} TASK`"
            )
        indexes = [
            await self._actions.act(
                cycle.reference, task, "Rerun", reason=REPAIR_REASON, namespace=cycle.namespace
            )
            for task in tasks
        ]
        outcomes = [
            await self._actions.action_outcome(cycle.name, index, namespace=cycle.namespace)
            for index in indexes
        ]
        if all(outcome.refusal for outcome in outcomes):
            raise InvalidError(f"the repair of {cycle.name} was refused: {outcomes[0].refusal}")
        repaired = [outcome.task for outcome in outcomes if not outcome.refusal]
        return Rerun(outcome="repaired", kind="JobFlow", name=cycle.name, tasks=repaired)


def _with_cause(failed: Sequence[RerunRecord], cause: str) -> list[RerunRecord]:
    """Returns the runs that have the cause. For a task, that is the outermost of its cycles that has failed."""
    by_id = {run.id: run for run in failed}
    selected = {}
    for run in failed:
        if is_selected(cause, run.cause, run.reason):
            while run.flow_run_id and run.flow_run_id in by_id:
                run = by_id[run.flow_run_id]
            selected[run.id] = run
    return list(selected.values())


def _failed_tasks(cycle: CycleDetail) -> list[str]:
    """The finally tasks run again with any other task. A Rerun must not stand in for the Release of a manual task."""
    failed = [
        task
        for task in cycle.tasks
        if task.revisions[-1].phase in (Phase.FAILED, Phase.STOPPED)
        and (task.revisions[-1].released or not task.manual)
    ]
    return [task.name for task in failed if not task.is_finally] or [task.name for task in failed]
