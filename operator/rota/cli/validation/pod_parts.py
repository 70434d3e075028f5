"""Finds the pod templates in Rota's objects, and the parts of a pod, each with the path of its field."""

from collections.abc import Iterator
from typing import Any

from rota.kube.api import Json


def mappings_in(parent: Json, path: str, *fields: str) -> Iterator[tuple[str, Json]]:
    """Yields the items of these lists. It passes over what has the wrong type, which other checks report."""
    for field in fields:
        items = parent.get(field)
        for index, item in enumerate(items if isinstance(items, list) else ()):
            if isinstance(item, dict):
                yield f"{path}.{field}[{index}]", item


def mapping_at(parent: Any, *fields: str) -> Json:
    """Returns the mapping that these fields lead to, or an empty one."""
    for field in fields:
        parent = parent.get(field) if isinstance(parent, dict) else None
    return parent if isinstance(parent, dict) else {}


def tasks_in(spec: Json) -> Iterator[tuple[str, Json]]:
    return mappings_in(spec, "spec", "tasks", "finally")


def templates_in(spec: Json) -> Iterator[tuple[str, Json]]:
    for path, owner in (("spec", spec), *tasks_in(spec)):
        if template := mapping_at(owner, "template"):
            yield f"{path}.template", template


def containers_in(pod: Json, path: str) -> Iterator[tuple[str, Json]]:
    return mappings_in(pod, path, "initContainers", "containers")
