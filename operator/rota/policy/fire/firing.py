"""Turns a schedule's due times into runs and skips. Each due time ends up in exactly one run or one skip."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import ceil
from typing import Any

from rota.model.copying import replace
from rota.model.custom_object import Why
from rota.model.job import Job
from rota.model.reasons import Reason
from rota.model.run import Origin, Request, Run, run_type_of
from rota.model.schedule import Skip, StoredSchedule
from rota.policy.fire import admission
from rota.policy.jobs import pauses
from rota.policy.jobs.loaded_job import LoadedJob, why_no_calendar
from rota.policy.runs import names
from rota.resources.schedule import JobScheduleSpec
from rota.resources.values import format_instant
from rota.timing import Timetable
from rota.timing.budget import SEARCH_STEPS, Outlook

TICKS_PER_PASS = 300
MAX_TICKS_AT_AN_EDIT = 1000
# Each run stores its parameters, so a tick counts once more towards these limits for every so many characters.
_PARAMETER_SIZE_OF_A_TICK = 8192
# The work that the calendars may cause when a backlog of ticks has to be judged in one go. It is enough for
# MAX_TICKS_AT_AN_EDIT ticks that several ordinary calendars defer.
STEPS_FOR_A_BACKLOG = 5 * SEARCH_STEPS

# The pods of the next tick can wait until those of the last one have started.
_PRESTART_AFTER_FIRING = timedelta(milliseconds=400)
_MICROSECOND = timedelta(microseconds=1)
# If Rota gets to a tick this late, FireAll treats that tick and all others that are due as delayed by an outage.
_SHORTEST_OUTAGE = timedelta(seconds=1)
_MISSED = Why(Reason.MISSED, "Not fired within misfire.after, and misfire.policy does not make it up")
_SUPERSEDED = Why(Reason.SUPERSEDED, "Its record was lost with the database, and a later tick took its place")
_EXCLUDED = Why(Reason.EXCLUDED, "Excluded by a calendar")


@dataclass(frozen=True, slots=True)
class LoadedSchedule:
    """A stored schedule's spec, parsed and compiled together with its calendars."""

    spec: JobScheduleSpec
    timetable: Timetable
    missing_calendar: str | None = None
    """The name of a calendar that the spec uses, but that does not exist or is invalid."""

    @property
    def tick_weight(self) -> int:
        """As how many ordinary ticks each of this schedule's ticks counts."""
        return 1 + Request(parameters=self.spec.parameters).parameter_size // _PARAMETER_SIZE_OF_A_TICK

    def request(self, due_time: datetime) -> Request:
        day = due_time.astimezone(self.timetable.zone).date()
        notify: dict[str, Any] = {"notify": self.spec.notify} if self.spec.notify else {}
        return Request(parameters=self.spec.parameters, retry=self.spec.retry, scheduled_date=day, **notify)


@dataclass
class Firing:
    """The runs and skips that firing produced, and the stored schedule with its cursor moved past them."""

    stored: StoredSchedule
    runs: list[Run] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    still_due: int = 0
    """At least this many later ticks are due and may run, but did not fit in the pass."""


def with_next_due_time(stored: StoredSchedule, schedule: LoadedSchedule | None) -> StoredSchedule:
    """Set the stored schedule's next due time. An invalid, suspended or deleted schedule has none."""
    if stored.prestart_at or stored.prestart or (schedule and schedule.spec.prestart):
        # The cursor of a one-off schedule that has yet to fire is in the future.
        last_fired = stored.cursor if stored.ticks else stored.create_time
        stored = replace(stored, prestart_at=last_fired + _PRESTART_AFTER_FIRING)
    if schedule is None or stored.suspended or stored.delete_time:
        return replace(stored, next_due_time=None)
    # If the search gives up, the schedule wakes at the time that it reached, and searches on from there.
    outlook = schedule.timetable.search_due_time(stored.cursor)
    return replace(stored, next_due_time=outlook.time or outlook.none_before)


def why_excluded(start: Outlook) -> Why:
    """Explain the skip of a tick for which the calendars gave no start."""
    if start.none_before is None:
        return _EXCLUDED
    return Why(
        Reason.EXCLUDED,
        f"Excluded by a calendar, and not deferred: the search for an allowed time reached its limit at"
        f" {format_instant(start.none_before)}",
    )


