"""Reads one run by its name, with its attempts and their messages."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Annotated, cast

from pydantic import Field, TypeAdapter

from rota.model.attempt import StopStage
from rota.model.phases import Phase
from rota.model.records import AttemptRecord, MessageRecord, Page, RunDetail
from rota.model.run_references import split_reference
from rota.model.submission import RunResult
from rota.policy.batching import within_budget
from rota.policy.runs.defaults import defaults_of
from rota.policy.runs.memory import as_quantities
from rota.resources.job import JobSpec
from rota.resources.runnable import RunnableSpec
from rota.resources.values import time_after
from rota.store import large_values, specs
from rota.store.reading import pools, queue
from rota.store.reading.page_size import PAGE_BYTES, bytes_before
from rota.store.reading.run_records import LATEST_OF_NAME_FIRST, run_fields, with_reused_names
from rota.store.reading.scope import OWNER, JobScope, read_cursor, write_cursor
from rota.store.runs import RUNS
from rota.store.session import Row, Session

_MOST_ATTEMPTS = 2000
_OVERRIDES = ("serviceAccountName", "retry", "notify")
_CONTAINER_IN_MESSAGE = re.compile(r"Container ([-a-z0-9]+) ")
_RESULTS = TypeAdapter(list[RunResult])
_OFFSET_CURSOR: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=0, le=10**6)])


async def named(session: Session, scope: JobScope, reference: str) -> Row | None:
    """Return the run that NAME@ID means, or the latest run of a name. A name is free once its object is deleted."""
    name, wanted_id = split_reference(reference)
    rows = await session.rows(
        f"""SELECT runs.*, {OWNER} FROM runs JOIN jobs ON jobs.id = job_id
        WHERE runs.namespace = %(namespace)s AND runs.name = %(name)s AND starts_with(key, %(id)s)
            AND {scope.condition}
        ORDER BY {LATEST_OF_NAME_FIRST} LIMIT 1""",
        **scope.parameters,
        name=name,
        id=wanted_id or "",
    )
    return next(iter(await with_reused_names(session, scope, rows) if wanted_id else rows), None)


async def results_of_names(session: Session, scope: JobScope, names: Collection[str]) -> list[RunResult]:
    """Return how far the latest run of each of these names has got, if the name has one.

    A caller may ask about 10,000 names again and again, and reading whole runs would slow the leader down.
    """
    rows = await session.rows(
        f"""SELECT latest.* FROM unnest(%(names)s::text[]) AS given, LATERAL (
            SELECT runs.name, phase, runs.reason, runs.message, outputs, attempt, exit_code
            FROM runs JOIN jobs ON jobs.id = job_id
            WHERE runs.namespace = %(namespace)s AND runs.name = given COLLATE "C" AND {scope.condition}
            ORDER BY {LATEST_OF_NAME_FIRST} LIMIT 1
        ) AS latest""",
        **scope.parameters,
        names=list(names),
    )
    return _RESULTS.validate_python(rows)


async def detail(session: Session, run: Row) -> RunDetail:
    fields = run_fields(run) | await queue.place_of(session, run)
    if run["cycle_key"]:
        fields["outputs"] |= await large_values.of_attempt(session, run["attempt_name"])
    if run["defaults"] is None:
        fields["defaults"] = await _defaults_in_spec(session, run)
    return RunDetail(
        **fields,
        **await pools.place_of(session, run, fields.get("ahead")),
        attempts=await _attempts(session, run["key"]),
        overrides=[name for name in _OVERRIDES if run["request"].get(name)],
    )


async def _defaults_in_spec(session: Session, run: Row) -> Row | None:
    """A run gets a copy of its defaults when it ends. Until then, the spec of its latest attempt is still stored."""
    digest = await session.value("SELECT spec FROM attempts WHERE name = %(name)s", name=run["attempt_name"])
    spec = (await specs.load(session, [digest])).get(digest)
    return defaults_of(RUNS.from_rows([dict(run)])[0], spec) if spec else None


async def _attempts(session: Session, run_key: str) -> list[AttemptRecord]:
    rows = await session.rows(
        """SELECT name AS pod_name, shard, number, pod_uid, in_cluster, node, phase, reason, message, exit_code,
            worker_pod, check_at, image_digests, memory,
            create_time, start_time, finish_time, spec, stop_stage, stop_stage_time, log = 'Done' AS log_stored,
            log_removed, report -> 'progress' AS progress, coalesce(report -> 'errors', '{}') AS errors
        FROM attempts WHERE run_key = %(key)s ORDER BY number DESC, shard DESC LIMIT %(most)s""",
        key=run_key,
        most=_MOST_ATTEMPTS,
    )
    rows = list(within_budget(rows, lambda row: len(row["message"].encode()), PAGE_BYTES))
    for row in rows:
        row["memory"] = as_quantities(row["memory"])
    stopping = [row for row in rows if row["stop_stage"] and not row["phase"]]
    specs_by_digest = await specs.load(session, (row["spec"] for row in stopping))
    for row in stopping:
        row["next_signal_time"] = _next_signal_time(row, specs_by_digest.get(row["spec"]))
    return [
        AttemptRecord(**row | {"phase": _phase(row), "failed_container": failed_container(row)})
        for row in reversed(rows)
    ]


def _next_signal_time(attempt: Row, spec: RunnableSpec | None) -> datetime | None:
    stage, since = attempt["stop_stage"], attempt["stop_stage_time"]
    if attempt["worker_pod"]:
        return cast(datetime | None, attempt["check_at"])
    if since is None or not isinstance(spec, JobSpec):
        return None
    waits = {
        StopStage.SAFE_POINT: spec.stop_policy.safe_point_timeout,
        StopStage.SIGNAL: spec.grace_period,
        StopStage.DELETE: spec.grace_period,
    }
    return time_after(since, waits[stage]) if stage in waits else None


def failed_container(attempt: Row) -> str | None:
    """Return the container that Rota's own message about the attempt's end names."""
    named_container = _CONTAINER_IN_MESSAGE.match(attempt["message"])
    return (
        named_container[1] if named_container and attempt["phase"] in (Phase.FAILED, Phase.WARNING) else None
    )


def _phase(attempt: Row) -> Phase:
    if attempt["phase"]:
        return Phase(attempt["phase"])
    return (
        Phase.STOPPING
        if attempt["stop_stage"]
        else Phase.RUNNING
        if attempt["start_time"]
        else Phase.STARTING
    )


async def attempt_of(session: Session, run: Row, *, attempt: int | None, shard: int | None) -> Row | None:
    """Return an attempt's pod and result. The default is the latest attempt of the shard that the run shows."""
    rows = await session.rows(
        """SELECT namespace, name, pod_uid, worker_pod, phase, message FROM attempts
        WHERE run_key = %(key)s AND coalesce(number = %(attempt)s, true) AND coalesce(shard = %(shard)s, true)
        ORDER BY name IS DISTINCT FROM %(shown)s, number DESC, shard LIMIT 1""",
        key=run["key"],
        shown=run["attempt_name"],
        attempt=attempt,
        shard=shard,
    )
    return next(iter(rows), None)


async def messages(session: Session, attempt_name: str, after: str | None) -> Page[MessageRecord]:
    start = read_cursor(after, _OFFSET_CURSOR) if after else 0
    rows = await session.rows(
        f"""SELECT time, text, bytes_before FROM (
            SELECT time, id, text, {bytes_before("octet_length(text)", "time, id")} FROM (
                SELECT * FROM attempt_messages WHERE attempt_name = %(attempt_name)s ORDER BY time, id OFFSET %(start)s
            ) AS later
        ) AS sized WHERE bytes_before < {PAGE_BYTES} ORDER BY time, id""",
        attempt_name=attempt_name,
        start=start,
    )
    is_full = rows and rows[-1]["bytes_before"] + len(rows[-1]["text"].encode()) >= PAGE_BYTES
    return Page(
        items=[MessageRecord(**row) for row in rows],
        next=write_cursor(start + len(rows)) if is_full else None,
    )
