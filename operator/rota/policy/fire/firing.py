"""Turns a schedule's due times into runs and skips. Each due time ends up in exactly one run or one skip."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from rota.model.custom_object import Why
from rota.model.job import Job
from rota.model.reasons import Reason
from rota.model.run import Origin, Request, Run
from rota.model.trigger import Skip, Trigger
from rota.policy.fire import admission
from rota.policy.jobs import pauses
from rota.policy.jobs.loaded_job import LoadedJob, why_no_calendar
from rota.policy.runs import names
from rota.resources.kinds import FLOW
from rota.resources.schedule import JobScheduleSpec
from rota.timing import Timetable

TICKS_PER_PASS = 300
MAX_TICKS_AT_AN_EDIT = 1000

_MICROSECOND = timedelta(microseconds=1)
_MISSED = Why(Reason.MISSED, "Not fired within misfire.after; set misfire.policy to run such ticks late")
_SUPERSEDED = Why(Reason.SUPERSEDED, "Its record was lost with the database, and a later tick took its place")
_EXCLUDED = Why(Reason.EXCLUDED, "Excluded by a calendar")


@dataclass(frozen=True, slots=True)
class LoadedSchedule:
    """A trigger's spec, parsed and compiled together with its calendars."""

    spec: JobScheduleSpec
    timetable: Timetable
    missing_calendar: str | None = None
    """The name of a calendar that the spec uses, but that does not exist or is invalid."""

    def start_time_of(self, due_time: datetime) -> datetime | None:
        """Return when the tick may start: later if a calendar defers it, or None if a calendar skips it."""
        if not self.timetable.is_excluded(due_time):
            return due_time
        return self.timetable.deferred_to(due_time) if self.spec.when_excluded == "Defer" else None

    def request(self, due_time: datetime) -> Request:
        day = due_time.astimezone(self.timetable.zone).date()
        return Request(parameters=self.spec.parameters, retry=self.spec.retry, scheduled_date=day)


@dataclass
class Firing:
    """The runs and skips that firing produced, and the trigger with its cursor moved past them."""

    trigger: Trigger
    runs: list[Run] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)


def with_next_due_time(trigger: Trigger, schedule: LoadedSchedule | None) -> Trigger:
    """Set the trigger's next due time. An invalid, suspended or deleted schedule has none."""
    active = schedule and not trigger.suspended and not trigger.delete_time
    return replace(
        trigger, next_due_time=schedule.timetable.next_after(trigger.cursor) if schedule and active else None
    )


def fire(
    trigger: Trigger,
    schedule: LoadedSchedule,
    job: Job,
    now: datetime,
    *,
    spec_ends_at: datetime | None = None,
) -> Firing:
    """Turn the due times up to now into runs and skips, but no more of them than fit in one pass.

    Pass `spec_ends_at` when the spec is about to be replaced. All due times up to that instant are then handled,
    however many there are.
    """
    firing_pass = _FiringPass(trigger, schedule, job, now)
    firing_pass.handle_through(spec_ends_at or now, must_finish=spec_ends_at is not None)
    return firing_pass.result()


def fire_around_recovered_runs(
    trigger: Trigger,
    schedule: LoadedSchedule,
    loaded_job: LoadedJob,
    now: datetime,
    recovered_due_times: Iterable[datetime],
) -> Firing:
    """After a database restore, handle the due times before and between those of the recovered runs.

    Unless the Job's policy runs every tick, these older ticks are skipped, because they would otherwise
    displace a later run.
    """
    superseded = loaded_job.spec is None or loaded_job.spec.concurrency.policy not in ("Queue", "Allow")
    firing_pass = _FiringPass(trigger, schedule, loaded_job.job, now, superseded=superseded)
    for due_time in sorted(recovered_due_times):
        firing_pass.handle_through(due_time - _MICROSECOND, must_finish=True)
        firing_pass.advance_cursor(due_time)
    return firing_pass.result()


