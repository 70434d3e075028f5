"""Reads what Rota has recorded: history, queues and statistics."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TypeVar

from rota.client.cluster import Cluster, checked_name, find_kind
from rota.client.errors import RotaError
from rota.client.read_api import ReadApi
from rota.kube.api import Json
from rota.model.cycle_records import AllowedActionRecord, CycleDetail, ItemRecord, ItemState
from rota.model.job_records import (
    GroupRecord,
    JobOrder,
    JobRecord,
    JobState,
    NameRecord,
    OperatorRecord,
    PoolRecord,
    ProblemRecord,
    SkipRecord,
    Statistics,
)
from rota.model.records import (
    BACKWARD,
    HistoryOrder,
    MessageRecord,
    Page,
    Record,
    RunDetail,
    RunRecord,
    WorkKind,
)
from rota.model.run_references import split_reference
from rota.model.target import ALL_NAMESPACES

R = TypeVar("R", bound=Record)

_MAX_REQUESTS_PER_PAGE = 10
_MAX_PAGE_SIZE = 500
_MOST_READ_BY_NAME = 20
_OPERATOR_TIMEOUT_SECONDS = 5


class Records:
    def __init__(self, cluster: Cluster, read_api: ReadApi) -> None:
        self._cluster = cluster
        self.read_api = read_api

    async def operator_problem(self, *, namespace: str | None = None) -> str | None:
        """Returns why Rota is not acting at present. Returns None if it is, or if it cannot be asked."""
        return (await self.operator_state(namespace=namespace)).problem

    async def operator_state(self, *, namespace: str | None = None) -> OperatorRecord:
        """Returns what the operator says of itself. The record is empty if it cannot be asked."""
        with suppress(RotaError, TimeoutError):
            async with asyncio.timeout(_OPERATOR_TIMEOUT_SECONDS):
                path = f"{self.api_root(self._cluster.namespace_or_default(namespace))}/operator"
                return await self.read_api.get(OperatorRecord, path)
        return OperatorRecord()

    async def jobs(
        self,
        *,
        search: str = "",
        kind: WorkKind | None = None,
        state: JobState | None = None,
        sort: JobOrder | None = None,
        reverse: bool = False,
        recent: int = 10,
        started_late: bool = False,
        waiting: bool = False,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
        after: str | None = None,
        namespace: str | None = None,
    ) -> Page[JobRecord]:
        """Lists Jobs and JobFlows, by default by name, each with its latest `recent` runs and skips."""
        query = {
            "search": search,
            "kind": kind,
            "state": state,
            "sort": sort,
            "reverse": reverse or None,
            "waiting": waiting or None,
            "recent": recent,
            "startedLate": started_late or None,
            "since": since,
            "until": until,
        }
        return await self.read_page(Page[JobRecord], f"{self.api_root(namespace)}/jobs", limit, after, query)

    async def job(
        self,
        name: str,
        *,
        kind: WorkKind = "Job",
        recent: int = 10,
        started_late: bool = False,
        namespace: str | None = None,
    ) -> JobRecord:
        return await self.read_api.get(
            JobRecord, self.job_path(kind, name, namespace), recent=recent, startedLate=started_late or None
        )

    async def history(
        self,
        job: str | None = None,
        *,
        kind: WorkKind = "Job",
        phases: Iterable[str] = (),
        group: str | None = None,
        schedule: str | None = None,
        by: HistoryOrder | None = None,
        then_by_start: bool = False,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 50,
        after: str | None = None,
        namespace: str | None = None,
    ) -> Page[RunRecord]:
        """Lists runs, or a JobFlow's cycles, by scheduled time and newest first. It includes unfinished ones.

        With `by="finishTime"`, it lists the finished ones by that time instead.
        """
        path = f"{self.api_root(namespace)}/{'cycles' if kind == 'JobFlow' else 'runs'}"
        phase = (phases if isinstance(phases, str) else ",".join(phases)) or None
        query = {
            "job": job,
            "phase": phase,
            "group": group,
            "schedule": schedule,
            "by": by,
            "thenByStart": then_by_start or None,
            "since": since,
            "until": until,
        }
        return await self.read_page(Page[RunRecord], path, limit, after, query)

    async def skips(
        self,
        job: str | None = None,
        *,
        kind: WorkKind = "Job",
        schedule: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 50,
        after: str | None = None,
        namespace: str | None = None,
    ) -> Page[SkipRecord]:
        """Lists the series of skipped ticks that overlap the time range, newest first."""
        query = {"job": job, "kind": kind, "schedule": schedule, "since": since, "until": until}
        return await self.read_page(
            Page[SkipRecord], f"{self.api_root(namespace)}/skips", limit, after, query
        )

    async def groups(
        self,
        job: str,
        *,
        kind: WorkKind = "Job",
        limit: int = 100,
        after: str | None = None,
        namespace: str | None = None,
    ) -> Page[GroupRecord]:
        """Lists the queue groups that have waiting runs, in the order in which they will be served."""
        return await self.read_page(
            Page[GroupRecord], f"{self.job_path(kind, job, namespace)}/groups", limit, after, {}
        )

    async def queue(
        self,
        job: str,
        *,
        kind: WorkKind = "Job",
        group: str | None = None,
        limit: int = 100,
        after: str | None = None,
        namespace: str | None = None,
    ) -> Page[RunRecord]:
        """Lists the waiting runs, oldest first."""
        path = f"{self.job_path(kind, job, namespace)}/queue"
        return await self.read_page(Page[RunRecord], path, limit, after, {"group": group})

    async def pools(self, *, job: str | None = None, namespace: str | None = None) -> Page[PoolRecord]:
        """Lists the pools that the namespace owns or uses, or those in which one Job's pods take slots."""
        path = f"{self.api_root(self._cluster.namespace_or_default(namespace))}/pools"
        return await self.read_api.get(Page[PoolRecord], path, job=job)

    async def statistics(
        self, job: str, *, kind: WorkKind = "Job", namespace: str | None = None
    ) -> Statistics:
        """Returns statistics of the latest 1,000 runs."""
        return await self.read_api.get(Statistics, f"{self.job_path(kind, job, namespace)}/statistics")

    async def run(self, name: str, *, namespace: str | None = None) -> RunDetail:
        """Returns a run with its attempts. NAME@ID means one run among those that have had the same name."""
        return await self.read_api.get(RunDetail, self.item_path("runs", name, namespace))

    async def messages(
        self, run: str, *, attempt: int | None = None, shard: int | None = None, namespace: str | None = None
    ) -> list[MessageRecord]:
        path = f"{self.item_path('runs', run, namespace)}/messages"
        read = partial(self.read_api.get, Page[MessageRecord], path, attempt=attempt, shard=shard)
        # This route ends a page by its size in bytes, and takes no limit.
        return await read_all(lambda limit, after: read(after=after))

    async def candidates(self, kind: str, text: str, namespace: str | None = None) -> list[Json]:
        """Returns the objects that have this text in their compact JSON, and perhaps others of their kind.

        Rota's cache knows which they are. Without it, or if there are many, this lists the whole namespace.
        """
        with suppress(RotaError):
            path = f"{self.api_root(namespace)}/search/{find_kind(kind).plural}"
            names = (await self.read_api.get(Page[NameRecord], path, text=text)).items
            if len(names) <= _MOST_READ_BY_NAME:
                found = await asyncio.gather(
                    *(self._cluster.look_up(kind, one.name, namespace=namespace) for one in names)
                )
                return list(filter(None, found))
        return await self._cluster.find(kind, namespace=namespace)

    async def cycle(self, name: str, *, namespace: str | None = None) -> CycleDetail:
        """Returns a cycle with its graph, every revision of each task, and its actions."""
        return await self.read_api.get(CycleDetail, self.item_path("cycles", name, namespace))

    async def items(
        self,
        cycle: str,
        task: str,
        *,
        revision: int | None = None,
        state: ItemState | None = None,
        search: str = "",
        start: int | None = None,
        limit: int = 100,
        after: str | None = None,
        namespace: str | None = None,
    ) -> Page[ItemRecord]:
        """Lists the items of a task that has forEach, by index. It leaves out those before the index `start`."""
        path = f"{self.item_path('cycles', cycle, namespace)}/items"
        query = {"task": task, "revision": revision, "state": state, "search": search, "startIndex": start}
        return await self.read_page(Page[ItemRecord], path, limit, after, query)

    async def allowed_actions(
        self, cycle: str, task: str, *, namespace: str | None = None
    ) -> list[AllowedActionRecord]:
        """Returns the actions on a task that Rota would carry out at present."""
        path = f"{self.item_path('cycles', cycle, namespace)}/allowed"
        return (await self.read_api.get(Page[AllowedActionRecord], path, task=task)).items

    async def problems(
        self, *, limit: int = 100, after: str | None = None, namespace: str | None = None
    ) -> Page[ProblemRecord]:
        """Lists the schedules, triggers, pools and calendars whose condition Ready is False."""
        return await self.read_page(
            Page[ProblemRecord], f"{self.api_root(namespace)}/problems", limit, after, {}
        )

    async def read_page(
        self, shape: type[Page[R]], path: str, limit: int, after: str | None, query: Mapping[str, object]
    ) -> Page[R]:
        """Returns one page of up to `limit` items. The server's pages may be shorter, so it joins several."""
        backward = (after or "").startswith(BACKWARD)
        pages: list[Page[R]] = []
        for _ in range(_MAX_REQUESTS_PER_PAGE):
            page = await self.read_api.get(
                shape, path, limit=min(limit, _MAX_PAGE_SIZE), after=after, **query
            )
            pages.insert(0 if backward else len(pages), page)
            limit, after = limit - len(page.items), page.previous if backward else page.next
            if after is None or limit <= 0:
                break
        items = [item for page in pages for item in page.items]
        return pages[-1].model_copy(update={"items": items, "previous": pages[0].previous})

    def api_root(self, namespace: str | None) -> str:
        return (
            "/api/v1"
            if namespace == ALL_NAMESPACES
            else f"/api/v1/namespaces/{self._cluster.namespace_or_default(namespace)}"
        )

    def item_path(self, collection: str, name: str, namespace: str | None) -> str:
        checked_name(split_reference(name)[0] if collection in ("runs", "cycles") else name)
        return f"{self.api_root(self._cluster.namespace_or_default(namespace))}/{collection}/{name}"

    def run_path(self, kind: WorkKind, name: str, namespace: str | None) -> str:
        return self.item_path("cycles" if kind == "JobFlow" else "runs", name, namespace)

    def job_path(self, kind: WorkKind, name: str, namespace: str | None) -> str:
        return self.item_path("flows" if kind == "JobFlow" else "jobs", name, namespace)


async def read_all(read_page: Callable[..., Awaitable[Page[R]]]) -> list[R]:
    """Returns the items of all pages of a list."""
    items: list[R] = []
    after = None
    while True:
        page = await read_page(limit=_MAX_PAGE_SIZE, after=after)
        items += page.items
        if page.next is None:
            return items
        after = page.next
