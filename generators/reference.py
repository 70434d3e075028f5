"""Writes docs/reference.md from the models, with one table for each type."""

from collections.abc import Iterator

from pydantic import TypeAdapter

from generators.markdown import escaped, link_to_section, page, table
from rota.resources.crds import Schema, flattened
from rota.resources.durations import DURATION_HINT
from rota.resources.kinds import KINDS, Kind
from rota.resources.template import PodTemplate

_INTRODUCTION = """\
All kinds are in `rota.dev/v1alpha1`, are namespaced, and refer to each other by name inside their namespace.
`kubectl explain rjob.spec` shows the same text. A duration is written like `90s`, `1h30m` or `30d`, and an
instant in RFC 3339. A field of the type value takes more than one JSON type, such as a string or a number."""

_BOUNDS = {"maxItems": "items", "maxProperties": "entries", "maxLength": "characters"}

_POD_TEMPLATE = TypeAdapter(PodTemplate).json_schema()
# These are not models, so their schemas are repeated wherever they are used, and have no names.
_INLINE_TYPES = {"PodTemplate": _POD_TEMPLATE, "PodSpec": _POD_TEMPLATE["properties"]["spec"]}


def reference_page() -> str:
    types = _definitions()
    blocks = [_INTRODUCTION, table(("Kind", "Short name", "Purpose"), map(_summary, KINDS))]
    for kind in KINDS:
        blocks += [f"## {kind.name}", escaped(kind.description)]
        blocks += [f"### {kind.name} spec", _fields(types[kind.spec.__name__], types)]
        blocks += [f"### {kind.name} status", _fields(types[kind.status.__name__], types)]
    blocks.append("## Types")
    owners = {model.__name__: kind.name for kind in KINDS for model in (kind.spec, kind.status)}
    for name in sorted(types.keys() - owners.keys()):
        uses = ", ".join(_uses(name, types, owners))
        blocks += [f"### {name}", f"This type is used in {uses}.", _fields(types[name], types)]
    return page("Field reference", blocks, source="operator/rota/resources")


def _definitions() -> dict[str, Schema]:
    types = dict(_INLINE_TYPES)
    for kind in KINDS:
        for model in (kind.spec, kind.status):
            schema = model.model_json_schema()
            types |= schema.pop("$defs", {})
            types[model.__name__] = schema
    return types


def _summary(kind: Kind) -> tuple[str, str, str]:
    return link_to_section(kind.name), f"`{kind.short_name}`", escaped(kind.description)


def _uses(name: str, types: dict[str, Schema], owners: dict[str, str]) -> Iterator[str]:
    for owner, definition in types.items():
        for field_name, field in definition["properties"].items():
            if _type_name(field) == name:
                yield f"`{field_name}` of {link_to_section(owners.get(owner, owner))}"


def _fields(definition: Schema, types: dict[str, Schema]) -> str:
    rows = []
    for name, field in definition["properties"].items():
        schema = flattened(field, types)
        required = "Required. " if name in definition.get("required", ()) else ""
        meaning = required + escaped(schema["description"])
        rows.append((f"`{name}`", _type_in_words(schema, _type_name(field)), meaning))
    return table(("Field", "Type", "Meaning"), rows)


def _type_name(field: Schema) -> str | None:
    """Return the name of the type that a field holds, by itself or in a list or a map."""
    if "$ref" in field:
        return str(field["$ref"]).rpartition("/")[2]
    for name, definition in _INLINE_TYPES.items():
        if field.get("properties") == definition["properties"]:
            return name
    parts = [*field.get("anyOf", ()), field.get("items"), field.get("additionalProperties")]
    names = (_type_name(part) for part in parts if isinstance(part, dict))
    return next(filter(None, names), None)


def _type_in_words(schema: Schema, type_name: str | None) -> str:
    bounds = "".join(f" (≤ {schema[key]} {unit})" for key, unit in _BOUNDS.items() if key in schema)
    if "items" in schema:
        return f"list{bounds} of {_type_in_words(schema['items'], type_name)}"
    if "additionalProperties" in schema:
        return f"map{bounds} of {_type_in_words(schema['additionalProperties'], type_name)}"
    if type_name:
        return link_to_section(type_name)
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if any(rule["message"] == DURATION_HINT for rule in schema.get("x-kubernetes-validations", ())):
        return "duration"
    if schema.get("format") == "date-time":
        return "instant"
    name: str = schema.get("type", "value")
    if "maximum" in schema:
        return f"{name} ({schema['minimum']} to {schema['maximum']})"
    return name + bounds
