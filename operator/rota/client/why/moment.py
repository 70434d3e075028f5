"""Explains what happened to a Job's ticks at one time, or on one day."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from rota.client.errors import RotaError
from rota.client.schedules import Schedule
from rota.client.times import Span
from rota.client.why.explanation import Inquiry, counted
from rota.client.why.runs import CHECK_OPERATOR_ADVICE, explain_run, fetch_run_detail
from rota.client.why.work import ExplainedJob, explain_skip
from rota.model.job_records import SkipRecord
from rota.model.reasons import Reason
from rota.model.records import RunRecord
from rota.resources.durations import parse_duration
from rota.resources.runnable import History
from rota.resources.values import EPOCH

_MICROSECOND = timedelta(microseconds=1)
_MAX_RUNS_READ = 100
_MAX_EXPLAINED = 3


async def explain_moment(
    inquiry: Inquiry, job: ExplainedJob, schedules: Sequence[Schedule], span: Span
) -> None:
    if await _explain_span(inquiry, job, schedules, span):
        return
    whole_day = span.last - span.first > timedelta(hours=1)
    when = (
        f"on {span.first.astimezone(inquiry.zone):%Y-%m-%d}"
        if whole_day
        else f"at {inquiry.time(span.first)}"
    )
    inquiry.say(f"{job.only_schedule or job.name} was not due {when}, and no run stands for that time")
    for schedule in schedules[:_MAX_EXPLAINED]:
        following = schedule.timetable.next_after(span.last)
        after = f"The first due time after it: {inquiry.time(following)}" if following else None
        inquiry.say(f"Schedule {schedule.name}: {schedule.timetable.summary}", after)
    if job.schedules == []:
        inquiry.say("No JobSchedule names it, so it runs only when asked")
    earlier = [
        due
        for schedule in schedules
        for due in schedule.timetable.latest(EPOCH, min(span.first, inquiry.now), 1)
    ]
    if earlier:
        inquiry.say(f"The last due time before it was {inquiry.time(max(earlier))}")
        await _explain_span(inquiry, job, schedules, Span(max(earlier), max(earlier)))


async def _explain_span(
    inquiry: Inquiry, job: ExplainedJob, schedules: Sequence[Schedule], span: Span
) -> bool:
    """Explains the runs, skips and due times in the span. Returns whether there were any."""
    runs, skips = await _read_history(inquiry, job, span)
    due_times = {
        schedule.name: due for schedule in schedules if (due := _first_due(schedule, span.first, span.last))
    }
    skipped = [(skip, due) for skip in skips if (due := _skipped_within(skip, schedules, span))]
    for skip, due in skipped[:_MAX_EXPLAINED]:
        explain_skip(inquiry, skip, due)
        if skip.reason == Reason.OVERLAP:
            await _explain_overlap(inquiry, job, skip.schedule, due)
    for run in sorted(runs, key=lambda run: run.phase.successful)[:_MAX_EXPLAINED]:
        lead = f"The run for {inquiry.time(run.scheduled_time)}, {run.name},"
        detail = await fetch_run_detail(inquiry, run.kind, run.reference)
        await explain_run(inquiry, detail if detail and detail.uid == run.uid else run, lead=lead)
    if len(runs) > _MAX_EXPLAINED:
        more = " or more" if len(runs) >= _MAX_RUNS_READ else ""
        inquiry.say(f"That time has {counted(len(runs), 'run')}{more} in all")
    accounted = {run.schedule for run in runs} | {skip.schedule for skip, _ in skipped}
    for schedule in schedules:
        if schedule.name in due_times.keys() - accounted:
            _explain_missing_tick(inquiry, job, schedule, due_times[schedule.name])
    return bool(runs or skipped or due_times)


async def _read_history(
    inquiry: Inquiry, job: ExplainedJob, span: Span
) -> tuple[list[RunRecord], list[SkipRecord]]:
    """Reads the runs and skips in the span. There is no answer without them, so an error ends the inquiry."""
    client, (name, kind, only_schedule), namespace = (
        inquiry.client,
        (job.name, job.kind, job.only_schedule),
        inquiry.namespace,
    )
    runs = await client.history(
        name,
        kind=kind,
        schedule=only_schedule,
        since=span.first,
        until=span.last,
        limit=_MAX_RUNS_READ,
        namespace=namespace,
    )
    skips = await client.skips(
        name, kind=kind, schedule=only_schedule, since=span.first, until=span.last, namespace=namespace
    )
    if skips.next and not skips.items:
        raise RotaError(f"{name} has too many later skips to search; see `rota skips {name} --until TIME`")
    return runs.items, skips.items


def _first_due(schedule: Schedule, first: datetime, last: datetime) -> datetime | None:
    due = schedule.timetable.next_after(first - _MICROSECOND)
    return due if due and due <= last else None


def _skipped_within(skip: SkipRecord, schedules: Sequence[Schedule], span: Span) -> datetime | None:
    """Returns a due time of this series of skips within the span.

    Returns None if the series started before the span and ended after it, with no due time inside.
    """
    if ends := [end for end in (skip.first_time, skip.last_time) if span.first <= end <= span.last]:
        return ends[0]
    schedule = next((candidate for candidate in schedules if candidate.name == skip.schedule), None)
    return _first_due(schedule, span.first, span.last) if schedule else span.first


async def _explain_overlap(inquiry: Inquiry, job: ExplainedJob, schedule: str, due: datetime) -> None:
    before = await inquiry.ask(
        inquiry.client.history(
            job.name, kind=job.kind, schedule=schedule, until=due, limit=10, namespace=inquiry.namespace
        )
    )
    for run in before.items if before else ():
        if run.start_time and run.start_time <= due < (run.finish_time or inquiry.now):
            end = f"ended at {inquiry.time(run.finish_time)}" if run.finish_time else "is still going"
            inquiry.say(
                f"In progress then: {run.name}, which started at {inquiry.time(run.start_time)} and {end}"
            )
            return


def _explain_missing_tick(inquiry: Inquiry, job: ExplainedJob, schedule: Schedule, due: datetime) -> None:
    """Explains a time that is due under the schedule's current spec, but has neither a run nor a skip."""
    metadata, lead = schedule.body["metadata"], f"{job.name} did not run at {inquiry.time(due)}"
    created = datetime.fromisoformat(metadata["creationTimestamp"])
    retention = (job.body or {}).get("spec", {}).get("history", {}).get("retention", History().retention)
    next_run_time = schedule.body.get("status", {}).get("nextRunTime")
    if due > inquiry.now:
        excluded = ", but a calendar excludes that time" if schedule.timetable.is_excluded(due) else ""
        inquiry.say(f"The schedule {schedule.name} will be due at {inquiry.when(due)}{excluded}")
    elif due < created:
        inquiry.say(f"{lead}: the schedule {schedule.name} was only created at {inquiry.time(created)}")
    elif due < inquiry.now - parse_duration(retention):
        inquiry.say(
            f"{inquiry.time(due)} is past the history.retention of {job.name}, so Rota no longer knows"
        )
    elif schedule.spec.suspend:
        inquiry.say(f"{lead}: the schedule {schedule.name} is suspended, and then no time is due")
    elif metadata["generation"] > 1 and not (next_run_time and datetime.fromisoformat(next_run_time) <= due):
        inquiry.say(
            f"{lead}: the schedule {schedule.name} has been edited, and was suspended or different then"
        )
    else:
        inquiry.say(f"{lead}: it was due, and Rota has not acted on it", CHECK_OPERATOR_ADVICE)
