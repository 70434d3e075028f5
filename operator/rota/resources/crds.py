"""Turns the models into CustomResourceDefinitions."""

import json
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter

from rota.resources.base import GROUP, VERSION, Model
from rota.resources.durations import DURATION_HINT, format_duration
from rota.resources.kinds import Column, Kind
from rota.resources.revision import REVISION, revision_field

Schema = dict[str, Any]


def schema_of(model: type[Model]) -> Schema:
    """Return the model's structural schema, which has no references, nulls or unions, as a CRD requires."""
    schema = model.model_json_schema()
    return flattened(schema, schema.pop("$defs", {}))


def flattened(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    """Inline the references in a schema, and remove what a CRD does not support."""
    schema = dict(schema)
    if "anyOf" in schema:
        (only,) = (option for option in schema.pop("anyOf") if option.get("type") != "null")
        schema = {**only, **schema}
    if "$ref" in schema:
        schema = {**definitions[schema.pop("$ref").rpartition("/")[2]], **schema}
    for unsupported in ("title", "propertyNames"):
        schema.pop(unsupported, None)
    if schema.get("additionalProperties") is False:
        del schema["additionalProperties"]
    # Defaults are described, not set, so that an object reads back exactly as it was written.
    default = schema.pop("default", None)
    if default not in (None, "", []) and not isinstance(default, dict):
        schema["description"] += f" Default: {_format_default(default, schema)}."
    for key in ("items", "additionalProperties"):
        if key in schema:
            schema[key] = flattened(schema[key], definitions)
    if "properties" in schema:
        schema["properties"] = {
            name: flattened(field, definitions) for name, field in schema["properties"].items()
        }
    return schema


def _format_default(default: object, schema: Schema) -> str:
    if any(DURATION_HINT in rule["message"] for rule in schema.get("x-kubernetes-validations", ())):
        return format_duration(TypeAdapter(timedelta).validate_python(default))
    return json.dumps(default).replace('"', "")


def _printer_column(column: Column) -> Schema:
    definition = {"name": column.name, "type": column.type, "jsonPath": column.path}
    return {**definition, "priority": 1} if column.wide else definition


def _status_schema(kind: Kind) -> Schema:
    schema = schema_of(kind.status)
    for revision in range(1, REVISION + 1):
        description = "Never set. It lets Rota tell this CRD from older ones."
        schema["properties"][revision_field(revision)] = {"type": "boolean", "description": description}
    return schema


def definition_of(kind: Kind) -> Schema:
    root = {
        "description": kind.description,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": {**schema_of(kind.spec), "description": "The desired state, which you write."},
            "status": {**_status_schema(kind), "description": "The observed state, which Rota writes."},
        },
    }
    columns = (*kind.columns, Column("Age", ".metadata.creationTimestamp", "date"))
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind.name,
                "plural": kind.plural,
                "singular": kind.name.lower(),
                "shortNames": [kind.short_name],
                "categories": ["rota"],
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": [_printer_column(column) for column in columns],
                    "schema": {"openAPIV3Schema": root},
                }
            ],
        },
    }
