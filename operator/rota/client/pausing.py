"""Pauses and resumes Jobs, flows and schedules, one at a time or all together for maintenance."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from rota.client.cluster import Cluster
from rota.client.errors import InvalidError, NotFoundError, RotaError
from rota.client.reading import Records, read_all
from rota.client.times import write_instant
from rota.client.waiting import poll_until
from rota.kube.api import Json
from rota.model.custom_object import Name, Pause
from rota.model.on_call_records import JobName
from rota.model.phases import Phase
from rota.model.records import Record, RunRecord
from rota.policy.jobs.pauses import CATCH_UP, MAINTENANCE, OWN_PAUSE, in_force, read_maintenance, read_pause
from rota.policy.signatures import RESUMED_BY, write_signature

Pausable = Literal["Job", "JobSchedule", "JobFlow"]

_WRITES_AT_ONCE = 16
_IN_PROGRESS = [phase for phase in Phase if phase.holds_slot]


class Maintenance(Record):
    """What the beginning or the end of a maintenance window has done."""

    jobs: list[JobName]
    """The Jobs and flows for which it has begun or ended."""
    paused_longer: list[JobName]
    """Those of them that stay paused beyond it, by an earlier window or by a pause of their own."""
    errors: list[str]
    """Why others could not be changed."""


class Pauses:
    def __init__(self, cluster: Cluster, records: Records) -> None:
        self._cluster = cluster
        self._records = records

    async def pause(
        self,
        name: str,
        *,
        until: datetime,
        reason: str = "",
        kind: Pausable = "Job",
        namespace: str | None = None,
    ) -> None:
        """Skips ticks until the given time. Pausing a Job or JobFlow also keeps its waiting runs from starting."""
        annotations = dict(
            zip(OWN_PAUSE, (_end_of_pause(until), reason or None, await self._cluster.whoami()), strict=True)
        )
        await self._annotate(kind, self._cluster.full_name(name, namespace), annotations | {RESUMED_BY: None})

    async def resume(self, name: str, *, kind: Pausable = "Job", namespace: str | None = None) -> bool:
        """Ends a pause, and takes the object out of any maintenance window. Returns False if there was neither."""
        pause = read_pause(_annotations_of(await self._cluster.get(kind, name, namespace=namespace)))
        if pause:
            await self._end(
                kind, self._cluster.full_name(name, namespace), pause, (*OWN_PAUSE, *MAINTENANCE, CATCH_UP)
            )
        return pause is not None

    async def pause_all(
        self,
        *,
        until: datetime,
        reason: str = "",
        catch_up: bool = False,
        selector: str = "",
        namespace: str | None = None,
    ) -> Maintenance:
        """Begins a maintenance window for all Jobs and flows. It shortens no pause, and no earlier window.

        With `catch_up`, each schedule that misses a tick runs once when the window ends.
        """
        until = until.replace(microsecond=0)
        annotations = {
            MAINTENANCE.until: _end_of_pause(until),
            MAINTENANCE.reason: reason or None,
            MAINTENANCE.by: await self._cluster.whoami(),
            CATCH_UP: "true" if catch_up else None,
            RESUMED_BY: None,
        }

        async def begin(job: JobName, old: Json) -> bool:
            window = in_force(read_maintenance(old), datetime.now(UTC))
            kept = {MAINTENANCE.until: old[MAINTENANCE.until]} if window and window.until > until else {}
            kept |= {CATCH_UP: "true"} if window and window.catches_up else {}
            await self._annotate(job.kind, Name(job.namespace, job.name), annotations | kept)
            return in_force(read_pause(old), until) is not None

        return await _for_each(await self._jobs_and_flows(selector, namespace), begin)

    async def resume_all(self, *, selector: str = "", namespace: str | None = None) -> Maintenance:
        """Ends the maintenance window. Pauses that the Jobs and flows have of their own stay."""

        async def end(job: JobName, old: Json) -> bool:
            if window := read_maintenance(old):
                await self._end(job.kind, Name(job.namespace, job.name), window, (*MAINTENANCE, CATCH_UP))
            del old[MAINTENANCE.until]
            return in_force(read_pause(old), datetime.now(UTC)) is not None

        found = await self._jobs_and_flows(selector, namespace)
        return await _for_each([body for body in found if MAINTENANCE.until in _annotations_of(body)], end)

    async def drain(
        self,
        jobs: Sequence[JobName],
        *,
        timeout: float | None = None,
        on_wait: Callable[[Sequence[RunRecord]], None] = lambda _: None,
        namespace: str | None = None,
    ) -> None:
        """Waits until Rota knows that these Jobs and flows are paused, and none has an attempt in progress.

        It raises RotaError if a pause ends first. `on_wait` is given the runs that it still waits for.
        """
        wanted = {(job.namespace, job.kind, job.name) for job in jobs}
        seen_paused: set[tuple[str, str, str]] = set()

        async def is_drained() -> bool | None:
            records = await read_all(partial(self._records.jobs, recent=0, namespace=namespace))
            existing = {(job.namespace, job.kind, job.name): job for job in records if job.exists}
            unpaused = {key for key in wanted & existing.keys() if not existing[key].pause}
            if ended := unpaused & seen_paused:
                raise RotaError(f"the pause of {min(ended)[2]} has ended before the attempts in progress did")
            seen_paused.update((wanted & existing.keys()) - unpaused)
            if unpaused:
                return None
            running = await read_all(partial(self._records.history, phases=_IN_PROGRESS, namespace=namespace))
            awaited = [
                run
                for run in running
                if {(run.namespace, "Job", run.job), (run.namespace, "JobFlow", run.flow)} & wanted
            ]
            on_wait(awaited)
            return None if awaited else True

        await poll_until(
            is_drained, timeout=timeout, what="the attempts in progress; the pause stays in force"
        )

    async def _jobs_and_flows(self, selector: str, namespace: str | None) -> list[Json]:
        return [
            body
            for kind in ("Job", "JobFlow")
            for body in await self._cluster.find(kind, selector=selector, namespace=namespace)
        ]

    async def _end(self, kind: str, name: Name, pause: Pause, annotations: Sequence[str]) -> None:
        signature = write_signature(pause.until, await self._cluster.whoami())
        await self._annotate(kind, name, dict.fromkeys(annotations) | {RESUMED_BY: signature})

    async def _annotate(self, kind: str, name: Name, annotations: Json) -> None:
        try:
            await self._cluster.merge(kind, name, {"metadata": {"annotations": annotations}})
        except NotFoundError:
            # `get` raises the same error with a more helpful message.
            await self._cluster.get(kind, name.name, namespace=name.namespace)
            raise


async def _for_each(
    bodies: Sequence[Json], change: Callable[[JobName, Json], Awaitable[bool]]
) -> Maintenance:
    """Calls `change` with each object's name and annotations. It returns whether the object stays paused for longer."""
    done = Maintenance(jobs=[], paused_longer=[], errors=[])
    remaining = iter(bodies)

    async def work() -> None:
        for body in remaining:
            job = JobName(
                kind=body["kind"], namespace=body["metadata"]["namespace"], name=body["metadata"]["name"]
            )
            try:
                # One that has been deleted meanwhile starts nothing either.
                with suppress(NotFoundError):
                    done.paused_longer.extend([job] if await change(job, _annotations_of(body)) else [])
                    done.jobs.append(job)
            except RotaError as error:
                done.errors.append(str(error))

    await asyncio.gather(*(work() for _ in range(_WRITES_AT_ONCE)))
    return done


def _annotations_of(body: Json) -> Json:
    return dict(body["metadata"].get("annotations", {}))


def _end_of_pause(until: datetime) -> str | None:
    instant = write_instant(until.replace(microsecond=0), "until")
    if until <= datetime.now(UTC):
        raise InvalidError(f"until: {instant} is in the past; give a later time", field="until")
    return instant
