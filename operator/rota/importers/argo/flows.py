"""Converts the spec of one Argo workflow into a JobFlow's spec, with the Jobs and JobPools that it needs."""

from collections.abc import Mapping
from typing import Any

from rota.importers.argo import limits
from rota.importers.argo.fields import Fields, as_text
from rota.importers.argo.loops import ITEM
from rota.importers.argo.pods import PodBuilder
from rota.importers.argo.steps import Flattener, PodTask
from rota.importers.argo.values import Piece, Reference, Value, as_flow_value, read_value
from rota.importers.conversion import Json, Warn, without_defaults
from rota.importers.names import dns_label, unique_names, variable_name
from rota.resources.errors import SpecError
from rota.resources.task import MAX_PARALLELISM

_SAME_IN_ROTA = {
    "workflow.name": Reference("FlowRun"),
    "workflow.scheduledTime": Reference("ScheduledTime"),
    "workflow.status": Reference("CycleResult"),
}
_SIMILAR_IN_ROTA: dict[str, tuple[Piece, str]] = {
    "workflow.uid": (Reference("FlowRun"), "the name of the JobFlowRun"),
    "workflow.creationTimestamp": (Reference("ScheduledTime"), "the cycle's scheduled time"),
    "workflow.failures": (
        Reference("FailedTasks"),
        "the names of the failed tasks, with commas between them",
    ),
    "workflow.duration": ("", "empty"),
    "retries": (
        Reference("ROTA_ATTEMPT", only_in_pod=True),
        "the attempt's number, which counts from 1 and not 0",
    ),
    "pod.name": (Reference("ROTA_RUN", only_in_pod=True), "the name of the run"),
}


