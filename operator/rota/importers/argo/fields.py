"""Reads the fields of Argo's objects, and remembers which were read, so that the others can be reported."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from rota.importers.conversion import Json
from rota.resources.durations import parse_duration
from rota.resources.errors import SpecError

T = TypeVar("T")

_TYPE_NAMES: dict[type, str] = {str: "text", bool: "true or false", list: "a list", dict: "a mapping"}


class Fields:
    def __init__(self, value: object, path: str) -> None:
        if not isinstance(value, dict):
            raise SpecError(path, "must be a mapping")
        self.path = path
        self._values: Json = {key: item for key, item in value.items() if item is not None}
        self._read: set[str] = set()
        self._parts: dict[str, list[Fields]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def error(self, key: str, cause: str) -> SpecError:
        return SpecError(f"{self.path}.{key}", cause)

    def get(self, key: str, kind: type[T]) -> T | None:
        self._read.add(key)
        if (value := self._values.get(key)) is not None and not isinstance(value, kind):
            raise self.error(key, f"must be {_TYPE_NAMES[kind]}")
        return value

    def required(self, key: str) -> str:
        if not (text := self.text(key)):
            raise self.error(key, "is required")
        return text

    def text(self, key: str) -> str | None:
        """Returns a value of any type as Argo would pass it on."""
        value: Any = self.get(key, object)
        return None if value is None else as_text(value)

    def number(self, key: str) -> int | None:
        """Argo takes most numbers with or without quotes."""
        if (text := self.text(key)) is not None and not re.fullmatch(r" *[0-9]{1,18} *", text):
            raise self.error(key, f'must be a whole number, and not "{text}"')
        return None if text is None else int(text)

    def seconds(self, key: str) -> int | None:
        """Reads a duration, for which Argo takes a bare number as seconds."""
        if (text := self.text(key)) is None:
            return None
        try:
            return round(parse_duration(f"{text}s" if text.isdecimal() else text).total_seconds())
        except ValueError as error:
            raise self.error(key, str(error)) from None

    def part(self, key: str) -> "Fields":
        """Returns a nested mapping, which is empty if it is absent."""
        if key not in self._parts:
            self._parts[key] = [Fields(self.get(key, dict) or {}, f"{self.path}.{key}")]
        return self._parts[key][0]

    def parts(self, key: str) -> list["Fields"]:
        if key not in self._parts:
            entries = enumerate(self.get(key, list) or ())
            self._parts[key] = [
                Fields(entry, f"{self.path}.{key}[{_label(entry, index)}]") for index, entry in entries
            ]
        return self._parts[key]

    def groups(self, key: str) -> list[list["Fields"]]:
        """Returns a list of lists of mappings, as `steps` is."""
        groups = self.get(key, list) or []
        if not all(isinstance(group, list) for group in groups):
            raise self.error(key, "must be a list of lists")
        if key not in self._parts:
            entries = enumerate(entry for group in groups for entry in group)
            self._parts[key] = [
                Fields(entry, f"{self.path}.{key}[{_label(entry, index)}]") for index, entry in entries
            ]
        parts = iter(self._parts[key])
        return [[next(parts) for _ in group] for group in groups]

    def unread(self) -> Iterator[str]:
        yield from (f"{self.path}.{key}" for key in self._values if key not in self._read)
        for parts in self._parts.values():
            for part in parts:
                yield from part.unread()


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _label(entry: object, index: int) -> object:
    return entry["name"] if isinstance(entry, dict) and isinstance(entry.get("name"), str) else index
