"""Checks one of Rota's objects against the other objects in the same files."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rota.cli.handlers.manifests import Manifest
from rota.cli.validation.objects import CheckedObject
from rota.cli.validation.pod_parts import mapping_at
from rota.cli.validation.reference_fields import Reference, references_in
from rota.client import InvalidError
from rota.client.errors import did_you_mean
from rota.client.objects import check_parameters, check_tasks
from rota.model.pool import Pool
from rota.policy.flows import check_flow, check_references
from rota.policy.pools import job_claims
from rota.policy.pools.loaded_pool import load_pool
from rota.policy.triggers.readiness import check_parameter_names
from rota.resources.errors import SpecError
from rota.resources.flow import JobFlowSpec
from rota.resources.job import JobSpec
from rota.resources.runnable import RunnableSpec
from rota.resources.trigger import JobTriggerSpec

_IN_EVERY_NAMESPACE = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}
_KINDS_THAT_MAKE_A_SECRET = ("SealedSecret", "ExternalSecret")


class ObjectsInFiles:
    def __init__(
        self, manifests: Sequence[Manifest], checked: Sequence[CheckedObject], default_namespace: str
    ) -> None:
        self._default_namespace = default_namespace
        self._names: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        """The names of all objects, valid or not, by namespace and kind."""
        for manifest in manifests:
            if manifest.is_rota or not manifest.kind.startswith("Job"):
                kind, name = _provided_by(manifest)
                self._names[self._namespace_of(manifest), kind].add(name)
        # Of two objects with one name, the first counts.
        self._rota_objects = {self._key_of(subject.manifest): subject for subject in reversed(checked)}
        pools = (
            load_pool(_as_pool(namespace, name, subject))
            for (namespace, kind, name), subject in self._rota_objects.items()
            if kind == "JobPool" and subject.spec
        )
        self._pools = {loaded.pool.path: loaded for loaded in pools if loaded}

    def absent_for(self, subject: CheckedObject) -> Iterator[tuple[Reference, SpecError]]:
        """Yields the first reference to each object that the files lack, with a message about it."""
        seen = set()
        for reference in references_in(subject.raw_spec) if subject.spec else ():
            kind, name = reference.kind, reference.name
            namespace = reference.namespace or self._namespace_of(subject.manifest)
            known = self._names[namespace, kind]
            if not (name in known or (kind, name) in _IN_EVERY_NAMESPACE or (namespace, kind, name) in seen):
                seen.add((namespace, kind, name))
                shown = f"{namespace}/{name}" if kind == "JobPool" else name
                cause = f'the {kind} "{shown}" is not in these files{did_you_mean(name, known)}'
                yield reference, SpecError(reference.field, cause)

    def conflicts_with(self, subject: CheckedObject) -> Iterator[SpecError]:
        """Yields the mistakes that only show beside the other objects."""
        manifest, namespace = subject.manifest, self._namespace_of(subject.manifest)
        if manifest.name and (first := self._rota_objects[self._key_of(manifest)]) is not subject:
            yield SpecError("", f"is also in {first.manifest.path}")
        if isinstance(subject.spec, JobSpec):
            yield from self._check_pools(subject.spec, namespace)
        elif isinstance(subject.spec, JobFlowSpec):
            yield from self._check_tasks(subject, subject.spec, namespace)
        elif isinstance(subject.spec, JobTriggerSpec):
            yield from self._check_trigger(subject.spec, namespace)
        elif subject.spec:
            yield from self._check_request(subject, namespace)

    def _namespace_of(self, manifest: Manifest) -> str:
        return str(manifest.body["metadata"].get("namespace", self._default_namespace))

    def _key_of(self, manifest: Manifest) -> tuple[str, str, str]:
        return self._namespace_of(manifest), manifest.kind, manifest.name

    def _valid(self, namespace: str, reference: Reference) -> CheckedObject | None:
        found = self._rota_objects.get((namespace, reference.kind, reference.name))
        return found if found and found.spec else None

    def _check_pools(self, spec: JobSpec, namespace: str) -> Iterator[SpecError]:
        for path, slots in job_claims.slots_claimed(spec, namespace, ()).items():
            if path not in self._pools:
                continue
            if self._pools[path].entry_for(namespace) is None:
                yield SpecError("spec.pools", f"JobPool {path} does not list the namespace {namespace}")
            elif problem := job_claims.problem_with({path: slots}, namespace, self._pools):
                yield SpecError("", f"spec.{problem.why.message}")

    def _check_tasks(self, flow: CheckedObject, spec: JobFlowSpec, namespace: str) -> Iterator[SpecError]:
        """Checks the tasks' values against their Jobs, unless a Job or a ConfigMap with more values is unknown."""
        jobs = {}
        for reference in references_in(flow.raw_spec):
            if reference.kind == "Job":
                job = self._valid(namespace, reference)
                if job is None or not isinstance(job.spec, JobSpec):
                    return
                jobs[reference.name] = job.spec.parameters
        if not spec.config_map_name and (problem := check_references(check_flow(spec), jobs, None)):
            yield SpecError("", f"spec.{problem.message}")

    def _check_trigger(self, spec: JobTriggerSpec, namespace: str) -> Iterator[SpecError]:
        """Checks the names of a trigger's parameters. Their values are expressions, which only an event decides."""
        kind, name = spec.target
        target = self._rota_objects.get((namespace, kind, name))
        if target and isinstance(target.spec, RunnableSpec):
            try:
                check_parameter_names(spec, target.spec)
            except SpecError as error:
                yield error.below("spec")

    def _check_request(self, subject: CheckedObject, namespace: str) -> Iterator[SpecError]:
        """Checks a schedule or a run against the Job or the flow that it starts."""
        for reference in references_in(subject.raw_spec):
            if reference.kind in ("Job", "JobFlow") and (target := self._valid(namespace, reference)):
                try:
                    body = target.manifest.body | {"spec": target.raw_spec}
                    check_parameters(body, subject.raw_spec.get("parameters", {}))
                except SpecError as error:
                    yield error.below("spec")
                try:
                    tasks, owner = target.raw_spec.get("tasks", ()), f"the JobFlow {reference.name}"
                    check_tasks(tasks, subject.raw_spec.get("startAt", ()), owner)
                except InvalidError as error:
                    yield SpecError("spec.startAt", str(error))


def _provided_by(manifest: Manifest) -> tuple[str, str]:
    """Returns the kind and the name under which a pod or one of Rota's objects finds this object."""
    if manifest.kind in _KINDS_THAT_MAKE_A_SECRET:
        return "Secret", str(mapping_at(manifest.body, "spec", "target").get("name", manifest.name))
    return manifest.kind, manifest.name


def _as_pool(namespace: str, name: str, subject: CheckedObject) -> Pool:
    return Pool(
        path=f"{namespace}/{name}",
        uid="",
        namespace=namespace,
        name=name,
        version=0,
        generation=0,
        spec=json.dumps(subject.raw_spec),
    )