class FlowConverter:
    def __init__(
        self,
        name: str,
        spec: Fields,
        libraries: Mapping[str, Json],
        config_maps: Mapping[str, Json],
        warn: Warn,
    ) -> None:
        """`libraries` has the specs of the WorkflowTemplates in the input, by name."""
        self._name, self._libraries, self._config_maps, self._warn = name, libraries, config_maps, warn
        self._specs = [spec]
        if "workflowTemplateRef" in spec:
            reference = spec.part("workflowTemplateRef")
            reference.get("clusterScope", bool)
            self._specs.append(self._library(reference.required("name"), reference.path))
        self._used_templates: dict[tuple[str | None, str], Fields] = {}
        self._parameters: dict[str, Reference] = {}
        self.jobs: dict[str, Json] = {}
        self.pools: dict[str, Json] = {}

    def convert(self) -> Json:
        declared = self._declare_parameters()
        flattener = Flattener(self._find_template, self._global_variable)
        arguments: dict[str, Value] = {name: (reference,) for name, reference in self._parameters.items()}
        main = flattener.add(self._having("entrypoint").required("entrypoint"), arguments, "spec.entrypoint")
        on_exit = self._having("onExit").text("onExit")
        final = flattener.add(on_exit, arguments, "spec.onExit") if on_exit else []
        tasks, finally_tasks = ([self._task(task, group) for task in group] for group in (main, final))
        spec = without_defaults(
            parameters=declared,
            concurrency=self._concurrency(),
            priority=self._having("priority").get("priority", object),
            workspace=self._workspace([*tasks, *finally_tasks]),
            tasks=tasks,
        )
        self._report_unread()
        return spec | without_defaults(**{"finally": finally_tasks})

    def _having(self, field: str) -> Fields:
        """Returns the spec whose value for the field counts."""
        holders = [spec for spec in self._specs if field in spec]
        for overridden in holders[1:]:
            overridden.get(field, object)
        return (holders or self._specs)[0]

    def _library(self, name: str, path: str) -> Fields:
        if name not in self._libraries:
            raise SpecError(path, f'the WorkflowTemplate "{name}" is not in the input; give its file too')
        return Fields(self._libraries[name], f"{name}.spec")

    def _find_template(self, owner: str | None, name: str, path: str) -> tuple[str | None, Fields]:
        if (owner, name) not in self._used_templates:
            specs = [self._library(owner, path)] if owner else self._specs
            found = (
                Fields(template, f"{spec.path}.templates[{name}]")
                for spec in specs
                for template in spec.get("templates", list) or ()
                if isinstance(template, dict) and template.get("name") == name
            )
            if (template := next(found, None)) is None:
                raise SpecError(path, f'there is no template "{name}"')
            template.text("name")
            self._used_templates[owner, name] = template
        return owner, self._used_templates[owner, name]

    def _declare_parameters(self) -> list[Json]:
        given: dict[str, list[Fields]] = {}
        for spec in self._specs:
            for parameter in spec.part("arguments").parts("parameters"):
                given.setdefault(parameter.required("name"), []).append(parameter)
        declared = []
        for original, name in unique_names(given, variable_name, "_").items():
            entries = given[original]
            texts = [entry.text(field) for entry in entries for field in ("value", "default")]
            default = next((text for text in texts if text is not None), None)
            value = None if default is None else read_value(default, self._global_variable, entries[0].path)
            self._parameters[original] = Reference(name, default if default and "{{" not in default else None)
            choices = [entry.get("enum", list) for entry in entries]
            descriptions = [entry.text("description") for entry in entries]
            declared.append(
                without_defaults(
                    name=name,
                    required=default is None,
                    choices=list(map(as_text, next(filter(None, choices), []))),
                    description=next(filter(None, descriptions), None),
                )
                | ({} if value is None else {"default": as_flow_value(value, entries[0].path)})
            )
        return declared

    def _global_variable(self, variable: str) -> Value | None:
        if (name := variable.removeprefix("workflow.parameters.")) != variable and name in self._parameters:
            return (self._parameters[name],)
        if variable == "workflow.status":
            self._warn("{{workflow.status}} is Succeeded, Warning, Failed or Stopped, and never Error")
        if variable in _SIMILAR_IN_ROTA:
            piece, meaning = _SIMILAR_IN_ROTA[variable]
            self._warn(f"{{{{{variable}}}}} is now {meaning}")
            return (piece,)
        return (_SAME_IN_ROTA[variable],) if variable in _SAME_IN_ROTA else None

    def _task(self, task: PodTask, group: list[PodTask]) -> Json:
        builder, template = PodBuilder(task, self._specs, self._warn), task.template
        work: Json = {"template": builder.build()}
        if locks := dict(limits.locks_of(template, self._config_maps, self._warn)):
            work = {"jobName": self._add_job(task, work["template"], list(builder.references), locks)}
        strategy = (template if "retryStrategy" in template else self._having("retryStrategy")).part(
            "retryStrategy"
        )
        has_retries = "retryStrategy" in template or "retryStrategy" in self._having("retryStrategy")
        conditions = [f"({condition})" if task.conditions[1:] else condition for condition in task.conditions]
        if (
            not task.conditions
            and task.after
            and all(other.conditions for other in group if other.name in task.after)
        ):
            self._warn(f"{task.name} follows only conditional steps, so it is skipped if they all are")
        return without_defaults(
            name=task.name,
            next=[other.name for other in group if task.name in other.after],
            when=" && ".join(conditions),
            forEach=task.for_each and task.for_each | self._parallelism(),
            parameters={
                name: f"{{{name}}}" for name in builder.references if not (name == ITEM and task.for_each)
            },
            retry=limits.retry_of(strategy, self._warn) if has_retries else None,
            timeout=limits.timeout_of(template, self._warn),
            onFailed="Warning" if task.may_fail else None,
            **work,
        )

    def _parallelism(self) -> Json:
        if limit := self._having("parallelism").number("parallelism"):
            self._warn("spec.parallelism now limits the items of each loop, and not all pods together")
        return {"parallelism": min(limit, MAX_PARALLELISM)} if limit else {}

    def _add_job(self, task: PodTask, template: Json, variables: list[str], locks: Mapping[str, int]) -> str:
        """Only a Job can use pools, so a template with a lock becomes one."""
        name = base = f"{self._name}-{dns_label(task.name, 'task')}"
        while name in self.jobs:
            name = f"{base}-{len(self.jobs)}" if name == base else f"{name}x"
        self.pools |= {pool: {"limit": limit} for pool, limit in locks.items()}
        self.jobs[name] = without_defaults(
            concurrency={"policy": "Allow"},
            pools=[{"name": pool} for pool in locks],
            parameters=[{"name": variable} for variable in variables],
            template=template,
        )
        return name

    def _concurrency(self) -> Json:
        if not (
            locks := dict(limits.locks_of(self._having("synchronization"), self._config_maps, self._warn))
        ):
            return {"policy": "Allow"}
        self._warn("the workflow's lock becomes the flow's concurrency limit, which other flows do not share")
        return {"policy": "Queue", "limit": min(locks.values())}

    def _workspace(self, tasks: list[Json]) -> Json | None:
        """Turns the claim template into a workspace, and takes its mounts out of the pod templates."""
        holder = self._having("volumeClaimTemplates")
        if not (claims := holder.parts("volumeClaimTemplates")):
            return None
        if claims[1:]:
            raise holder.error("volumeClaimTemplates", "has several claims, but a flow has one workspace")
        metadata, paths = claims[0].part("metadata"), set[Any]()
        pods = [owner["template"]["spec"] for owner in (*tasks, *self.jobs.values()) if "template" in owner]
        for container in (
            container for pod in pods for container in (*pod["containers"], *pod.get("initContainers", ()))
        ):
            mounts = container.pop("volumeMounts", [])
            own = [
                mount
                for mount in mounts
                if isinstance(mount, dict) and mount.get("name") == metadata.required("name")
            ]
            if extra := {field for mount in own for field in mount} - {"name", "mountPath"}:
                raise holder.error(
                    "volumeClaimTemplates", f"is mounted with {min(extra)}, which a workspace lacks"
                )
            paths.update(as_text(mount.get("mountPath")) for mount in own)
            container |= without_defaults(volumeMounts=[mount for mount in mounts if mount not in own])
        if len(paths) != 1:
            raise holder.error(
                "volumeClaimTemplates", f"is mounted at {len(paths)} paths, but a workspace has one"
            )
        kept = without_defaults(
            labels=metadata.get("labels", dict), annotations=metadata.get("annotations", dict)
        )
        return {
            "mountPath": paths.pop(),
            "volumeClaimTemplate": without_defaults(metadata=kept, spec=claims[0].get("spec", dict)),
        }

    def _report_unread(self) -> None:
        for spec in self._specs:
            for template in spec.get("templates", list) or ():
                name = template.get("name") if isinstance(template, dict) else None
                if (None, as_text(name)) not in self._used_templates:
                    self._warn(
                        f"{spec.path}.templates[{name}] is left out, as the entrypoint does not lead to it"
                    )
        for fields in (*self._specs[1:], *self._used_templates.values()):
            for path in fields.unread():
                self._warn(f"{path} is not kept")
