"""What becomes of a schedule's due times. Each one is in exactly one run or one skip."""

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

_INSTANT = timedelta(microseconds=1)
_MISSED = Why(Reason.MISSED, "Not fired within misfire.after")
_OVERTAKEN = Why(Reason.SUPERSEDED, "Its record was lost with the database, and a later tick took its place")
_EXCLUDED = Why(Reason.EXCLUDED, "Excluded by a calendar")


@dataclass(frozen=True, slots=True)
class LoadedSchedule:
    """A trigger's spec, ready to use."""

    spec: JobScheduleSpec
    timetable: Timetable
    missing_calendar: str | None = None

    def start_of(self, due: datetime) -> datetime | None:
        """None if the calendars drop this tick."""
        if not self.timetable.is_excluded(due):
            return due
        return self.timetable.deferred_to(due) if self.spec.when_excluded == "Defer" else None

    def request(self, due: datetime) -> Request:
        day = due.astimezone(self.timetable.zone).date()
        return Request(parameters=self.spec.parameters, retry=self.spec.retry, scheduled_date=day)


@dataclass
class Firing:
    trigger: Trigger
    runs: list[Run] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)


def armed(trigger: Trigger, schedule: LoadedSchedule | None) -> Trigger:
    live = schedule and not trigger.suspended and not trigger.delete_time
    return replace(
        trigger, next_due=schedule.timetable.next_after(trigger.cursor) if schedule and live else None
    )


def fire(
    trigger: Trigger, schedule: LoadedSchedule, job: Job, now: datetime, *, final: datetime | None = None
) -> Firing:
    """Account for the times due by now, or for as many as one pass takes.

    With `final`, the spec is about to be replaced, and all times up to that instant are accounted for.
    """
    run = _Pass(trigger, schedule, job, now)
    run.account_through(final or now, whole=final is not None)
    return run.result()


def fire_between(
    trigger: Trigger,
    schedule: LoadedSchedule,
    loaded_job: LoadedJob,
    now: datetime,
    found: Iterable[datetime],
) -> Firing:
    """After a restore: account for the times before and between those whose runs were `found` in the cluster.

    Unless the Job keeps every tick, such a one is skipped, or it would displace a later run.
    """
    overtaken = loaded_job.spec is None or loaded_job.spec.concurrency.policy not in ("Queue", "Allow")
    run = _Pass(trigger, schedule, loaded_job.job, now, overtaken=overtaken)
    for due in sorted(found):
        run.account_through(due - _INSTANT, whole=True)
        run.pass_over(due)
    return run.result()


