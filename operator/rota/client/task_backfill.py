"""Reruns one task of a flow's past cycles, on the values that those cycles have stored."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from datetime import UTC, date, datetime, tzinfo
from functools import partial
from typing import Literal

from rota.client.actions import CycleActions
from rota.client.errors import InvalidError, did_you_mean
from rota.client.reading import Records, read_all
from rota.client.running import Runs
from rota.client.schedules import Schedules
from rota.client.times import read_time, show_time
from rota.model.cycle_records import CycleDetail
from rota.model.phases import Phase
from rota.model.records import Record, RunRecord

_REASON = "backfill"


class RerunCycle(Record):
    name: str
    scheduled_time: datetime
    """The time that the cycle stands for, in the flow's zone."""
    outcome: Literal["planned", "requested", "refused", "ended"]
    phase: Phase | None = None
    """How the cycle ended after the rerun, if that was waited for."""
    message: str = ""
    workspace_is_gone: bool = False


class TaskBackfills:
    def __init__(self, records: Records, runs: Runs, actions: CycleActions, schedules: Schedules) -> None:
        self._records = records
        self._runs = runs
        self._actions = actions
        self._schedules = schedules

    async def backfill_task(
        self,
        flow: str,
        task: str,
        first: datetime | date | str,
        last: datetime | date | str,
        *,
        downstream: bool = False,
        latest_definition: bool = False,
        parallel: int | None = None,
        wait: bool = False,
        dry_run: bool = False,
        namespace: str | None = None,
    ) -> AsyncGenerator[RerunCycle]:
        """Reruns the task in each cycle whose scheduled time is from `first` through `last`, oldest first.

        With `parallel`, the next rerun is requested only while fewer than that many are unfinished. The flow's own
        `concurrency.limit` applies in any case.
        """
        if parallel is not None and parallel < 1:
            raise InvalidError("parallel must be at least 1")
        zone = await self._schedules.zone_of_flow(flow, namespace=namespace) or UTC
        cycles = await self._cycles_between(flow, str(first), str(last), zone, namespace)
        if not latest_definition:
            _check_task(cycles, task)
        if dry_run:
            for cycle in cycles:
                yield _report(cycle, zone)
            return
        slots = asyncio.Semaphore(parallel or 1)

        async def rerun(cycle: CycleDetail) -> RerunCycle:
            async with slots:
                report = await self._request(cycle, zone, task, downstream, latest_definition)
                if parallel and parallel < len(cycles):
                    return await self._ended(cycle, report)
            return await self._ended(cycle, report) if wait else report

        reruns = [asyncio.create_task(rerun(cycle)) for cycle in cycles]
        try:
            for running in reruns:
                yield await running
        finally:
            for running in reruns:
                running.cancel()
            await asyncio.gather(*reruns, return_exceptions=True)

    async def _cycles_between(
        self, flow: str, first: str, last: str, zone: tzinfo, namespace: str | None
    ) -> list[CycleDetail]:
        now = datetime.now(UTC)
        start = read_time(first, zone, now).first
        end = read_time(last, zone, now).last
        if start > end:
            raise InvalidError(
                f"the start, {show_time(start, zone)}, is after the end, {show_time(end, zone)}"
            )
        read = partial(
            self._records.history, flow, kind="JobFlow", since=start, until=end, namespace=namespace
        )
        started = [cycle for cycle in await read_all(read) if cycle.start_time]
        return [
            await self._records.cycle(cycle.reference, namespace=namespace)
            for cycle in _latest_for_each_time(started)
        ]

    async def _request(
        self, cycle: CycleDetail, zone: tzinfo, task: str, downstream: bool, latest_definition: bool
    ) -> RerunCycle:
        report = _report(cycle, zone)
        has_list = any(known.name == task and known.for_each for known in cycle.tasks)
        try:
            index = await self._actions.act(
                cycle.reference,
                task,
                "Rerun",
                reason=_REASON,
                downstream=downstream,
                all_items=has_list,
                latest_definition=latest_definition,
                namespace=cycle.namespace,
            )
        except InvalidError as error:
            return report.model_copy(update={"outcome": "refused", "message": str(error)})
        outcome = await self._actions.action_outcome(cycle.name, index, namespace=cycle.namespace)
        message = outcome.refusal or outcome.note or ""
        return report.model_copy(
            update={"outcome": "refused" if outcome.refusal else "requested", "message": message}
        )

    async def _ended(self, cycle: CycleDetail, report: RerunCycle) -> RerunCycle:
        if report.outcome != "requested":
            return report
        ended = await self._runs.wait(cycle.name, kind="JobFlow", namespace=cycle.namespace)
        message = report.message if ended.phase.successful else ended.message
        return report.model_copy(update={"outcome": "ended", "phase": ended.phase, "message": message})


def _latest_for_each_time(cycles: Sequence[RunRecord]) -> list[RunRecord]:
    """Leaves out a cycle whose work a later one has done again, with the same time and the same values."""
    oldest_first = sorted(cycles, key=lambda cycle: (cycle.scheduled_time, cycle.create_time))
    latest = {
        (cycle.scheduled_time, cycle.task, str(sorted(cycle.parameters.items()))): cycle
        for cycle in oldest_first
    }
    return list(latest.values())


def _check_task(cycles: Sequence[CycleDetail], task: str) -> None:
    known = {record.name for cycle in cycles for record in cycle.tasks}
    if cycles and task not in known:
        raise InvalidError(
            f'none of these cycles has a task "{task}"{did_you_mean(task, known)}', field="task"
        )


def _report(cycle: CycleDetail, zone: tzinfo) -> RerunCycle:
    return RerunCycle(
        name=cycle.name,
        scheduled_time=cycle.scheduled_time.astimezone(zone),
        outcome="planned",
        workspace_is_gone=cycle.workspace_is_gone,
    )
