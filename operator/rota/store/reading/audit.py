"""Reads the audit, newest first."""

from collections.abc import Collection
from datetime import datetime

from pydantic import AwareDatetime, TypeAdapter

from rota.model.on_call_records import AuditRecord
from rota.model.records import Page
from rota.resources.values import EPOCH, LAST_INSTANT
from rota.store.reading.run_records import job_name
from rota.store.reading.scope import OWNER, JobScope, read_cursor, write_cursor
from rota.store.session import Session

_CURSOR: TypeAdapter[tuple[datetime, int]] = TypeAdapter(tuple[AwareDatetime, int])


async def entries(
    session: Session,
    scope: JobScope,
    *,
    action: Collection[str],
    user: str | None,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    after: str | None,
) -> Page[AuditRecord]:
    time, last_id = read_cursor(after, _CURSOR) if after else (LAST_INSTANT, 0)
    rows = await session.rows(
        f"""SELECT entry.* FROM (SELECT DISTINCT namespace FROM jobs WHERE {scope.condition}) AS served, LATERAL (
            SELECT entry.*, {OWNER} FROM audit_entries AS entry JOIN jobs ON jobs.id = job_id
            WHERE entry.namespace = served.namespace AND {scope.condition} AND time BETWEEN %(since)s AND %(until)s
                AND (time, entry.id) < (%(time)s, %(id)s)
                AND (%(actions)s::text[] = '{{}}' OR action = ANY(%(actions)s))
                AND (%(user)s::text IS NULL OR requested_by = %(user)s)
            ORDER BY time DESC, entry.id DESC LIMIT %(limit)s
        ) AS entry ORDER BY time DESC, id DESC LIMIT %(limit)s""",
        **scope.parameters,
        since=since or EPOCH,
        until=until or LAST_INSTANT,
        time=time,
        id=last_id,
        actions=list(action),
        user=user,
        limit=limit + 1,
    )
    following = write_cursor((rows[limit - 1]["time"], rows[limit - 1]["id"])) if rows[limit:] else None
    return Page(items=[AuditRecord(**row, job=job_name(row)) for row in rows[:limit]], next=following)
