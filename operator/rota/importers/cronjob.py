"""Finds the CronJobs among manifests, and converts each into a Job and a JobSchedule."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from rota.importers.conversion import Conversion, Json, Warn, Warnings, errors_at, manifest, without_defaults
from rota.importers.cronjob_job import job_spec
from rota.importers.cronjob_schedule import schedule_spec
from rota.importers.cronjob_schema import CronJob, CronJobMetadata
from rota.resources.base import parse
from rota.resources.errors import SpecError

# These labels and annotations are not copied. They would make a deployment tool treat the copy as its own,
# and prune it.
_DEPLOYMENT_TOOL_KEYS = re.compile(
    r"kubectl\.kubernetes\.io/last-applied-configuration|meta\.helm\.sh/.*|applyset\.kubernetes\.io/.*"
    r"|argocd\.argoproj\.io/(tracking-id|instance)|(kustomize|helm)\.toolkit\.fluxcd\.io/name(space)?"
)


def convert_cronjobs(documents: Iterable[Any], *, suspended: bool = False) -> Conversion:
    """Converts the CronJobs in `documents`, which are JSON values from `read_yaml` or the API server.

    The documents are not modified. With `suspended`, every JobSchedule is suspended. If one CronJob cannot be
    converted, the whole conversion fails.
    """
    objects, warnings, seen = [], Warnings(), set()
    for position, document in enumerate(documents, start=1):
        with errors_at(f"document {position}"):
            items = list(_items(document))
        for item in items:
            name = _name_of(item) or f"in document {position}"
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


def _items(document: Any, implied_kind: str = "") -> Iterator[Json]:
    if document is None:
        return
    kind = document.get("kind", implied_kind) if isinstance(document, dict) else None
    if not (kind and isinstance(kind, str)):
        raise SpecError("", "not a Kubernetes object, as it has no kind")
    if not (kind.endswith("List") and "items" in document):
        yield {**document, "kind": kind}
        return
    if not isinstance(document["items"], list | None):
        raise SpecError("items", "must be a list")
    for item in document["items"] or ():
        # The API server leaves the kind out of a CronJobList's items.
        yield from _items(item, kind.removesuffix("List"))


def _name_of(item: Json) -> str:
    metadata = item.get("metadata")
    if not (isinstance(metadata, dict) and isinstance(name := metadata.get("name"), str)):
        return ""
    namespace = metadata.get("namespace")
    return f"{namespace}/{name}" if namespace and isinstance(namespace, str) else name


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
    labels, annotations = (
        {key: value for key, value in entries.items() if not _DEPLOYMENT_TOOL_KEYS.fullmatch(key)}
        for entries in (metadata.labels, metadata.annotations)
    )
    return without_defaults(
        name=metadata.name, namespace=metadata.namespace, labels=labels, annotations=annotations
    )
