"""What a flow adds to the queue: numbers for its cycles, and reasons for them and their tasks to wait."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rota.model.reasons import Reason
from rota.model.run import Run
from rota.policy.dispatch import waiting
from rota.policy.fire.admission import Admission, admit
from rota.policy.flows import cycle_runs as policy
from rota.policy.jobs.loaded_job import LoadedJob
from rota.scheduler.runtime.loading import load_jobs_by_id
from rota.store import cycles, flows, jobs, queue, runs
from rota.store.leader import Tx

_FROM_THE_FLOW = (Reason.PAUSED, Reason.JOB_SUSPENDED)


async def admit_cycles(tx: Tx, loaded_job: LoadedJob, arrivals: Sequence[Run]) -> Admission:
    flow = loaded_job.job.id
    if holder := await holder_of(tx, loaded_job):
        arrivals = [
            run if run.wake_at else policy.held_after_failure(replace(run, always_queues=True), holder)
            for run in arrivals
        ]
    asked = [run.request.cycle for run in arrivals if run.request.cycle is not None]
    record = (await flows.FLOWS.get(tx, [flow])).get(flow)
    taken = await cycles.numbered(tx, flow, asked) if asked else {}
    return policy.numbered(admit(loaded_job, arrivals, tx.now), record.last_cycle if record else None, taken)


async def holder_of(tx: Tx, loaded_job: LoadedJob) -> str | None:
    spec = loaded_job.flow_spec
    return await cycles.holder(tx, loaded_job.job.id) if spec and spec.after_failure == "Hold" else None


async def hold_back(tx: Tx, heads: Sequence[Run], loaded_jobs: Mapping[int, LoadedJob]) -> list[Run]:
    """Of runs that are about to start, puts to sleep those that their flow holds. Returns the others."""
    holders = {
        flow: await holder_of(tx, loaded_jobs[flow]) for flow in {run.job_id for run in heads if run.is_cycle}
    }
    halted = await jobs.halted_flows(tx, {run.cycle_key for run in heads if run.cycle_key})
    held = {}
    for run in heads:
        if not run.attempt and (holder := holders.get(run.job_id)):
            held[run.key] = policy.held_after_failure(run, holder)
        elif (flow := halted.get(run.cycle_key or "")) and (gate := policy.hold_on_tasks(flow, tx.now)):
            why = gate.hold
            held[run.key] = replace(run, wake_at=gate.recheck_at, reason=why.reason, message=why.message)
    await runs.save(tx, list(held.values()))
    return [run for run in heads if run.key not in held]


async def review_held_cycles(tx: Tx, flow_ids: Sequence[int]) -> None:
    """They keep their places, and so their order."""
    for loaded_job in (await load_jobs_by_id(tx, flow_ids)).values():
        holder = await holder_of(tx, loaded_job)
        held = await queue.held_after_failure(tx, loaded_job.job.id)
        after = (
            policy.held_after_failure(run, holder) if holder else waiting.woken(run, loaded_job.job)
            for run in held
        )
        await runs.save(tx, [run for run, before in zip(after, held, strict=True) if run != before])


async def review_held_tasks(tx: Tx, cycle_keys: Sequence[str]) -> None:
    """Dispatch puts them to sleep again if they are still held."""
    held = await queue.sleeping_tasks(tx, cycle_keys, _FROM_THE_FLOW)
    await runs.save(tx, [replace(run, wake_at=tx.now) for run in held])
