"""Reads manifests as `kubectl -f` does, from files, directories and standard input.

A file may hold several documents, or a List.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rota.client import InvalidError, NotFoundError
from rota.importers.lines import Lines
from rota.importers.yaml_reading import Document, read_yaml_with_lines
from rota.kube.api import Json
from rota.resources.base import GROUP
from rota.resources.errors import SpecError

_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Manifest:
    path: str
    body: Json
    """The object. It always has a `kind`, and its `metadata` and `spec` are mappings."""
    lines: Lines

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def name(self) -> str:
        return str(self.body["metadata"].get("name", ""))

    @property
    def is_rota(self) -> bool:
        version = str(self.body.get("apiVersion", ""))
        # Kubernetes has a Job kind too, and JobSet is another project's. Any other kind that starts with Job
        # counts as Rota's, even if its apiVersion is wrong.
        return version.startswith(GROUP) or (
            self.kind.startswith("Job") and not version.startswith("batch/") and self.kind != "JobSet"
        )

    def __str__(self) -> str:
        return f"{self.path}: {self.kind} {self.name}".rstrip()


def read_bytes(path: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InvalidError(f"{path}: {error.strerror}") from None


def expand_paths(paths: Sequence[str]) -> Iterator[str]:
    for path in dict.fromkeys(paths):
        if not Path(path).is_dir():
            yield path
        elif found := sorted(
            file for file in Path(path).rglob("*") if file.suffix.lower() in _SUFFIXES and file.is_file()
        ):
            yield from map(str, found)
        else:
            raise InvalidError(f"{path}: has no file that ends in {', '.join(_SUFFIXES)}")


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def read_documents(path: str) -> list[Document]:
    try:
        return read_yaml_with_lines(read_bytes(path))
    except SpecError as error:
        raise InvalidError(f"{display_name(path)}: {error}") from None


def read_manifests(paths: Sequence[str]) -> list[Manifest]:
    return [
        manifest
        for path in expand_paths(paths)
        for document in read_documents(path)
        for manifest in _manifests_in(display_name(path), *document)
    ]


def _manifests_in(path: str, document: Any, lines: Lines) -> Iterator[Manifest]:
    if not isinstance(document, dict) or not isinstance(document.get("kind"), str):
        raise InvalidError(f"{path}: a document is not a Kubernetes object: it has no kind")
    if document["kind"].endswith("List") and isinstance(document.get("items"), list):
        for index, item in enumerate(document["items"]):
            yield from _manifests_in(path, item, lines.child("items").child(index))
        return
    body: Json = {"metadata": {}, "spec": {}} | _without_nulls(document)
    for field in ("metadata", "spec"):
        if not isinstance(body[field], dict):
            raise InvalidError(f"{path}: {body['kind']}: {field} must be a mapping")
    yield Manifest(path, body, lines)


def _without_nulls(value: Any) -> Any:
    """Removes null fields, as the API server does."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def of_kind(manifests: Sequence[Manifest], kind: str, name: str | None) -> list[Manifest]:
    found = [
        manifest
        for manifest in manifests
        if manifest.is_rota and manifest.kind == kind and name in (None, manifest.name)
    ]
    if not found:
        raise NotFoundError(f"the files have no {kind}" + (f' "{name}"' if name else ""))
    if nameless := [manifest for manifest in found if not manifest.name]:
        raise InvalidError(f"{nameless[0]}: metadata.name: is required")
    return found
