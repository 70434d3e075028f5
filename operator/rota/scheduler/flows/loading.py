"""A cycle's rows, ready for the policy."""

from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from rota.model.cycle import CycleState, RunState
from rota.model.flow import CycleRecord
from rota.model.job import Job
from rota.model.phases import Phase
from rota.model.run import Run
from rota.policy.flows import Graph, cycle_runs
from rota.resources.flow import JobFlowSpec
from rota.resources.runnable import Parameter
from rota.store import flows, jobs, revisions, runs, specs
from rota.store.cycles import CYCLES
from rota.store.leader import Tx

_UNDER_WAY = RunState(phase=Phase.RUNNING)

# By the spec's digest, and sized by tasks.
_graphs: LRUCache[str, Graph] = LRUCache(20_000, getsizeof=lambda graph: len(graph.tasks))


@dataclass(frozen=True, slots=True)
class Stored:
    run: Run
    record: CycleRecord
    flow: Job
    digest: str | None
    graph: Graph | None
    """None until it has started, and if it was found in the cluster without its flow."""


async def graph_of(tx: Tx, digest: str | None) -> Graph | None:
    if digest and digest not in _graphs:
        spec = (await specs.load(tx, [digest]))[digest]
        if isinstance(spec, JobFlowSpec):
            _graphs[digest] = Graph(spec)
    return _graphs.get(digest or "")


async def stored_cycles(tx: Tx, keys: Sequence[str]) -> list[Stored]:
    records = await CYCLES.get(tx, keys)
    found = await runs.RUNS.get(tx, records)
    owners = await jobs.JOBS.get(tx, (record.job_id for record in records.values()))
    stored = []
    for key, record in records.items():
        run, flow = found[key], owners[record.job_id]
        digest = (record.spec or flow.spec) if run.attempt else None
        stored.append(Stored(run, record, flow, digest, await graph_of(tx, digest)))
    return stored


async def declarations_for(tx: Tx, flow: Job, graph: Graph) -> dict[str, Sequence[Parameter]]:
    """The parameters of each Job that the flow needs, if it can run."""
    digests = await flows.job_specs(tx, flow, graph.jobs)
    parsed = await specs.load(tx, digests.values())
    return {name: parsed[digest].parameters for name, digest in digests.items()}


async def state_of(
    tx: Tx, stored: Stored, graph: Graph, config: dict[str, str] | None, *, in_detail: bool = False
) -> CycleState:
    """A step needs to know of an unfinished run only that it is one, so those are read only `in_detail`."""
    run = stored.run
    current = [one for one in await revisions.current(tx, run.key) if one.task in graph.tasks]
    live = {cycle_runs.task_key(run, one.live_run): one.live_run for one in current if one.live_run}
    unread = live.keys() & await revisions.unfinished_runs(tx, run.key) if live and not in_detail else set()
    states = await revisions.run_states(tx, live.keys() - unread)
    gate = cycle_runs.hold_on_tasks(stored.flow, tx.now)
    return CycleState(
        cycle=cycle_runs.cycle_of(run, stored.record, graph.spec),
        revisions=current,
        runs=states | {live[key]: _UNDER_WAY for key in unread},
        actions=stored.record.pending,
        declared=await declarations_for(tx, stored.flow, graph),
        config=config,
        hold=gate.hold if gate else None,
    )
