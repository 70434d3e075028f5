"""Words the rows of the report, each with the command that comes next."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import datetime
from typing import get_args

from rota.model.custom_object import CustomObject
from rota.model.failure import Failure
from rota.model.on_call_records import JobName, Report, ReportRow, RunName, Topic
from rota.policy.on_call.causes import cause_of
from rota.policy.on_call.reruns import why_left_out
from rota.policy.on_call.slowness import Slowdown
from rota.policy.publish.events import ready_condition
from rota.resources.durations import show_seconds
from rota.resources.values import format_instant

ROWS_PER_TOPIC = 50

_NAMED_JOBS = 5
_LONGEST_SUMMARY = 300
_SETTLED = {"Superseded": "superseded by a later success", "Repeated": "already run again"}


def report(since: datetime, rows: Iterable[ReportRow], *, omitted_rows: int, unread_failures: int) -> Report:
    by_topic: dict[str, list[ReportRow]] = {topic: [] for topic in get_args(Topic)}
    for row in rows:
        by_topic[row.topic].append(row)
    return Report(
        since=since,
        items=[row for of_topic in by_topic.values() for row in of_topic[:ROWS_PER_TOPIC]],
        omitted_rows=omitted_rows + sum(len(of_topic[ROWS_PER_TOPIC:]) for of_topic in by_topic.values()),
        unread_failures=unread_failures,
    )


def failure_rows(
    failures: Sequence[Failure], partly_read: Container[JobName], since: datetime
) -> list[ReportRow]:
    """Return a row for each cause, with the most frequent first."""
    by_cause: dict[str, list[Failure]] = {}
    for failure in sorted(failures, key=lambda failure: failure.finish_time, reverse=True):
        by_cause.setdefault(cause_of(failure).id, []).append(failure)
    return [
        _failure_row(same, partly_read, since) for same in sorted(by_cause.values(), key=len, reverse=True)
    ]


def _failure_row(same: Sequence[Failure], partly_read: Container[JobName], since: datetime) -> ReportRow:
    latest = same[0]
    cause = cause_of(latest)
    jobs = [job for job, _ in Counter(failure.job for failure in same).most_common()]
    left_out = Counter(map(why_left_out, same))
    settled = ", ".join(
        f"{count} {_SETTLED[why]}" for why, count in left_out.items() if why and why in _SETTLED
    )
    may_rerun = bool(left_out[None] or left_out["Task"])
    place = "-A" if len({job.namespace for job in jobs}) > 1 else f"-n {latest.job.namespace}"
    rerun = f"rota rerun --failed --cause {cause.id} --since {_whole_seconds(since)} {place}"
    return ReportRow(
        topic="Failed",
        summary=f"{cause.text} ({settled})" if settled else cause.text,
        count=len(same),
        count_is_partial=any(job in partly_read for job in jobs),
        jobs=jobs[:_NAMED_JOBS],
        job_count=len(jobs),
        run=latest.run_name,
        time=latest.finish_time,
        cause=cause.id,
        may_rerun=may_rerun,
        command=rerun if may_rerun else _why(latest.run_name),
    )


def awaits_repair(cycle: RunName, message: str, time: datetime, *, was_rerun: bool) -> ReportRow:
    command = f"rota rerun cycle/{cycle.name}{' --again' if was_rerun else ''} -n {cycle.job.namespace}"
    return _about_run("Repair", cycle, f"{cycle.name} waits for a repair: {message}", time, command)


def awaits_approval(cycle: RunName, task: str, timeout: datetime | None, time: datetime) -> ReportRow:
    until = f" until {_whole_seconds(timeout)}" if timeout else ""
    command = f"rota flow approve {cycle.name} {task} -n {cycle.job.namespace}"
    return _about_run(
        "Approval", cycle, f"The task {task} of {cycle.name} awaits an approval{until}", time, command
    )


def at_risk(
    run: RunName, expected: datetime | None, deadline: datetime, time: datetime, count: int
) -> ReportRow:
    if expected:
        outlook = (
            f"is expected to finish {show_seconds((expected - deadline).total_seconds())} after its deadline"
        )
    else:
        outlook = "has not started, and can no longer meet its deadline"
    return _about_run(
        "AtRisk", run, f"{run.name} {outlook} of {_whole_seconds(deadline)}", time, _why(run), count
    )


def stuck(run: RunName, reason: str | None, message: str, since: datetime, count: int) -> ReportRow:
    return _about_run("Stuck", run, f"{reason}: {message}", since, _why(run), count)


def late(job: JobName, since: datetime) -> ReportRow:
    summary = "It has missed its finishBy or finishWithin"
    return ReportRow(topic="Late", summary=summary, jobs=[job], time=since, command=f"rota why {_path(job)}")


def skipped_ticks(
    job: JobName, schedule: str, reason: str, message: str, span: tuple[datetime, datetime], count: int
) -> ReportRow:
    first, last = span
    times = f"--from {_whole_seconds(first)} --to {_whole_seconds(last)}"
    return ReportRow(
        topic="Skipped",
        summary=_shortened(f"{reason}: {message}"),
        count=count,
        jobs=[job],
        time=last,
        command=f"rota backfill {schedule} {times} --dry-run -n {job.namespace}",
    )


def skipped_requests(run: RunName, reason: str, message: str, time: datetime, count: int) -> ReportRow:
    return _about_run("Skipped", run, f"{reason}: {message}", time, _why(run), count)


def not_ready(objects: Iterable[CustomObject]) -> Iterator[ReportRow]:
    for cached in sorted(objects, key=lambda cached: (cached.key, cached.kind)):
        condition = ready_condition(cached.status)
        job = {"namespace": cached.namespace, "kind": cached.kind, "name": cached.name}
        jobs = [] if cached.kind == "JobSchedule" else [JobName.model_validate(job)]
        yield ReportRow(
            topic="NotReady",
            summary=_shortened(
                f"The {cached.kind} {cached.name}: {condition.get('message') or condition['reason']}"
            ),
            jobs=jobs,
            job_count=len(jobs),
            time=condition["lastTransitionTime"],
            command=f"rota why {cached.kind.lower()}/{cached.name} -n {cached.namespace}",
        )


def slower(job: JobName, slowdown: Slowdown, time: datetime) -> ReportRow:
    usual, recent = map(show_seconds, slowdown)
    summary = f"It takes {recent}, and took {usual} in the week before"
    return ReportRow(
        topic="Slower", summary=summary, jobs=[job], time=time, command=f"rota history {_path(job)}"
    )


def _about_run(
    topic: Topic, run: RunName, summary: str, time: datetime, command: str, count: int = 1
) -> ReportRow:
    return ReportRow(
        topic=topic,
        summary=_shortened(summary),
        count=count,
        jobs=[run.job],
        run=run,
        time=time,
        command=command,
    )


def _why(run: RunName) -> str:
    return f"rota why {run.name}@{run.id} -n {run.job.namespace}"


def _path(job: JobName) -> str:
    return f"{'flow' if job.kind == 'JobFlow' else 'job'}/{job.name} -n {job.namespace}"


def _whole_seconds(time: datetime) -> str:
    return format_instant(time.replace(microsecond=0))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_SUMMARY else f"{text[:_LONGEST_SUMMARY]}…"