class _Pass:
    def __init__(
        self, trigger: Trigger, schedule: LoadedSchedule, job: Job, now: datetime, *, overtaken: bool = False
    ) -> None:
        self._firing, self._overtaken = Firing(trigger), overtaken
        self._trigger, self._schedule, self._job, self._now = trigger, schedule, job, now
        self._cursor, self._ticks = trigger.cursor, trigger.ticks
        self._timetable, self._misfire = schedule.timetable, schedule.spec.misfire
        # A one-off is late only by the time that had passed when it was created.
        self._late_before = (trigger.create_time if schedule.spec.at else now) - self._misfire.after

    def result(self) -> Firing:
        self._firing.trigger = armed(
            replace(self._trigger, cursor=self._cursor, ticks=self._ticks), self._schedule
        )
        return self._firing

    def account_through(self, until: datetime, *, whole: bool) -> None:
        if self._trigger.suspended:
            return
        paused = filter(None, (self._trigger.pause, self._job.pause))
        if pause := max(paused, key=lambda one: one.until, default=None):
            self._skip_through(min(until, pause.until - _INSTANT), pauses.why_paused(pause))
        if self._schedule.missing_calendar:
            self._skip_through(until, why_no_calendar(self._schedule.missing_calendar))
        self._fire_through(until, whole=whole)

    def pass_over(self, due: datetime) -> None:
        self._cursor, self._ticks = due, self._ticks + 1

    def _skip_through(self, until: datetime, why: Why) -> None:
        """In one step, however many they are."""
        first = self._timetable.next_after(self._cursor)
        if first and first <= until:
            (last,) = self._timetable.latest(self._cursor, until, 1)
            self._skip(first, last, self._timetable.count(self._cursor, until), why)

    def _fire_through(self, until: datetime, *, whole: bool) -> None:
        first = self._timetable.next_after(self._cursor)
        if first is None or first > until:
            return
        made_up = (
            self._made_up(min(until, self._late_before - _INSTANT)) if first < self._late_before else set()
        )
        if whole and self._timetable.count(self._cursor, until) > MAX_TICKS_AT_AN_EDIT:
            self._skip_through(
                self._timetable.latest(self._cursor, until, MAX_TICKS_AT_AN_EDIT + 1)[0], _MISSED
            )
        for due in self._due(until, MAX_TICKS_AT_AN_EDIT if whole else TICKS_PER_PASS):
            start = self._schedule.start_of(due)
            if start is None:
                self._skip(due, due, 1, _EXCLUDED)
            elif start < self._late_before and due not in made_up:
                self._skip(due, due, 1, _MISSED)
            elif self._overtaken and start == due:
                self._skip(due, due, 1, _OVERTAKEN)
            else:
                catching_up = due in made_up and self._misfire.policy == "FireAll"
                self._run(due, start, always_queues=catching_up or start != due)

    def _made_up(self, until: datetime) -> set[datetime]:
        """Choose the missed ticks that run after all, and pass over a long outage in one step."""
        policy = "Skip" if self._schedule.spec.at else self._misfire.policy
        wanted = {"Skip": 0, "FireOnce": 1, "FireAll": self._misfire.limit}[policy]
        # Calendars may drop some of the latest, so more are looked at than are wanted.
        spare = TICKS_PER_PASS // 2 if self._schedule.spec.calendars else 0
        latest = self._timetable.latest(self._cursor, until, wanted + spare)
        self._skip_through(latest[0] - _INSTANT if latest else until, _MISSED)
        missed = [
            due for due in latest if (start := self._schedule.start_of(due)) and start < self._late_before
        ]
        return set(missed[-wanted:] if wanted else ())

    def _due(self, until: datetime, limit: int) -> Iterator[datetime]:
        for _ in range(limit):
            due = self._timetable.next_after(self._cursor)
            if due is None or due > until:
                return
            yield due

    def _skip(self, first: datetime, last: datetime, count: int, why: Why) -> None:
        self._cursor, self._ticks = last, self._ticks + count
        self._firing.skips.append(
            Skip(
                job_id=self._job.id,
                schedule_uid=self._trigger.uid,
                schedule_name=self._trigger.name,
                reason=why.reason,
                message=why.message,
                first_time=first,
                last_time=last,
                count=count,
                last_tick=self._ticks,
            )
        )

    def _run(self, due: datetime, start: datetime, *, always_queues: bool) -> None:
        self.pass_over(due)
        trigger, spec = self._trigger, self._schedule.spec
        seed = names.tick_seed(trigger.uid, due)
        key = names.run_key(trigger.namespace, seed)
        run = Run(
            key=key,
            seed=seed,
            job_id=self._job.id,
            namespace=trigger.namespace,
            job_name=self._job.name,
            name=names.tick_name(trigger.name, due, key),
            origin=Origin.SCHEDULE,
            group_name=spec.group,
            request=self._schedule.request(due),
            scheduled_time=due,
            earliest_start=start,
            create_time=self._now,
            start_by=start + spec.start_deadline if spec.start_deadline else None,
            schedule_uid=trigger.uid,
            schedule_name=trigger.name,
            tick=self._ticks,
            always_queues=always_queues,
            is_cycle=self._job.kind == FLOW.name,
        )
        self._firing.runs.append(admission.asleep(run, start, Reason.DEFERRED) if start > self._now else run)
