"""Carries out `rota validate`.

It checks each object as the operator would, and then against the other objects in the same files.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import typer
from pydantic import ValidationError

from rota.cli.common import fail, print_stderr, printable
from rota.cli.handlers import manifests
from rota.cli.handlers.manifests import Manifest
from rota.client import InvalidError
from rota.client.cluster import KINDS, checked_name
from rota.client.errors import did_you_mean
from rota.client.objects import check_parameters, check_tasks, target_of
from rota.client.validation import check_object
from rota.kube.api import Json
from rota.model.pool import Pool
from rota.policy.flows import check_flow, check_references
from rota.policy.jobs.pauses import pause_problem, read_pause
from rota.policy.pools import job_claims
from rota.policy.pools.loaded_pool import LoadedPool, load_pool
from rota.resources.base import API_VERSION, Model
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec
from rota.resources.job import JobSpec

ValidObjects = dict[tuple[str, str], tuple[Manifest, Model]]
"""The valid objects of one namespace, keyed by kind and name."""

_KINDS = {kind.name: kind for kind in KINDS}
_TOP_LEVEL = {"apiVersion", "kind", "metadata", "spec", "status"}


def validate(paths: Sequence[str], namespace: str | None) -> None:
    """Checks the files, and reports on every object and file instead of stopping at the first mistake."""
    found, problems = _read_rota_objects(paths)
    valid: list[tuple[Manifest, Model, ValidObjects]] = []
    namespaces: defaultdict[str, ValidObjects] = defaultdict(dict)
    for manifest in found:
        known = namespaces[_namespace_of(manifest, namespace)]
        with _collect_problem(manifest, problems):
            if manifest.name and (manifest.kind, manifest.name) in known:
                raise SpecError("", f"is also in {known[manifest.kind, manifest.name][0].path}")
            known[manifest.kind, manifest.name] = manifest, _check_alone(manifest)
            valid.append((*known[manifest.kind, manifest.name], known))
    pools = _pools_in(namespaces)
    for manifest, spec, known in valid:
        with _collect_problem(manifest, problems):
            if isinstance(spec, JobSpec):
                _check_pools(manifest, spec, _namespace_of(manifest, namespace), pools)
            _check_against_others(manifest, spec, known)
            typer.echo(printable(f"{manifest}: valid"))
    for problem in problems:
        print_stderr(problem)
    if problems or not found:
        fail(f"{len(problems)} invalid" if problems else "the files have none of Rota's objects")


def _namespace_of(manifest: Manifest, default: str | None) -> str:
    return str(manifest.body["metadata"].get("namespace", default or "default"))


def _pools_in(namespaces: Mapping[str, ValidObjects]) -> dict[str, LoadedPool]:
    pools = (
        Pool(
            path=f"{namespace}/{name}",
            uid="",
            namespace=namespace,
            name=name,
            version=0,
            generation=0,
            spec=json.dumps(manifest.body["spec"]),
        )
        for namespace, known in namespaces.items()
        for (kind, name), (manifest, _) in known.items()
        if kind == "JobPool"
    )
    return {loaded.pool.path: loaded for loaded in map(load_pool, pools) if loaded}


def _check_pools(manifest: Manifest, spec: JobSpec, namespace: str, pools: Mapping[str, LoadedPool]) -> None:
    for path, slots in job_claims.slots_claimed(spec, namespace, ()).items():
        if path not in pools:
            print_stderr(
                f'{manifest}: note: the JobPool "{path}" is not among the valid objects in these files'
            )
        elif pools[path].entry_for(namespace) is None:
            raise SpecError("spec.pools", f"JobPool {path} does not list the namespace {namespace}")
        elif problem := job_claims.problem_with({path: slots}, namespace, pools):
            raise SpecError("", f"spec.{problem.why.message}")


@contextmanager
def _collect_problem(manifest: Manifest, problems: list[str]) -> Iterator[None]:
    try:
        yield
    except (SpecError, InvalidError) as error:
        problems.append(f"{manifest}: {error}")


def _read_rota_objects(paths: Sequence[str]) -> tuple[list[Manifest], list[str]]:
    found, problems = [], []
    for path in manifests.expand_paths(paths):
        try:
            found += [manifest for manifest in manifests.read_manifests([path]) if manifest.is_rota]
        except InvalidError as error:
            problems.append(str(error))
    return found, problems


def _check_alone(manifest: Manifest) -> Model:
    _check_envelope(manifest)
    model, raw_spec = _KINDS[manifest.kind].spec, manifest.body["spec"]
    try:
        # Validate strictly, because the API server accepts neither time_zone for timeZone nor "3" for 3.
        model.model_validate(raw_spec, by_name=False)
        model.model_validate_json(json.dumps(raw_spec), strict=True)
        return check_object(_KINDS[manifest.kind], raw_spec)
    except (ValidationError, SpecError) as raised:
        error = raised if isinstance(raised, SpecError) else SpecError.first_of(raised)
        raise SpecError(f"spec.{error.field}".rstrip("."), error.cause) from None


def _check_envelope(manifest: Manifest) -> None:
    """Checks everything outside the spec: the kind, the apiVersion and the metadata."""
    metadata = manifest.body["metadata"]
    if manifest.kind not in _KINDS:
        raise SpecError("kind", f"is not one of Rota's{did_you_mean(manifest.kind, _KINDS)}")
    if manifest.body.get("apiVersion") != API_VERSION:
        raise SpecError("apiVersion", f"must be {API_VERSION}")
    if unknown := manifest.body.keys() - _TOP_LEVEL:
        raise SpecError(min(map(str, unknown)), "unknown field")
    if not isinstance(metadata.get("name", metadata.get("generateName")), str):
        raise SpecError("metadata.name", "is required, as text")
    checked_name(manifest.name if "name" in metadata else f"{metadata['generateName']}x")
    for field in ("labels", "annotations"):
        entries = metadata.get(field, {})
        if not isinstance(entries, dict) or not all(isinstance(value, str) for value in entries.values()):
            raise SpecError(f"metadata.{field}", "must map names to text; quote numbers and booleans")
    if problem := pause_problem(read_pause(metadata.get("annotations", {}))):
        raise SpecError("metadata.annotations", problem.message)


def _check_against_others(manifest: Manifest, spec: Model, known: ValidObjects) -> None:
    """Checks the references to other objects.

    An object that is not in the files may exist in the cluster, so its absence is a note and not an error.
    """
    raw_spec = manifest.body["spec"]
    missing = [
        reference
        for reference in dict.fromkeys(_references(manifest.kind, raw_spec))
        if reference not in known
    ]
    for kind, name in missing:
        print_stderr(f'{manifest}: note: the {kind} "{name}" is not among the valid objects in these files')
    if isinstance(spec, JobFlowSpec) and not missing and not spec.config_map_name:
        jobs = {
            name: other.parameters for (_, name), (_, other) in known.items() if isinstance(other, JobSpec)
        }
        if problem := check_references(check_flow(spec), jobs, None):
            raise SpecError("", f"spec.{problem.message}")
    if raw_spec.keys() & {"jobName", "flowName"} and target_of(manifest.body) in known:
        target = known[target_of(manifest.body)][0]
        check_parameters(target.body, raw_spec.get("parameters", {}))
        check_tasks(
            target.body["spec"].get("tasks", ()), raw_spec.get("startAt", ()), f"the JobFlow {target.name}"
        )


def _references(kind: str, raw_spec: Json) -> Iterator[tuple[str, str]]:
    yield from (("JobCalendar", name) for name in raw_spec.get("calendars", ()))
    tasks = (*raw_spec["tasks"], *raw_spec.get("finally", ())) if kind == "JobFlow" else ()
    for part in (
        raw_spec,
        *tasks,
        *(task.get(field, {}) for task in tasks for field in ("check", "waitFor")),
    ):
        if "jobName" in part:
            yield "Job", part["jobName"]
        if "flowName" in part:
            yield "JobFlow", part["flowName"]
