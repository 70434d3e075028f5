"""Turns results, checks and actions into a cycle's next runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import structlog

from rota.model.custom_object import Name
from rota.model.cycle import CycleStep, Ending, TaskStart
from rota.model.loop_names import LoopName
from rota.model.phases import Phase, StopLevel
from rota.model.reasons import Reason
from rota.model.run import Run
from rota.policy.flows import NEVER_STARTED, advance, refuse_all
from rota.policy.flows import cycle_runs as policy
from rota.policy.runs import history
from rota.resources.kinds import JOB
from rota.scheduler.flows.config_maps import ConfigMaps, Reading
from rota.scheduler.flows.loading import Stored, state_of, stored_cycles
from rota.scheduler.flows.queueing import review_held_cycles
from rota.scheduler.runs.enqueue import enqueue
from rota.scheduler.runs.finish import finish
from rota.scheduler.runs.stop_requests import request_stop
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import AT_ONCE, Loop, soonest
from rota.store import cycles, jobs, revisions, runs, sweeping, unpublished
from rota.store.leader import TermEndedError, Tx
from rota.store.session import DatabaseError

log = structlog.get_logger()

_CYCLES_PER_PASS = 20
_LOOK_FOR_CONFIG = timedelta(seconds=2)
_QUARANTINE = timedelta(seconds=30)


class Advance(Loop):
    loop_name = LoopName.ADVANCE
    pace = 0.01

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._config_maps = ConfigMaps(context.api, self.wake)

    async def close(self) -> None:
        await self._config_maps.close()

    async def step(self) -> float | None:
        config_maps = self._config_maps
        with config_maps.readings() as readings:
            async with self.context.db.transaction() as tx:
                due = await cycles.due(tx, min(_CYCLES_PER_PASS, config_maps.room), busy=config_maps.busy)
                later = await cycles.next_transition(tx)
            for key in (*readings, *(record.key for record in due)):
                await self._take_apart(key, readings.get(key))
        if due or readings:
            return AT_ONCE
        return min(filter(None, (soonest(tx, later), config_maps.look_again)), default=None)

    async def _take_apart(self, key: str, reading: Reading | None) -> None:
        """A transaction for each, so that a large cycle delays no launch, and a faulty one no other cycle."""
        try:
            async with self.context.db.transaction() as tx:
                for stored in await stored_cycles(tx, [key]):
                    await self._take(tx, stored, reading)
        except Exception as error:
            if isinstance(error, TermEndedError) or (isinstance(error, DatabaseError) and error.passing):
                raise
            log.exception("A cycle cannot be advanced, and is set aside", key=key)
            async with self.context.db.transaction() as tx:
                found = (await cycles.CYCLES.get(tx, [key])).values()
                await cycles.save(tx, [replace(one, step_at=tx.now + _QUARANTINE) for one in found])

    async def _take(self, tx: Tx, stored: Stored, reading: Reading | None) -> None:
        run, graph = stored.run, stored.graph
        if graph is None:
            await _apply(tx, stored, _step_without_graph(stored, tx.now))
            return
        config_map = graph.spec.config_map_name if run.phase.holds_slot else None
        if config_map and reading is None:
            # The graph is settled now, so that the reading is of the right one.
            await cycles.save(tx, [replace(stored.record, spec=stored.digest)])
            self._config_maps.ask(run.key, Name(run.namespace, config_map))
            return
        state = await state_of(tx, stored, graph, reading.data if reading else None)
        step = advance(graph, state, tx.now)
        gate = policy.hold_on_tasks(stored.flow, tx.now) if run.phase.holds_slot else None
        lacks_config = bool(config_map) and state.config is None
        times = (
            step.wake_at,
            gate.recheck_at if gate else None,
            tx.now + _LOOK_FOR_CONFIG if lacks_config else None,
        )
        step = replace(step, wake_at=min(filter(None, times), default=None))
        await _apply(tx, stored, step, lacks_config=lacks_config)


def _step_without_graph(stored: Stored, now: datetime) -> CycleStep:
    run = stored.run
    if run.phase.finished and not run.attempt:
        return CycleStep(outcomes=refuse_all(stored.record.pending, NEVER_STARTED, now))
    if run.phase is Phase.STOPPING:
        return CycleStep(ending=Ending(Phase.STOPPED, Reason.STOP_REQUESTED, "its tasks are not known"))
    return CycleStep()


async def _apply(tx: Tx, stored: Stored, step: CycleStep, *, lacks_config: bool = False) -> None:
    """The record is saved first: what follows may end a run at once, and so ask for the next step."""
    run, before = stored.run, stored.record
    result = policy.result_of(run, step.ending) if step.ending else None
    after = history.finished(run, result, tx.now) if result else policy.reopened(run) if step.reopen else run
    handled = {outcome.index for outcome in step.outcomes}
    record = replace(
        before,
        spec=stored.digest,
        pending={index: action for index, action in before.pending.items() if index not in handled},
        reopened_from=run.phase if step.reopen else before.reopened_from,
        lacks_config=lacks_config,
        step_at=step.wake_at,
    )
    record = replace(
        record, holding=bool(stored.graph and policy.is_holding(stored.graph.spec, after, record))
    )
    await cycles.save(tx, [record])
    await revisions.save(tx, run.key, step.revisions)
    await revisions.add_outcomes(tx, run.key, step.outcomes)
    await _launch(tx, run, step.launches)
    await stop_tasks(tx, run, step.stops)
    if result:
        await finish(tx, [(run, result)])
    elif step.reopen:
        await runs.save(tx, [after])
    if record.holding != before.holding:
        await review_held_cycles(tx, [run.job_id])
        await jobs.mark_unpublished(tx, [stored.flow])
        await sweeping.sweep_soon(tx, [run.job_id])
    # Someone is waiting to hear of an action.
    delay = unpublished.NOW if step.outcomes else unpublished.SOON
    await unpublished.mark(tx, unpublished.Subject.RUN, [(run.key, run.namespace)], delay)


async def _launch(tx: Tx, cycle: Run, launches: Sequence[TaskStart]) -> None:
    targets = [Name(cycle.namespace, launch.job_name) for launch in launches]
    owners = await jobs.by_name(tx, JOB.name, set(targets))
    arrivals = [
        policy.task_run(cycle, launch, owners[target], tx.now)
        for launch, target in zip(launches, targets, strict=True)
    ]
    joined = {run.key for run in await enqueue(tx, arrivals)}
    if others := [run for run in arrivals if run.key not in joined]:
        # Refused, or found in the cluster earlier. A pod alone does not say what its retry is to be given.
        await runs.RUNS.update(tx, others, "request")
        await cycles.step_now(tx, [cycle.key])


async def stop_tasks(tx: Tx, cycle: Run, levels: Mapping[str, StopLevel]) -> None:
    """`levels` are by the run's name."""
    found = await runs.RUNS.get(tx, (policy.task_key(cycle, name) for name in levels))
    await request_stop(tx, ((run, levels[run.name]) for run in found.values()), Reason.STOP_REQUESTED)
