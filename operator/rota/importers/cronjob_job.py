"""Converts what a CronJob runs into a Job's spec."""

from rota.importers import limits
from rota.importers.conversion import Json, Warn, errors_at, without_defaults
from rota.importers.cronjob_pod import TEMPLATE_PATH, pod_template
from rota.importers.cronjob_retry import retry_spec
from rota.importers.cronjob_schema import BatchJobSpec, CronJobSpec
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.resources.job import JobSpec

# Forbid does not drop a tick. Kubernetes starts the latest one as soon as the running Job has ended.
_POLICIES = {"": "Allow", "Allow": "Allow", "Forbid": "QueueLatest", "Replace": "Replace"}


def job_spec(cronjob: CronJobSpec, warn: Warn) -> Json:
    batch, metadata = cronjob.job_template.spec, cronjob.job_template.metadata
    if keys := [*metadata.labels, *metadata.annotations]:
        warn(f"jobTemplate.metadata is not kept, as no batch/v1 Job is made: {', '.join(keys)}")
    if batch.pod_replacement_policy == "TerminatingOrFailed":
        warn("podReplacementPolicy is not kept: a pod is replaced only when it has ended")
    template, pod_deadline = pod_template(batch, warn)
    spec = without_defaults(
        suspend=_never_starts(batch, warn),
        concurrency={"policy": _POLICIES[cronjob.concurrency_policy]},
        retry=retry_spec(batch, len(template["spec"]["containers"]), warn),
        timeout=limits.duration(pod_deadline, "the pod's activeDeadlineSeconds", warn),
        runTimeout=limits.duration(batch.active_deadline_seconds, "activeDeadlineSeconds", warn),
        shards=_shards(batch, warn),
        history=_history(cronjob, warn),
        template=template,
    )
    with errors_at(TEMPLATE_PATH.removesuffix(".template")):
        parse(JobSpec, spec)
    return spec


def _never_starts(batch: BatchJobSpec, warn: Warn) -> bool:
    if batch.suspend:
        warn("its Jobs are created suspended, for another controller to start, so the Job is suspended")
    elif not (batch.parallelism and batch.pods):
        warn("parallelism or completions is 0, which starts no pod, so the Job is suspended")
    else:
        return False
    return True


def _shards(batch: BatchJobSpec, warn: Warn) -> Json:
    if batch.pods <= 1:
        return {}
    if batch.pods > limits.MAX_COUNT:
        # This is an error and not a warning, because fewer shards would leave work undone.
        raise SpecError("spec.jobTemplate.spec", f"needs {batch.pods} shards; the most is {limits.MAX_COUNT}")
    if batch.completions is None:
        warn("parallelism without completions becomes shards, which must all succeed; before, one sufficed")
    return without_defaults(
        count=batch.pods, parallelism=batch.parallelism if 0 < batch.parallelism < batch.pods else None
    )


def _history(cronjob: CronJobSpec, warn: Warn) -> Json:
    lifetime = cronjob.job_template.spec.ttl_seconds_after_finished
    if lifetime == 0:
        if cronjob.model_fields_set & {"successful_jobs_history_limit", "failed_jobs_history_limit"}:
            warn(
                "ttlSecondsAfterFinished is 0, so no finished pods are kept, whatever the history limits say"
            )
        return {"keepSucceeded": 0, "keepFailed": 0}
    if lifetime:
        warn("ttlSecondsAfterFinished is not kept: finished pods go by history.keepSucceeded and keepFailed")
    return {
        "keepSucceeded": limits.count(
            cronjob.successful_jobs_history_limit, "successfulJobsHistoryLimit", warn
        ),
        "keepFailed": limits.count(cronjob.failed_jobs_history_limit, "failedJobsHistoryLimit", warn),
    }
