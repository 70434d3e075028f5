"""Builds an attempt's pod: the Job's whole template, plus Rota's labels, variables and files."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from rota.model.attempt import Attempt
from rota.model.job import Job
from rota.model.report import MAX_MESSAGE_BYTES, termination_message_share
from rota.model.run import Origin, Run
from rota.model.task import NODE_PLACEHOLDER, TaskSettings, WorkspaceMount
from rota.policy.flows.volumes import VALUE_KEY
from rota.policy.flows.workspace import is_mounted_at
from rota.policy.jobs import parameters
from rota.policy.jobs.template_parameters import filled_template, sample_template
from rota.policy.pools.annotation import pools_annotation
from rota.policy.runs.identity import (
    IDENTITY_ANNOTATION,
    STOP_ANNOTATION,
    Identity,
    identity_of,
    labels_of,
    owner_of,
)
from rota.policy.runs.memory import with_memory
from rota.policy.runs.names import attempt_name, trace_ids
from rota.policy.runs.scheduled_date import scheduled_date
from rota.resources.base import GROUP
from rota.resources.job import JobSpec
from rota.resources.template import ROTA_DIRECTORY, ROTA_VOLUME, WORKSPACE_VOLUME, count_containers
from rota.resources.values import format_instant

Json = dict[str, Any]

TOKEN_AUDIENCE = GROUP
MESSAGE_SHARE_VARIABLE = "ROTA_TERMINATION_MESSAGE_BYTES"

_MOUNT = {"name": ROTA_VOLUME, "mountPath": ROTA_DIRECTORY, "readOnly": True}
_NODE = {"name": "ROTA_NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
_EXECUTOR = "ROTA_EXECUTOR"
_TOKEN = {"serviceAccountToken": {"path": "token", "audience": TOKEN_AUDIENCE, "expirationSeconds": 3600}}
_VALUES_DIRECTORY = "values"


def build_pod(run: Run, attempt: Attempt, spec: JobSpec, *, report_url: str) -> Json:
    values = variables_of(run, attempt, spec, report_url)
    variables = [_env_entry(name, text, run) for name, text in values.items()]
    metadata = spec.pod_template.get("metadata") or {}
    identity = identity_of(run, shard=attempt.shard, attempt=attempt.number)
    pod = pod_spec_with(template_of(run, attempt, spec, values), variables, run.request.settings)
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            **metadata,
            "name": attempt.name,
            "namespace": run.namespace,
            "labels": (metadata.get("labels") or {}) | labels_of(run),
            "annotations": (metadata.get("annotations") or {})
            | {IDENTITY_ANNOTATION: identity}
            | pools_annotation(attempt.pools),
            # Kubernetes deletes an owned pod together with its Job, without waiting for a safe point.
            "ownerReferences": []
            if spec.stop_policy.mode == "SafePoint"
            else owner_of(run, attempt.owner_uid),
        },
        "spec": pod,
    }


def template_of(run: Run, attempt: Attempt, spec: JobSpec, values: Mapping[str, str]) -> Json:
    """Return the Job's template with what is particular to the attempt: its values, its account and its memory."""
    template = filled_template(spec.pod_template, values)
    if account := run.request.service_account_name:
        template["spec"].pop("serviceAccount", None)
        template["spec"]["serviceAccountName"] = account
    return with_memory(template, attempt.memory) if attempt.memory else template


def pod_spec_with(template: Json, variables: list[Json], settings: TaskSettings | None = None) -> Json:
    """Return the template's spec with Rota's directory, and with these variables in each container."""
    settings = settings or TaskSettings()
    pod = {**template["spec"], "restartPolicy": "Never"}
    pod["volumes"] = [*(pod.get("volumes") or ()), *_volumes(settings)]
    for field in ("initContainers", "containers"):
        if pod.get(field):
            pod[field] = [
                _with_variables_and_mounts(container, [_NODE, *variables], settings.workspace)
                for container in pod[field]
            ]
    return pod


def variables_of(run: Run, attempt: Attempt, spec: JobSpec, report_url: str) -> dict[str, str]:
    """Return the variables that Rota gives to each of the attempt's containers."""
    return _built_in_variables(run, attempt, spec, report_url) | parameter_variables(run, spec)


def with_annotation_files(pod_spec: Json, annotations_by_file: dict[str, str]) -> Json:
    """Return the spec of one of Rota's pods with further files in Rota's directory."""
    volumes = []
    for volume in pod_spec["volumes"]:
        if volume["name"] == ROTA_VOLUME:
            sources = [*volume["projected"]["sources"], _annotation_files(annotations_by_file)]
            volume = volume | {"projected": {"sources": sources}}
        volumes.append(volume)
    return pod_spec | {"volumes": volumes}


def _annotation_files(annotations_by_file: dict[str, str]) -> Json:
    items = [
        {"path": path, "fieldRef": {"fieldPath": f"metadata.annotations['{annotation}']"}}
        for path, annotation in annotations_by_file.items()
    ]
    return {"downwardAPI": {"items": items}}


def estimated_size(run: Run, spec: JobSpec) -> int:
    """Return about how many bytes the run's pod has. Each container gets a copy of the parameters."""
    defaults = sum(len(str(parameter.default or "")) for parameter in spec.parameters)
    return spec.template_bytes + count_containers(spec.pod_template) * (run.request.parameter_size + defaults)


