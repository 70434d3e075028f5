"""Checks one of Rota's objects by itself."""

import json
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from rota.cli.handlers.manifests import Manifest
from rota.cli.validation import names
from rota.cli.validation.kubernetes_schema import CLAIM_SPEC, POD_TEMPLATE
from rota.cli.validation.pod_parts import mapping_at, templates_in
from rota.cli.validation.pod_rules import check_pod
from rota.cli.validation.structure import remove_kubernetes_misfits, remove_unknown_fields
from rota.client import InvalidError
from rota.client.cluster import KINDS, checked_name
from rota.client.errors import did_you_mean
from rota.client.validation import check_object
from rota.kube.api import Json
from rota.policy.jobs.pauses import pause_problem, read_pause
from rota.resources.base import API_VERSION, Model
from rota.resources.errors import SpecError
from rota.resources.kinds import Kind

_KINDS = {kind.name: kind for kind in KINDS}
_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")


@dataclass(frozen=True)
class CheckedObject:
    manifest: Manifest
    mistakes: list[SpecError]
    raw_spec: Json
    """The spec without its unknown fields, and without values of the wrong type in its pod templates."""
    spec: Model | None = None
    """The parsed spec, if Rota's own fields are valid."""


def check_alone(manifest: Manifest, minor: int | None) -> CheckedObject:
    """Finds the object's mistakes. `minor` is the version of Kubernetes whose pod fields are accepted."""
    if manifest.kind not in _KINDS:
        mistake = SpecError("kind", f"is not one of Rota's{did_you_mean(manifest.kind, _KINDS)}")
        return CheckedObject(manifest, [mistake], {})
    kind, raw_spec = _KINDS[manifest.kind], deepcopy(manifest.body["spec"])
    mistakes = [mistake.below("spec") for mistake in remove_unknown_fields(raw_spec, kind.spec)]
    for path, template in templates_in(raw_spec):
        misfits = remove_kubernetes_misfits(template, POD_TEMPLATE, minor)
        mistakes += [mistake.below(path) for mistake in _with_unrelated(misfits, check_pod(template))]
    claim = mapping_at(raw_spec, "workspace", "volumeClaimTemplate", "spec")
    for mistake in remove_kubernetes_misfits(claim, CLAIM_SPEC, minor):
        mistakes.append(mistake.below("spec.workspace.volumeClaimTemplate.spec"))
    spec, spec_mistakes = _parse(kind, raw_spec)
    mistakes = _with_unrelated(mistakes, (mistake.below("spec") for mistake in spec_mistakes))
    return CheckedObject(manifest, [*_check_envelope(manifest), *mistakes], raw_spec, spec)


def _parse(kind: Kind, raw_spec: Json) -> tuple[Model | None, list[SpecError]]:
    mistakes = []
    # The first form gives clearer messages. The second is strict, as the API server is: "3" is not 3.
    for validate in (
        partial(kind.spec.model_validate, raw_spec, by_name=False),
        partial(kind.spec.model_validate_json, json.dumps(raw_spec), strict=True),
    ):
        try:
            validate()
        except ValidationError as error:
            mistakes += SpecError.all_of(error)
    try:
        return (None, mistakes) if mistakes else (check_object(kind, raw_spec), [])
    except SpecError as error:
        return None, [error]


def _with_unrelated(known: list[SpecError], more: Iterable[SpecError]) -> list[SpecError]:
    """Adds the mistakes that do not follow from an earlier one in the same field, or above or below it."""
    mistakes = list(known)
    faulty = {mistake.field for mistake in known}
    above_faulty = {parent for field in faulty for parent in _parents(field)}
    for mistake in more:
        parents = set(_parents(mistake.field))
        if mistake.field not in above_faulty and faulty.isdisjoint({mistake.field, *parents}):
            mistakes.append(mistake)
            faulty.add(mistake.field)
            above_faulty |= parents
    return mistakes


def _parents(field: str) -> Iterator[str]:
    return (field[:position] for position, character in enumerate(field) if character in ".[")


def _check_envelope(manifest: Manifest) -> Iterator[SpecError]:
    """Checks everything outside the spec and the kind."""
    metadata = deepcopy(manifest.body["metadata"])
    if manifest.body.get("apiVersion") != API_VERSION:
        yield SpecError("apiVersion", f"must be {API_VERSION}")
    for field in manifest.body.keys() - _TOP_LEVEL:
        yield SpecError(field, f"unknown field{did_you_mean(field, _TOP_LEVEL)}")
    misfits = remove_kubernetes_misfits(metadata, "ObjectMeta", None)
    yield from _with_unrelated([misfit.below("metadata") for misfit in misfits], _check_metadata(metadata))


def _check_metadata(metadata: Json) -> Iterator[SpecError]:
    yield from names.check_metadata(metadata)
    if problem := pause_problem(read_pause(metadata.get("annotations", {}))):
        yield SpecError("metadata.annotations", problem.message)
    if "name" not in metadata and "generateName" not in metadata:
        yield SpecError("metadata.name", "is required, as text")
        return
    try:
        checked_name(metadata["name"] if "name" in metadata else f"{metadata['generateName']}x")
    except InvalidError as error:
        yield SpecError("", str(error))
