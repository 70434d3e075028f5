"""Explains the current state of a Job or JobFlow and its schedules."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from rota.client.errors import did_you_mean
from rota.client.objects import not_ready_condition, target_of
from rota.client.why.changes import explain_memory
from rota.client.why.explanation import Inquiry, counted
from rota.client.why.runs import (
    CHECK_OPERATOR_ADVICE,
    NOTICED_WITHIN,
    explain_hold,
    explain_run,
    fetch_run_detail,
)
from rota.client.why.words import REMEDIES, because
from rota.kube.api import Json
from rota.model.job_records import SkipRecord
from rota.model.phases import Phase
from rota.model.prestart import PrestartState
from rota.model.reasons import Reason
from rota.model.records import RunRecord, WorkKind
from rota.policy.jobs.pauses import in_force, read_pause, why_paused
from rota.policy.publish.statuses import NO_RUN

_OVERDUE = timedelta(minutes=2)
_MAX_SCHEDULES = 10
_OPEN_PROBLEMS = {
    "Stuck": "had a run that waited longer than stuckAfter or a prestarted pod that could not start,"
    " and has not succeeded since",
    "AtRisk": "has a run that has been expected to miss its finishBy or finishWithin",
    "Late": "has missed its finishBy or finishWithin, and has not finished in time since",
}


@dataclass(frozen=True)
class ExplainedJob:
    """The Job or JobFlow that a question is about, with its schedules."""

    kind: WorkKind
    name: str
    body: Json | None
    """The object, or None if it does not exist."""
    schedules: list[Json] | None
    """Its JobSchedules, or None if they cannot be read."""
    only_schedule: str | None = None
    """The name of the schedule, if the question was about one schedule."""


async def explain_job(inquiry: Inquiry, job: ExplainedJob) -> None:
    if job.body is None:
        inquiry.say(
            f"The {job.kind} {job.name} does not exist, so nothing runs{await _near_name(inquiry, job)}"
        )
    for body in filter(None, [job.body, *(job.schedules or ())]):
        _explain_obstacles(inquiry, body)
    status = (job.body or {}).get("status", {})
    if reason := status.get("waitingReason"):
        inquiry.say(f"{job.name} has {counted(status['queued'], 'run')} waiting{because(reason)}")
        await explain_hold(inquiry, job.kind, job.name, reason)
    await _explain_latest(inquiry, job)
    await _explain_open_problems(inquiry, job)
    explain_memory(inquiry, "Its runs start with", status.get("memory"))
    for schedule in (job.schedules or [])[:_MAX_SCHEDULES]:
        _describe_schedule(inquiry, schedule)
    if job.schedules == [] and job.body:
        inquiry.say("No JobSchedule names it, so it runs only when asked")
        await _point_to_misspelt_schedules(inquiry, job)
        inquiry.suggest(f"rota {'flow run' if job.kind == 'JobFlow' else 'run'} {job.name}")


async def _near_name(inquiry: Inquiry, job: ExplainedJob) -> str:
    names = await inquiry.ask(inquiry.client.names(job.kind, namespace=inquiry.namespace))
    return did_you_mean(job.name, names or ())


async def _point_to_misspelt_schedules(inquiry: Inquiry, job: ExplainedJob) -> None:
    client, namespace = inquiry.client, inquiry.namespace
    without_job = client.candidates("JobSchedule", f'"{Reason.JOB_NOT_FOUND}"', namespace)
    for schedule in await inquiry.ask(without_job) or ():
        kind, name = target_of(schedule)
        is_missing = (not_ready_condition(schedule) or {}).get("reason") == Reason.JOB_NOT_FOUND
        if is_missing and did_you_mean(name, [job.name]):
            inquiry.say(
                f'The schedule {schedule["metadata"]["name"]} names the {kind} "{name}", which does not exist.'
                f" Was it meant for the {job.kind} {job.name}?"
            )


async def _explain_open_problems(inquiry: Inquiry, job: ExplainedJob) -> None:
    record = await inquiry.ask(
        inquiry.client.job(job.name, kind=job.kind, recent=0, namespace=inquiry.namespace)
    )
    for event, text in _OPEN_PROBLEMS.items():
        if record and event in record.open_problems:
            inquiry.say(f"{job.name} {text} ({event})")


def _explain_obstacles(inquiry: Inquiry, body: Json) -> None:
    metadata, status = body["metadata"], body.get("status", {})
    subject, path = f"The {body['kind']} {metadata['name']}", f"{body['kind'].lower()}/{metadata['name']}"
    next_run_time = status.get("nextRunTime")
    if not status and inquiry.now - datetime.fromisoformat(metadata["creationTimestamp"]) > NOTICED_WITHIN:
        inquiry.say(f"{subject} has never been seen by Rota", CHECK_OPERATOR_ADVICE)
    elif (
        next_run_time
        and body["kind"] == "JobSchedule"
        and inquiry.now - datetime.fromisoformat(next_run_time) > _OVERDUE
    ):
        due = inquiry.when(datetime.fromisoformat(next_run_time))
        inquiry.say(f"{subject} was due at {due}, and Rota has not acted on it", CHECK_OPERATOR_ADVICE)
    if body["spec"].get("suspend"):
        inquiry.say(f"{subject} is suspended: its spec has suspend: true")
    if pause := in_force(read_pause(metadata.get("annotations", {})), inquiry.now):
        inquiry.say(f"{subject} is paused{why_paused(pause).message.removeprefix('Paused')}")
        inquiry.suggest(f"rota resume {path}")
    if condition := not_ready_condition(body):
        inquiry.say(f"{subject} is not ready ({condition['reason']})", condition.get("message"))


async def _explain_latest(inquiry: Inquiry, job: ExplainedJob) -> None:
    """Explains the latest run, and the latest skips if they are newer than that run."""
    client, namespace = inquiry.client, inquiry.namespace
    runs = await inquiry.ask(
        client.history(job.name, kind=job.kind, schedule=job.only_schedule, limit=1, namespace=namespace)
    )
    skips = await inquiry.ask(
        client.skips(job.name, kind=job.kind, schedule=job.only_schedule, limit=1, namespace=namespace)
    )
    if runs is None or skips is None:
        _explain_from_statuses(inquiry, job)
        return
    run, skip = next(iter(runs.items), None), next(iter(skips.items), None)
    if run:
        run = await _started_after(inquiry, job, run) or run
    if skip and not (run and run.scheduled_time > skip.last_time):
        explain_skip(inquiry, skip)
    if run:
        await _explain_latest_run(inquiry, run)
    elif not skip:
        inquiry.say(f"{job.only_schedule or job.name} has not run yet, as far as its history goes back")
    last = (job.body or {}).get("status", {}).get("lastRun", {})
    if run and last.get("phase") == Phase.FAILED and last["name"] != run.name:
        inquiry.say(f"The run that ended last, {last['name']}, failed{because(last.get('reason'))}")
        inquiry.suggest(f"rota why {last['name']}")


async def _started_after(inquiry: Inquiry, job: ExplainedJob, newest: RunRecord) -> RunRecord | None:
    """Returns a run that stands for an earlier time than the newest, but that started later, as a backfill does."""
    record = await inquiry.ask(
        inquiry.client.job(job.name, kind=job.kind, recent=1, started_late=True, namespace=inquiry.namespace)
    )
    for late in record.started_late if record else ():
        if late.start_time and newest.start_time and late.start_time > newest.start_time:
            detail = await fetch_run_detail(inquiry, job.kind, late.reference)
            return detail if detail and job.only_schedule in (None, detail.schedule) else None
    return None


async def _explain_latest_run(inquiry: Inquiry, run: RunRecord) -> None:
    lead = f"The latest {'cycle' if run.kind == 'JobFlow' else 'run'}, {run.name},"
    await explain_run(inquiry, await fetch_run_detail(inquiry, run.kind, run.reference) or run, lead=lead)


def explain_skip(inquiry: Inquiry, skip: SkipRecord, due: datetime | None = None) -> None:
    lead = f"{skip.job} did not run at {inquiry.when(due or skip.last_time)}"
    inquiry.say(f"{lead}{because(skip.reason)}", skip.message, REMEDIES.get(skip.reason))
    if skip.count > 1:
        span = f"from {inquiry.time(skip.first_time)} to {inquiry.time(skip.last_time)}"
        inquiry.say(
            f"The schedule {skip.schedule} skipped {skip.count:,} due times in a row for this, {span}"
        )
    first, last = (f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in (due or skip.first_time, due or skip.last_time))
    inquiry.suggest(f"rota backfill {skip.schedule} --from {first} --to {last} --dry-run")


def _explain_from_statuses(inquiry: Inquiry, job: ExplainedJob) -> None:
    """Explains what the objects' statuses show. It is the fallback when history cannot be read."""
    for schedule in job.schedules or ():
        status = schedule.get("status", {})
        if (skip := status.get("lastSkip")) and skip["time"] > status.get("lastScheduleTime", ""):
            due = inquiry.when(datetime.fromisoformat(skip["time"]))
            inquiry.say(f"{job.name} did not run at {due}{because(skip['reason'])}")
    status = (job.body or {}).get("status", {})
    if status.get("running"):
        inquiry.say(f"{job.name} has {counted(status['running'], 'run')} in progress")
    if last := status.get("lastRun"):
        ended = inquiry.when(datetime.fromisoformat(last["finishTime"]))
        inquiry.say(
            f"The last run, {last['name']}, ended {last['phase']} at {ended}{because(last.get('reason'))}"
        )
    else:
        inquiry.say(f"The cluster shows no finished run of {job.name}")