def _env_entry(name: str, text: str, run: Run) -> Json:
    """Build one entry of `env`. Where a task's value mentions the node, the kubelet fills in its name."""
    pieces = _pieces_around_node(name, text, run)
    # The kubelet expands $(NAME) in a value, and turns $$ into $.
    return {"name": name, "value": "$(ROTA_NODE)".join(piece.replace("$", "$$") for piece in pieces)}


def with_node_filled_in(variables: dict[str, str], run: Run, node: str) -> dict[str, str]:
    return {name: node.join(_pieces_around_node(name, text, run)) for name, text in variables.items()}


def _pieces_around_node(name: str, text: str, run: Run) -> Sequence[str]:
    around_node = {**run.request.task.around_node, _EXECUTOR: ("", "")} if run.request.task else {}
    mentions_node = name in around_node and NODE_PLACEHOLDER.join(around_node[name]) == text
    return around_node[name] if mentions_node else (text,)


def _volumes(settings: TaskSettings) -> list[Json]:
    files = (
        {
            "configMap": {
                "name": config_map,
                "items": [{"key": VALUE_KEY, "path": f"{_VALUES_DIRECTORY}/{name}"}],
            }
        }
        for name, config_map in settings.files.items()
    )
    sources = [_annotation_files({"stop": STOP_ANNOTATION}), _TOKEN, *files]
    volumes: list[Json] = [{"name": ROTA_VOLUME, "projected": {"sources": sources}}]
    if settings.workspace:
        volumes.append(
            {"name": WORKSPACE_VOLUME, "persistentVolumeClaim": {"claimName": settings.workspace.claim}}
        )
    return volumes


def _with_variables_and_mounts(
    container: Json, variables: list[Json], workspace: WorkspaceMount | None
) -> Json:
    mounts = list(container.get("volumeMounts") or ())
    if workspace:
        # The workspace takes the place of an emptyDir that the Job mounts there when it runs by itself.
        mounts = [mount for mount in mounts if not is_mounted_at(mount, workspace.path)]
        mounts.append({"name": WORKSPACE_VOLUME, "mountPath": workspace.path})
    return {
        **container,
        "env": [*variables, *(container.get("env") or ())],
        "volumeMounts": [*mounts, _MOUNT],
    }


def _built_in_variables(run: Run, attempt: Attempt, spec: JobSpec, report_url: str) -> dict[str, str]:
    values = {
        "ROTA_JOB": run.job_name,
        "ROTA_RUN": run.name,
        "ROTA_GROUP": run.group_name,
        "ROTA_ATTEMPT": str(attempt.number),
        "ROTA_SCHEDULED_TIME": format_instant(run.scheduled_time),
        "ROTA_SCHEDULED_DATE": scheduled_date(run, spec).isoformat(),
        "ROTA_LAST_SUCCESS_TIME": format_instant(run.last_success_time) if run.last_success_time else "",
        "ROTA_SHARD_INDEX": str(attempt.shard),
        "ROTA_SHARD_COUNT": str(run.shards),
        "ROTA_CHECKPOINT": attempt.report.checkpoint or "",
        "ROTA_REPORT_URL": report_url,
    }
    if (share := termination_message_share(count_containers(spec.pod_template))) < MAX_MESSAGE_BYTES:
        values[MESSAGE_SHARE_VARIABLE] = str(share)
    if run.request.task:
        values |= run.request.task.variables.model_dump() | {_EXECUTOR: NODE_PLACEHOLDER}
    if (item := run.request.settings.item) is not None:
        values["ROTA_ITEM_INDEX"] = str(item)
    if spec.trace:
        values["TRACEPARENT"] = "00-{:032x}-{:016x}-01".format(*trace_ids(run.key))
    return values


def parameter_variables(run: Run, spec: JobSpec) -> dict[str, str]:
    # Only the run of an inline template is admitted with values that its Job does not declare.
    declared = spec.parameters or parameters.as_strings(run.request.parameters)
    files = run.request.settings.files
    values = {
        name: text
        for name, text in parameters.resolve(declared, run.request.parameters).items()
        if name not in files
    }
    if types := [f"{parameter.name}:{parameter.type}" for parameter in declared if parameter.name in values]:
        values["ROTA_PARAMETERS"] = ",".join(types)
    if files:
        values |= {f"{name}_FILE": f"{ROTA_DIRECTORY}/{_VALUES_DIRECTORY}/{name}" for name in files}
        values["ROTA_FILE_PARAMETERS"] = ",".join(files)
    return values


def sample_pod(job: Job, spec: JobSpec, now: datetime) -> Json:
    """Build a pod with which the Job's template can be tried in a dry run."""
    identity = Identity(
        seed="check", name=job.name, job=job.name, origin=Origin.REQUEST, group="default", scheduled_time=now
    )
    run = identity.as_run(job.namespace, job.id, now)
    attempt = Attempt(
        name=attempt_name(job.name, run.key, 0, 1),
        namespace=job.namespace,
        run_key=run.key,
        shard=0,
        number=1,
        spec=None,
        owner_uid=job.uid,
        create_time=now,
        ready_time=now,
    )
    sample = {"parameters": (), "template": sample_template(spec.pod_template, spec.parameters)}
    return build_pod(run, attempt, spec.model_copy(update=sample), report_url="")
