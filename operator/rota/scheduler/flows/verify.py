"""Holds each flow against the Jobs and the ConfigMap that it names, for its Ready condition."""

from dataclasses import replace
from datetime import timedelta

from rota.model.custom_object import Name, Why
from rota.model.flow import FlowRecord
from rota.model.job import Job
from rota.model.loop_names import LoopName
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.policy.flows import Graph, check_references
from rota.scheduler.flows.config_maps import ConfigMaps, Reading
from rota.scheduler.flows.loading import declarations_for, graph_of
from rota.scheduler.runtime.context import Context
from rota.scheduler.runtime.loop import AT_ONCE, Loop, soonest
from rota.store import flows, jobs, unpublished
from rota.store.leader import Tx

_FLOWS_PER_PASS = 10
# Nothing tells of a change to a ConfigMap.
_WHILE_UNREADY, _WHILE_READY = timedelta(seconds=5), timedelta(minutes=1)


class Verify(Loop):
    loop_name = LoopName.VERIFY
    pace = 0.2

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._config_maps = ConfigMaps(context.api, self.wake)

    async def close(self) -> None:
        await self._config_maps.close()

    async def step(self) -> float | None:
        config_maps = self._config_maps
        with config_maps.readings() as readings:
            async with self.context.db.transaction() as tx:
                room = self.context.behind_launches(min(_FLOWS_PER_PASS, config_maps.room))
                records = await flows.due_for_check(tx, room, busy=config_maps.busy)
                records += (await flows.FLOWS.get(tx, map(int, readings))).values()
                owners = await jobs.JOBS.get(tx, (record.job_id for record in records))
                for record in records:
                    await self._verify(tx, record, owners[record.job_id], readings.get(str(record.job_id)))
                later = await flows.FLOWS.earliest(tx, "check_at")
        return AT_ONCE if records else soonest(tx, later)

    async def _verify(self, tx: Tx, record: FlowRecord, flow: Job, reading: Reading | None) -> None:
        after = replace(record, checked_spec=flow.spec, unready=None, check_at=None)
        if graph := await graph_of(tx, flow.spec if flow.uid else None):
            config_map = graph.spec.config_map_name
            if config_map and (reading is None or reading.name.name != config_map):
                self._config_maps.ask(str(flow.id), Name(flow.namespace, config_map))
                return
            unready = await _unready(tx, flow, graph, reading)
            again = tx.now + (_WHILE_UNREADY if unready else _WHILE_READY)
            after = replace(after, unready=unready, check_at=again if config_map else None)
        await flows.FLOWS.update(tx, [after], "checked_spec", "unready", "check_at")
        if (after.checked_spec, after.unready) != (record.checked_spec, record.unready):
            await jobs.mark_unpublished(tx, [flow], unpublished.NOW)


async def _unready(tx: Tx, flow: Job, graph: Graph, reading: Reading | None) -> Why | None:
    if reading and reading.fault:
        message = f'configMapName: the ConfigMap "{reading.name.name}" cannot be read: {reading.fault}'
        return Why(Reason.CONFIG_MAP_NOT_FOUND, storable(message))
    found = check_references(
        graph, await declarations_for(tx, flow, graph), reading.data if reading else None
    )
    return Why(found.reason, storable(found.message)) if found else None
