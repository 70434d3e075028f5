"""Describes an event with the rules that decide who hears of it, and turns it into notifications."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from rota.model.outbox_entry import OutboxEntry
from rota.model.outputs import shown
from rota.model.problem import Affected, OpenProblem
from rota.model.run import Run
from rota.model.schedule import Skip, StoredSchedule
from rota.policy.jobs.loaded_job import LoadedJob
from rota.resources.values import JOB_DESTINATION, NotifyRule, format_instant

RECOVERED = "Recovered"
AWAITING_APPROVAL = "AwaitingApproval"
TEST = "Test"

# What happens to the cycle of a sub-flow, and as a result also to its caller.
_SHARED_WITH_CALLER = ("Failed", "Stopped", RECOVERED)


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice:
    """What a notification says, apart from its event."""

    namespace: str
    kind: str
    name: str
    occasion: str
    """Tells this notice from the others that the same transaction raises."""
    rules: Sequence[NotifyRule]
    data: dict[str, Any]
    attempt_name: str | None = None
    may_start_jobs: bool = True
    """False for the run of a notification, so that notifications cannot cause each other without end."""

    def subscribers(self, event: str) -> list[str]:
        return list(dict.fromkeys(rule.destination for rule in self.rules if event in rule.events))

    def entries(self, event: str, now: datetime, receivers: Iterable[str] | None = None) -> list[OutboxEntry]:
        """Build a notification for each of the receivers, which by default are the event's subscribers."""
        return [
            OutboxEntry(
                id=str(
                    uuid.uuid5(uuid.NAMESPACE_URL, f"{self.occasion}/{event}/{receiver}/{now.timestamp()}")
                ),
                receiver=receiver,
                event=event,
                time=now,
                namespace=self.namespace,
                kind=self.kind,
                name=self.name,
                data={
                    name: format_instant(value) if isinstance(value, datetime) else value
                    for name, value in self.data.items()
                    if value not in (None, "", {})
                },
                attempt_name=self.attempt_name,
                send_at=now,
            )
            for receiver in dict.fromkeys(self.subscribers(event) if receivers is None else receivers)
            if self.may_start_jobs or not receiver.startswith(JOB_DESTINATION)
        ]


def about_job(loaded_job: LoadedJob, occasion: str, rules: Sequence[NotifyRule], **data: object) -> Notice:
    job = loaded_job.job
    return Notice(
        namespace=job.namespace, kind=job.kind, name=job.name, occasion=occasion, rules=rules, data=data
    )


def about_run(loaded_job: LoadedJob, run: Run) -> Notice:
    """Describe a run. The namespace's default does not apply to a task's run, because it applies to its flow."""
    of_job = loaded_job.own_notify if run.cycle_key else loaded_job.notify
    notice = about_job(
        loaded_job,
        run.key,
        (*of_job, *run.request.notify),
        run=run.name,
        phase=run.phase,
        reason=run.reason,
        message=run.message,
        group=run.group_name,
        schedule=run.schedule_name,
        scheduledTime=run.scheduled_time,
        startTime=run.start_time,
        finishTime=run.finish_time,
        cycle=run.request.cycle,
        attempt=run.latest_attempt,
        exitCode=run.exit_code,
        parameters=run.request.parameters,
        outputs=shown(run.outputs),
        requestedBy=run.request.requested_by,
    )
    return replace(
        notice,
        attempt_name=run.attempt_name if run.phase.finished else None,
        may_start_jobs=not run.is_for_notification,
    )


def about_risk(loaded_job: LoadedJob, run: Run) -> Notice:
    notice = about_run(loaded_job, run)
    times = {"deadline": run.late_at, "expectedFinishTime": run.expected_finish_time}
    return replace(notice, data=notice.data | times)


def without_failures_told_by(notice: Notice, others: Sequence[NotifyRule]) -> Notice:
    """Remove from the notice's rules each failure and recovery that the same receiver hears of by the other rules."""
    told = {
        (rule.destination, event) for rule in others for event in rule.events if event in _SHARED_WITH_CALLER
    }
    rules = [
        rule.model_copy(
            update={"events": tuple(event for event in rule.events if (rule.destination, event) not in told)}
        )
        for rule in notice.rules
    ]
    return replace(notice, rules=rules)


def about_test(loaded_job: LoadedJob, test_id: str) -> Notice:
    message = "This is a test, and nothing is wrong"
    return about_job(loaded_job, f"{loaded_job.job.id}/{test_id}", loaded_job.notify, message=message)


def with_failed_task(notice: Notice, task: str, task_run: Run | None) -> Notice:
    """Add a cycle's failed task, with the exit code and the pod of its run if it had one."""
    details = {"task": task} | (
        {"taskRun": task_run.name, "exitCode": task_run.exit_code} if task_run else {}
    )
    return replace(
        notice, data=notice.data | details, attempt_name=task_run.attempt_name if task_run else None
    )


def about_skip(loaded_job: LoadedJob, skip: Skip, rules_of_schedule: Sequence[NotifyRule]) -> Notice:
    return about_job(
        loaded_job,
        f"{skip.schedule_uid}/{skip.first_time.timestamp()}",
        (*loaded_job.notify, *rules_of_schedule),
        reason=skip.reason,
        message=skip.message,
        schedule=skip.schedule_name,
        scheduledTime=skip.last_time,
        count=skip.count,
    )


def about_held_pod(
    loaded_job: LoadedJob, stored: StoredSchedule, rules_of_schedule: Sequence[NotifyRule], now: datetime
) -> Notice:
    """Describe what keeps the prestarted pod of a schedule's next tick from starting."""
    obstacle = stored.prestart.obstacle if stored.prestart else None
    return about_job(
        loaded_job,
        stored.uid,
        (*loaded_job.notify, *rules_of_schedule),
        reason=obstacle and obstacle.reason,
        message=obstacle and f"The prestarted pod cannot start: {obstacle.message}",
        schedule=stored.name,
        scheduledTime=stored.next_due_time,
        since=now,
    )


@dataclass(frozen=True, slots=True)
class Occurrence:
    """One occurrence of a problem that lasts."""

    event: str
    affected: Affected
    notice: Notice
    is_new: bool = False
    """Whether receivers are told even if they know of an earlier occurrence that has not ended."""

    @property
    def key(self) -> str:
        return self.affected.key_for(self.event)

    def opened(self, now: datetime) -> OpenProblem:
        return OpenProblem(key=self.key, event=self.event, since=now, **self.affected._asdict())

    def told(self, known: OpenProblem | None, now: datetime) -> tuple[OpenProblem, list[OutboxEntry]]:
        """Return the problem with the receivers that now know of it, and their notifications."""
        problem = known or self.opened(now)
        receivers = [
            receiver
            for receiver in self.notice.subscribers(self.event)
            if self.is_new or receiver not in problem.told
        ]
        awaiting = set(receivers).intersection(self.notice.subscribers(RECOVERED))
        problem = replace(
            problem,
            job_id=self.affected.job_id,
            told=tuple(sorted({*problem.told, *receivers})),
            awaiting_recovery=tuple(sorted({*problem.awaiting_recovery, *awaiting})),
        )
        return problem, self.notice.entries(self.event, now, receivers)
