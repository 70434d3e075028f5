"""Hands the due times back from Rota to one CronJob."""

from datetime import datetime

from rota.client import InvalidError
from rota.client.objects import run_record
from rota.cutover import cronjobs, last_due_time, missed
from rota.cutover.cronjobs import NO_HANDOVER, Handover
from rota.cutover.move import RUNS, SCHEDULES, SHARED_RIGHTS, Move
from rota.cutover.verify import cronjob_timetable
from rota.kube.api import Json
from rota.kube.batch_jobs import CRON_JOBS
from rota.model.handover import HandoverState
from rota.model.reasons import Reason
from rota.model.records import RunRecord
from rota.policy.jobs.pauses import in_force, read_pause
from rota.resources.values import format_instant


class Rollback(Move):
    rights = (("patch", "cronjobs/status", "batch"), *SHARED_RIGHTS)

    async def run(self) -> str:
        handover, schedule = cronjobs.handover_of(self.cronjob), await self.existing_schedule()
        rota_fires = schedule is not None and not schedule["spec"].get("suspend")
        if not (handover or rota_fires):
            return "is not run by Rota, so there is nothing to roll back"
        interrupted = handover if handover and handover.state is not HandoverState.CUT_OVER else None
        job = await self.existing_job()
        # Someone who has suspended the JobSchedule since the cutover wants nothing to run.
        schedule_is_off = schedule is not None and not rota_fires and interrupted is None
        hold = "its JobSchedule is suspended" if schedule_is_off else self._hold_on(job, schedule)
        self.check_owners((self.cronjob, hold is not None), (schedule, True))
        last = await self._last_without_schedule(handover, job) if handover and not schedule else None
        if self.options.dry_run:
            return (
                f"would be rolled back, and left suspended because {hold}" if hold else "would be rolled back"
            )
        if schedule and schedule_is_off:
            last = missed.last_handled_due_time(schedule)
        elif schedule:
            last = await self._stop_schedule(interrupted, backfills=hold is None)
        if last:
            await self._record_last_due_time(last)
        if hold is None and cronjobs.forbids_overlap(self.cronjob):
            await self._wait_for_runs()
        patch = {"metadata": NO_HANDOVER, "spec": {"suspend": hold is not None}}
        await self.client.change(CRON_JOBS, self.cronjob, patch)
        if hold:
            return f"rolled back, and left suspended because {hold}"
        return self.with_backfills("rolled back; the CronJob runs again")

    def _hold_on(self, job: Json | None, schedule: Json | None) -> str | None:
        """Says what keeps Rota from running the due times, if anything does."""
        if job and job["spec"].get("suspend"):
            return "its Job is suspended"
        for body in filter(None, (job, schedule)):
            if in_force(read_pause(body["metadata"].get("annotations", {})), self.client.now()):
                return f"its {body['kind']} is paused"
        return None

    async def _last_without_schedule(self, handover: Handover, job: Json | None) -> datetime | None:
        """Returns Rota's last due time, or None if it has had none. Raises InvalidError if that is unknown."""
        if self.options.last_due_time:
            return self.options.last_due_time
        timetable, now = cronjob_timetable(self.cronjob), self.client.now()
        if timetable is None or timetable.first(handover.time, now) is None:
            return None
        found = [
            await last_due_time.from_history(self.client, self.name),
            last_due_time.from_status(job, timetable, now) if job else None,
        ]
        if not any(found):
            latest = timetable.latest(handover.time, now, 1)[0]
            raise InvalidError(
                "its JobSchedule is gone, and neither the Job's status nor history shows the last due time that Rota"
                f" ran; give it with --last-due-time. With {format_instant(latest)}, the CronJob makes up none"
            )
        # These alone would not do, because Rota may have deleted the JobRuns of later due times.
        found += [run.scheduled_time for run in await self._runs() if run.schedule == self.name.name]
        return max(filter(None, found))

    async def _stop_schedule(self, interrupted: Handover | None, *, backfills: bool) -> datetime:
        """Suspends the JobSchedule, runs what has come due meanwhile, and returns Rota's last due time."""
        since = interrupted.time if interrupted else self.client.now().replace(microsecond=0)
        handover = Handover(HandoverState.ROLLING_BACK, since)
        # Suspending matters only if someone has resumed the CronJob, so that both systems fire.
        patch = {"metadata": handover.as_metadata(), "spec": {"suspend": True}}
        self.cronjob = await self.client.change(CRON_JOBS, self.cronjob, patch) | {"kind": "CronJob"}
        await self.client.change(SCHEDULES, self.cronjob, {"spec": {"suspend": True}})
        schedule = await self.client.confirmed(SCHEDULES, self.name)
        started = cronjobs.last_started_due_time(self.cronjob, await self.batch_jobs())
        until = await self.backfill(schedule, max(since, started)) if backfills else since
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
        while unfinished := await self._unfinished():
            if not told:
                told = True
                self.warn(f"waiting for the run {unfinished[0]} to end; to end it now, use rota stop")

    async def _unfinished(self) -> list[str]:
        # A run that was requested for a later time could be weeks away.
        return [
            run.name
            for run in await self._runs()
            if not run.phase.finished and run.reason != Reason.NOT_BEFORE
        ]

    async def _runs(self) -> list[RunRecord]:
        job_runs = await self.client.current_objects(RUNS, self.name.namespace)
        return [run_record(body) for body in job_runs.values() if body["spec"]["jobName"] == self.name.name]
