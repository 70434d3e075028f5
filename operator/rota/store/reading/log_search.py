"""Searches stored logs, those of the newest runs first.

One call does a bounded amount of work, and returns a cursor if there is more. The matching runs in a thread, in which
RE2 releases the interpreter's lock, so the leader's loops go on meanwhile.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, NamedTuple

from pydantic import AwareDatetime, Field, TypeAdapter

from rota.model.on_call_records import LogMatch
from rota.model.records import Page
from rota.policy.batching import within_budget
from rota.policy.on_call.log_search import OVERLAP, LogPattern
from rota.resources.values import Line
from rota.store.reading.newest_first import Listing, page
from rota.store.reading.run_records import run_name
from rota.store.reading.scope import OWNER, JobScope, read_cursor, write_cursor
from rota.store.session import Row, Session

_RUNS_PER_STEP = 500
_LOGS_PER_STEP = 2000
_BYTES_PER_READ = 2**20
_SECONDS_PER_CALL = 0.25
_OF_CYCLE = """EXISTS (
    WITH RECURSIVE callers AS (
        SELECT name, job_name, cycle_key FROM runs AS caller WHERE caller.key = runs.cycle_key
        UNION ALL
        SELECT caller.name, caller.job_name, caller.cycle_key
        FROM callers JOIN runs AS caller ON caller.key = callers.cycle_key
    ) SELECT FROM callers WHERE job_name = %(flow)s OR name = %(cycle)s
)"""
_FILTERED = "key, name, finish_time, attempt, schedule_name, cycle_key"
_WANTED = f"""attempt > 0 AND (%(schedule)s::text IS NULL OR schedule_name = %(schedule)s)
    AND (%(flow)s::text IS NULL AND %(cycle)s::text IS NULL OR cycle_key IS NOT NULL AND {_OF_CYCLE})"""


class _LogId(NamedTuple):
    """Logs are searched in the descending order of this."""

    time: AwareDatetime
    key: Line
    attempt: Annotated[int, Field(ge=0, le=10**6)]
    attempt_name: Line
    container: Line


class _Place(NamedTuple):
    until: AwareDatetime
    """The start of the search. Runs that finish later would shift its pages."""
    runs_after: Annotated[str, Field(max_length=512)] | None = None
    log: _LogId | None = None
    offset: Annotated[int, Field(ge=0, le=2**30)] = 0


_CURSOR = TypeAdapter(_Place)


@dataclass(frozen=True, kw_only=True)
class Search:
    pattern: LogPattern
    scope: JobScope
    run: Row | None
    schedule: str | None
    flow: str | None
    cycle: str | None
    since: datetime | None
    limit: int
    matches: list[LogMatch] = field(default_factory=list)
    deadline: float = field(default_factory=lambda: time.monotonic() + _SECONDS_PER_CALL)

    def must_end(self, not_before: float = 0) -> bool:
        return len(self.matches) >= self.limit or time.monotonic() >= max(self.deadline, not_before)


async def matching_lines(session: Session, search: Search, after: str | None) -> Page[LogMatch]:
    place: _Place | None = (
        read_cursor(after, _CURSOR) if after else _Place(await session.value("SELECT now()"))
    )
    while place:
        place = await _search_step(session, search, place)
        if search.must_end():
            break
    return Page(items=search.matches, next=write_cursor(place) if place else None)


async def _search_step(session: Session, search: Search, place: _Place) -> _Place | None:
    """Search some logs of one page of runs, and return where to go on."""
    runs, following = await _runs_at(session, search, place)
    logs = await _logs_of(session, runs, place)
    remaining = list(logs)
    while remaining:
        part = list(within_budget(remaining, lambda log: log["size"] - log["offset"], _BYTES_PER_READ))
        await asyncio.to_thread(_search_contents, search, part, await _contents(session, part))
        remaining = [log for log in remaining if log["offset"] < log["size"]]
        if remaining and search.must_end():
            return place._replace(log=remaining[0]["id"], offset=remaining[0]["offset"])
    if len(logs) == _LOGS_PER_STEP:
        return place._replace(log=logs[-1]["id"], offset=logs[-1]["size"])
    return _Place(place.until, following) if following else None


async def _runs_at(session: Session, search: Search, place: _Place) -> tuple[list[Row], str | None]:
    if search.run:
        return [search.run], None
    filters = {"schedule": search.schedule, "flow": search.flow, "cycle": search.cycle}
    listing = Listing(
        table="runs",
        time="finish_time",
        tiebreaker="key",
        row_at_place="key = place.tie",
        columns="key, name, finish_time",
        size="0",
        index_filter="finish_time IS NOT NULL",
        row_filter=_WANTED,
        parameters=filters,
        since=search.since,
        until=place.until,
    )
    runs, cursors = await page(session, listing, search.scope, limit=_RUNS_PER_STEP, after=place.runs_after)
    if place.runs_after is None:
        # A run that was unfinished when the search began may have the logs of earlier attempts.
        runs += await session.rows(
            f"""SELECT run.*, {OWNER} FROM jobs, LATERAL (
                SELECT key, name, finish_time FROM (
                    SELECT {_FILTERED} FROM live_runs WHERE job_id = jobs.id AND finish_time IS NULL
                    UNION ALL
                    SELECT {_FILTERED} FROM runs WHERE job_id = jobs.id AND finish_time > %(until)s
                ) AS runs WHERE {_WANTED} AND (
                    SELECT min(attempts.finish_time) FROM attempts WHERE run_key = runs.key
                ) <= %(until)s
            ) AS run WHERE {search.scope.condition} LIMIT {_LOGS_PER_STEP}""",
            **search.scope.parameters,
            **filters,
            until=place.until,
        )
    return runs, cursors["next"]


async def _logs_of(session: Session, runs: Sequence[Row], place: _Place) -> list[Row]:
    """Return the runs' logs from the place on, each with its `run`, its `id`, and the `offset` to search from."""
    order = 'given.time, given.key, number, attempts.name, container COLLATE "C"'
    start = dict(zip(("time", "key", "number", "name", "container"), place.log or [None] * 5, strict=True))
    logs = await session.rows(
        f"""SELECT given.time, given.key, number, attempts.name AS attempt_name, container, shard, finish_time,
            length(content) AS size
        FROM (
            SELECT key COLLATE "C", time FROM unnest(%(keys)s::text[], %(times)s::timestamptz[]) AS one (key, time)
        ) AS given
        JOIN attempts ON run_key = given.key JOIN logs ON attempt_name = attempts.name
        WHERE length(content) > 0 AND (%(time)s::timestamptz IS NULL
            OR ({order}) <= (%(time)s, %(key)s::text, %(number)s::integer, %(name)s::text, %(container)s::text))
        ORDER BY {order.replace(",", " DESC,")} DESC LIMIT {_LOGS_PER_STEP}""",
        keys=[run["key"] for run in runs],
        times=[min(run["finish_time"] or place.until, place.until) for run in runs],
        **start,
    )
    runs_by_key = {run["key"]: run for run in runs}
    for log in logs:
        log["run"] = runs_by_key[log["key"]]
        log["id"] = _LogId(log["time"], log["key"], log["number"], log["attempt_name"], log["container"])
        log["offset"] = place.offset if log["id"] == place.log else 0
    return logs


