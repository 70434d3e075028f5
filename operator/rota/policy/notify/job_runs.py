"""Builds the JobRun by which a notification reaches a Job, and decides whether that Job can take it now."""

from typing import Any

from rota.model.job import Job
from rota.model.outbox_entry import OutboxEntry
from rota.model.run import NOTIFICATION_REQUESTER
from rota.policy.runs.identity import ACCEPTED_ANNOTATION
from rota.policy.runs.names import digest
from rota.resources.base import API_VERSION
from rota.resources.runnable import RunnableSpec
from rota.resources.values import JOB_DESTINATION, NOTIFICATION_PARAMETER

MAX_NOTIFICATION_LENGTH = 32_768

# The others wait in the outbox, which has a limit of its own.
_MOST_WAITING_RUNS = 100


def obstacle_of(name: str, job: Job | None, spec: RunnableSpec | None) -> str | None:
    if job is None or job.uid is None or spec is None:
        return f"there is no valid Job {name}"
    if misfit := misfit_of(name, spec):
        return misfit
    if job.suspended:
        return f"the Job {name} is suspended"
    if job.queued >= _MOST_WAITING_RUNS:
        return f"{job.queued} runs of the Job {name} wait already"
    return None


def misfit_of(name: str, spec: RunnableSpec) -> str | None:
    if not any(parameter.name == NOTIFICATION_PARAMETER for parameter in spec.parameters):
        return f"the Job {name} does not declare the parameter {NOTIFICATION_PARAMETER}"
    return None


def run_for(entry: OutboxEntry, notification: str) -> dict[str, Any]:
    """The name and the key come from the notification's id, so that a second delivery starts nothing."""
    job_name = entry.receiver.removeprefix(JOB_DESTINATION)
    name = f"{job_name[:50].rstrip('-.')}-{digest(entry.id)[:12]}"
    return {
        "apiVersion": API_VERSION,
        "kind": "JobRun",
        "metadata": {
            "name": name,
            "namespace": entry.namespace,
            "annotations": {ACCEPTED_ANNOTATION: "true"},
        },
        "spec": {
            "jobName": job_name,
            "parameters": {NOTIFICATION_PARAMETER: notification},
            "idempotencyKey": entry.id,
            "requestedBy": f"{NOTIFICATION_REQUESTER}{entry.name}"[:253],
            "ttlAfterFinished": "10m",
        },
    }
