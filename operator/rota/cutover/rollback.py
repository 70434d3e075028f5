"""Hands the due times back from Rota to one CronJob."""

from datetime import datetime

from rota.client.objects import run_record
from rota.cutover import cronjobs, missed
from rota.cutover.cronjobs import NO_HANDOVER, Handover
from rota.cutover.move import RUNS, SCHEDULES, SHARED_RIGHTS, Move
from rota.kube.api import Json
from rota.kube.batch_jobs import CRON_JOBS
from rota.model.handover import HandoverState
from rota.resources.values import format_instant


class Rollback(Move):
    rights = (("patch", "cronjobs/status", "batch"), *SHARED_RIGHTS)

    async def run(self) -> str:
        handover, schedule = cronjobs.handover_of(self.cronjob), await self.existing_schedule()
        rota_fires = schedule is not None and not schedule["spec"].get("suspend")
        if not (handover or rota_fires):
            return "is not run by Rota, so there is nothing to roll back"
        interrupted = handover if handover and handover.state is not HandoverState.CUT_OVER else None
        # Someone who has suspended the JobSchedule since the cutover wants nothing to run.
        resumes = rota_fires or schedule is None or interrupted is not None
        if resumes:
            self.warn_of_owners(schedule, suspends_cronjob=False)
        if self.dry_run:
            return "would be rolled back"
        if schedule:
            last = (
                await self._stop_schedule(interrupted) if resumes else missed.last_handled_due_time(schedule)
            )
            await self._record_last_due_time(last)
        if resumes and cronjobs.forbids_overlap(self.cronjob):
            await self._wait_for_runs()
        patch = {"metadata": NO_HANDOVER, "spec": {"suspend": not resumes}}
        await self.client.change(CRON_JOBS, self.cronjob, patch)
        if not resumes:
            return "rolled back, and left suspended as its JobSchedule is"
        return self.with_backfills("rolled back; the CronJob runs again")

    async def _stop_schedule(self, interrupted: Handover | None) -> datetime:
        """Suspends the JobSchedule, runs what has come due meanwhile, and returns Rota's last due time."""
        since = interrupted.time if interrupted else self.client.now().replace(microsecond=0)
        handover = Handover(HandoverState.ROLLING_BACK, since)
        # Suspending matters only if someone has resumed the CronJob, so that both systems fire.
        patch = {"metadata": handover.as_metadata(), "spec": {"suspend": True}}
        self.cronjob = await self.client.change(CRON_JOBS, self.cronjob, patch) | {"kind": "CronJob"}
        await self.client.change(SCHEDULES, self.cronjob, {"spec": {"suspend": True}})
        schedule = await self.client.confirmed(SCHEDULES, self.name)
        started = cronjobs.last_started_due_time(self.cronjob, await self.batch_jobs())
        until = await self.backfill(schedule, max(since, started))
        timetable = (await self.client.compile(schedule)).timetable
        return max(started, missed.last_handled_due_time(schedule), *timetable.latest(started, until, 1))

    async def _record_last_due_time(self, last: datetime) -> None:
        """Keeps the resumed CronJob from making up a due time that Rota has run."""
        if last > cronjobs.last_started_due_time(self.cronjob):
            patch = {"status": {"lastScheduleTime": format_instant(last)}}
            await self.client.change(CRON_JOBS, self.cronjob, patch, status=True)

    async def _wait_for_runs(self) -> None:
        """Waits until the Job has no run left, because the CronJob cannot see Rota's pods."""
        told = False
        while unfinished := self._unfinished(await self.client.current_objects(RUNS, self.name.namespace)):
            if not told:
                told = True
                self.warn(f"waiting for the run {unfinished[0]} to end; to end it now, use rota stop")

    def _unfinished(self, job_runs: dict[str, Json]) -> list[str]:
        own = (body for body in job_runs.values() if body["spec"]["jobName"] == self.name.name)
        # A run that was requested for a later time could be weeks away.
        return [
            run.name for run in map(run_record, own) if not run.phase.finished and run.reason != "NotBefore"
        ]
