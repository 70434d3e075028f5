"""Compares a value with a JSON Schema, and removes what does not fit so that later checks can read the rest."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, reduce
from operator import getitem
from typing import Any

from jsonschema import Draft7Validator, ValidationError, validators
from jsonschema.protocols import Validator

from rota.cli.validation.kubernetes_schema import VERSIONS_KEY, kubernetes_schema
from rota.client.errors import did_you_mean
from rota.kube.api import Json
from rota.policy.jobs.template_parameters import mentions_parameter
from rota.resources.base import Model
from rota.resources.crds import Schema, schema_of
from rota.resources.errors import SpecError, field_path
from rota.resources.quantities import describe_wrong_quantity

_Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError]]

_TYPE_NAMES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "object": "a mapping",
    "string": "text",
}


def closed(schema: Schema) -> Schema:
    """Returns a CRD's schema in which unknown fields are errors, except where the CRD keeps them."""
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        return schema
    schema = schema | {key: closed(schema[key]) for key in ("items", "additionalProperties") if key in schema}
    if "properties" in schema:
        fields = {name: closed(field) for name, field in schema["properties"].items()}
        schema |= {"properties": fields, "additionalProperties": False}
    return schema


def remove_unknown_fields(spec: Json, model: type[Model]) -> list[SpecError]:
    """Removes and reports the fields that the model does not have. Types are left to the model itself."""
    return _remove_misfits(spec, _checker_of_model(model))


def remove_kubernetes_misfits(value: Json, definition: str, minor: int | None) -> list[SpecError]:
    """Removes and reports what the API server could not read. With `minor` None, any version's fields pass."""
    return _remove_misfits(value, _checker_of_kubernetes(definition, minor))


@cache
def _checker_of_kubernetes(definition: str, minor: int | None) -> Validator:
    schema = kubernetes_schema(definition)

    def follow_reference(checker: Any, reference: str, value: Any, _: Schema) -> Iterator[ValidationError]:
        # The library's own resolver handles any URL, and takes most of the time.
        yield from checker.descend(value, schema["definitions"][reference.rpartition("/")[2]])

    def in_version(_: object, versions: list[int], *__: object) -> Iterator[ValidationError]:
        if minor is not None and minor not in versions:
            change = f"came with 1.{versions[0]}" if minor < versions[0] else f"was last in 1.{versions[-1]}"
            yield ValidationError(f"is not in Kubernetes 1.{minor}; it {change}")

    keywords: dict[str, _Keyword] = {
        "$ref": follow_reference,
        "type": _check_type,
        "required": _check_required,
        "pattern": _check_quantity,
        VERSIONS_KEY: in_version,
    }
    return _checker(schema, keywords)


@cache
def _checker_of_model(model: type[Model]) -> Validator:
    return _checker(closed(schema_of(model)), {})


def _checker(schema: Schema, keywords: Mapping[str, _Keyword]) -> Validator:
    """Each call compiles a new class, so its callers keep the result."""
    descending = {name: Draft7Validator.VALIDATORS[name] for name in ("properties", "items")}
    return validators.create({}, {**descending, "additionalProperties": _check_other_fields, **keywords})(
        schema
    )


def _remove_misfits(value: Any, checker: Validator) -> list[SpecError]:
    errors = list(checker.iter_errors(value))
    # The deepest go first, while their parents still exist.
    for error in sorted(errors, key=lambda error: -len(error.path)):
        *parents, last = error.path
        parent: Any = reduce(getitem, parents, value)
        if isinstance(parent, list):
            parent[int(last)] = None  # The later items keep their indexes.
        else:
            parent.pop(last, None)
    return [SpecError(field_path(error.path), error.message) for error in errors]


def _check_other_fields(checker: Any, others: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if others is not False:
        yield from Draft7Validator.VALIDATORS["additionalProperties"](checker, others, value, schema)
    elif isinstance(value, dict):
        known = schema["properties"]
        for name in value:
            if name not in known:
                yield ValidationError(f"unknown field{did_you_mean(name, known)}", path=[name])


def _check_required(_: object, names: list[str], value: Any, __: Schema) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        yield from (ValidationError("is required", path=[name]) for name in names if name not in value)


def _check_type(checker: Any, types: list[str], value: Any, _: Schema) -> Iterator[ValidationError]:
    if not any(checker.is_type(value, name) for name in types):
        expected = " or ".join(_TYPE_NAMES[name] for name in types if name != "null")
        hint = "; put it in quotes" if "string" in types and isinstance(value, int | float) else ""
        yield ValidationError(f"must be {expected}{hint}")


def _check_quantity(checker: Any, pattern: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
    """Checks a pattern, which in this schema only quantities have."""
    if mentions_parameter(value):
        return
    for _ in Draft7Validator.VALIDATORS["pattern"](checker, pattern, value, schema):
        yield ValidationError(describe_wrong_quantity(value))
