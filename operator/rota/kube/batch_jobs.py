"""Reads Kubernetes' own Jobs, which a CronJob creates."""

from rota.kube.api import Json, Resource

BATCH_JOBS = Resource("batch/v1", "jobs")
CRON_JOBS = Resource("batch/v1", "cronjobs")


def has_ended(batch_job: Json) -> bool:
    """Whether the Job will start no more pods, and those that it had have ended."""
    status = batch_job.get("status", {})
    finished = any(
        condition["type"] in ("Complete", "Failed") and condition["status"] == "True"
        for condition in status.get("conditions", ())
    )
    # Before Kubernetes 1.31, a Job could be Failed while its pods were still terminating.
    return finished and not status.get("terminating")