def fire(
    stored: StoredSchedule,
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
    firing_pass = _FiringPass(stored, schedule, job, now)
    firing_pass.handle_through(spec_ends_at or now, must_finish=spec_ends_at is not None)
    return firing_pass.result()


def fire_around_recovered_runs(
    stored: StoredSchedule,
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
    firing_pass = _FiringPass(stored, schedule, loaded_job.job, now, superseded=superseded)
    for due_time in sorted(recovered_due_times):
        firing_pass.handle_through(due_time - _MICROSECOND, must_finish=True)
        firing_pass.advance_cursor(due_time)
    return firing_pass.result()


class _FiringPass:
    """Moves one stored schedule's cursor forward, and collects a run or a skip for each due time that it passes."""

    def __init__(
        self,
        stored: StoredSchedule,
        schedule: LoadedSchedule,
        job: Job,
        now: datetime,
        *,
        superseded: bool = False,
    ) -> None:
        self._firing = Firing(stored)
        self._superseded = superseded
        self._stored = stored
        self._schedule = schedule
        self._job = job
        self._now = now
        self._cursor = stored.cursor
        self._ticks = stored.ticks
        self._starts: dict[datetime, Outlook] = {}
        self._steps = 0
        self._timetable = schedule.timetable
        self._misfire = schedule.spec.misfire
        self._misfire_policy = "Skip" if schedule.spec.at else self._misfire.policy
        # A schedule with `at` fires however late, unless it was already too late when it was created.
        self._missed_before = (stored.create_time if schedule.spec.at else now) - self._misfire.after

    def result(self) -> Firing:
        self._firing.stored = with_next_due_time(
            replace(self._stored, cursor=self._cursor, ticks=self._ticks), self._schedule
        )
        return self._firing

    def handle_through(self, until: datetime, *, must_finish: bool) -> None:
        """Handle the due times up to `until`.

        Without `must_finish`, stop after TICKS_PER_PASS of them, or when their calendars have taken SEARCH_STEPS.
        """
        if self._stored.suspended:
            return
        of_job = self._job.pause.parts if self._job.pause else []
        # Only a Job's pause keeps a run waiting, so only that can catch up.
        skipping = filter(None, (self._stored.pause, *(pause for pause in of_job if not pause.catches_up)))
        if pause := max(skipping, key=lambda pause: pause.until, default=None):
            self._skip_through(min(until, pause.until - _MICROSECOND), pauses.why_paused(pause))
        if self._schedule.missing_calendar:
            self._skip_through(until, why_no_calendar(self._schedule.missing_calendar))
        self._fire_through(until, must_finish=must_finish)

    def advance_cursor(self, due_time: datetime) -> None:
        self._cursor, self._ticks = due_time, self._ticks + 1

    def _skip_through(self, until: datetime, why: Why) -> None:
        """Skip all due times up to `until` as one series, without visiting each of them."""
        if first_due_time := self._timetable.first(self._cursor, until):
            (last_due_time,) = self._timetable.latest(self._cursor, until, 1)
            self._add_skip(first_due_time, last_due_time, self._timetable.count(self._cursor, until), why)

    def _fire_through(self, until: datetime, *, must_finish: bool) -> None:
        if (first_due_time := self._timetable.first(self._cursor, until)) is None:
            if self._stored.next_due_time and self._stored.next_due_time <= until:
                # The schedule may have woken only to search on, which it does from its cursor.
                self._cursor = max(self._cursor, until)
            return
        fires_all = self._misfire_policy == "FireAll"
        after_outage = fires_all and first_due_time <= self._now - _SHORTEST_OUTAGE
        delayed_before = self._now + _MICROSECOND if after_outage else self._missed_before
        catch_up_from = None
        if first_due_time < delayed_before:
            catch_up_from = self._choose_catch_up_ticks(
                min(until, delayed_before - _MICROSECOND), delayed_before
            )
        for due_time in self._whole_backlog(until) if must_finish else self._next_due_times(until):
            start = self._start_of(due_time)
            if start.time is None:
                self._add_skip(due_time, due_time, 1, why_excluded(start))
                continue
            catching_up = bool(catch_up_from and catch_up_from <= due_time and start.time < delayed_before)
            if start.time < self._missed_before and not catching_up:
                self._add_skip(due_time, due_time, 1, _MISSED)
            elif self._superseded and start.time == due_time:
                self._add_skip(due_time, due_time, 1, _SUPERSEDED)
            else:
                always_queues = (catching_up and fires_all) or start.time != due_time
                self._add_run(due_time, start.time, ignores_concurrency_policy=always_queues)

    def _count_still_due(self, until: datetime) -> int:
        """Count the ticks that this pass leaves behind and that no calendar excludes."""
        if not self._schedule.spec.calendars:
            return self._timetable.count(self._cursor, until)
        count = 0
        steps_before = self._steps
        for due_time in reversed(self._timetable.latest(self._cursor, until, TICKS_PER_PASS)):
            if self._steps - steps_before >= SEARCH_STEPS:
                break
            if self._start_of(due_time).time == due_time:
                count += 1
        return count

    def _start_of(self, due_time: datetime) -> Outlook:
        if due_time not in self._starts:
            self._starts[due_time] = self._timetable.search_start(due_time)
            self._steps += self._starts[due_time].steps
        return self._starts[due_time]

    def _choose_catch_up_ticks(self, until: datetime, delayed_before: datetime) -> datetime | None:
        """Return the due time from which `misfire.policy` runs the delayed ticks, if it runs any.

        Earlier ones that are missed are skipped as one series, so a long outage costs no more than a short one.
        """
        wanted = {"Skip": 0, "FireOnce": 1, "FireAll": self._misfire.limit}[self._misfire_policy]
        # Calendars may exclude some of the latest due times, so look at more than are wanted.
        spare = TICKS_PER_PASS // 2 if self._schedule.spec.calendars else 0
        oldest = self._timetable.first_of_latest(self._cursor, until, wanted + spare)
        not_wanted_through = oldest - _MICROSECOND if oldest else until
        self._skip_through(min(not_wanted_through, self._missed_before - _MICROSECOND), _MISSED)
        if not wanted or self._timetable.count(self._cursor, until) <= wanted:
            return oldest if wanted else None
        # Go back from the latest tick. Once the steps are used up, a tick counts as one that will run.
        for due_time in reversed(self._timetable.latest(self._cursor, until, wanted + spare)):
            start_time = self._start_of(due_time).time if self._steps < STEPS_FOR_A_BACKLOG else due_time
            if start_time and start_time < delayed_before and (wanted := wanted - 1) == 0:
                return due_time
        return oldest

    def _next_due_times(self, until: datetime) -> Iterator[datetime]:
        steps_before = self._steps
        for _ in range(ceil(TICKS_PER_PASS / self._schedule.tick_weight)):
            if (due_time := self._timetable.first(self._cursor, until)) is None:
                return
            if self._steps - steps_before >= SEARCH_STEPS:
                break
            yield due_time
        if self._firing.runs:
            self._firing.still_due = self._count_still_due(until)

    def _whole_backlog(self, until: datetime) -> list[datetime]:
        """Return the latest due times up to `until` that can be handled at once, and skip the others as missed."""
        due_times: list[datetime] = []
        steps_before = self._steps
        limit = ceil(MAX_TICKS_AT_AN_EDIT / self._schedule.tick_weight)
        for due_time in reversed(self._timetable.latest(self._cursor, until, limit)):
            if self._steps - steps_before >= STEPS_FOR_A_BACKLOG:
                break
            self._start_of(due_time)
            due_times.append(due_time)
        if due_times:
            self._skip_through(due_times[-1] - _MICROSECOND, _MISSED)
        return due_times[::-1]

    def _add_skip(self, first_due_time: datetime, last_due_time: datetime, count: int, why: Why) -> None:
        self._cursor, self._ticks = last_due_time, self._ticks + count
        self._firing.skips.append(
            Skip(
                job_id=self._job.id,
                schedule_uid=self._stored.uid,
                schedule_name=self._stored.name,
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
        stored = self._stored
        spec = self._schedule.spec
        seed = names.tick_seed(stored.uid, due_time)
        key = names.run_key(stored.namespace, seed)
        request = self._schedule.request(due_time)
        deadline_from = start_time
        if pause := pauses.in_force(self._job.pause, due_time):
            request = request.model_copy(update={"awaits_end_of_pause": True})
            deadline_from = max(start_time, pause.until)
            ignores_concurrency_policy = True
        run = run_type_of(self._job.kind)(
            key=key,
            seed=seed,
            job_id=self._job.id,
            namespace=stored.namespace,
            job_name=self._job.name,
            name=names.tick_name(stored.name, due_time, key),
            origin=Origin.SCHEDULE,
            group_name=spec.group,
            inherited_priority=spec.priority,
            request=request,
            scheduled_time=due_time,
            earliest_start=start_time,
            create_time=self._now,
            start_by=deadline_from + spec.start_deadline if spec.start_deadline else None,
            schedule_uid=stored.uid,
            schedule_name=stored.name,
            tick=self._ticks,
            ignores_concurrency_policy=ignores_concurrency_policy,
        )
        self._firing.runs.append(
            admission.delay_until(run, start_time, Reason.DEFERRED) if start_time > self._now else run
        )
