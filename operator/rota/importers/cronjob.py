"""Finds the CronJobs among manifests, and converts each into a Job and a JobSchedule."""

from collections.abc import Iterable
from typing import Any

from rota.importers.conversion import Conversion, Json, Warn, Warnings, errors_at, manifest, without_defaults
from rota.importers.cronjob_job import job_spec
from rota.importers.cronjob_schedule import schedule_spec
from rota.importers.cronjob_schema import CronJob, CronJobMetadata
from rota.importers.manifests import name_of, objects_in, without_tool_keys
from rota.resources.base import parse
from rota.resources.errors import SpecError


def convert_cronjobs(documents: Iterable[Any], *, suspended: bool = False) -> Conversion:
    """Converts the CronJobs in `documents`, which are JSON values from `read_yaml` or the API server.

    The documents are not modified. With `suspended`, every JobSchedule is suspended. If one CronJob cannot be
    converted, the whole conversion fails.
    """
    objects, warnings, seen = [], Warnings(), set()
    for position, document in enumerate(documents, start=1):
        with errors_at(f"document {position}"):
            items = list(objects_in(document))
        for item in items:
            name = name_of(item) or f"in document {position}"
            warn = warnings.about(item["kind"], name)
            if item["kind"] != "CronJob":
                warn("left out, as it is not a CronJob")
                continue
            if name in seen:
                warn("given more than once; the last one applied wins")
            seen.add(name)
            with errors_at(f"CronJob {name}"):
                objects += _convert(parse(CronJob, item), suspended, warn)
    if not objects:
        raise SpecError("", "the input holds no CronJob")
    return Conversion(objects, warnings.lines())


def _convert(cronjob: CronJob, suspended: bool, warn: Warn) -> list[Json]:
    for field in cronjob.spec.unknown_fields("spec"):
        warn(f"{field} is not kept")
    metadata = _metadata(cronjob.metadata, warn)
    job = manifest("Job", metadata, job_spec(cronjob.spec, warn))
    schedule = schedule_spec(cronjob, suspended, warn)
    return [job, manifest("JobSchedule", metadata, schedule)] if schedule else [job]


def _metadata(metadata: CronJobMetadata, warn: Warn) -> Json:
    if metadata.owner_references:
        warn("ownerReferences are not kept; the owner may bring the CronJob back once you delete it")
    labels, annotations = map(without_tool_keys, (metadata.labels, metadata.annotations))
    return without_defaults(
        name=metadata.name, namespace=metadata.namespace, labels=labels, annotations=annotations
    )
