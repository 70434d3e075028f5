"""Searches the logs of many runs: Rota searches those that it has stored, and the client those that still grow."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import datetime
from functools import partial
from typing import TypedDict, Unpack

from rota.client.errors import NotFoundError, as_client_errors
from rota.client.logs import Logs
from rota.client.reading import Records, read_all
from rota.model.on_call_records import JobName, LogMatch, RunName
from rota.model.phases import Phase
from rota.model.records import AttemptRecord, Page, RunDetail, RunRecord
from rota.policy.on_call.log_search import LogPattern

_LINES_PER_PAGE = 500
_IN_PROGRESS = (Phase.RUNNING, Phase.STOPPING)


class RunFilter(TypedDict, total=False):
    job: str | None
    schedule: str | None
    flow: str | None
    """With this or `cycle`, the runs of the tasks are searched, also in sub-flows."""
    cycle: str | None
    run: str | None


class LogSearch:
    def __init__(self, records: Records, logs: Logs) -> None:
        self._records = records
        self._logs = logs

    async def search_logs(
        self,
        pattern: str,
        *,
        since: datetime | None = None,
        namespace: str | None = None,
        **only: Unpack[RunFilter],
    ) -> AsyncGenerator[LogMatch]:
        """Yields the lines that match an RE2 expression, those of running pods first, and then of the newest runs."""
        with as_client_errors():
            compiled = LogPattern(pattern)
        # The running pods come first, so that one that ends in between is not missed.
        searched: set[tuple[str, int, int]] = set()
        for run in await self._in_progress(namespace, only):
            for attempt in run.attempts:
                if attempt.start_time and not attempt.log_stored:
                    matches = await self._search_live_log(compiled, run, attempt)
                    searched.update((match.run.id, match.attempt, match.shard) for match in matches)
                    for match in matches:
                        yield match
        after = None
        while True:
            page = await self.search_stored_logs(
                pattern, since=since, after=after, namespace=namespace, **only
            )
            for match in page.items:
                if (match.run.id, match.attempt, match.shard) not in searched:
                    yield match
            if (after := page.next) is None:
                return

    async def search_stored_logs(
        self,
        pattern: str,
        *,
        since: datetime | None = None,
        limit: int = _LINES_PER_PAGE,
        after: str | None = None,
        namespace: str | None = None,
        **only: Unpack[RunFilter],
    ) -> Page[LogMatch]:
        """Searches a part of the stored logs. Only the absence of `next` marks the end, as a page may be empty."""
        path = f"{self._records.api_root(namespace)}/logs"
        return await self._records.read_api.get(
            Page[LogMatch], path, pattern=pattern, since=since, limit=limit, after=after, **only
        )

    async def _in_progress(self, namespace: str | None, only: RunFilter) -> list[RunDetail]:
        if name := only.get("run"):
            return [await self._records.run(name, namespace=namespace)]
        list_runs = partial(
            self._records.history,
            only.get("job"),
            schedule=only.get("schedule"),
            phases=_IN_PROGRESS,
            namespace=namespace,
        )
        details = []
        for run in await read_all(list_runs):
            with suppress(NotFoundError):
                if await self._is_wanted(run, only):
                    details.append(await self._records.run(run.reference, namespace=run.namespace))
        return details

    async def _is_wanted(self, run: RunRecord, only: RunFilter) -> bool:
        if not (only.get("flow") or only.get("cycle")):
            return True
        while run.flow_run:
            if run.flow == only.get("flow") or run.flow_run == only.get("cycle"):
                return True
            run = await self._records.cycle(f"{run.flow_run}@{run.flow_run_id}", namespace=run.namespace)
        return False

    async def _search_live_log(
        self, pattern: LogPattern, run: RunDetail, attempt: AttemptRecord
    ) -> list[LogMatch]:
        texts: dict[str, list[str]] = {}
        chunks = self._logs.logs(
            run.reference, attempt=attempt.number, shard=attempt.shard, namespace=run.namespace
        )
        # A log that has just ended is among the stored ones.
        with suppress(NotFoundError):
            async with aclosing(chunks):
                async for chunk in chunks:
                    texts.setdefault(chunk.container, []).append(chunk.text)
        name = RunName(
            job=JobName(namespace=run.namespace, kind=run.kind, name=run.job), name=run.name, id=run.id or ""
        )
        return [
            LogMatch(run=name, attempt=attempt.number, shard=attempt.shard, container=container, line=line)
            for container, parts in texts.items()
            for _, line in pattern.steps("".join(parts).encode())
            if line is not None
        ]