async def _contents(session: Session, logs: Sequence[Row]) -> list[bytes | None]:
    return await session.column(
        f"""SELECT (
            SELECT substring(content FROM start + 1 FOR {_BYTES_PER_READ}) FROM logs
            WHERE attempt_name = given.name COLLATE "C" AND logs.container = given.container
        ) FROM unnest(%(names)s::text[], %(containers)s::text[], %(starts)s::integer[])
            WITH ORDINALITY AS given (name, container, start, number) ORDER BY number""",
        names=[log["attempt_name"] for log in logs],
        containers=[log["container"] for log in logs],
        starts=[log["offset"] for log in logs],
    )


def _search_contents(search: Search, logs: Sequence[Row], contents: Sequence[bytes | None]) -> None:
    """Add the matches to the search, and move each log's offset past what has been searched."""
    # A slow database may have used up the call's time. The next call would repeat those queries, so this one goes on.
    earliest_end = time.monotonic() + _SECONDS_PER_CALL / 2
    for log, content in zip(logs, contents, strict=True):
        start = log["offset"]
        if not content:
            log["offset"] = log["size"]
            continue
        overlap = 0
        if start + len(content) < log["size"]:
            whole_lines = content[: content.rfind(b"\n") + 1]
            overlap = 0 if whole_lines else OVERLAP
            content = whole_lines or content
        for position, line in search.pattern.steps(content):
            log["offset"] = start + position - (overlap if position == len(content) and line is None else 0)
            if line is not None:
                search.matches.append(_match(log, line))
            if search.must_end(earliest_end):
                return


def _match(log: Row, line: str) -> LogMatch:
    return LogMatch(
        run=run_name(log["run"]),
        attempt=log["number"],
        shard=log["shard"],
        container=log["container"],
        finish_time=log["finish_time"],
        line=line,
    )
