"""The verify loop, which checks the Jobs and the ConfigMap that each flow names, for its Ready condition."""

from dataclasses import replace
from datetime import timedelta

from rota.model.custom_object import Name, Why
from rota.model.flow import FlowRecord
from rota.model.job import Job
from rota.model.loop_names import LoopName
from rota.model.reasons import Reason
from rota.model.text import storable
from rota.policy.flows import Graph, check_references
from rota.scheduler.flows.config_maps import ConfigMapLoop, ConfigMapResult
from rota.scheduler.flows.loading import load_graph, load_job_parameters
from rota.scheduler.runtime.loop import IMMEDIATELY, earliest_on_monotonic_clock
from rota.store import flows, jobs, unpublished
from rota.store.leader import Tx

_FLOWS_PER_PASS = 10
# ConfigMaps are not watched, so a flow that names one is checked again periodically.
_RECHECK_WHILE_UNREADY, _RECHECK_WHILE_READY = timedelta(seconds=5), timedelta(minutes=1)


class VerifyLoop(ConfigMapLoop):
    loop_name = LoopName.VERIFY
    min_interval = 0.2

    async def step(self) -> float | None:
        with self.requests.results() as results:
            config_maps = dict(results)
            async with self.context.db.transaction() as tx:
                limit = self.context.limit_during_burst(min(_FLOWS_PER_PASS, self.requests.free_capacity))
                records = await flows.due_for_check(tx, limit, in_flight=self.requests.busy_keys)
                records += (await flows.FLOWS.get(tx, map(int, config_maps))).values()
                flows_by_id = await jobs.JOBS.get(tx, (record.job_id for record in records))
                for record in records:
                    await self._verify(
                        tx, record, flows_by_id[record.job_id], config_maps.get(str(record.job_id))
                    )
                next_check_time = await flows.FLOWS.earliest(tx, "check_at")
        return IMMEDIATELY if records else earliest_on_monotonic_clock(tx, next_check_time)

    async def _verify(
        self, tx: Tx, record: FlowRecord, flow: Job, config_map: ConfigMapResult | None
    ) -> None:
        """Record whether the flow is ready. If that needs a ConfigMap, request it and decide in a later pass."""
        after = replace(record, checked_spec=flow.spec, unready=None, check_at=None)
        if graph := await load_graph(tx, flow.spec if flow.uid else None):
            config_map_name = graph.spec.config_map_name
            if config_map_name and (config_map is None or config_map.name.name != config_map_name):
                self.request_config_map(str(flow.id), Name(flow.namespace, config_map_name))
                return
            unready = await _why_unready(tx, flow, graph, config_map)
            recheck_at = tx.now + (_RECHECK_WHILE_UNREADY if unready else _RECHECK_WHILE_READY)
            after = replace(after, unready=unready, check_at=recheck_at if config_map_name else None)
        await flows.FLOWS.update(tx, [after], "checked_spec", "unready", "check_at")
        if (after.checked_spec, after.unready) != (record.checked_spec, record.unready):
            await jobs.mark_unpublished(tx, [flow], unpublished.NOW)


async def _why_unready(tx: Tx, flow: Job, graph: Graph, config_map: ConfigMapResult | None) -> Why | None:
    if config_map and config_map.error:
        message = f'configMapName: the ConfigMap "{config_map.name.name}" cannot be read: {config_map.error}'
        return Why(Reason.CONFIG_MAP_NOT_FOUND, storable(message))
    problem = check_references(
        graph, await load_job_parameters(tx, flow, graph), config_map.data if config_map else None
    )
    return Why(problem.reason, storable(problem.message)) if problem else None
