"""Helpers that read Rota's objects from their JSON."""

from collections.abc import Iterable, Mapping

from rota.client.errors import InvalidError, did_you_mean
from rota.kube.api import Json
from rota.model.phases import Phase, was_turned_away
from rota.model.reasons import Reason
from rota.model.records import RunRecord, WorkKind
from rota.policy.jobs.declared import declared_parameters
from rota.policy.jobs.parameters import check_declarations, resolve
from rota.policy.jobs.template_parameters import filled_template
from rota.policy.runs.identity import ORIGIN_LABEL, SCHEDULE_LABEL
from rota.resources.base import parse
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec
from rota.resources.job import JobSpec
from rota.resources.values import Scalar

RUN_KINDS: dict[WorkKind, str] = {"Job": "JobRun", "JobFlow": "JobFlowRun"}
TARGET_FIELDS: dict[WorkKind, str] = {"Job": "jobName", "JobFlow": "flowName"}


def target_of(body: Json) -> tuple[WorkKind, str]:
    """Returns the kind and name of the Job or JobFlow that a JobSchedule, JobRun or JobFlowRun runs."""
    spec = body["spec"]
    return ("JobFlow", spec["flowName"]) if "flowName" in spec else ("Job", spec["jobName"])


def not_ready_condition(body: Json) -> Json | None:
    """Returns the object's Ready condition if it is False, and otherwise None."""
    conditions = body.get("status", {}).get("conditions", ())
    return next(
        (
            condition
            for condition in conditions
            if (condition["type"], condition["status"]) == ("Ready", "False")
        ),
        None,
    )


def run_record(body: Json) -> RunRecord:
    """Builds a record from a JobRun or JobFlowRun. A run that Rota has not seen is Queued with no reason."""
    metadata, (kind, job) = body["metadata"], target_of(body)
    labels, created = metadata.get("labels", {}), metadata["creationTimestamp"]
    return RunRecord.model_validate(
        {"phase": Phase.QUEUED, "scheduledTime": created, "createTime": created, "kind": kind, "job": job}
        | {field: metadata[field] for field in ("name", "namespace", "uid")}
        | {
            "origin": labels.get(ORIGIN_LABEL, "Request"),
            "schedule": body["spec"].get("scheduleName", labels.get(SCHEDULE_LABEL)),
        }
        | body["spec"]
        | body.get("status", {})
    )


def typed_name(run: RunRecord) -> str:
    """Returns what a person must type to mean this run."""
    return run.reference if run.name_reused else run.name


def describe_event(run: RunRecord) -> str | None:
    """Names the event for which a trigger has started the run."""
    key = run.event_key and f'the event "{run.event_key}"'
    cause = f"the end of {run.caused_by.name}@{run.caused_by.id}" if run.caused_by else None
    return ", ".join(filter(None, (key, cause))) or None


def is_turned_away(run_body: Json | None) -> bool:
    status = (run_body or {}).get("status", {})
    return was_turned_away(status.get("phase"), status.get("startTime"))


def check_parameters(job_body: Json, values: Mapping[str, Scalar]) -> None:
    """Raises SpecError if a run with these values would fail.

    It checks nothing if the Job's spec is invalid, because that spec is not the one in force.
    """
    try:
        is_flow = job_body["kind"] == "JobFlow"
        spec = parse(JobFlowSpec if is_flow else JobSpec, job_body["spec"])
        declared = declared_parameters(spec)
        check_declarations(declared)
    except SpecError:
        return
    if (not_ready_condition(job_body) or {}).get("reason") not in (
        Reason.INVALID_SPEC,
        Reason.INVALID_TEMPLATE,
    ):
        texts = resolve(declared, values)
        if isinstance(spec, JobSpec) and spec.template:
            filled_template(spec.template, texts)


def check_tasks(tasks: Iterable[Json], names: Iterable[str], owner: str) -> None:
    known = [task["name"] for task in tasks]
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f"; it has: {', '.join(known[:20])}"
            raise InvalidError(f'{owner} has no task "{name}"{hint}', field="task")