class _FiringPass:
    """Moves one trigger's cursor forward, and collects a run or a skip for each due time that it passes."""

    def __init__(
        self, trigger: Trigger, schedule: LoadedSchedule, job: Job, now: datetime, *, superseded: bool = False
    ) -> None:
        self._firing, self._superseded = Firing(trigger), superseded
        self._trigger, self._schedule, self._job, self._now = trigger, schedule, job, now
        self._cursor, self._ticks = trigger.cursor, trigger.ticks
        self._timetable, self._misfire = schedule.timetable, schedule.spec.misfire
        # A schedule with `at` fires however late, unless it was already too late when it was created.
        self._missed_before = (trigger.create_time if schedule.spec.at else now) - self._misfire.after

    def result(self) -> Firing:
        self._firing.trigger = with_next_due_time(
            replace(self._trigger, cursor=self._cursor, ticks=self._ticks), self._schedule
        )
        return self._firing

    def handle_through(self, until: datetime, *, must_finish: bool) -> None:
        """Handle the due times up to `until`. Without `must_finish`, stop after TICKS_PER_PASS of them."""
        if self._trigger.suspended:
            return
        all_pauses = filter(None, (self._trigger.pause, self._job.pause))
        if pause := max(all_pauses, key=lambda pause: pause.until, default=None):
            self._skip_through(min(until, pause.until - _MICROSECOND), pauses.why_paused(pause))
        if self._schedule.missing_calendar:
            self._skip_through(until, why_no_calendar(self._schedule.missing_calendar))
        self._fire_through(until, must_finish=must_finish)

    def advance_cursor(self, due_time: datetime) -> None:
        self._cursor, self._ticks = due_time, self._ticks + 1

    def _skip_through(self, until: datetime, why: Why) -> None:
        """Skip all due times up to `until` as one series, without visiting each of them."""
        first_due_time = self._timetable.next_after(self._cursor)
        if first_due_time and first_due_time <= until:
            (last_due_time,) = self._timetable.latest(self._cursor, until, 1)
            self._add_skip(first_due_time, last_due_time, self._timetable.count(self._cursor, until), why)

    def _fire_through(self, until: datetime, *, must_finish: bool) -> None:
        first_due_time = self._timetable.next_after(self._cursor)
        if first_due_time is None or first_due_time > until:
            return
        catch_up = (
            self._choose_catch_up_ticks(min(until, self._missed_before - _MICROSECOND))
            if first_due_time < self._missed_before
            else set()
        )
        if must_finish and self._timetable.count(self._cursor, until) > MAX_TICKS_AT_AN_EDIT:
            self._skip_through(
                self._timetable.latest(self._cursor, until, MAX_TICKS_AT_AN_EDIT + 1)[0], _MISSED
            )
        for due_time in self._due_times(until, MAX_TICKS_AT_AN_EDIT if must_finish else TICKS_PER_PASS):
            start_time = self._schedule.start_time_of(due_time)
            if start_time is None:
                self._add_skip(due_time, due_time, 1, _EXCLUDED)
            elif start_time < self._missed_before and due_time not in catch_up:
                self._add_skip(due_time, due_time, 1, _MISSED)
            elif self._superseded and start_time == due_time:
                self._add_skip(due_time, due_time, 1, _SUPERSEDED)
            else:
                catching_up = due_time in catch_up and self._misfire.policy == "FireAll"
                self._add_run(
                    due_time, start_time, ignores_concurrency_policy=catching_up or start_time != due_time
                )

    def _choose_catch_up_ticks(self, until: datetime) -> set[datetime]:
        """Choose the missed ticks that `misfire.policy` runs after all.

        Earlier ones are skipped as one series, so a long outage costs no more than a short one.
        """
        policy = "Skip" if self._schedule.spec.at else self._misfire.policy
        wanted = {"Skip": 0, "FireOnce": 1, "FireAll": self._misfire.limit}[policy]
        # Calendars may exclude some of the latest due times, so look at more than are wanted.
        spare = TICKS_PER_PASS // 2 if self._schedule.spec.calendars else 0
        recent_due_times = self._timetable.latest(self._cursor, until, wanted + spare)
        self._skip_through(recent_due_times[0] - _MICROSECOND if recent_due_times else until, _MISSED)
        missed_due_times = [
            due_time
            for due_time in recent_due_times
            if (start_time := self._schedule.start_time_of(due_time)) and start_time < self._missed_before
        ]
        return set(missed_due_times[-wanted:] if wanted else ())

    def _due_times(self, until: datetime, limit: int) -> Iterator[datetime]:
        for _ in range(limit):
            due_time = self._timetable.next_after(self._cursor)
            if due_time is None or due_time > until:
                return
            yield due_time

    def _add_skip(self, first_due_time: datetime, last_due_time: datetime, count: int, why: Why) -> None:
        self._cursor, self._ticks = last_due_time, self._ticks + count
        self._firing.skips.append(
            Skip(
                job_id=self._job.id,
                schedule_uid=self._trigger.uid,
                schedule_name=self._trigger.name,
                reason=why.reason,
                message=why.message,
                first_time=first_due_time,
                last_time=last_due_time,
                count=count,
                last_tick=self._ticks,
            )
        )

    def _add_run(self, due_time: datetime, start_time: datetime, *, ignores_concurrency_policy: bool) -> None:
        self.advance_cursor(due_time)
        trigger, spec = self._trigger, self._schedule.spec
        seed = names.tick_seed(trigger.uid, due_time)
        key = names.run_key(trigger.namespace, seed)
        run = Run(
            key=key,
            seed=seed,
            job_id=self._job.id,
            namespace=trigger.namespace,
            job_name=self._job.name,
            name=names.tick_name(trigger.name, due_time, key),
            origin=Origin.SCHEDULE,
            group_name=spec.group,
            request=self._schedule.request(due_time),
            scheduled_time=due_time,
            earliest_start=start_time,
            create_time=self._now,
            start_by=start_time + spec.start_deadline if spec.start_deadline else None,
            schedule_uid=trigger.uid,
            schedule_name=trigger.name,
            tick=self._ticks,
            ignores_concurrency_policy=ignores_concurrency_policy,
            is_cycle=self._job.kind == FLOW.name,
        )
        self._firing.runs.append(
            admission.delay_until(run, start_time, Reason.DEFERRED) if start_time > self._now else run
        )
