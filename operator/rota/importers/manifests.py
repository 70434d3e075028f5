"""Finds the Kubernetes objects among documents, and keeps what is worth keeping of their metadata."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rota.importers.conversion import Json
from rota.resources.errors import SpecError

# These labels and annotations are not copied. They would make a deployment tool treat the copy as its own,
# and prune it.
_DEPLOYMENT_TOOL_KEYS = re.compile(
    r"kubectl\.kubernetes\.io/last-applied-configuration|meta\.helm\.sh/.*|applyset\.kubernetes\.io/.*"
    r"|argocd\.argoproj\.io/(tracking-id|instance)|(kustomize|helm)\.toolkit\.fluxcd\.io/name(space)?"
)


def objects_in(document: Any, implied_kind: str = "") -> Iterator[Json]:
    if document is None:
        return
    kind = document.get("kind", implied_kind) if isinstance(document, dict) else None
    if not (kind and isinstance(kind, str)):
        raise SpecError("", "not a Kubernetes object, as it has no kind")
    if not (kind.endswith("List") and "items" in document):
        yield {**document, "kind": kind}
        return
    if not isinstance(document["items"], list | None):
        raise SpecError("items", "must be a list")
    for item in document["items"] or ():
        # The API server leaves the kind out of a CronJobList's items.
        yield from objects_in(item, kind.removesuffix("List"))


def name_of(item: Json) -> str:
    metadata = item.get("metadata")
    if not (isinstance(metadata, dict) and isinstance(name := metadata.get("name"), str)):
        return ""
    namespace = metadata.get("namespace")
    return f"{namespace}/{name}" if namespace and isinstance(namespace, str) else name


def without_tool_keys(entries: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in entries.items() if not _DEPLOYMENT_TOOL_KEYS.fullmatch(key)}
