"""Builds the statuses of JobFlows and JobFlowRuns."""

from collections.abc import Container
from dataclasses import replace
from datetime import datetime
from typing import Any

from rota.model.custom_object import Why
from rota.model.flow import FlowRecord
from rota.model.reasons import Reason
from rota.policy.flows import cycle_status, status_without_tasks
from rota.policy.jobs.loaded_job import LoadedJob
from rota.policy.publish import statuses
from rota.policy.runs.identity import identity_of
from rota.resources.status import RunStatus
from rota.scheduler.flows.loading import LoadedCycle, load_cycle_state
from rota.scheduler.flows.queueing import blocking_cycle
from rota.store import flows, revisions
from rota.store.transaction import Tx

Json = dict[str, Any]

_FIELDS_FROM_RUN_STATUS = (
    "phase",
    "reason",
    "message",
    "priority",
    "startTime",
    "finishTime",
    "expectedFinishTime",
    "atRisk",
    "outputs",
)
_CHECKING = Why(Reason.CHECKING, "The Jobs and the ConfigMap that it names are being looked up")


async def flow_status(
    tx: Tx, loaded_job: LoadedJob, next_run: datetime | None, receivers: Container[str]
) -> Json:
    flow = loaded_job.job
    record = (await flows.FLOWS.get(tx, [flow.id])).get(flow.id) or FlowRecord(job_id=flow.id)
    unready = record.unready if record.checked_spec == flow.spec else _CHECKING
    status = statuses.job_status(loaded_job, next_run, receivers, tx.now, unready)
    if record.last_cycle is not None:
        status["lastCycle"] = record.last_cycle
    if flow.queued and await blocking_cycle(tx, loaded_job):
        status.setdefault("waitingReason", Reason.HELD_AFTER_FAILURE)
    return status


async def status_of_cycle(tx: Tx, cycle: LoadedCycle) -> Json:
    run = cycle.run
    graph = cycle.graph
    run_status = statuses.run_status(cycle.run)
    base = RunStatus.model_validate({name: run_status.get(name) for name in _FIELDS_FROM_RUN_STATUS})
    first_index = cycle.record.earlier_action_count
    outcomes = [
        replace(outcome, index=outcome.index - first_index)
        for outcome in await revisions.outcomes(tx, run.key)
        if outcome.index >= first_index
    ]
    if graph is None:
        status = status_without_tasks(cycle.record.number, outcomes, base)
    else:
        # The status depends only on whether the ConfigMap exists, so empty data can stand in for it.
        state = await load_cycle_state(
            tx, cycle, graph, None if cycle.record.lacks_config else {}, in_detail=True
        )
        status = cycle_status(graph, state, outcomes, base)
    further = {
        "repair_wait_seconds": int(run.repair_wait.total_seconds()) or None,
        "identity": identity_of(run) if run.uid and run.uid == cycle.record.restored_as else None,
    }
    status = status.model_copy(update=further)
    return status.model_dump(mode="json", exclude_defaults=True) | {"conditions": run_status["conditions"]}
