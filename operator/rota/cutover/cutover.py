"""Hands one CronJob's due times over to Rota."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from math import ceil

from rota.client import NotFoundError
from rota.cutover import cronjobs
from rota.cutover.cronjobs import Handover
from rota.cutover.move import JOBS, SCHEDULES, SHARED_RIGHTS, Move
from rota.cutover.verify import cronjob_timetable, differences
from rota.importers import convert_cronjobs
from rota.kube.api import Json
from rota.kube.batch_jobs import BATCH_JOBS, CRON_JOBS, has_ended
from rota.model.handover import HandoverState
from rota.resources.values import format_instant

# A Job that the controller was creating at the moment of the suspension exists after this time.
_CONTROLLER_SECONDS = 2
# Argo CD deletes an object that has this label and is not in Git. The other one would name a false owner.
_OWNERSHIP_LABELS = ("app.kubernetes.io/instance", "app.kubernetes.io/managed-by")


class Cutover(Move):
    rights = (
        *SHARED_RIGHTS,
        ("create", "jobs", "rota.dev"),
        ("patch", "jobs", "rota.dev"),
        ("create", "jobschedules", "rota.dev"),
        ("patch", "jobs", "batch"),
    )

    async def run(self) -> str:
        handover = cronjobs.handover_of(self.cronjob)
        if handover and handover.state is HandoverState.CUT_OVER:
            return "already cut over"
        existing = await self.existing_schedule()
        has_schedule = await self._create_objects() or existing is not None
        if self.cronjob["spec"].get("suspend") and not handover:
            return "was suspended already, so no due times are handed over"
        self.warn_of_owners(existing, suspends_cronjob=True)
        if existing and differences(self.cronjob, await self.client.compile(existing), self.client.now()):
            self.warn("its JobSchedule has other due times; see rota import cronjob --verify")
        if self.dry_run:
            return "would be cut over"
        # The CronJob keeps running unless Rota is up and accepts its objects.
        await self.client.ready(JOBS, self.name)
        if has_schedule:
            await self.client.ready(SCHEDULES, self.name)
        handover = await self._suspend_cronjob(handover)
        await asyncio.sleep(_CONTROLLER_SECONDS)
        self.cronjob, batch_jobs = await self.client.current(CRON_JOBS, self.name), await self.batch_jobs()
        after = max(handover.time, cronjobs.last_started_due_time(self.cronjob, batch_jobs))
        await self._count_running(batch_jobs, after)
        if has_schedule:
            await self._start_schedule(after)
        done = Handover(HandoverState.CUT_OVER, after)
        await self.client.change(CRON_JOBS, self.cronjob, {"metadata": done.as_metadata()})
        return self.with_backfills(f"cut over; Rota runs the due times after {format_instant(after)}")

    async def _create_objects(self) -> bool:
        """Creates the Job and a suspended JobSchedule unless they exist. Returns whether it needs a JobSchedule."""
        conversion = convert_cronjobs([self.cronjob], suspended=True)
        created = False
        for body in conversion.objects:
            for label in _OWNERSHIP_LABELS:
                body["metadata"].get("labels", {}).pop(label, None)
            created |= await self.client.create_unless_exists(body, dry_run=self.dry_run)
        for warning in conversion.warnings if created else ():
            self.warn(warning.partition(": ")[2])
        return len(conversion.objects) > 1

    async def _suspend_cronjob(self, interrupted: Handover | None) -> Handover:
        """Suspends the CronJob and records the handover time, in one write."""
        time = interrupted and interrupted.time
        while time is None:
            self.cronjob = await self.client.current(CRON_JOBS, self.name)
            timetable, now = cronjob_timetable(self.cronjob), self.client.now()
            time = cronjobs.handover_time(self.cronjob, timetable, now) if timetable else now
        handover = Handover(HandoverState.CUTTING_OVER, time)
        patch = {"metadata": handover.as_metadata(), "spec": {"suspend": True}}
        await self.client.change(CRON_JOBS, self.cronjob, patch)
        return handover

    async def _count_running(self, batch_jobs: Sequence[Json], after: datetime) -> None:
        """Makes the CronJob's last run count against the limit of Rota's Job."""
        running = [batch_job for batch_job in batch_jobs if not has_ended(batch_job)]
        if not (running and cronjobs.forbids_overlap(self.cronjob)):
            return
        names = [batch_job["metadata"]["name"] for batch_job in running]
        await self.client.change(JOBS, self.cronjob, {"spec": {"countBatchJobs": names}})
        await self.client.confirmed(JOBS, self.name)
        timetable = cronjob_timetable(self.cronjob)
        next_due_time = timetable and timetable.next_after(after)
        if next_due_time and self.cronjob["spec"]["concurrencyPolicy"] == "Replace":
            for batch_job in running:
                await self._end_by(batch_job, next_due_time)

    async def _end_by(self, batch_job: Json, time: datetime) -> None:
        """Has Kubernetes stop the batch/v1 Job when the suspended CronJob would have replaced it."""
        started = batch_job.get("status", {}).get("startTime") or batch_job["metadata"]["creationTimestamp"]
        seconds = max(1, ceil((time - datetime.fromisoformat(started)).total_seconds()))
        if seconds < batch_job["spec"].get("activeDeadlineSeconds", seconds + 1):
            with suppress(NotFoundError):
                await self.client.change(BATCH_JOBS, batch_job, {"spec": {"activeDeadlineSeconds": seconds}})

    async def _start_schedule(self, after: datetime) -> None:
        schedule = await self.client.confirmed(SCHEDULES, self.name)
        # Backfilling first keeps the runs in the order of their due times.
        await self.backfill(schedule, after)
        if schedule["spec"].get("suspend"):
            await self.client.change(SCHEDULES, schedule, {"spec": {"suspend": False}})
            # A due time may have passed before Rota saw the edit.
            await self.backfill(await self.client.confirmed(SCHEDULES, self.name), after)
