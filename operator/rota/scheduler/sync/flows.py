"""What a change to a JobFlow, or to a Job that one may name, means for flows."""

from collections.abc import Mapping, Sequence

from rota.model.custom_object import CustomObject, Name
from rota.model.job import Job
from rota.scheduler.flows.queueing import review_held_cycles, review_held_tasks
from rota.store import cycles, flows, runs
from rota.store.leader import Tx


async def after_flows(
    tx: Tx, rows: Mapping[Name, Job], objects: Mapping[Name, CustomObject | None], changed: Sequence[Job]
) -> None:
    shown = {rows[name].id: one.status.get("lastCycle") for name, one in objects.items() if one}
    await flows.note_numbers(tx, {flow: number for flow, number in shown.items() if number is not None})
    if ids := [flow.id for flow in changed]:
        await review_held_tasks(tx, await _look_again(tx, ids))
        await review_held_cycles(tx, ids)
        await cycles.step_now(tx, await cycles.without_graph(tx, ids))


async def after_jobs(tx: Tx, changed: Sequence[Job]) -> None:
    if changed and (ids := await flows.in_namespaces(tx, {job.namespace for job in changed})):
        await _look_again(tx, ids)


async def _look_again(tx: Tx, flow_ids: Sequence[int]) -> list[str]:
    """Returns the keys of their cycles in progress."""
    await flows.check_now(tx, flow_ids)
    keys = [run.key for run in await runs.in_progress(tx, flow_ids)]
    await cycles.step_now(tx, keys)
    return keys
