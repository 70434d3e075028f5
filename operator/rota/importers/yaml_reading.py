"""Reads manifests into JSON values as kubectl does, in time and memory proportional to the input.

It builds the values from the parser's events, because PyYAML's own composer limits neither depth nor aliases.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import yaml

from rota.importers.conversion import Json, one_line
from rota.importers.lines import Lines
from rota.importers.yaml_scalars import Scalar, read_plain
from rota.resources.errors import SpecError

_MAX_DEPTH = 64
_TOO_DEEP = f"nested more than {_MAX_DEPTH} levels deep"
# Sizes are counted in characters, plus this fixed overhead for each value.
_SIZE_OF_A_VALUE = 16
_MAX_ALIASED_SIZE = 4_000_000
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_STRING_TAGS = {None, "!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:timestamp"}
_SPACE = re.compile(r"\s*")


class Document(NamedTuple):
    value: Any
    lines: Lines


def read_yaml(data: bytes | str) -> list[Any]:
    """Returns the non-empty documents of a YAML or JSON file. Raises SpecError, which names the line."""
    return [document.value for document in read_yaml_with_lines(data)]


def read_yaml_with_lines(data: bytes | str) -> list[Document]:
    try:
        encoded = data.encode() if isinstance(data, str) else data
        text = encoded.decode(json.detect_encoding(encoded))
    except UnicodeError:
        raise SpecError("", "the text is not valid UTF-8; save it as UTF-8") from None
    try:
        documents = list(_json_documents(text))
    except (ValueError, RecursionError):
        documents = _yaml_documents(text)
    return [document for document in documents if document.value is not None]


def _json_documents(text: str) -> Iterator[Document]:
    """Parses the text as a series of JSON objects.

    A YAML parser reads most JSON, but not escaped surrogate pairs, or several objects in a row as jq prints
    them.
    """
    decoder, position = json.JSONDecoder(parse_float=read_plain), _skip_space(text, 0)
    line = 1 + text.count("\n", 0, position)
    while position < len(text):
        document, end = decoder.raw_decode(text, position)
        if not isinstance(document, dict) or _depth(document) > _MAX_DEPTH:
            raise ValueError("not a manifest")
        json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
        lines = Lines(line)
        with suppress(SpecError):  # Without the lines of its fields, the object's first line serves for all.
            lines = _yaml_documents(text[position:end], line)[0].lines
        yield Document(document, lines)
        start, position = position, _skip_space(text, end)
        line += text.count("\n", start, position)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _yaml_documents(text: str, first_line: int = 1) -> list[Document]:
    try:
        return list(_Builder(yaml.parse(text, yaml.CSafeLoader), first_line).documents())
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SpecError(place, one_line(f"not valid YAML: {error.problem}")) from None
    except (yaml.YAMLError, UnicodeError):
        raise SpecError("", "not valid YAML: it holds control characters or broken text") from None


class _Node(NamedTuple):
    value: Any
    size: int
    height: int
    lines: Lines


class _Builder:
    def __init__(self, events: Iterator[yaml.Event], first_line: int) -> None:
        self._events = events
        self._first_line = first_line
        self._anchors: dict[str | None, _Node] = {}
        self._aliased_size = 0

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                self._anchors.clear()
                root = self._node(event, 0)
                yield Document(root.value, root.lines)

    def _line(self, event: yaml.Event) -> int:
        return self._first_line + (event.start_mark.line if event.start_mark else 0)

    def _node(self, event: yaml.NodeEvent, depth: int) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if depth > _MAX_DEPTH:
            raise _error(event, _TOO_DEEP)
        if isinstance(event, yaml.ScalarEvent):
            node = _Node(_scalar(event), _SIZE_OF_A_VALUE + len(event.value), 0, Lines(self._line(event)))
        else:
            node = self._collection(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, event: yaml.AliasEvent, depth: int) -> _Node:
        node = self._anchors.get(event.anchor)
        if node is None:
            raise _error(
                event, f"*{event.anchor} refers to no finished anchor; quote text that starts with *"
            )
        self._aliased_size += node.size
        if self._aliased_size > _MAX_ALIASED_SIZE:
            raise _error(event, "aliases expand to too much text; use fewer aliases")
        if depth + node.height > _MAX_DEPTH:
            raise _error(event, _TOO_DEEP)
        return node

    def _collection(self, start: yaml.NodeEvent, depth: int) -> _Node:
        children = []
        while isinstance(event := next(self._events), yaml.NodeEvent):
            children.append((event, self._node(event, depth + 1)))
        nodes = [node for _, node in children]
        value: Any = [node.value for node in nodes]
        lines: dict[str | int, Lines] = dict(enumerate(node.lines for node in nodes))
        if isinstance(start, yaml.MappingStartEvent):
            value, lines = _mapping(children)
        return _Node(
            value,
            _SIZE_OF_A_VALUE + sum(node.size for node in nodes),
            1 + max((node.height for node in nodes), default=0),
            Lines(self._line(start), lines),
        )


def _mapping(children: list[tuple[yaml.NodeEvent, _Node]]) -> tuple[Json, dict[str | int, Lines]]:
    """Builds a mapping, and the lines of its fields.

    As in kubectl, the later value wins, whether it comes from a repeated key or a merge.
    """
    mapping: Json = {}
    lines: dict[str | int, Lines] = {}
    for (event, key), (_, node) in zip(children[::2], children[1::2], strict=True):
        if key.value == "<<" and isinstance(event, yaml.ScalarEvent) and not event.style:
            for merged in reversed(node.value if isinstance(node.value, list) else [node.value]):
                if not isinstance(merged, dict):
                    raise _error(event, "<< takes a mapping or a list of mappings")
                mapping |= merged
            sources = list(node.lines.children.values()) if isinstance(node.value, list) else [node.lines]
            for source in reversed(sources):
                lines |= source.children
        elif key.value is None or isinstance(key.value, dict | list):
            raise _error(event, "a key must be a word; if this is a Helm template, render it first")
        else:
            name = key.value if isinstance(key.value, str) else json.dumps(key.value)
            mapping[name], lines[name] = node.value, replace(node.lines, line=key.lines.line)
    return mapping, lines


def _scalar(event: yaml.ScalarEvent) -> Scalar:
    if event.tag in _TYPED_TAGS or not (event.tag or event.style):
        value = read_plain(event.value)
        if isinstance(value, float) and not math.isfinite(value):
            raise _error(event, f"Kubernetes has no number {event.value}; quote it")
        return value
    if event.tag not in _STRING_TAGS:
        raise _error(event, f"the tag {event.tag} is not supported; quote text that starts with !")
    return event.value


def _error(event: yaml.Event, cause: str) -> SpecError:
    return SpecError(f"line {event.start_mark.line + 1}" if event.start_mark else "", one_line(cause))