def _describe_schedule(inquiry: Inquiry, schedule: Json) -> None:
    status = schedule.get("status", {})
    if summary := status.get("summary"):
        next_run_time = status.get("nextRunTime")
        if next_run_time:
            following = f"Next run: {inquiry.when(datetime.fromisoformat(next_run_time))}"
        else:
            messages = (condition.get("message", "") for condition in status.get("conditions", ()))
            following = next((message for message in messages if message.startswith(NO_RUN)), NO_RUN)
        summary = summary.partition(f". {NO_RUN}")[0]
        inquiry.say(f"Schedule {schedule['metadata']['name']}: {summary}", following)
    if prestart := status.get("prestart"):
        _describe_prestart(inquiry, schedule["metadata"]["name"], prestart)


def _describe_prestart(inquiry: Inquiry, schedule_name: str, prestart: Json) -> None:
    tick = f"the tick at {inquiry.when(datetime.fromisoformat(prestart['dueTime']))}"
    cause = because(prestart.get("reason"))
    if prestart["state"] == PrestartState.STUCK:
        lead = f"The prestarted pod for {tick} is Stuck{cause}"
    elif prestart["state"] == PrestartState.UNAVAILABLE:
        lead = f"No pod is prestarted for {tick}{cause}"
    else:
        counts = f"{counted(prestart['pods'], 'pod')} held, {prestart['readyPods']} ready"
        lead = f"The schedule {schedule_name} is Prestarting {tick}: {counts}{cause}"
    inquiry.say(lead, prestart.get("message"))
