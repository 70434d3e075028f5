"""Converts Argo's CronWorkflows, WorkflowTemplates and Workflows into JobFlows and JobSchedules."""

from collections.abc import Iterable, Mapping
from typing import Any

from rota.importers.argo.fields import Fields, as_text
from rota.importers.argo.flows import FlowConverter
from rota.importers.argo.schedules import flow_settings, schedule_specs
from rota.importers.conversion import Conversion, Json, Warn, Warnings, errors_at, manifest, without_defaults
from rota.importers.manifests import name_of, objects_in, without_tool_keys
from rota.importers.names import flow_name
from rota.policy.flows import check_flow
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec
from rota.resources.kinds import KINDS
from rota.resources.schedule import JobScheduleSpec
from rota.timing import compile_schedule

_LIBRARY_KINDS = ("WorkflowTemplate", "ClusterWorkflowTemplate")
_KINDS = ("CronWorkflow", "Workflow", *_LIBRARY_KINDS)
_SPECS = {kind.name: kind.spec for kind in KINDS}


def convert_argo(documents: Iterable[Any], *, suspended: bool = False) -> Conversion:
    """Converts the Argo objects in `documents`. If one of them cannot be converted, the whole conversion fails.

    A WorkflowTemplate or a semaphore's ConfigMap that a workflow names is looked up among the same documents.
    """
    items: list[Json] = []
    for position, document in enumerate(documents, start=1):
        with errors_at(f"document {position}"):
            items += objects_in(document)
    converted: dict[tuple[str, str, str], Json] = {}
    warnings = Warnings()
    for item in items:
        label = name_of(item) or as_text(_metadata_of(item).get("generateName", "without a name"))
        warn = warnings.about(item["kind"], label)
        if item["kind"] not in _KINDS:
            warn("left out, as it is not a workflow")
            continue
        with errors_at(f"{item['kind']} {label}"):
            for body in _convert(item, items, warn, suspended=suspended):
                key = body["kind"], body["metadata"].get("namespace", ""), body["metadata"]["name"]
                if converted.setdefault(key, body) != body:
                    raise SpecError(
                        "metadata.name", f'makes a second {key[0]} "{key[2]}"; rename one of the two'
                    )
    if not converted:
        raise SpecError("", "the input holds no CronWorkflow, and no workflow or template with an entrypoint")
    return Conversion(list(converted.values()), warnings.lines())


def _convert(item: Json, items: list[Json], warn: Warn, *, suspended: bool) -> list[Json]:
    spec, metadata = Fields(item.get("spec"), "spec"), _kept_metadata(item, warn)
    if item["kind"] in _LIBRARY_KINDS and "entrypoint" not in spec:
        warn("has no entrypoint, so only the templates that other workflows use are kept")
        return []
    is_scheduled, name = item["kind"] == "CronWorkflow", metadata["name"]
    libraries = {
        name: library.get("spec", {}) for name, library in _visible(item, items, _LIBRARY_KINDS).items()
    }
    workflow = spec.part("workflowSpec") if is_scheduled else spec
    converter = FlowConverter(name, workflow, libraries, _visible(item, items, ("ConfigMap",)), warn)
    flow = converter.convert() | (flow_settings(spec, warn) if is_scheduled else {})
    schedules = schedule_specs(spec, name, warn, suspended=suspended) if is_scheduled else []
    for path in spec.unread():
        warn(f"{path} is not kept")
    in_namespace = without_defaults(namespace=metadata.get("namespace"))
    objects = [
        *(
            manifest("JobPool", {"name": pool, **in_namespace}, body)
            for pool, body in converter.pools.items()
        ),
        *(manifest("Job", metadata | {"name": job}, body) for job, body in converter.jobs.items()),
        manifest("JobFlow", metadata, flow),
        *(
            manifest("JobSchedule", metadata | {"name": f"{name}-{number}" if schedules[1:] else name}, body)
            for number, body in enumerate(schedules, start=1)
        ),
    ]
    for body in objects:
        _check(body)
    return objects


def _check(body: Json) -> None:
    with errors_at(f"the {body['kind']} would be invalid"):
        spec = parse(_SPECS[body["kind"]], body["spec"])
        if isinstance(spec, JobFlowSpec):
            check_flow(spec)
        elif isinstance(spec, JobScheduleSpec):
            compile_schedule(spec)


def _visible(item: Json, items: list[Json], kinds: tuple[str, ...]) -> Mapping[str, Json]:
    """Returns, by name, the objects of these kinds that can be in the item's namespace."""
    namespace = _metadata_of(item).get("namespace")
    return {
        as_text(_metadata_of(other).get("name")): other
        for other in items
        if other["kind"] in kinds
        and (not namespace or _metadata_of(other).get("namespace") in (None, namespace))
    }


def _metadata_of(item: Json) -> Json:
    return metadata if isinstance(metadata := item.get("metadata"), dict) else {}


def _kept_metadata(item: Json, warn: Warn) -> Json:
    metadata = Fields(item.get("metadata"), "metadata")
    if "ownerReferences" in metadata:
        warn("ownerReferences are not kept")
    return without_defaults(
        name=flow_name((metadata.text("name") or metadata.required("generateName")).rstrip("-.")),
        namespace=metadata.text("namespace"),
        labels=without_tool_keys(metadata.get("labels", dict) or {}),
        annotations=without_tool_keys(metadata.get("annotations", dict) or {}),
    )
