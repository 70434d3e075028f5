"""Checks that the reason of every skip was true.

Rota judges a tick at some time between its due time and the moment that the schedule's cursor was seen past it.
That is a fraction of a second without faults, and can be a minute with them. A skip passes if its reason held at
any time in between, according to what the campaign applied and the pods that it saw.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache

from chaos.checker.findings import Finding, Rule
from chaos.checker.reading import HEAD_START_SECONDS, grouped, histories, reacted_by, ticks_of
from chaos.evidence import Absence, Evidence, History, Pod, Run

Span = tuple[float, float]

# For a pod that ends without an exit code, Rota waits for the rest of its status or for its grace period.
_WAIT_FOR_STATUS_SECONDS = 30


def check_skips(evidence: Evidence) -> Iterator[Finding]:
    """Judge each skip once, in the database that decided it. A restored database repeats the older skips."""
    judged: set[tuple[str, int, str]] = set()
    changes = [-math.inf, *(loss.time for loss in evidence.losses), math.inf]
    for index, history in enumerate(histories(evidence)):
        judge = _Judge(evidence, history, opened_at=changes[index], closed_at=changes[index + 1])
        for skip in history.skips:
            rule, is_true = judge.rules.get(skip.reason, (Rule.FALSE_SKIP, lambda *_: False))
            new = [due for due in ticks_of(evidence, skip) if (skip.schedule, due, skip.reason) not in judged]
            judged.update((skip.schedule, due, skip.reason) for due in new)
            if false := [due for due in new if not is_true(skip.schedule, due)]:
                yield Finding(rule, f"{len(false)} due times of {skip}, first {false[0]}")


class _Judge:
    """Says whether a reason was true of a tick that one of the campaign's databases skipped."""

    def __init__(self, evidence: Evidence, history: History, *, opened_at: float, closed_at: float) -> None:
        self._evidence, self._opened_at, self._closed_at = evidence, opened_at, closed_at
        self._runs = grouped(history.runs, lambda run: run.job)
        self._pods = grouped(evidence.pods, lambda pod: pod.cycle or pod.run)
        self._cursors = {
            schedule: [(time, cursor) for time, cursor in seen if opened_at < time < closed_at]
            for schedule, seen in evidence.cursors.items()
        }
        ticks: list[Run | Pod] = [*history.runs, *evidence.pods]
        self._latest_ticks = {tick.schedule: tick.due for tick in sorted(ticks, key=lambda tick: tick.due)}
        self._full_spans = cache(self._find_full_spans)
        self._known_again_at = cache(self._find_known_again_at)
        self.rules: dict[str, tuple[Rule, Callable[[str, int], bool]]] = {
            "Overlap": (Rule.FALSE_OVERLAP, self._overlapped),
            "Superseded": (Rule.FALSE_SUPERSEDED, self._was_superseded),
            "JobNotFound": (Rule.FALSE_JOB_NOT_FOUND, self._had_no_job),
            "Paused": (Rule.FALSE_PAUSED, self._was_paused),
            "Excluded": (Rule.FALSE_EXCLUDED, self._was_excluded),
            "Missed": (Rule.FALSE_MISSED, self._was_missed),
        }

    def _decided_by(self, schedule: str, due: int) -> float:
        seen = self._cursors.get(schedule, [])
        index = bisect_left(seen, float(due), key=lambda sighting: sighting[1])
        # Rota decides a tick a moment early, but as of its due time.
        return max(due, seen[index][0] if index < len(seen) else self._closed_at)

    def _overlapped(self, schedule: str, due: int) -> bool:
        job = self._evidence.targets[schedule]
        # Only the schedule's own ticks justify an overlap. Those that were fired together with it count too.
        return self._evidence.policies[job] == "Skip" and self._was_full(
            job, due - HEAD_START_SECONDS, self._decided_by(schedule, due), only_ticks_of=schedule
        )

    def _was_superseded(self, schedule: str, due: int) -> bool:
        job = self._evidence.targets[schedule]
        policy = self._evidence.policies[job]
        has_later_run = self._latest_ticks.get(schedule, 0) > due
        if due < self._opened_at and has_later_run and policy not in ("Queue", "Allow"):
            return True  # Its record was lost with the previous database.
        # Either the tick found the slots taken, or its successor came at once and took a slot.
        deadline = reacted_by(self._evidence, self._decided_by(schedule, due))
        if policy not in ("QueueLatest", "Replace") or not has_later_run:
            return False
        return deadline > self._closed_at or self._was_full(job, due - HEAD_START_SECONDS, deadline)

    def _had_no_job(self, schedule: str, due: int) -> bool:
        return any(
            absence.began <= self._decided_by(schedule, due) and due <= self._known_again_at(absence)
            for absence in self._evidence.absences
            if absence.job == self._evidence.targets[schedule]
        )

    def _was_paused(self, schedule: str, due: int) -> bool:
        return any(
            pause.written_at <= self._decided_by(schedule, due)
            for pause in self._evidence.pauses
            if pause.schedule == schedule and due < pause.until
        )

    def _was_excluded(self, schedule: str, due: int) -> bool:
        calendar = self._evidence.calendars.get(schedule)
        return bool(calendar and not calendar.defers and calendar.reopens_at(due))

    def _was_missed(self, schedule: str, due: int) -> bool:
        return self._decided_by(schedule, due) > due + self._evidence.misfire_seconds[schedule]

    def _find_known_again_at(self, absence: Absence) -> float:
        """Return the time by which Rota knew that the Job existed. Any pod of that Job or a later one proves it."""
        uids = {
            other.next_uid
            for other in self._evidence.absences
            if other.job == absence.job and other.ended >= absence.ended
        }
        proofs = [pod.seen_at for pod in self._evidence.pods if pod.job_uid in uids]
        return min([reacted_by(self._evidence, absence.ended), *proofs])

    def _was_full(self, job: str, earliest: float, latest: float, only_ticks_of: str | None = None) -> bool:
        spans = self._full_spans(job, only_ticks_of)
        index = bisect_left(spans, earliest, key=lambda span: span[1])
        return index < len(spans) and spans[index][0] <= latest

    def _find_full_spans(self, job: str, only_ticks_of: str | None) -> list[Span]:
        """Return the spans of time in which the Job had as many unfinished runs as its limit, in order."""
        runs = (run for run in self._runs.get(job, ()) if only_ticks_of in (None, run.schedule))
        spans = [(run.created_at, self._freed_at(run)) for run in runs]
        events = sorted(
            (time, is_end) for span in spans if span[0] <= span[1] for is_end, time in enumerate(span)
        )
        full, count, since = [], 0, 0.0
        for time, is_end in events:
            if is_end and count == self._evidence.limits[job]:
                full.append((since, time))
            count += -1 if is_end else 1
            if not is_end and count == self._evidence.limits[job]:
                since = time
        return full

    def _freed_at(self, run: Run) -> float:
        """Return until when a run can have counted against the limit.

        The history is believed only as far as the pods bear it out: a run without a pod never counts, and a run
        stops counting once Rota has had the time to see its last pod end. For a run that was recovered
        from the cluster after its pods had ended, that time begins with the recovery.
        """
        outlived_a_database = run.created_at < self._opened_at or run.finished_at > self._closed_at
        if outlived_a_database or (run.phase == "Stopped" and run.job in self._evidence.deleted_jobs):
            return run.finished_at
        ends = (
            pod.ended_at + (_WAIT_FOR_STATUS_SECONDS if pod.exit_code is None else 0)
            for pod in self._pods.get(run.name, ())
        )
        last_end = max(ends, default=None)
        if last_end is None:
            # A run that Replace stops before it has a pod held the slot until then.
            return run.finished_at if self._evidence.policies[run.job] == "Replace" else -math.inf
        return min(run.finished_at, reacted_by(self._evidence, max(last_end, run.created_at)))
