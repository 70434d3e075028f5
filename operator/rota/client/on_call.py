"""Reads the report and the audit, and what a run has run."""

from collections.abc import Iterable
from datetime import datetime

from rota.client.reading import Records
from rota.model.on_call_records import AuditRecord, Changes, Report, TemplateRecord
from rota.model.records import Page, WorkKind


class OnCall:
    def __init__(self, records: Records) -> None:
        self._records = records

    async def report(self, *, since: datetime | None = None, namespace: str | None = None) -> Report:
        """Returns what needs a person, with failures grouped by their causes. By default it covers 12 hours."""
        return await self._records.read_api.get(
            Report, f"{self._records.api_root(namespace)}/report", since=since
        )

    async def audit(
        self,
        job: str | None = None,
        *,
        kind: WorkKind | None = None,
        actions: Iterable[str] = (),
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
        after: str | None = None,
        namespace: str | None = None,
    ) -> Page[AuditRecord]:
        """Lists who has started, stopped, paused, repaired, approved or edited what, newest first."""
        action = (actions if isinstance(actions, str) else ",".join(actions)) or None
        query = {"job": job, "kind": kind, "action": action, "user": user, "since": since, "until": until}
        path = f"{self._records.api_root(namespace)}/audit"
        return await self._records.read_page(Page[AuditRecord], path, limit, after, query)

    async def changes(self, run: str, *, kind: WorkKind = "Job", namespace: str | None = None) -> Changes:
        """Returns how a run or a cycle differs from the last one that succeeded before it."""
        return await self._records.read_api.get(
            Changes, f"{self._records.run_path(kind, run, namespace)}/changes"
        )

    async def template(
        self, run: str, *, attempt: int | None = None, shard: int | None = None, namespace: str | None = None
    ) -> TemplateRecord:
        """Returns the pod template that an attempt has run, by default the latest."""
        path = f"{self._records.run_path('Job', run, namespace)}/template"
        return await self._records.read_api.get(TemplateRecord, path, attempt=attempt, shard=shard)
