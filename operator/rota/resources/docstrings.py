"""Uses the docstrings of a model's fields as their descriptions in its JSON Schema.

pydantic can do this too, but it then parses the source whenever a model is imported, which slows every command.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaValue


def describe_fields(model: type[BaseModel], definition: JsonSchemaValue) -> None:
    """Add the descriptions to the properties in the model's own part of a JSON Schema."""
    docstrings: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if issubclass(base, BaseModel) and base is not BaseModel:
            docstrings |= _docstrings_in(base.__module__).get(base.__name__, {})
    for name, field in model.model_fields.items():
        if name in docstrings and (alias := field.alias or name) in definition.get("properties", {}):
            definition["properties"][alias]["description"] = docstrings[name]


@cache
def _docstrings_in(module: str) -> dict[str, dict[str, str]]:
    """Return the docstring of each field, for each class in the module."""
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    classes = (node for node in tree.body if isinstance(node, ast.ClassDef))
    return {node.name: dict(filter(None, map(_field_docstring, pairwise(node.body)))) for node in classes}


def _field_docstring(statements: tuple[ast.stmt, ast.stmt]) -> tuple[str, str] | None:
    match statements:
        case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
            return name, _unwrapped(text)
    return None


def _unwrapped(docstring: str) -> str:
    """Join the lines of each paragraph, because `kubectl explain` and editors show every line break."""
    paragraphs = inspect.cleandoc(docstring).strip().split("\n\n")
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)
